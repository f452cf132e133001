"""Conventions that graph databases share in CSV and GraphML: label sets and list properties."""

import json
import re
from collections import Counter
from dataclasses import replace

import pandas as pd

from heta_core.data.limits import check_limit
from heta_core.data.plan.model import ColumnPlan, TablePlan
from heta_core.data.tables.names import normalize_spelling
from heta_core.data.tables.table import Table

OTHER_LABELS_COLUMN = "other labels"
LIST_SEPARATOR = "|"
EDGE_ID_PLAN = ColumnPlan(role="ignore", reason="edges have no ids")


def _choose_node_types(label_sets: dict[str, list[str]], counts: pd.Series) -> dict[str, str]:
    """Choose each set's commonest label, except that a label of every node distinguishes none."""
    label_counts: Counter[str] = Counter()
    for cell, labels in label_sets.items():
        label_counts.update(dict.fromkeys(labels, counts[cell]))
    node_count = counts.sum()
    return {
        cell: max(labels, key=lambda label: label_counts[label] % node_count, default="")
        for cell, labels in label_sets.items()
    }


def declare_label_sets(
    tables: dict[str, Table], plans: dict[str, TablePlan], separator_pattern: str
) -> list[str]:
    """Reduce each cell of the declared type columns, which may list several labels, to one type.

    A node's remaining labels go to an unused column, to which the user can give a role.

    Args:
        tables: The tables by name. Those with a type column are replaced.
        plans: Their entries, which are extended.
        separator_pattern: A regular expression for what separates the labels in a cell.

    Returns:
        Notes on merged spellings, and on nodes with several labels.
    """
    cells_by_table = {
        name: tables[name].get_column_text(column)
        for name, table_plan in plans.items()
        if (column := table_plan.find_column("type"))
    }
    if not cells_by_table:
        return []
    counts = pd.concat(cells_by_table.values()).value_counts()
    check_limit("node_types", len(counts) / 100, "The input", "Check its column of node labels.")
    label_sets = {
        cell: list(dict.fromkeys(filter(None, map(str.strip, re.split(separator_pattern, cell)))))
        for cell in counts.index
    }
    # The commonest spelling of a label comes first, and replaces the others.
    spellings: dict[str, str] = {}
    spelling_count = len({label for labels in label_sets.values() for label in labels})
    for labels in label_sets.values():
        labels[:] = (spellings.setdefault(normalize_spelling(label), label) for label in labels)
    notes = []
    if len(spellings) < spelling_count:
        notes.append(
            "Node labels that differ only in letter case or a trailing period were merged."
        )
    node_types = _choose_node_types(label_sets, counts)
    other_labels = {
        cell: LIST_SEPARATOR.join(label for label in labels if label != node_types[cell])
        for cell, labels in label_sets.items()
    }
    for name, cells in cells_by_table.items():
        columns = {str(cells.name): cells.map(node_types).astype(str)}
        if ((others := cells.map(other_labels).astype(str)) != "").any():
            columns[OTHER_LABELS_COLUMN] = others
            plans[name].columns[OTHER_LABELS_COLUMN] = ColumnPlan(
                role="ignore", reason="a node has one type"
            )
        tables[name] = replace(tables[name], rows=tables[name].rows.assign(**columns))
    if cells_with_several := [cell for cell, others in other_labels.items() if others]:
        example = cells_with_several[0]
        notes.append(
            f"{counts[cells_with_several].sum():,} nodes have several labels. The commonest one "
            f"that not all nodes have is the type: {example} is read as {node_types[example]}."
        )
    return notes


def _join_json_strings(cell: str) -> str:
    try:
        items = json.loads(cell)
    except ValueError, RecursionError:
        return cell
    return LIST_SEPARATOR.join(map(str, items)) if isinstance(items, list) else cell


def convert_json_lists(table: Table) -> Table:
    """Convert the cells that APOC writes for lists of strings, such as ["a","b"], to a|b.

    Args:
        table: The table.

    Returns:
        A copy with those columns converted.
    """
    columns = {
        column: cells.map(_join_json_strings).astype(str)
        for column, cells in table.rows.select_dtypes("str").items()
        if cells.str.startswith('["').any()
    }
    return replace(table, rows=table.rows.assign(**columns))
