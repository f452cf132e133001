"""Assembly of a `DataSource` from arrays, for formats that identify nodes by their index."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from heta_core.data.formats.arrays import require_node_indices
from heta_core.data.formats.node_table import NodeTableBuilder
from heta_core.data.input_file import InputFile
from heta_core.data.limits import check_limit
from heta_core.data.plan.model import ColumnPlan, FilePlan, ImportPlan, Question, TablePlan
from heta_core.data.plan.source import DataSource
from heta_core.data.read_errors import Location
from heta_core.data.read_options import SplitPart
from heta_core.data.tables.table import Table
from heta_core.errors import DataError
from heta_core.graph import Relation

EDGE_ATTRIBUTE_REASON = "edges have no weights or features"


@dataclass
class SourceBuilder:
    """An accumulator of node types, relations and unused items.

    Attributes:
        name: The default name of the graph.
        plan: The declared plan, which the methods extend.
        node_tables: The node types so far, by name.
        tables: The other tables so far.
        used_files: The paths of the files that were used so far.
    """

    name: str
    plan: ImportPlan
    node_tables: dict[str, NodeTableBuilder] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    used_files: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.plan.merge_spellings = False
        self.plan.name_nodes_by_id = False

    def use_file(self, file: InputFile) -> InputFile:
        """Record that a file is used.

        Args:
            file: The file.

        Returns:
            `file`.
        """
        self.used_files.add(str(file.path))
        return file

    def ignore_file(self, file: InputFile, reason: str) -> None:
        """Record why a file is unused.

        Args:
            file: The file.
            reason: A lowercase clause.
        """
        self.plan.files[str(file.path)] = FilePlan(role="ignore", reason=reason)

    def add_table(
        self, name: str, rows: pd.DataFrame, table_plan: TablePlan, **fields: Any
    ) -> None:
        """Add a table with its entry in the plan.

        Args:
            name: The table's unique name.
            rows: Its cells.
            table_plan: Its entry.
            **fields: Further fields of `Table`.
        """
        self.tables.append(Table(name, name, rows, **fields))
        self.plan.tables[name] = table_plan

    def add_unused(self, name: str, reason: str) -> None:
        """Report an array or attribute that belongs to no node type or relation.

        Args:
            name: Its name.
            reason: A lowercase clause.
        """
        self.add_table(name, pd.DataFrame(), TablePlan(role="ignore", reason=reason))

    def add_unused_weights(self, name: str, weights: np.ndarray) -> None:
        """Report the weights of several relations as unused, unless all are 1.

        Args:
            name: Their name.
            weights: Shape [num_edges].
        """
        if (weights != 1).any():
            self.add_unused(name, describe_edge_weights(weights))

    def add_node_type(self, node_type: str, count: int) -> NodeTableBuilder:
        """Add a node type, without features so far.

        Args:
            node_type: Its name.
            count: Its number of nodes.

        Returns:
            The builder of its table.

        Raises:
            DataError: If `count` is not positive, or there are too many nodes or node types.
        """
        if count < 1:
            raise DataError(f"The graph has no nodes of type {node_type!r}.")
        self.node_tables[node_type] = NodeTableBuilder(node_type, count)
        check_limit("node_types", len(self.node_tables), self.name)
        check_limit("nodes", sum(nodes.count for nodes in self.node_tables.values()), self.name)
        return self.node_tables[node_type]

    def add_edges(
        self, name: str, relation: Relation, edge_index: np.ndarray, **fields: Any
    ) -> TablePlan:
        """Add the directed edges of a relation between two node types that were added before.

        Args:
            name: The unique name of the edges' array or file.
            relation: The relation.
            edge_index: Shape [2, num_edges].
            **fields: Further fields of `Table`.

        Returns:
            The table's entry in the plan.

        Raises:
            DataError: If a node type or a node does not exist, or `edge_index` has another shape.
        """
        if not edge_index.size:
            edge_index = np.zeros((2, 0), np.int64)
        if edge_index.shape[:-1] != (2,):
            raise DataError(
                f"{name} needs an edge index of shape [2, edges], got {edge_index.shape}."
            )
        endpoints = {}
        for role, node_type, indices in zip(
            ("source", "target"), (relation.head, relation.tail), edge_index, strict=True
        ):
            if node_type not in self.node_tables:
                raise DataError(f"{name} names the node type {node_type!r}, which has no nodes.")
            count = self.node_tables[node_type].count
            endpoints[role] = require_node_indices(name, indices, node_type, count)
        table_plan = TablePlan(
            role="edges",
            relation=relation.name,
            source_type=relation.head,
            target_type=relation.tail,
            directed=True,
            columns={"source": ColumnPlan(role="source"), "target": ColumnPlan(role="target")},
        )
        rows = pd.DataFrame(endpoints, pd.RangeIndex(1, edge_index.shape[1] + 1))
        self.add_table(name, rows, table_plan, **fields)
        return table_plan

    def add_weighted_edges(
        self, name: str, relation: Relation, edge_index: np.ndarray, weights: Any, **fields: Any
    ) -> None:
        """Add edges as `add_edges` does, and report their weights as unused unless all are 1.

        Args:
            name: The unique name of the edges' array or file.
            relation: The relation.
            edge_index: Shape [2, num_edges].
            weights: Shape [num_edges].
            **fields: Further fields of `Table`.

        Raises:
            DataError: If a node type or a node does not exist, or `edge_index` has another shape.
        """
        table_plan = self.add_edges(name, relation, edge_index, **fields)
        if (weights != 1).any():
            table_plan.columns["weight"] = ColumnPlan(
                role="ignore", reason=describe_edge_weights(weights)
            )

    def add_split_choices(
        self, nodes: NodeTableBuilder, splits: Mapping[str, Mapping[SplitPart, np.ndarray]]
    ) -> None:
        """Add a column per split. If there are several, ask which one to use.

        Args:
            nodes: The node type that is split.
            splits: The node indices or the mask of each part, by the name of the split.

        Raises:
            DataError: If an index is out of range, or a node is in two parts of one split.
        """
        for name, parts in splits.items():
            words = np.full(nodes.count, "", object)
            for part, values in parts.items():
                mask = nodes.convert_to_mask(f"{name} ({part})", values)
                if len(overlap := np.flatnonzero(mask & (words != ""))):
                    raise DataError(
                        f"{name}: {nodes.node_type} {overlap[0]} is in both the "
                        f"{words[overlap[0]]} set and the {part} set."
                    )
                words[mask] = part
            unused_plan = ColumnPlan(role="ignore", reason="it is one of several splits")
            nodes.add_column(
                name, words, unused_plan if len(splits) > 1 else ColumnPlan(role="split")
            )
        if len(splits) > 1:
            choices = {name: {"columns": {f"{nodes.node_type}:{name}": "split"}} for name in splits}
            text = (
                f"There are {len(splits)} splits: {', '.join(splits)}. Which one should be used? "
                f'Give it the role split, as with columns={{"{next(iter(splits))}": "split"}}.'
            )
            location = Location("columns", nodes.node_type)
            self.plan.questions.append(Question(text=text, location=location, choices=choices))

    def build_source(self, **fields: Any) -> DataSource:
        """Build the data source.

        Args:
            **fields: Further fields of `DataSource`.

        Returns:
            The source, with the node tables first.
        """
        node_tables = []
        node_plans = {}
        for name, nodes in self.node_tables.items():
            rows = pd.DataFrame(nodes.columns, pd.RangeIndex(nodes.count))
            node_tables.append(Table(name, name, rows, nodes.matrices))
            node_plans[name] = TablePlan(role="nodes", node_type=name, columns=nodes.column_plans)
        self.plan.tables = node_plans | self.plan.tables
        return DataSource(
            self.name, node_tables + self.tables, self.plan, self.used_files, **fields
        )


def describe_edge_weights(weights: np.ndarray) -> str:
    """Return the reason why edge weights are unused, with the number of them that are 0.

    Args:
        weights: Shape [num_edges].

    Returns:
        A lowercase clause.
    """
    zero_count = int((weights == 0).sum())
    if not zero_count:
        return EDGE_ATTRIBUTE_REASON
    return (
        f"{EDGE_ATTRIBUTE_REASON}, so the {zero_count:,} of {len(weights):,} edges on which it is "
        "0 count like the others"
    )
