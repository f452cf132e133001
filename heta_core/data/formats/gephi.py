"""The node and edge tables of Gephi, in which `Label` is a display name."""

from heta_core.data.formats.property_graphs import EDGE_ID_PLAN
from heta_core.data.plan.model import ColumnPlan, ImportPlan, TablePlan
from heta_core.data.tables.names import ROLE_ALIASES, make_alias_key, normalize_spelling
from heta_core.data.tables.table import Table

DIRECTION_WORDS = ("directed", "undirected", "mixed", "")
TIME_COLUMNS = ("timeset", "interval")
DRAWING_COLUMNS = ("x", "y", "z", "size", "color", "r", "g", "b", "a")


def declare_gephi_nodes(table: Table, table_plan: TablePlan) -> None:
    """Declare a node table's display name, and its position, size and color.

    Args:
        table: The node table.
        table_plan: Its entry, which is extended.
    """
    columns = {column.lower(): column for column in reversed(table.rows.columns)}
    if "label" in columns:
        cells = table.get_column_text(columns["label"])
        cells = cells[cells != ""]
        # Values that repeat are not names, and are left to inference.
        if cells.empty or cells.nunique() > len(cells) / 2:
            has_name = not set(map(make_alias_key, table.rows)).isdisjoint(ROLE_ALIASES["name"])
            table_plan.columns[columns["label"]] = (
                ColumnPlan(role="ignore", reason="it is a display name")
                if has_name or cells.empty
                else ColumnPlan(role="name")
            )
    if {"x", "y", "size"} <= set(columns):
        for key in set(DRAWING_COLUMNS) & set(columns):
            table_plan.columns[columns[key]] = ColumnPlan(
                role="ignore", reason="it describes Gephi's drawing"
            )


def _declare_edge_table(table: Table) -> TablePlan | None:
    columns = {column.lower(): column for column in table.rows}
    if not {"source", "target"} <= set(columns):
        return None
    entries = {"source": ColumnPlan(role="source"), "target": ColumnPlan(role="target")}
    if "type" in columns:
        words = set(map(normalize_spelling, table.get_column_text(columns["type"]).unique()))
        if words <= set(DIRECTION_WORDS):
            reason = "it is Gephi's direction flag, and the setting directed decides that"
            entries["type"] = ColumnPlan(role="ignore", reason=reason)
    if "type" not in entries and not {"Source", "Target"} <= set(table.rows):
        return None
    entries["id"] = EDGE_ID_PLAN
    return TablePlan(
        role="edges",
        columns={columns[key]: entry for key, entry in entries.items() if key in columns},
    )


def declare_gephi_tables(tables: dict[str, Table]) -> ImportPlan | None:
    """Declare a node table with `Id` and `Label`, and edge tables with `Source` and `Target`.

    Args:
        tables: The tables by name.

    Returns:
        The declared plan, or None if there are not both kinds of table.
    """
    plans = {name: plan for name, table in tables.items() if (plan := _declare_edge_table(table))}
    node_tables = [
        table
        for name, table in tables.items()
        if name not in plans and {"id", "label"} <= set(map(str.lower, table.rows))
    ]
    if not (plans and node_tables):
        return None
    for table in node_tables:
        plans[table.name] = TablePlan()
        declare_gephi_nodes(table, plans[table.name])
    for name, table_plan in plans.items():
        for column in tables[name].rows:
            if column.lower() in TIME_COLUMNS:
                table_plan.columns[column] = ColumnPlan(
                    role="ignore", reason="the graph has no time"
                )
    return ImportPlan(format="Gephi tables", tables=plans)
