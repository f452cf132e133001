"""Resolution of the ids in edge tables, attribute tables and link columns to nodes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from heta_core.data.plan.apply.context import ApplyContext
from heta_core.data.plan.model import ENDPOINT_ROLES, ENDPOINT_TYPE_ROLES, TablePlan
from heta_core.data.read_errors import ReadError
from heta_core.data.tables.cell_values import strip_zero_decimals
from heta_core.data.tables.names import match_node_type
from heta_core.data.tables.table import Table, convert_to_text

NOT_FOUND = -1
DANGLING_REASON = "they name a node that no table lists"


@dataclass(frozen=True, eq=False)
class NodeReferences:
    """The nodes that one column of a table refers to.

    Attributes:
        table: The table.
        column: Name of the column.
        ids: The ids, of any dtype, indexed by row number. A row may occur several times.
        types: The type of all the nodes; or of each, shape [num_ids]; or "" where the id tells.
    """

    table: Table
    column: str
    ids: pd.Series
    types: str | pd.Series

    def factorize_types(self) -> tuple[np.ndarray, list[str]]:
        """Number the distinct values of `types`.

        Returns:
            The code of each reference, shape [num_ids], and the type name of each code.
        """
        if isinstance(self.types, str):
            return np.zeros(len(self.ids), np.int8), [self.types]
        codes, names = pd.factorize(self.types)
        return codes, list(names)


def factorize_ids(ids: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Number the distinct ids, so that each is converted and looked up once.

    Args:
        ids: Ids of any dtype, shape [num_ids].

    Returns:
        The code of each id, shape [num_ids], and the text of each code.
    """
    codes, distinct = pd.factorize(
        convert_to_text(ids) if ids.dtype == object else ids, use_na_sentinel=False
    )
    return codes, convert_to_text(pd.Series(distinct))


def find_node_indices(node_ids: pd.Index, ids: pd.Series) -> np.ndarray:
    """Look ids up among the nodes of one type. 12.0 also matches the id 12.

    Args:
        node_ids: The ids of the nodes, shape [num_nodes].
        ids: Text ids, shape [num_ids].

    Returns:
        The node index of each id, or `NOT_FOUND`, shape [num_ids].
    """
    if not node_ids.is_unique:
        # Only the empty ids of a wide table repeat.
        positions = np.append(np.flatnonzero(node_ids != ""), NOT_FOUND)
        return positions[find_node_indices(node_ids[node_ids != ""], ids)]
    indices = node_ids.get_indexer(ids)
    if (is_missing := indices == NOT_FOUND).any():
        indices[is_missing] = node_ids.get_indexer(strip_zero_decimals(ids[is_missing]))
    return indices


def get_relation_names(context: ApplyContext, table: Table, entry: TablePlan) -> str | pd.Series:
    """Return the relation of an edge table's rows.

    Args:
        context: The plan, and the notes so far.
        table: The edge table.
        entry: Its entry in the plan.

    Returns:
        The text of its relation column, shape [num_rows], or else its one, possibly empty, name.
    """
    if column := entry.find_column("relation"):
        return context.merge_spellings(table.get_column_text(column), "Relations")
    return entry.relation or ""


def list_endpoint_references(
    context: ApplyContext, table: Table, entry: TablePlan
) -> list[NodeReferences]:
    """Return the references of an edge table's source column and target column.

    Args:
        context: The plan, and the notes so far.
        table: The edge table.
        entry: Its entry in the plan.

    Returns:
        The sources and the targets.
    """
    references = []
    for side, fixed_type in enumerate((entry.source_type, entry.target_type)):
        types: str | pd.Series = fixed_type or ""
        if type_column := entry.find_column(ENDPOINT_TYPE_ROLES[side]):
            types = table.get_column_text(type_column)
        elif entry.endpoint_types and not fixed_type:
            names = pd.Series(get_relation_names(context, table, entry), table.rows.index)
            type_by_relation = {name: pair[side] for name, pair in entry.endpoint_types.items()}
            types = names.map(type_by_relation).astype(str).fillna("")
        column = str(entry.find_column(ENDPOINT_ROLES[side]))
        references.append(NodeReferences(table, column, table.rows[column], types))
    return references


def _make_unknown_id_error(
    references: NodeReferences, position: int, node_type: str, node_ids: Mapping[str, pd.Index]
) -> ReadError:
    """Build the error for an unknown node id, suggesting one that differs in case or zeros."""
    node_id = convert_to_text(references.ids.iloc[[position]]).iloc[0]
    similar_ids = [
        similar_id
        for ids in node_ids.values()
        for similar_id in ids[ids.str.lower().str.lstrip("0") == node_id.lower().lstrip("0")][:1]
        if similar_id != node_id
    ]
    message = f"no {node_type or 'node'} has the id {node_id!r}."
    if not node_id:
        is_endpoint = references.table.rows.shape[1] > 1
        message = f"the edge's source or target id is empty ({references.column!r})."
        message = message if is_endpoint else "the id is empty."
    elif similar_ids:
        message += f" There is {similar_ids[0]!r}: ids must match in letter case and leading zeros."
    return references.table.make_row_error(
        references.ids.index[position],
        f"{message} To leave such rows out, set dangling to drop.",
        references.column,
        "dangling",
    )


def resolve_references(
    context: ApplyContext,
    references: NodeReferences,
    node_ids: Mapping[str, pd.Index],
    is_required: np.ndarray | bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the node that each reference names.

    Args:
        context: The plan, which says whether an unknown id is an error.
        references: The ids, with their types where the plan gives them.
        node_ids: The ids of the nodes of each type.
        is_required: A mask of the references for which an unknown id can be an error.

    Returns:
        Each node's type, as an index into `node_ids`, and its index within the type or
        `NOT_FOUND`. Both have shape [num_ids].

    Raises:
        DataError: If a type or an id is unknown, or an id without a type occurs in several types.
    """
    table = references.table
    node_types = list(node_ids)
    id_codes, distinct_ids = factorize_ids(references.ids)
    type_codes, type_names = references.factorize_types()
    type_indices = np.zeros(len(id_codes), np.int16)
    node_indices = np.full(len(id_codes), NOT_FOUND)
    for type_code, type_name in enumerate(type_names):
        positions = np.flatnonzero(type_codes == type_code)
        node_type = match_node_type(type_name, node_types) if type_name else None
        if type_name and node_type is None and len(positions):
            raise table.make_row_error(
                references.ids.index[positions[0]], f"there is no node type {type_name!r}."
            )
        for candidate in [node_type] if node_type else node_types:
            indices = find_node_indices(node_ids[candidate], distinct_ids)[id_codes[positions]]
            found = positions[indices != NOT_FOUND]
            if len(ambiguous := found[node_indices[found] != NOT_FOUND]):
                raise table.make_row_error(
                    references.ids.index[ambiguous[0]],
                    f"{distinct_ids[id_codes[ambiguous[0]]]!r} is the id of a "
                    f"{node_types[type_indices[ambiguous[0]]]} and of a {candidate}. Set the "
                    "table's node types in its entry, or add a column of types.",
                )
            type_indices[found] = node_types.index(candidate)
            node_indices[found] = indices[indices != NOT_FOUND]
    is_unknown = (node_indices == NOT_FOUND) & is_required
    if context.plan.dangling == "reject" and is_unknown.any():
        position = int(is_unknown.argmax())
        type_name = type_names[type_codes[position]]
        raise _make_unknown_id_error(references, position, type_name, node_ids)
    return type_indices, node_indices
