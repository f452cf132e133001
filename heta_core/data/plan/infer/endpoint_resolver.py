"""Inference of the node type of an endpoint column, from its name and its ids."""

from functools import cached_property

import numpy as np
import pandas as pd

from heta_core.data.plan.apply.node_lookup import (
    NOT_FOUND,
    factorize_ids,
    find_node_indices,
)
from heta_core.data.plan.infer.draft import Draft
from heta_core.data.plan.infer.key_columns import (
    INTEGRAL_PATTERN,
    compute_known_fraction,
)
from heta_core.data.plan.infer.type_names import (
    extract_type_name,
    find_column_node_type,
    find_node_types_in_name,
    is_same_type_word,
    list_subject_words,
)
from heta_core.data.plan.model import ENDPOINT_ROLES, ENDPOINT_TYPE_ROLES
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.tables.cell_values import compute_membership_mask
from heta_core.data.tables.names import match_node_type
from heta_core.data.tables.table import Table

# With more unknown ids than this, a column is of another type, and not merely incomplete.
MAX_DANGLING_FRACTION = 0.2
MIN_INTEGER_FRACTION = 0.75

NodeIds = dict[str, pd.Index]


def register_ids(draft: Draft, node_ids: NodeIds, name: str, ids: pd.Series) -> str:
    """Find the node type called `name`. If no table lists it, it is implicit and gets `ids`.

    Args:
        draft: The plan so far.
        node_ids: The ids of each type so far. It is updated.
        name: The type's name, in any case and number.
        ids: Text ids of that type.

    Returns:
        The type's exact name.
    """
    node_type = match_node_type(name, node_ids)
    if node_type is None:
        draft.add_implicit_type(node_type := name)
    if node_type in draft.plan.implicit_types:
        known_ids = node_ids.get(node_type, pd.Index([], str))
        node_ids[node_type] = known_ids.append(pd.Index(ids.array)).unique()
    return node_type


def _suggest_type_names(columns: list[str], relation: str) -> list[str | None]:
    """Name the source and target types after their columns, or after a name such as user_item."""
    names = [extract_type_name(column) for column in columns]
    words = list_subject_words(relation)
    if not any(names) and len(words) in (2, 3):
        names = [words[0], words[-1]]
    return names


