"""Lookup of an attack's graph edits (edge flips and injected nodes) by node and by edge."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from heta_core.graph import AddEdges, EdgeSet, Graph, InjectNodes, Perturbation
from heta_core.graph.identifiers import Edge, Node


@dataclass(frozen=True, eq=False)
class EditIndex:
    """An attack's graph edits, with lookups by node and by edge.

    Attributes:
        clean: The graph before the perturbation.
        perturbation: The edits.
        edited: The graph after the perturbation.
    """

    clean: Graph
    perturbation: Perturbation
    edited: Graph

    @cached_property
    def edge_edits(self) -> dict[str, np.ndarray]:
        """The edge edits per relation, shape [3, num_edits].

        The rows are the edge's integer key, the attack step, and 1 if added or 0 if removed.
        """
        parts = {name: [np.zeros((3, 0), np.int64)] for name in self.clean.edges}
        for edit in self.perturbation.edits:
            if not isinstance(edit, InjectNodes):
                rows = EdgeSet.encode_keys(*edit.pairs), edit.step, isinstance(edit, AddEdges)
                parts[edit.relation].append(np.stack(np.broadcast_arrays(*rows)))
        return {name: np.concatenate(arrays, axis=1) for name, arrays in parts.items()}

    @cached_property
    def edited_edge_graph(self) -> Graph:
        """A graph that contains only the added and the removed edges."""
        edges = {name: EdgeSet(np.unique(rows[0])) for name, rows in self.edge_edits.items()}
        return replace(self.edited, edges=edges)

    @cached_property
    def injection_steps(self) -> dict[Node, int]:
        """The attack step at which each injected node is added, in injection order."""
        counts = self.clean.node_counts
        steps: dict[Node, int] = {}
        for edit in self.perturbation.injections:
            offset = counts[edit.node_type]
            steps |= {(edit.node_type, offset + index): edit.step for index in range(len(edit))}
            counts[edit.node_type] += len(edit)
        return steps

    def get_edge_history(self, edge: Edge) -> list[tuple[int, bool]]:
        """List the edits of one edge.

        Args:
            edge: The edge's relation, head node and tail node.

        Returns:
            Per edit, its step and whether the edge exists after it.
        """
        rows = self.edge_edits[edge[0]]
        edge_rows = rows[1:, rows[0] == EdgeSet.encode_keys(edge[1][1], edge[2][1])]
        return [(step, bool(added)) for step, added in edge_rows.T.tolist()]

    def count_edge_edits(self) -> pd.DataFrame:
        """Count the edge edits of each relation.

        Returns:
            A row per relation: `relation`, `added` and `removed`.
        """
        rows = [
            (name, int(edits[2].sum()), int((1 - edits[2]).sum()))
            for name, edits in self.edge_edits.items()
        ]
        return pd.DataFrame(rows, columns=["relation", "added", "removed"])
