"""Conversion of nodes and edges with attribute dictionaries to a node table and an edge table."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from heta_core.data.export_metadata import METADATA_GRAPH_ATTRIBUTE, ExportMetadata
from heta_core.data.formats.gephi import declare_gephi_nodes
from heta_core.data.formats.property_graphs import convert_json_lists, declare_label_sets
from heta_core.data.limits import check_limit
from heta_core.data.plan.model import ColumnPlan, ImportPlan, TablePlan
from heta_core.data.plan.source import DataSource
from heta_core.data.read_options import ColumnRole
from heta_core.data.tables.headers import normalize_text
from heta_core.data.tables.table import Table, convert_dataframe_to_table
from heta_core.errors import DataError

NODE_TABLE = "the nodes"
EDGE_TABLE = "the edges"
KEY_COLUMN = "rel"
GEPHI_COLUMNS = {"x", "y", "size", "r", "g", "b"}
CYTOSCAPE_COLUMNS = ("SUID", "selected", "shared name", "shared interaction")

Attributes = dict[Any, Any]


@dataclass
class AttributedGraph:
    """A multigraph as networkx and GraphML describe it.

    Attributes:
        node_ids: The id of each node.
        node_attributes: The attributes of each node.
        edges: The source id, target id and key of each edge. A key may be None.
        edge_attributes: The attributes of each edge.
        graph_attributes: The attributes of the graph as a whole.
        defaults: The value of each attribute where it is absent, under "node" and "edge".
    """

    node_ids: list[str] = field(default_factory=list)
    node_attributes: list[Attributes] = field(default_factory=list)
    edges: list[tuple[str, str, Any]] = field(default_factory=list)
    edge_attributes: list[Attributes] = field(default_factory=list)
    graph_attributes: Attributes = field(default_factory=dict)
    defaults: dict[str, Attributes] = field(default_factory=lambda: {"node": {}, "edge": {}})


def _build_table(
    name: str,
    attributes: list[Attributes],
    defaults: Attributes,
    key_columns: dict[ColumnRole, Any],
) -> tuple[Table, TablePlan]:
    """Build a table with a column per attribute, and the `key_columns`, named after their roles."""
    names = dict.fromkeys(key for row in attributes for key in row) | defaults
    check_limit("columns", len(names), f"The table of {name}")
    check_limit("cells", len(attributes) * (len(names) + len(key_columns)), f"The table of {name}")
    table_plan = TablePlan(columns={role: ColumnPlan(role=role) for role in key_columns})
    columns: dict[Any, pd.Series] = {
        role: pd.Series(values, dtype=str) for role, values in key_columns.items()
    }
    for key in names:
        column = key
        if key in key_columns:
            column = f"{key} (attribute)"
            reason = f"the graph's own structure gives the {key}"
            table_plan.columns[column] = ColumnPlan(role="ignore", reason=reason)
        default = defaults.get(key)
        values = [row.get(key, default) for row in attributes]
        if isinstance(next((value for value in values if value is not None), None), dict):
            table_plan.columns[str(column)] = ColumnPlan(role="ignore", reason="it is nested")
        else:
            columns[column] = pd.Series(values, dtype=object)
    stem = name.removeprefix("the ")
    return convert_dataframe_to_table(name, stem, pd.DataFrame(columns)), table_plan


def _read_relation_keys(keys: Iterable[Any]) -> pd.Series | None:
    """Return a multigraph's edge keys if they name relations: those repeat, and ids do not."""
    names = pd.Series([key if isinstance(key, str) else "" for key in keys], dtype=str)
    names = names.mask(names.str.isdecimal(), "")
    counts = names[names != ""].value_counts()
    if counts.empty:
        return None
    # Without a digit, a few distinct keys are words rather than ids such as e1 or UUIDs.
    is_words = not counts.index.str.contains(r"\d").any() and (counts.max() > 1 or len(counts) < 4)
    return names if is_words or len(counts) <= counts.sum() / 2 else None


def _normalize_table(table: Table) -> Table:
    columns = {
        name: normalize_text(cells) for name, cells in table.rows.select_dtypes("str").items()
    }
    return replace(table, rows=table.rows.assign(**columns))


