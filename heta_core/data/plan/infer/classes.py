"""Inference of the target type and its classes."""

import pandas as pd

from heta_core.data.plan.apply.labels import match_classes, read_label_text
from heta_core.data.plan.apply.node_columns import MULTI_LABEL_MESSAGE, NodeColumn
from heta_core.data.plan.apply.nodes import NodeGroups
from heta_core.data.plan.apply.validation import describe_missing_tables
from heta_core.data.plan.infer.draft import Draft
from heta_core.data.read_errors import Location, ReadError, locate_setting_errors
from heta_core.data.tables.cell_values import strip_zero_decimals
from heta_core.data.tables.missing_values import (
    AMBIGUOUS_MARKERS,
    UNKNOWN_CLASS_MARKERS,
    UNLABELED_MARKERS,
)
from heta_core.spec import get_registry_entry

MAX_INFERRED_CLASSES = 1_000
MAX_SUGGESTED_COLUMNS = 8
MAX_EXAMINED_COLUMNS = 200


def _ask_label_column(draft: Draft, groups: NodeGroups) -> None:
    """Ask for the label, suggesting the columns that have a few repeated values."""
    keys = [
        f"{column.table.name}:{column.name}"
        for group in groups.values()
        for column in group.list_columns(None, "category", "number", "ignore")[
            :MAX_EXAMINED_COLUMNS
        ]
        if column.name in column.table.rows
        and 2 <= column.text[column.text != ""].nunique() <= min(column.node_count / 3, 100)
    ]
    message = (
        "No node has a label. Name that column label, or give it the role label with the setting "
        "columns."
    )
    choices = {key: {"columns": {key: "label"}} for key in keys[:MAX_SUGGESTED_COLUMNS]}
    if choices:
        message += f" It could be: {', '.join(choices)}."
    message += describe_missing_tables(draft.source, draft.plan)
    draft.ask_question(ReadError(message, Location("columns")), choices)


def _find_label_column(draft: Draft, groups: NodeGroups) -> NodeColumn | None:
    """Set the target type and return its label column, or ask for either."""
    columns = {
        node_type: column
        for node_type, group in groups.items()
        if (column := group.find_column("label"))
        and not read_label_text(column).drop_duplicates().str.lower().isin(UNLABELED_MARKERS).all()
    }
    if not columns:
        _ask_label_column(draft, groups)
        return None
    if draft.plan.target_type is None and len(columns) > 1:
        message = f"There are labels on {', '.join(columns)}. Choose one with the setting labelled."
        draft.ask_question(
            ReadError(message, Location("labelled")), {name: {"labelled": name} for name in columns}
        )
        return None
    draft.plan.target_type = draft.plan.target_type or next(iter(columns))
    with locate_setting_errors("labelled"):
        return get_registry_entry("labelled type", draft.plan.target_type, columns)


def _drop_unlabeled_markers(column: NodeColumn, cells: pd.Series) -> pd.Series:
    """Drop the empty cells and the markers of missing labels, such as "?"."""
    if (is_ambiguous := cells.isin(AMBIGUOUS_MARKERS)).any():
        node_index = is_ambiguous.idxmax()
        raise column.make_error(
            node_index,
            f"the label {cells[node_index]} could be a class or a missing label. Name the classes.",
            "classes",
        )
    is_marker = cells.str.lower().isin(UNLABELED_MARKERS)
    values = set(cells.unique()) - {""}
    # "-" and "-1" are classes if the labels are +/- or 1/-1, and "unknown" beside only one other.
    if "+" in values or values == {"-1", "1"}:
        is_marker &= ~cells.isin(["-", "-1"])
    is_unknown = cells.str.lower().isin(UNKNOWN_CLASS_MARKERS)
    if cells[~is_marker & ~is_unknown].nunique() > 1:
        is_marker |= is_unknown
    return cells[~is_marker]


