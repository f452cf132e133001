"""Reading of the target type's labels and split."""

import numpy as np
import pandas as pd

from heta_core.data.plan.apply.context import ApplyContext
from heta_core.data.plan.apply.node_columns import NodeColumn, NodeGroup
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.splits import SPLIT_PARTS, complete_split
from heta_core.data.tables.cell_values import (
    parse_booleans,
    parse_split_parts,
    strip_zero_decimals,
)
from heta_core.data.tables.names import normalize_spelling
from heta_core.graph import Split
from heta_core.graph.graph import UNKNOWN_LABEL

MAX_LISTED_VALUES = 5
_PART_NAMES = {"train": "training", "val": "validation", "test": "test"}


def read_label_text(column: NodeColumn) -> pd.Series:
    """Return each node's label as text, with class indices replaced by their names.

    Args:
        column: The label column.

    Returns:
        Strings of shape [num_nodes], with "" for an empty cell or a negative index.
    """
    if (class_names := column.entries[0].class_names) is None:
        return column.text
    return (
        pd.Series([*class_names, ""], dtype=str)
        .take(_read_indices(column))
        .set_axis(column.cells.index)
    )


def _read_indices(column: NodeColumn) -> np.ndarray:
    """Return a column of class indices as int64, with `UNKNOWN_LABEL` for missing ones."""
    class_count = len(column.entries[0].class_names or ())
    values = pd.to_numeric(column.cells, errors="coerce").to_numpy(float, na_value=np.nan)
    values = np.where(values >= 0, values, UNKNOWN_LABEL)
    if (is_invalid := (values >= class_count) | (values != np.floor(values))).any():
        raise column.make_error(
            is_invalid.argmax(),
            f"{column.name!r} must hold class indices below {class_count}, got "
            f"{values[is_invalid][0]:g}.",
        )
    return values.astype(np.int64)


def match_classes(
    values: pd.Series, classes: tuple[str, ...], separator: str
) -> dict[str, set[int]]:
    """Find the classes that each label names: as a whole, or else among its list items.

    Case, a trailing period and a fractional part of zeros are ignored, unless a class is exact.

    Args:
        values: The distinct labels.
        classes: The class names.
        separator: The string between the items of a list.

    Returns:
        The indices into `classes`, by label.
    """
    indices = {normalize_spelling(name): index for index, name in enumerate(classes)}
    exact_indices = {name: index for index, name in enumerate(classes)}
    matches = {}
    for value, stripped in zip(values, strip_zero_decimals(values), strict=True):
        if value in exact_indices:
            matches[value] = {exact_indices[value]}
        elif (key := normalize_spelling(stripped)) in indices:
            matches[value] = {indices[key]}
        else:
            items = (normalize_spelling(item.strip()) for item in value.split(separator))
            matches[value] = {indices[item] for item in items if item in indices}
    return matches | {"": set()}


def read_labels(context: ApplyContext, column: NodeColumn) -> np.ndarray:
    """Read each node's class. A node is labelled if its label names exactly one of the classes.

    Args:
        context: The plan, which has the classes, and the notes so far.
        column: The label column.

    Returns:
        Int64 class indices of shape [num_nodes], with `UNKNOWN_LABEL` for unlabelled nodes.
    """
    classes = context.plan.classes or ()
    cells = read_label_text(column)
    counts = cells.value_counts()
    if empty_count := counts.get("", 0):
        context.notes.append(f"{empty_count:,} {column.node_type} nodes have no label.")
    if column.entries[0].class_names == classes:
        return _read_indices(column)
    matches = match_classes(pd.Series(counts.index), classes, context.plan.separator)
    if ambiguous_count := sum(count for value, count in counts.items() if len(matches[value]) > 1):
        context.notes.append(
            f"{ambiguous_count:,} nodes have more than one of the classes, and are unlabelled."
        )
    if unmatched := [value for value in counts.index if value and not matches[value]]:
        listed = ", ".join(value[:40] for value in unmatched[:MAX_LISTED_VALUES])
        others = " or otherwise" if len(unmatched) > MAX_LISTED_VALUES else ""
        context.notes.append(
            f"{counts[unmatched].sum():,} nodes marked {listed}{others} are unlabelled. If that is "
            "a class, name the classes."
        )
    labels = {
        value: min(indices) if len(indices) == 1 else UNKNOWN_LABEL
        for value, indices in matches.items()
    }
    return cells.map(labels).to_numpy(np.int64)


def _read_split_masks(group: NodeGroup) -> dict[str, np.ndarray]:
    """Return a mask of shape [num_nodes] for each part that a table or column defines."""
    masks: dict[str, np.ndarray] = {}

    def add_nodes(part: str, selector: np.ndarray) -> None:
        masks.setdefault(part, np.zeros(len(group.ids), bool))[selector] = True

    for selection in group.selections:
        if selection.entry.split_part:
            add_nodes(selection.entry.split_part, selection.node_indices)
    for column in group.list_columns("split"):
        mask_part = column.entries[0].split_part
        cells = column.text
        values = parse_booleans(cells) if mask_part else parse_split_parts(cells)
        if values.isna().any():
            node_index = values.isna().idxmax()
            expected = "true or false" if mask_part else "train, val, test or empty"
            raise column.make_error(
                node_index, f"{column.name!r} must be {expected}, not {cells[node_index][:40]!r}."
            )
        if mask_part:
            add_nodes(mask_part, values.to_numpy(bool))
            continue
        for part in SPLIT_PARTS:
            if (is_in_part := values == part).any():
                add_nodes(part, is_in_part.to_numpy())
    return masks


def read_split(context: ApplyContext, group: NodeGroup, labels: np.ndarray, seed: int) -> Split:
    """Read the split, derive or draw the parts that the input lacks, and note that.

    Args:
        context: The notes so far.
        group: The nodes of the target type.
        labels: Their class indices, shape [num_nodes].
        seed: Seed for the parts that are drawn.

    Returns:
        The split.

    Raises:
        DataError: If a cell names no part, or the input has only a validation set.
    """
    masks = _read_split_masks(group)
    notes = context.notes
    if list(masks) == ["val"]:
        raise ReadError(
            "The split has only a validation set. Add a training set or a test set.",
            Location("columns"),
        )
    split = complete_split(labels, masks, seed)
    if not masks:
        notes.append(
            "The input has no split, so one was drawn at random: 24% training, 6% validation and "
            "70% test nodes."
        )
        return split
    for part, part_name in _PART_NAMES.items():
        if part == "val" and part not in masks:
            notes.append(
                "The input has no validation set, so one was drawn at random: a fifth of the "
                "training nodes."
            )
        elif part not in masks:
            notes.append(f"The input has no {part_name} set, so all other labelled nodes form it.")
        elif unlabeled_count := (masks[part] & (labels < 0)).sum():
            notes.append(f"{unlabeled_count:,} {part_name} nodes have no label, and are left out.")
    if unassigned_count := max(
        (labels >= 0).sum() - sum(map(len, split.indices_by_subset.values())), 0
    ):
        notes.append(f"{unassigned_count:,} labelled nodes are in no part of the split.")
    return split
