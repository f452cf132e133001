"""The plan under construction: the declared entries, the user's corrections, and open questions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from heta_core.data.plan.apply.context import ApplyContext
from heta_core.data.plan.apply.nodes import read_row_ids
from heta_core.data.plan.model import ColumnPlan, ImportPlan, Question, TablePlan
from heta_core.data.plan.source import DataSource
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.read_options import ColumnRole, ReadOptions
from heta_core.data.tables.names import ROLE_ALIASES, make_alias_key
from heta_core.data.tables.table import Table
from heta_core.errors import DataError, HetaError, SettingError


@dataclass(eq=False)
class Draft:
    """A plan whose undecided entries the inference steps fill in.

    Attributes:
        source: The parsed input.
        options: The user's read settings.
        plan: The plan, which is modified in place.
        explicit_tables: The names of the tables whose role the user or the format decided.
        explicit_columns: The (table, column) names whose role the user or the format decided.
        errors: The error that corresponds to each question that inference has asked.
    """

    source: DataSource
    options: ReadOptions
    plan: ImportPlan
    explicit_tables: set[str] = field(default_factory=set)
    explicit_columns: set[tuple[str, str]] = field(default_factory=set)
    errors: list[HetaError] = field(default_factory=list)
    _columns_by_alias: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    def get_entry(self, table: Table) -> TablePlan:
        """Return a table's entry in the plan.

        Args:
            table: One of the source's tables.

        Returns:
            The entry, which may be modified.
        """
        return self.plan.tables[table.name]

    def list_tables(self, *roles: str | None) -> list[Table]:
        """List the tables that have one of `roles`.

        Args:
            roles: The table roles. None selects the undecided tables.

        Returns:
            The tables, in the order of the source.
        """
        return [table for table in self.source.tables if self.get_entry(table).role in roles]

    def list_undecided_tables(self) -> list[Table]:
        """List the tables that were parsed, and have no role yet.

        Returns:
            The tables, in the order of the source.
        """
        return [table for table in self.list_tables(None) if not table.parse_error]

    def read_ids(self, table: Table) -> pd.Series:
        """Return the node id of each row of a table.

        Args:
            table: The table.

        Returns:
            The text of its id column or else the row positions, shape [num_rows].
        """
        return read_row_ids(table, self.get_entry(table).find_column("id"))

    def list_undecided_columns(self, table: Table) -> list[str]:
        """List a table's columns that have no role yet, without its matrices.

        Args:
            table: The table.

        Returns:
            The column names, in table order.
        """
        return [name for name in self.get_entry(table).list_columns(None) if name in table.rows]

    def list_aliased_columns(self, table: Table, role: str) -> list[str]:
        """List the undecided columns that have one of the usual names of a role.

        Args:
            table: The table.
            role: A key of `ROLE_ALIASES`.

        Returns:
            The column names, in the order of the aliases.
        """
        if table.name not in self._columns_by_alias:
            columns_by_alias = self._columns_by_alias[table.name] = {}
            for column in table.rows:
                columns_by_alias.setdefault(make_alias_key(column), []).append(column)
        entries = self.get_entry(table).columns
        return [
            column
            for alias in ROLE_ALIASES[role]
            for column in self._columns_by_alias[table.name].get(alias, ())
            if entries[column].role is None
        ]

    def find_column(self, table: Table, role: str) -> str | None:
        """Find the column that has a role, or else one whose name suggests it.

        Args:
            table: The table.
            role: A key of `ROLE_ALIASES`.

        Returns:
            The column name, or None. No role is assigned.
        """
        return self.get_entry(table).find_column(role) or next(
            iter(self.list_aliased_columns(table, role)), None
        )

    def assign_role(
        self, table: Table, column: str | None, role: ColumnRole, **fields: Any
    ) -> None:
        """Give a column a role.

        Args:
            table: The table.
            column: Name of the column. None does nothing.
            role: The role.
            **fields: The other fields of its `ColumnPlan`.
        """
        columns = self.get_entry(table).columns
        if column is not None and (fields or columns[column].role != role):
            columns[column] = ColumnPlan(role=role, **fields)

    def ignore_table(self, table: Table, reason: str) -> None:
        """Mark a table as unused.

        Args:
            table: The table.
            reason: A lowercase clause.
        """
        entry = self.get_entry(table)
        entry.role = "ignore"
        entry.reason = reason
        entry.columns = {}

    def add_implicit_type(self, node_type: str) -> None:
        """Let a type get a node for each id that names one.

        Args:
            node_type: The type's name.
        """
        self.plan.implicit_types = tuple(dict.fromkeys([*self.plan.implicit_types, node_type]))

    def add_note(self, note: str) -> None:
        """Add a message to the plan's notes, unless it is there.

        Args:
            note: One or more sentences.
        """
        if note not in self.plan.notes:
            self.plan.notes.append(note)

    def ask_question(
        self, error: HetaError, choices: dict[str, dict[str, Any]] | None = None
    ) -> None:
        """Record an open question.

        Args:
            error: The error that loading raises while the question is open.
            choices: The read settings that give each suggested answer, by the answer's label.
        """
        location = getattr(error, "location", None)
        question = Question(text=str(error), location=location, choices=choices or {})
        if question not in self.plan.questions:
            self.plan.questions.append(question)
            self.errors.append(error.with_traceback(None))

    def ask_column_role(
        self, table: Table, column: str, message: str, roles: dict[str, ColumnRole]
    ) -> None:
        """Record an open question about a column's role, and leave the column undecided.

        Args:
            table: The table.
            column: Name of the column.
            message: The question, without the table's name.
            roles: The role of each suggested answer, by the answer's label.
        """
        self.get_entry(table).columns[column] = ColumnPlan()
        key = f"{table.name}:{column}"
        self.ask_question(
            ReadError(f"{table.name}: {message}", Location("columns", table.name, column)),
            {label: {"columns": {key: role}} for label, role in roles.items()},
        )

    @contextmanager
    def convert_errors_to_questions(self) -> Iterator[None]:
        """Record a `DataError` or `SettingError` that ends the block as an open question."""
        try:
            yield
        except (DataError, SettingError) as error:
            self.ask_question(error)

    def create_apply_context(self) -> ApplyContext:
        """Create a context in which parts of the plan can be applied on trial.

        Returns:
            A context whose notes and row counts are discarded.
        """
        return ApplyContext(self.source, self.plan)
