"""Inference of the node types at the ends of edges, including types that no table lists."""

import pandas as pd

from heta_core.data.limits import check_limit
from heta_core.data.plan.apply.node_lookup import (
    factorize_ids,
    get_relation_names,
)
from heta_core.data.plan.apply.nodes import NodeGroups, get_node_ids, read_listed_nodes
from heta_core.data.plan.apply.relations import RELATION_LIMIT_HINT
from heta_core.data.plan.infer.draft import Draft
from heta_core.data.plan.infer.endpoint_resolver import (
    MIN_INTEGER_FRACTION,
    EndpointResolver,
    NodeIds,
    register_ids,
)
from heta_core.data.plan.infer.key_columns import (
    INTEGRAL_PATTERN,
    compute_known_fraction,
    has_integers,
)
from heta_core.data.plan.infer.type_names import (
    list_subject_words,
)
from heta_core.data.plan.model import ENDPOINT_ROLES, ENDPOINT_TYPE_ROLES
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.tables.names import match_node_type
from heta_core.data.tables.table import Table


def _register_given_types(draft: Draft, node_ids: NodeIds, table: Table, side: int) -> bool:
    """Register the types that an entry or a type column gives. Return whether there are any."""
    entry = draft.get_entry(table)
    role = ENDPOINT_TYPE_ROLES[side]
    ids = table.rows[entry.find_column(ENDPOINT_ROLES[side])]
    if column := entry.find_column(role):
        types = table.get_column_text(column)
        check_limit("node_types", types.nunique() / 2, table.name, f"Check the role of {column!r}.")
        for name, type_ids in ids.groupby(types, sort=False):
            distinct = factorize_ids(type_ids)[1]
            # An unknown type whose ids another type has is more likely misspelled than new.
            is_misspelled = not has_integers(distinct) and any(
                compute_known_fraction(distinct, index) == 1 for index in node_ids.values()
            )
            if name and not is_misspelled:
                register_ids(draft, node_ids, name, distinct)
    elif name := getattr(entry, role):
        node_type = match_node_type(name, node_ids)
        if node_type is None or node_type in draft.plan.implicit_types:
            node_type = register_ids(draft, node_ids, name, factorize_ids(ids)[1])
        setattr(entry, role, node_type)
    return bool(column or getattr(entry, role))


def _infer_table_endpoint_types(draft: Draft, node_ids: NodeIds, table: Table) -> None:
    entry = draft.get_entry(table)
    sides = [side for side in (0, 1) if not _register_given_types(draft, node_ids, table, side)]
    if not sides or table.rows.empty:
        return
    names = pd.Series(
        get_relation_names(draft.create_apply_context(), table, entry), table.rows.index
    )
    check_limit("relations", names.nunique() / 2, table.name, RELATION_LIMIT_HINT)
    types_by_relation: dict[str, list[str | None]] = {}
    resolvers = {side: EndpointResolver(draft, node_ids, table, side) for side in sides}
    for relation, row_indices in names.groupby(names, sort=False).indices.items():
        types = types_by_relation[relation] = list(entry.endpoint_types.get(relation, (None, None)))
        for side, resolver in resolvers.items():
            types[side] = resolver.resolve_type(relation, row_indices, types[side])
    for side in sides:
        if len(distinct_types := {types[side] for types in types_by_relation.values()}) == 1:
            setattr(entry, ENDPOINT_TYPE_ROLES[side], distinct_types.pop())
        else:
            entry.endpoint_types = {name: (a, b) for name, (a, b) in types_by_relation.items()}
    is_named_after_types = list_subject_words(table.stem) == [entry.source_type, entry.target_type]
    if table.header_row == 0 and is_named_after_types and entry.relation == table.stem:
        entry.relation = f"{entry.source_type}-{entry.target_type}"


def check_implicit_ids(draft: Draft, groups: NodeGroups) -> None:
    """Ask about a text id among an implicit type's integers, since nothing else would reject it.

    Args:
        draft: The plan so far.
        groups: The nodes of each type.
    """
    confirmed_types = list(draft.options.implicit_types or ())
    if draft.source.saved_plan or draft.options.links:
        return
    for node_type in draft.plan.implicit_types:
        if node_type not in groups or node_type in confirmed_types:
            continue
        ids = groups[node_type].ids
        is_integer = ids.str.fullmatch(INTEGRAL_PATTERN)
        if MIN_INTEGER_FRACTION <= is_integer.mean() < 1:
            message = (
                f"The {node_type} id {ids[~is_integer][0][:40]!r} is not an integer like the "
                f"others. Correct it or, if it is a node, add {node_type} to the setting "
                "implicit_types."
            )
            draft.ask_question(
                ReadError(message, Location("implicit_types")),
                {"It is a node": {"implicit_types": [*confirmed_types, node_type]}},
            )


def infer_endpoint_types(draft: Draft) -> None:
    """Decide the source and target types of each edge table, adding those that no table lists.

    Args:
        draft: The plan, in which the edge tables' columns have their roles.

    Raises:
        DataError: If a node table is invalid, or there are too many relations or types.
    """
    node_ids = get_node_ids(read_listed_nodes(draft.create_apply_context()))
    for node_type in draft.plan.implicit_types:
        node_ids.setdefault(node_type, pd.Index([], str))
    for table in draft.list_tables("attributes"):
        entry = draft.get_entry(table)
        if entry.node_type in draft.plan.implicit_types:
            ids = draft.read_ids(table)
            register_ids(draft, node_ids, str(entry.node_type), ids)
    for table in draft.list_tables("edges"):
        _infer_table_endpoint_types(draft, node_ids, table)