def _check_single_label(column: NodeColumn, cells: pd.Series, separator: str) -> None:
    """Raise `DataError` if a cell lists several labels.

    A class name may contain a separator, provided that its tokens occur in no other label.
    """
    distinct = cells.drop_duplicates()
    node_indices = list(distinct.index[distinct.str.fullmatch(r"\[.*[, ].*\]|\d+( \d+)+")])
    for delimiter in dict.fromkeys([separator, "|", ";", ","]):
        items = distinct.str.strip("[]").str.split(delimiter, regex=False).explode()
        items = items.astype(str).str.strip(" '\"")
        is_shared = items.index.duplicated(keep=False) & items.duplicated(keep=False)
        node_indices += list(items.index[is_shared])
    if node_indices:
        raise column.make_error(
            node_indices[0],
            f"{cells[node_indices[0]][:60]!r} is several labels. {MULTI_LABEL_MESSAGE} Name the "
            "classes to keep, and a node that has exactly one of them is labelled.",
            "classes",
        )


def _list_classes(draft: Draft, column: NodeColumn) -> tuple[str, ...]:
    """Return the sorted distinct labels, each in its most frequent spelling."""
    context = draft.create_apply_context()
    cells = _drop_unlabeled_markers(column, strip_zero_decimals(column.text))
    cells = context.merge_spellings(cells, "Classes")
    for note in context.notes:
        draft.add_note(note)
    _check_single_label(column, cells, draft.plan.separator)
    distinct = list(cells.unique())
    if len(distinct) > min(MAX_INFERRED_CLASSES, max(len(cells) / 2, 10)):
        raise ReadError(
            f"{column.table.name}: {column.name!r} has {len(distinct):,} different values, too "
            "many for classes. Choose another column as the label, or name the classes.",
            Location("columns", column.table.name, column.name),
        )
    is_numeric = all(name.isdecimal() for name in distinct)
    return tuple(
        sorted(distinct, key=lambda name: (len(name) if is_numeric else 0, name.casefold()))
    )


def _ignore_other_labels(draft: Draft, groups: NodeGroups) -> None:
    """Mark the label and split columns of tables without target nodes as unused."""
    target_type = str(draft.plan.target_type)
    target_tables = [selection.table for selection in groups[target_type].selections]
    for table in draft.list_tables("nodes", "wide", "attributes"):
        if table not in target_tables:
            for column in draft.get_entry(table).list_columns("label", "split"):
                reason = f"the target type is {target_type}"
                draft.assign_role(table, column, "ignore", reason=reason)


def _check_exported_classes(column: NodeColumn, classes: tuple[str, ...]) -> None:
    if (is_unknown := ~read_label_text(column).isin(["", *classes])).any():
        node_index = is_unknown.idxmax()
        raise column.make_error(
            node_index,
            f"the class {column.text[node_index]!r} is not in heta.json. Delete that file.",
        )


def infer_classes(draft: Draft, groups: NodeGroups) -> None:
    """Decide the target type and its classes.

    The classes come from the setting `classes`, else from the format, else from the sorted labels.

    Args:
        draft: The plan, in which the label columns have their role.
        groups: The nodes of each type.

    Raises:
        DataError: If a label is ambiguous or a list, a class has no node, or there are too many.
        SettingError: If the setting `labelled` names a node type without labels.
    """
    if (column := _find_label_column(draft, groups)) is None:
        return
    plan = draft.plan
    _ignore_other_labels(draft, groups)
    cells = read_label_text(column)
    if draft.options.classes:
        classes = tuple(dict.fromkeys(draft.options.classes))
        matches = match_classes(cells.drop_duplicates(), classes, plan.separator)
        if unseen := set(range(len(classes))).difference(*matches.values()):
            raise ReadError(f"No node has the class {classes[min(unseen)]!r}.", Location("classes"))
        plan.classes = classes
    elif draft.source.export_metadata and plan.classes:
        _check_exported_classes(column, plan.classes)
    plan.classes = plan.classes or column.entries[0].class_names or _list_classes(draft, column)
