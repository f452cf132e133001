"""Inference for a wide table, whose rows are nodes and whose link columns name neighbors."""

from heta_core.data.plan.infer.draft import Draft
from heta_core.data.plan.infer.key_columns import find_id_column
from heta_core.data.plan.model import FEATURE_ROLES, ColumnPlan
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.tables.names import normalize_name
from heta_core.data.tables.table import Table

DEFAULT_ROW_TYPE = "row"
# Above this fraction of cells with a comma or semicolon, a link column may hold lists.
MAX_PUNCTUATED_FRACTION = 0.3


def _match_column(table: Table, name: str) -> str | None:
    """Find the column that a user's name refers to, ignoring case and punctuation."""
    if name in table.rows:
        return name
    key = normalize_name(name)
    return next((column for column in table.rows if normalize_name(column) == key), None)


def _resolve_columns(table: Table, names: tuple[str, ...] | None, setting: str) -> list[str]:
    columns = []
    for name in names or ():
        if (column := _match_column(table, name)) is None:
            raise ReadError(
                f"{table.name} has no column {name!r}. It has: {', '.join(table.rows)[:500]}.",
                Location(setting, table.name),
            )
        columns.append(column)
    return columns


def _find_wide_table(draft: Draft) -> Table | None:
    """Find the table that has the role wide, or else the most columns of the setting `links`."""
    names = [name for columns in draft.options.links.values() for name in columns]
    tables = draft.list_tables("wide") or (draft.list_undecided_tables() if names else [])
    scores = {
        table: sum(_match_column(table, name) is not None for name in names) for table in tables
    }
    best_tables = [table for table in tables if scores[table] == max(scores.values())]
    if len(best_tables) > 1 and draft.get_entry(best_tables[0]).role is None:
        raise ReadError(
            f"The setting links fits several tables: {', '.join(t.name for t in best_tables)}. "
            "Give one the role wide with the setting tables.",
            Location("links"),
        )
    return next(iter(best_tables), None)


def _assign_links(draft: Draft, table: Table, label_column: str | None) -> None:
    for node_type, names in draft.options.links.items():
        if node_type == draft.get_entry(table).node_type:
            raise ReadError(
                f"The rows and a linked type are both called {node_type!r}.", Location("links")
            )
        for column in _resolve_columns(table, names, "links"):
            if column == label_column:
                draft.add_note(
                    f"{table.name}: the link from {column!r} to {node_type} nodes is left out, "
                    "because that column is the label."
                )
                continue
            draft.assign_role(table, column, "link", node_type=node_type)
            draft.add_implicit_type(node_type)
            is_punctuated = table.get_column_text(column).str.contains("[,;]")
            has_separator = "separator" in draft.options.model_fields_set
            if not has_separator and is_punctuated.mean() > MAX_PUNCTUATED_FRACTION:
                error = table.make_row_error(
                    is_punctuated.idxmax(),
                    f"{column!r} may hold one name in a cell, or a list. Set separator to the "
                    "list separator, or to | if the cells are not lists.",
                    column,
                    "separator",
                )
                choices = {"Lists with commas": ",", "Lists with semicolons": ";", "No lists": "|"}
                draft.ask_question(
                    error, {label: {"separator": value} for label, value in choices.items()}
                )


def infer_wide_table(draft: Draft) -> None:
    """Assign the node type, id column and link columns of the wide table, if there is one.

    Args:
        draft: The plan so far.

    Raises:
        DataError: If a setting names a column that the table lacks.
    """
    if (table := _find_wide_table(draft)) is None:
        return
    entry = draft.get_entry(table)
    entry.role = "wide"
    entry.node_type = draft.options.labelled or entry.node_type or DEFAULT_ROW_TYPE
    label_column = draft.find_column(table, "label")
    if (id_column := find_id_column(draft, table)) == table.index_column:
        draft.assign_role(table, id_column, "id")
    _assign_links(draft, table, label_column)
    draft.assign_role(table, draft.find_column(table, "id"), "id")
    if draft.options.required:
        draft.plan.required = tuple(_resolve_columns(table, draft.options.required, "required"))


def select_wide_features(draft: Draft) -> None:
    """Restrict the wide table's features to the setting `features`, in that order.

    Args:
        draft: The plan, in which the name, label and split columns have their roles.

    Raises:
        DataError: If `features` names the label column, or a column that the table lacks.
    """
    tables = draft.list_tables("wide")
    for setting in ("features", "required"):
        if getattr(draft.options, setting) and not tables:
            draft.add_note(f"The setting {setting} is not used: it applies only to a wide table.")
    for table in tables if draft.options.features else ():
        entry = draft.get_entry(table)
        features = _resolve_columns(table, draft.options.features, "features")
        for column in entry.list_columns(None, *FEATURE_ROLES):
            if column not in features:
                draft.assign_role(table, column, "ignore", reason="it is not among the features")
        for column in features:
            item = entry.columns.pop(column)
            entry.columns[column] = item
            if item.role == "label":
                raise ReadError(
                    f"{column!r} is the label column. Remove it from features, where it would "
                    "leak the labels.",
                    Location("features", table.name, column),
                )
            if item.role == "ignore" and (table.name, column) not in draft.explicit_columns:
                entry.columns[column] = ColumnPlan()
            elif item.role in ("id", "name", "link", "split"):
                item.feature = item.feature or ColumnPlan()
            draft.explicit_columns.add((table.name, column))