def _find_label_set_column(nodes: Table) -> str | None:
    """Find TinkerPop's `labelV`, or the column in which APOC writes labels as ":Person:Actor"."""
    if "labelV" in nodes.rows:
        return "labelV"
    for column in nodes.rows.columns.intersection(["labels", "TYPE"]):
        cells = nodes.get_column_text(column)
        if cells[cells != ""].str.startswith(":").mean() == 1:
            return column
    return None


def _declare_exporter_columns(tables: dict[str, Table], plan: ImportPlan) -> None:
    """Declare the attributes that Neo4j, TinkerPop, Gephi and Cytoscape add to a graph."""
    node_plan, edge_plan = plan.tables[NODE_TABLE], plan.tables[EDGE_TABLE]
    edge_columns = tables[EDGE_TABLE].rows.columns
    relation_columns = ["labelE", "Edge Label"]
    if type_column := _find_label_set_column(tables[NODE_TABLE]):
        node_plan.columns[type_column] = ColumnPlan(role="type")
        plan.notes += declare_label_sets(tables, plan.tables, ":")
        tables[NODE_TABLE] = convert_json_lists(tables[NODE_TABLE])
        relation_columns.append("label")
    if type_column == "TYPE" or set(tables[NODE_TABLE].rows) >= GEPHI_COLUMNS:
        declare_gephi_nodes(tables[NODE_TABLE], node_plan)
    if "SUID" in tables[NODE_TABLE].rows:
        relation_columns.append("interaction")
        for name, table in tables.items():
            for column in table.rows.columns.intersection(CYTOSCAPE_COLUMNS):
                plan.tables[name].columns[column] = ColumnPlan(
                    role="ignore", reason="it is Cytoscape's own"
                )
    if relation_column := next((name for name in relation_columns if name in edge_columns), None):
        edge_plan.columns[relation_column] = ColumnPlan(role="relation")


def declare_display_label(source: DataSource) -> None:
    """Declare the node attribute `label` as a display name, which it is in GEXF and GML.

    Args:
        source: The result of `build_attributed_source`. Its plan is extended.
    """
    declare_gephi_nodes(source.tables_by_name[NODE_TABLE], source.declared_plan.tables[NODE_TABLE])


def build_attributed_source(graph: AttributedGraph, name: str, file_format: str) -> DataSource:
    """Convert a graph to a source with a node table and an edge table.

    Args:
        graph: The graph.
        name: The name to use if the graph has no attribute `name`.
        file_format: The display name of the input format.

    Returns:
        The source, with any embedded export metadata.

    Raises:
        DataError: If there are no nodes or too many attributes, or the export metadata is invalid.
    """
    graph_attributes = dict(graph.graph_attributes)
    name = str(graph_attributes.pop("name", "") or name)
    metadata_json = graph_attributes.pop(METADATA_GRAPH_ATTRIBUTE, None)
    metadata = ExportMetadata.from_json(metadata_json) if metadata_json else None
    if not graph.node_ids:
        raise DataError(f"{name} has no nodes.")
    sources, targets, keys = ([edge[index] for edge in graph.edges] for index in range(3))
    nodes, node_plan = _build_table(
        NODE_TABLE, graph.node_attributes, graph.defaults["node"], {"id": graph.node_ids}
    )
    edges, edge_plan = _build_table(
        EDGE_TABLE,
        graph.edge_attributes,
        graph.defaults["edge"],
        {"source": sources, "target": targets},
    )
    node_plan.role, edge_plan.role = "nodes", "edges"
    if KEY_COLUMN not in edges.rows and (relations := _read_relation_keys(keys)) is not None:
        edges = replace(edges, rows=edges.rows.assign(**{KEY_COLUMN: relations.array}))
    tables = {NODE_TABLE: nodes, EDGE_TABLE: edges}
    plan = ImportPlan(format=file_format, tables={NODE_TABLE: node_plan, EDGE_TABLE: edge_plan})
    if not metadata:
        tables = {table_name: _normalize_table(table) for table_name, table in tables.items()}
        _declare_exporter_columns(tables, plan)
    if graph_attributes:
        table_name = f"the graph attributes ({', '.join(map(str, graph_attributes))[:200]})"
        tables[table_name] = Table(table_name, "", pd.DataFrame())
        plan.tables[table_name] = TablePlan(role="ignore", reason="only nodes have features")
    return DataSource(name, list(tables.values()), plan, export_metadata=metadata)
