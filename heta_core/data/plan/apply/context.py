"""The state of one application of a plan: its inputs, notes and row counts."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd

from heta_core.data.plan.model import ImportPlan, TablePlan
from heta_core.data.plan.source import DataSource
from heta_core.data.tables.names import normalize_spelling
from heta_core.data.tables.table import Table


@dataclass
class RowCount:
    """What became of the rows of one table. Empty rows and the header are not counted.

    Attributes:
        used: The number of rows that define a node, an edge or a node's attributes.
        dropped: The number of the other rows, by reason.
    """

    used: int = 0
    dropped: dict[str, int] = field(default_factory=dict)


@dataclass
class ApplyContext:
    """A source and its plan, with the record of what their application merges, imputes and drops.

    Attributes:
        source: The parsed input.
        plan: The plan.
        notes: The messages for `Graph.notes`.
        row_counts: The used and dropped rows of each table, by its name.
        directed_relations: The relations in which an edge and its reverse stayed two edges.
    """

    source: DataSource
    plan: ImportPlan
    notes: list[str] = field(default_factory=list)
    row_counts: dict[str, RowCount] = field(default_factory=dict)
    directed_relations: set[str] = field(default_factory=set)

    def iter_tables(self, *roles: str) -> Iterator[tuple[Table, TablePlan]]:
        """Iterate over the tables that have one of `roles`.

        Args:
            roles: The table roles.

        Yields:
            Each table with its entry, in the order of the source.
        """
        for table in self.source.tables:
            if (entry := self.plan.tables.get(table.name)) and entry.role in roles:
                yield table, entry

    def record_used_rows(self, table: Table, count: int) -> None:
        """Count rows of a table as used.

        Args:
            table: The table.
            count: The number of rows.
        """
        self.row_counts.setdefault(table.name, RowCount()).used += int(count)

    def record_dropped_rows(self, table: Table, count: int, reason: str) -> None:
        """Count rows of a table as dropped.

        Args:
            table: The table.
            count: The number of rows, possibly 0.
            reason: A lowercase clause about the rows.
        """
        dropped = self.row_counts.setdefault(table.name, RowCount()).dropped
        if count:
            dropped[reason] = dropped.get(reason, 0) + int(count)

    def merge_spellings(self, values: pd.Series, description: str) -> pd.Series:
        """Merge values that differ only in case or a trailing period, if the plan says so.

        Args:
            values: Text values, shape [num_rows].
            description: What the values are, for the note, such as "Relations".

        Returns:
            The values, each replaced by its most frequent spelling.
        """
        if not self.plan.merge_spellings:
            return values
        spellings = values.value_counts().index
        canonical = {normalize_spelling(name): name for name in reversed(spellings)}
        if len(canonical) == len(spellings):
            return values
        self.notes.append(
            f"{description} that differ only in letter case or a trailing period were merged."
        )
        return values.map({name: canonical[normalize_spelling(name)] for name in spellings})
