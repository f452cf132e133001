"""Inference of the relation and the other columns of edge tables."""

import pandas as pd

from heta_core.data.plan.infer.draft import Draft
from heta_core.data.plan.infer.key_columns import find_endpoint_type_column
from heta_core.data.plan.infer.table_roles import list_node_types
from heta_core.data.plan.infer.type_names import (
    find_column_node_type,
    strip_generic_words,
)
from heta_core.data.plan.model import ENDPOINT_ROLES, ENDPOINT_TYPE_ROLES
from heta_core.data.tables.cell_values import matches_all_cells
from heta_core.data.tables.names import normalize_name
from heta_core.data.tables.table import Table

NO_EDGE_FEATURES_REASON = "edges have no features"
DIRECTION_PATTERN = r"(?i)(un)?directed|mixed|"


def assign_edge_columns(draft: Draft, table: Table) -> None:
    """Assign an edge table's type and relation columns, or else name its relation after its file.

    Args:
        draft: The plan so far.
        table: The edge table.
    """
    entry = draft.get_entry(table)
    for role, id_role in zip(ENDPOINT_TYPE_ROLES, ENDPOINT_ROLES, strict=True):
        if not getattr(entry, role):
            id_column = str(entry.find_column(id_role))
            # Beside `paper_id`, `paper_type` is an attribute of the paper.
            is_typed = find_column_node_type(id_column, list_node_types(draft))
            type_column = None if is_typed else find_endpoint_type_column(draft, table, id_column)
            draft.assign_role(table, draft.find_column(table, role) or type_column, role)
    if entry.relation is None and not entry.find_column("relation"):
        for column in draft.list_aliased_columns(table, "relation"):
            values = pd.Series(table.get_column_text(column).unique(), dtype=str)
            is_number = normalize_name(column) == "label" and matches_all_cells(values, r"[-\d.]*")
            if not (is_number or matches_all_cells(values, DIRECTION_PATTERN)):
                draft.assign_role(table, column, "relation")
                break
        else:
            entry.relation = strip_generic_words(table.stem) or None
    for column in entry.list_columns(None):
        draft.assign_role(table, column, "ignore", reason=NO_EDGE_FEATURES_REASON)