class EndpointResolver:
    """Decides the node type of a table's source (`side` 0) or target (1), for each relation."""

    def __init__(self, draft: Draft, node_ids: NodeIds, table: Table, side: int) -> None:
        self.draft = draft
        self.node_ids = node_ids
        self.table = table
        self.side = side
        self.columns = [str(draft.get_entry(table).find_column(role)) for role in ENDPOINT_ROLES]
        self.column = self.columns[side]
        self.id_codes, self.ids = factorize_ids(table.rows[self.column])
        self._has_asked = False
        self._masks: dict[tuple[str, int], np.ndarray] = {}

    @cached_property
    def _is_integer(self) -> np.ndarray:
        return self.ids.str.fullmatch(INTEGRAL_PATTERN).to_numpy()

    @cached_property
    def _is_filled(self) -> np.ndarray:
        return (self.ids != "").to_numpy()

    def _get_membership_mask(self, node_type: str) -> np.ndarray:
        """Return which of `ids` the type has, allowing for an implicit type that has grown."""
        key = node_type, len(self.node_ids[node_type])
        if key not in self._masks:
            self._masks[key] = find_node_indices(self.node_ids[node_type], self.ids) != NOT_FOUND
        return self._masks[key]

    def resolve_type(self, relation: str, row_indices: np.ndarray, name: str | None) -> str | None:
        """Decide the type in the rows of one relation, and register its ids if it is implicit.

        Args:
            relation: The relation's name, which may be empty.
            row_indices: The zero-based positions of its rows.
            name: The type, if the plan gives it.

        Returns:
            The type, or None if each id is to be looked up or a question is open.
        """
        codes = pd.unique(self.id_codes[row_indices])
        codes = codes[self._is_filled[codes]]
        name = name or find_column_node_type(self.column, self.node_ids)
        if not (
            name := name or (self._find_type(relation, codes, row_indices) if len(codes) else None)
        ):
            return None
        if name in self.node_ids and (
            name not in self.draft.plan.implicit_types
            or self._get_membership_mask(name)[codes].all()
        ):
            return name
        return register_ids(self.draft, self.node_ids, name, self.ids.iloc[codes])

    def _find_type(self, relation: str, codes: np.ndarray, row_indices: np.ndarray) -> str | None:
        masks = {name: self._get_membership_mask(name)[codes] for name in self.node_ids}
        type_counts = sum(masks.values(), np.zeros(len(codes), int))
        candidates = [name for name, mask in masks.items() if mask.any()]
        known_fraction = np.count_nonzero(type_counts) / len(codes)
        is_integer = self._is_integer[codes].mean() >= MIN_INTEGER_FRACTION
        is_ambiguous = type_counts.max() > 1
        if len(mentioned := find_node_types_in_name(relation, self.node_ids)) == 2:
            is_implicit = mentioned[self.side] in self.draft.plan.implicit_types
            if is_ambiguous or (is_implicit and is_integer):
                return mentioned[self.side]
        # Known text ids settle the type, but integers may be those of any type.
        if (is_integer or not candidates) and (
            name := self._find_named_type(relation, codes, known_fraction)
        ):
            return name
        if is_ambiguous:
            index = (type_counts > 1).argmax()
            self._ask_type(codes[index], [name for name, mask in masks.items() if mask[index]])
        elif len(candidates) == 1 and self._accepts_ids(candidates[0], known_fraction):
            return candidates[0]
        elif not self.node_ids:
            return "node"
        elif not candidates and self._has_known_counterparts(row_indices):
            name = f"{relation or self.table.stem} {ENDPOINT_ROLES[self.side]}"
            return None if self._resembles_listed_nodes(codes) else name
        return None

    def _has_known_counterparts(self, row_indices: np.ndarray) -> bool:
        """Return whether the edges' other ends are known nodes, unlike those of a row of totals."""
        _, ids = factorize_ids(self.table.rows[self.columns[1 - self.side]].iloc[row_indices])
        return any(compute_known_fraction(ids, index) for index in self.node_ids.values())

    def _resembles_listed_nodes(self, codes: np.ndarray) -> bool:
        """Return whether unknown ids are the listed nodes' names, or their ids respelled."""
        spellings = [pd.Series(index) for index in self.node_ids.values()] + [
            table.get_column_text(column)
            for table in self.draft.list_tables("nodes", "attributes")
            for column in self.draft.get_entry(table).list_columns("name")
        ]
        keys = self.ids.iloc[codes].str.lower().str.lstrip("0")
        return any(
            compute_membership_mask(keys, cells.str.lower().str.lstrip("0")).mean() > 0.5
            for cells in spellings
        )

    def _accepts_ids(self, node_type: str, known_fraction: float) -> bool:
        """Return whether the type has all the ids, or is one that takes further nodes."""
        if known_fraction == 1 or node_type in self.draft.plan.implicit_types:
            return True
        tables = [
            table
            for table in self.draft.list_tables("nodes")
            if self.draft.get_entry(table).node_type == node_type
        ]
        # A file of labels lists only the labelled nodes.
        if tables and all("label" in table.stem.lower() for table in tables):
            self.draft.add_implicit_type(node_type)
            return True
        return False

    def _find_named_type(
        self, relation: str, codes: np.ndarray, known_fraction: float
    ) -> str | None:
        """Return the type that a column or file name gives, unless the ids contradict it."""
        names = _suggest_type_names(self.columns, relation)
        if (name := names[self.side]) is None:
            return None
        other_type = match_node_type(names[1 - self.side] or "", self.node_ids)
        if is_same_type_word(name):
            return other_type
        if not known_fraction and self._resembles_listed_nodes(codes):
            return None
        # Alone, a name such as email-Eu-core is that of the dataset.
        is_anchored = (
            other_type
            or match_node_type(name, self.node_ids)
            or len(self.draft.list_tables("edges")) > 1
        )
        has_typed_name = self.table.header_row == 0 and relation == self.table.stem and is_anchored
        listed_type = match_node_type(name, self.node_ids)
        is_column_name = extract_type_name(self.column) is not None
        if has_typed_name or (is_column_name and (listed_type or not other_type)):
            return name
        # A file's name is weaker evidence: paper_venue.csv counts, but my_links.csv does not.
        if other_type is None or listed_type:
            return listed_type if other_type else None
        if known_fraction < (1 if is_column_name else 1 - MAX_DANGLING_FRACTION):
            return name
        # Ids that span those of the other type suggest that type, as for `opponent_id`.
        indices = find_node_indices(self.node_ids[other_type], self.ids.iloc[codes])
        spans_other_type = 2 * indices.max() >= len(self.node_ids[other_type])
        if is_column_name and not (spans_other_type and indices.min() != NOT_FOUND):
            return name
        if is_column_name or not spans_other_type:
            message = (
                f"{self.table.name}: {self.column!r} could hold {other_type} ids, or those of a "
                f"type {name} that no table lists."
            )
            self._ask_node_type(message, [other_type, name])
        return None

    def _ask_type(self, code: int, node_types: list[str]) -> None:
        row = self.table.rows.index[(self.id_codes == code).argmax()]
        message = (
            f"{self.table.name}, row {row}: {self.ids.iloc[code]!r} is the id of a "
            f"{' and of a '.join(node_types)}. Add columns source_type and target_type, or name "
            "the relation after both types."
        )
        self._ask_node_type(message, node_types)

    def _ask_node_type(self, message: str, node_types: list[str]) -> None:
        if self._has_asked:
            return
        self._has_asked = True
        name = self.table.name
        field = ENDPOINT_TYPE_ROLES[self.side]
        self.draft.ask_question(
            ReadError(
                f"{message} The table's {field} in the setting tables decides it.",
                Location("tables", name),
            ),
            {node_type: {"tables": {name: {field: node_type}}} for node_type in node_types},
        )
