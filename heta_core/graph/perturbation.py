"""Perturbations: ordered sequences of node injections, edge additions and edge removals.

Any prefix of a sequence can be applied to the clean graph.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from heta_core.errors import EditError
from heta_core.graph.edge_set import EdgeSet, make_readonly_array
from heta_core.graph.graph import UNKNOWN_LABEL, Graph, NodeSet, make_feature_matrix


@dataclass(frozen=True, eq=False)
class InjectNodes:
    """An edit that appends nodes after the existing nodes of their type.

    Attributes:
        step: The attack step, from 1.
        node_type: The type of the injected nodes.
        count: The number of injected nodes.
        features: Shape [count, num_features], or `None` for a featureless type.
    """

    kind: ClassVar[str] = "inject"
    """The name of the edit type in stored files."""

    step: int
    node_type: str
    count: int
    features: sparse.csr_array | None = None

    def __post_init__(self) -> None:
        if self.features is not None:
            object.__setattr__(self, "features", make_feature_matrix(self.features))

    def __len__(self) -> int:
        return self.count

    @property
    def dense_features(self) -> np.ndarray:
        """`features` as a dense [count, num_features] array; [count, 0] for a featureless type."""
        return np.zeros((self.count, 0)) if self.features is None else self.features.toarray()

    def apply_edit(
        self, graph: Graph, node_counts: dict[str, int], edges: dict[str, EdgeSet]
    ) -> None:
        """Validate the edit and add its nodes to `node_counts`, in place.

        Args:
            graph: The clean graph.
            node_counts: Node type → number of nodes after the preceding edits.
            edges: Relation name → edges after the preceding edits. Not modified.

        Raises:
            EditError: If `node_type` does not exist, `count` is not positive, or `features` has
                the wrong shape.
        """
        if self.node_type not in graph.nodes:
            raise EditError(f"The graph has no node type {self.node_type!r}.")
        if self.count < 1:
            raise EditError(f"The count of an injection must be at least 1, got {self.count}.")
        num_features = graph.nodes[self.node_type].num_features
        shape = None if self.features is None else self.features.shape
        if shape != ((self.count, num_features) if num_features else None):
            raise EditError(
                f"Each injected {self.node_type} must have {num_features or 'no'} features: "
                f"expected {f'shape {(self.count, num_features)}' if num_features else None}, "
                f"got {shape}."
            )
        node_counts[self.node_type] += self.count

    def encode_edit(self) -> tuple[dict[str, Any], sparse.csr_array | None]:
        """Serialize the edit as a JSON record and an array.

        Returns:
            A JSON record, and `features`.
        """
        record = {
            "step": self.step,
            "kind": self.kind,
            "node_type": self.node_type,
            "count": self.count,
        }
        return record, self.features

    @classmethod
    def decode_edit(cls, record: Mapping[str, Any], array: sparse.csr_array | None) -> Self:
        """Deserialize an edit from its JSON record and its array.

        Args:
            record: The JSON record.
            array: The features.

        Returns:
            The edit.
        """
        return cls(record["step"], record["node_type"], record["count"], array)


@dataclass(frozen=True, eq=False)
class EdgeEdit(ABC):
    """The base class of edits that add or remove edges of one relation.

    Attributes:
        step: The attack step, from 1.
        relation: The relation's name.
        pairs: The edge index, shape [2, num_edges]: heads, then tails.
    """

    kind: ClassVar[str]
    """The name of the edit type in stored files."""

    step: int
    relation: str
    pairs: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "pairs", make_readonly_array(self.pairs).reshape(2, -1))

    def __len__(self) -> int:
        return self.pairs.shape[1]

    def apply_edit(
        self, graph: Graph, node_counts: dict[str, int], edges: dict[str, EdgeSet]
    ) -> None:
        """Validate the edit and replace its relation's entry of `edges`, in place.

        Args:
            graph: The clean graph.
            node_counts: Node type → number of nodes after the preceding edits. Not modified.
            edges: Relation name → edges after the preceding edits.

        Raises:
            EditError: If the relation or an endpoint does not exist, `pairs` has a duplicate, or
                an edge cannot be added or removed.
        """
        if self.relation not in graph.edges:
            raise EditError(f"The graph has no relation {self.relation!r}.")
        relation = graph.schema.get_relation(self.relation)
        sizes = np.array([[node_counts[relation.head]], [node_counts[relation.tail]]])
        if ((self.pairs < 0) | (self.pairs >= sizes)).any():
            raise EditError(f"A {self.relation} edit names a node that does not exist.")
        keys = EdgeSet.from_endpoints(*self.pairs).keys
        if len(keys) < len(self):
            raise EditError(f"Step {self.step} names the same {self.relation} edge twice.")
        edges[self.relation] = self._update_edge_set(edges[self.relation], keys)

    @abstractmethod
    def _update_edge_set(self, edges: EdgeSet, keys: np.ndarray) -> EdgeSet:
        """Return a copy of `edges` with the sorted, distinct `keys` added or removed."""

    def encode_edit(self) -> tuple[dict[str, Any], np.ndarray]:
        """Serialize the edit as a JSON record and an array.

        Returns:
            A JSON record, and `pairs`.
        """
        return {"step": self.step, "kind": self.kind, "relation": self.relation}, self.pairs

    @classmethod
    def decode_edit(cls, record: Mapping[str, Any], array: np.ndarray) -> Self:
        """Deserialize an edit from its JSON record and its array.

        Args:
            record: The JSON record.
            array: The edge index, shape [2, num_edges].

        Returns:
            The edit.
        """
        return cls(record["step"], record["relation"], array)


class AddEdges(EdgeEdit):
    """An edit that adds edges, none of which may exist yet."""

    kind: ClassVar[str] = "add"

    def _update_edge_set(self, edges: EdgeSet, keys: np.ndarray) -> EdgeSet:
        if edges.contains_keys(keys).any():
            raise EditError(f"Step {self.step} adds a {self.relation} edge that already exists.")
        return EdgeSet(np.insert(edges.keys, np.searchsorted(edges.keys, keys), keys))


class RemoveEdges(EdgeEdit):
    """An edit that removes edges, all of which must exist."""

    kind: ClassVar[str] = "remove"

    def _update_edge_set(self, edges: EdgeSet, keys: np.ndarray) -> EdgeSet:
        if not edges.contains_keys(keys).all():
            raise EditError(f"Step {self.step} removes a {self.relation} edge that does not exist.")
        return EdgeSet(np.delete(edges.keys, np.searchsorted(edges.keys, keys)))


Edit = InjectNodes | EdgeEdit
EDIT_TYPES: dict[str, type[Edit]] = {
    InjectNodes.kind: InjectNodes,
    AddEdges.kind: AddEdges,
    RemoveEdges.kind: RemoveEdges,
}


@dataclass(frozen=True, eq=False)
class Perturbation:
    """An ordered sequence of node injections, edge additions and edge removals.

    Attributes:
        edits: The edits, in non-decreasing order of `step`, which starts at 1. Each holds a batch
            of nodes or edges.
    """

    edits: tuple[Edit, ...] = ()

    def __post_init__(self) -> None:
        steps = [1, *(edit.step for edit in self.edits)]
        if steps != sorted(steps):
            raise EditError("The steps of a perturbation must be at least 1 and non-decreasing.")

    def __len__(self) -> int:
        """Count the injected nodes, added edges and removed edges."""
        return sum(map(len, self.edits))

    @property
    def num_steps(self) -> int:
        """The number of attack steps: the last edit's `step`, or 0 if there are no edits."""
        return self.edits[-1].step if self.edits else 0

    @property
    def injections(self) -> list[InjectNodes]:
        """The `InjectNodes` elements of `edits`, in order."""
        return [edit for edit in self.edits if isinstance(edit, InjectNodes)]

    @property
    def num_injected_nodes(self) -> int:
        """The number of injected nodes."""
        return sum(map(len, self.injections))

    @property
    def num_added_edges(self) -> int:
        """The number of added edges."""
        return sum(len(edit) for edit in self.edits if isinstance(edit, AddEdges))

    @property
    def num_removed_edges(self) -> int:
        """The number of removed edges."""
        return sum(len(edit) for edit in self.edits if isinstance(edit, RemoveEdges))

    def truncate_to_step(self, step: int) -> Perturbation:
        """Return the perturbation without the edits of attack steps after `step`.

        Args:
            step: The last step to include.

        Returns:
            The perturbation of steps 1..`step`.
        """
        return Perturbation(tuple(edit for edit in self.edits if edit.step <= step))

    def apply_to_graph(self, graph: Graph) -> Graph:
        """Apply the edits to a graph, in order.

        Args:
            graph: The clean graph.

        Returns:
            The perturbed copy. Original nodes keep their indices. Injected nodes follow them, and
            have no label and no split.

        Raises:
            EditError: If an edit has the wrong shape, refers to a missing type, relation or node,
                adds an existing edge or removes a missing one.
        """
        node_counts = graph.node_counts
        edges = dict(graph.edges)
        for edit in self.edits:
            edit.apply_edit(graph, node_counts, edges)
        nodes = {
            node_type: self._append_injected_nodes(node_type, nodes, node_counts[node_type])
            for node_type, nodes in graph.nodes.items()
        }
        num_unlabeled = node_counts[graph.schema.target] - len(graph.labels)
        labels = np.pad(graph.labels, (0, num_unlabeled), constant_values=UNKNOWN_LABEL)
        return replace(graph, nodes=nodes, edges=edges, labels=labels)

    def _append_injected_nodes(self, node_type: str, nodes: NodeSet, count: int) -> NodeSet:
        """Extend `nodes` to `count` nodes with the injected features and generated names."""
        if count == nodes.count:
            return nodes
        features = nodes.features
        if features is not None:
            rows = [edit.features for edit in self.injections if edit.node_type == node_type]
            features = sparse.vstack([features, *rows], format="csr")
        empty_names = ("",) * (nodes.count - len(nodes.names))
        injected_names = (
            f"injected {node_type} {index + 1}" for index in range(count - nodes.count)
        )
        names = (*nodes.names, *empty_names, *injected_names)
        return replace(nodes, count=count, features=features, names=names)
