"""The Gremlin CSV format of Amazon Neptune, whose own columns start with a tilde."""

from heta_core.data.formats.property_graphs import EDGE_ID_PLAN, declare_label_sets
from heta_core.data.formats.typed_headers import declare_typed_properties
from heta_core.data.plan.model import ColumnPlan, ImportPlan, TablePlan
from heta_core.data.tables.table import Table

VERTEX_COLUMNS = {"~id": ColumnPlan(role="id"), "~label": ColumnPlan(role="type")}
EDGE_COLUMNS = {
    "~id": EDGE_ID_PLAN,
    "~from": ColumnPlan(role="source"),
    "~to": ColumnPlan(role="target"),
    "~label": ColumnPlan(role="relation"),
    "~fromlabels": ColumnPlan(role="ignore", reason="the vertex files give the types"),
    "~tolabels": ColumnPlan(role="ignore", reason="the vertex files give the types"),
}


def declare_gremlin_csv(tables: dict[str, Table]) -> ImportPlan | None:
    """Declare the tables whose header has `~id`, or `~from` and `~to`.

    Args:
        tables: The tables by name. The declared ones are replaced by copies with plain names.

    Returns:
        The declared plan, or None if no table has such a header.
    """
    plans = {}
    for name, table in tables.items():
        columns = {column.lower(): column for column in table.rows}
        is_edge_table = "~from" in columns and "~to" in columns
        if not is_edge_table and "~id" not in columns:
            continue
        known_columns = EDGE_COLUMNS if is_edge_table else VERTEX_COLUMNS
        plans[name] = TablePlan(
            role="edges" if is_edge_table else "nodes" if "~label" in columns else None,
            columns={columns[key]: entry for key, entry in known_columns.items() if key in columns},
        )
        tables[name] = declare_typed_properties(table, plans[name])
    if not plans:
        return None
    notes = declare_label_sets(tables, plans, ";|::")
    return ImportPlan(format="Gremlin CSV", tables=plans, notes=notes)
