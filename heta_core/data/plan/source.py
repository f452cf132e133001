"""What a reader receives, and what it returns: tables, with the plan that its format declares."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from heta_core.data.export_metadata import ExportMetadata
from heta_core.data.input_file import InputFile
from heta_core.data.plan.model import ImportPlan
from heta_core.data.tables.table import Table
from heta_core.graph import Graph
from heta_core.progress import Progress, ignore_progress


@dataclass(frozen=True)
class ReadRequest:
    """The files that a reader is asked to parse.

    Attributes:
        name: The default name of the graph.
        files: Every input file, by its relative POSIX path.
        encoding: The encoding of the text files, or None for UTF-8.
        progress: Callback that receives the completed fraction and a status text.
    """

    name: str
    files: Mapping[str, InputFile]
    encoding: str | None = None
    progress: Progress = ignore_progress


@dataclass(frozen=True, eq=False)
class DataSource:
    """Parsed input, before any role is inferred.

    Attributes:
        name: The default name of the graph.
        tables: The tables, with unique names. Their order is that of the types and relations.
        declared_plan: The entries that the format's specification fixes.
        used_files: The keys of `ReadRequest.files` that the reader used. Any other file is
            reported as unused, with its reason in `declared_plan.files` or a default one.
        export_metadata: The contents of heta.json, if the source is a HeTa Lab export.
        restore_metadata: Restores what the plan cannot express on the validated graph.
        saved_plan: The heta-plan.json that is among the files, if any.
    """

    name: str
    tables: list[Table]
    declared_plan: ImportPlan = field(default_factory=ImportPlan)
    used_files: Collection[str] = ()
    export_metadata: ExportMetadata | None = None
    restore_metadata: Callable[[Graph], Graph] | None = None
    saved_plan: ImportPlan | None = None

    @cached_property
    def tables_by_name(self) -> dict[str, Table]:
        """`tables` by their names."""
        return {table.name: table for table in self.tables}

    @cached_property
    def nbytes(self) -> int:
        """The approximate memory use in bytes."""
        return sum(table.nbytes for table in self.tables)
