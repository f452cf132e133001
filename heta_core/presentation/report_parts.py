"""The figures, tables and files of a report, and the options that select them for export."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import Field

from heta_core.plotting.export.style import FigureStyle
from heta_core.plotting.figure_specs import Figure
from heta_core.plotting.tables import Table
from heta_core.spec import NonEmptyTuple

FIGURE_FORMATS = ("pdf", "svg", "png", "csv")
TABLE_FORMATS = ("tex", "csv")


class ExportOptions(FigureStyle):
    """A figure style, plus the selection of figures, tables and file formats to export."""

    formats: NonEmptyTuple[Literal["pdf", "svg", "png", "csv", "tex", "html", "json"]] | None = (
        Field(
            default=None,
            title="Formats",
            description="Any of pdf, svg, png, csv, tex, html and json. Default: all.",
        )
    )
    part: str | None = Field(
        default=None,
        title="Part",
        description="The key or title of one figure or table. Default: all.",
    )
    overwrite: bool = Field(
        default=False,
        title="Overwrite",
        description="Replace a different export of the same name, instead of adding -2, -3, ...",
    )


class Attachment(NamedTuple):
    """An exportable file in a `Report` that is neither a figure nor a table.

    Attributes:
        file_format: The file extension, without the dot.
        render: Computes the file's content.
    """

    file_format: str
    render: Callable[[], bytes]


@dataclass(frozen=True, eq=False)
class ReportPart:
    """One figure, table or file of a `Report`, with its lookup `key`, `title` and `caption`.

    Attributes:
        key: The stable identifier by which code selects the part. It is unique in its report.
        title: The displayed heading, from which exported files are named.
        content: The figure spec, table or file.
        caption: A figure's caption. `None` selects the report's note. A table has its own.
    """

    key: str
    title: str
    content: Figure | Table | Attachment
    caption: str | None = None

    def list_file_formats(self, style: FigureStyle) -> tuple[str, ...]:
        """List the file extensions in which `content` can be exported.

        Args:
            style: The export's style. With `latex`, a figure also has a "tex" file.

        Returns:
            The extensions, without the dot.
        """
        if isinstance(self.content, Attachment):
            return (self.content.file_format,)
        if isinstance(self.content, Table):
            return TABLE_FORMATS
        return (*FIGURE_FORMATS, "tex") if style.latex else FIGURE_FORMATS


def make_numbered_table_parts(
    tables: Sequence[Table], key: str = "table", title: str = "Table"
) -> list[ReportPart]:
    """Wrap each table in a `ReportPart` with a sequentially numbered `key` and `title`.

    Args:
        tables: The tables, in order.
        key: Their common key.
        title: Their common title.

    Returns:
        One part per table. Keys and titles are numbered from 1 if there are several.
    """
    if len(tables) == 1:
        return [ReportPart(key, title, tables[0])]
    return [
        ReportPart(f"{key}-{number}", f"{title} {number}", table)
        for number, table in enumerate(tables, 1)
    ]
