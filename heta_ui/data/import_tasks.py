"""The two background tasks of an import: parsing the uploads, and building their graph."""

from dataclasses import dataclass

from heta_core.data.importing import (
    ImportOutcome,
    drop_stale_corrections,
    import_source,
    list_class_candidates,
)
from heta_core.data.plan.source import DataSource
from heta_core.data.read_options import ReadOptions
from heta_core.data.sources import get_parse_settings, open_source
from heta_core.errors import DataError
from heta_core.progress import Progress
from heta_ui.data.upload_files import Uploads, write_temporary_files
from heta_ui.state.task_polling import Task

PARSE_TASK_TYPE = "parse upload"
IMPORT_TASK_TYPE = "import upload"


@dataclass(frozen=True, eq=False)
class ImportResult:
    """Everything that the page shows about one set of uploads and corrections.

    Attributes:
        source: The parsed uploads.
        outcome: Their plan, with the graph or the error.
        class_counts: The node count of each label that the setting `classes` can select.
    """

    source: DataSource
    outcome: ImportOutcome
    class_counts: dict[str, int]

    @property
    def nbytes(self) -> int:
        """The approximate size in bytes, including the source that this result keeps alive."""
        return self.source.nbytes + self.outcome.nbytes


def make_parse_task(uploads: Uploads, options: ReadOptions) -> Task[DataSource | DataError]:
    """Make the task that parses the uploads. Its key omits the settings that parsing ignores.

    Args:
        uploads: The uploaded files.
        options: The user's corrections.

    Returns:
        A task whose result is the data source, or the reason why the files cannot be parsed.
    """

    def parse_uploads(progress: Progress) -> DataSource | DataError:
        progress(0, "Reading the files")
        try:
            with write_temporary_files(uploads) as path:
                return open_source(path, options, progress)
        except DataError as error:
            error.__cause__ = error.__context__ = None
            return error.with_traceback(None)

    upload_ids = tuple(upload.id for upload in uploads.values())
    return Task((PARSE_TASK_TYPE, upload_ids, get_parse_settings(options)), parse_uploads)


def make_import_task(
    parse_task: Task[DataSource | DataError], source: DataSource, options: ReadOptions
) -> Task[ImportResult]:
    """Make the task that infers the plan of parsed uploads, and builds their graph.

    Args:
        parse_task: The task that returned `source`.
        source: The parsed uploads.
        options: The user's corrections. Those for tables that `source` lacks are skipped.

    Returns:
        The task.
    """

    def import_uploads(progress: Progress) -> ImportResult:
        progress(0, "Building the graph")
        outcome = import_source(source, drop_stale_corrections(source, options), progress=progress)
        return ImportResult(source, outcome, list_class_candidates(source, outcome.plan))

    key = (IMPORT_TASK_TYPE, parse_task.key, options.model_dump_json(exclude_unset=True))
    return Task(key, import_uploads)
