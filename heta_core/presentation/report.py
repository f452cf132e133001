"""`Report`: a container of a result's summary, figures, tables and files, with file export."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from heta_core.errors import SettingError
from heta_core.evaluation.flags import Flag, summarize_flags
from heta_core.plotting.export.csv_export import encode_csv, tabulate_figure
from heta_core.plotting.export.directory import FileContent, write_export
from heta_core.plotting.export.latex import format_latex_table
from heta_core.plotting.export.latex_figure import format_latex_figure
from heta_core.plotting.export.style import FigureStyle, iter_labels
from heta_core.plotting.figure_specs import Figure
from heta_core.plotting.tables import Table
from heta_core.presentation.notebook import format_report_html
from heta_core.presentation.report_parts import Attachment, ExportOptions, ReportPart
from heta_core.slugs import make_slug
from heta_core.spec import get_registry_entry

if TYPE_CHECKING:
    from matplotlib.figure import Figure as MatplotlibFigure
    from plotly.graph_objects import Figure as PlotlyFigure

    from heta_core.plotting.export.layout import DrawnFigure

PARTIAL_NOTICE = "Partial result: the work has not finished, so these numbers are not final."


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The output of an analysis: a summary sentence (`finding`), figures, tables and files.

    Every method that selects a part accepts its key or its title.

    Attributes:
        name: Prefix of the exported file names.
        finding: One-sentence summary of the result.
        note: Description of the graph and the threat model; the default caption.
        parts: The figures, then the tables, then other files.
        flags: Failed sanity checks. Every caption includes them.
        is_partial: Whether the result is incomplete. If so, `PARTIAL_NOTICE` replaces `finding` and
            starts every caption, and every file stem ends in "-partial".
    """

    name: str
    finding: str
    note: str
    parts: Sequence[ReportPart] = ()
    flags: Sequence[Flag] = ()
    is_partial: bool = False

    def __post_init__(self) -> None:
        if self.is_partial:
            # A summary of a subset of the rows can contradict the summary of all rows.
            object.__setattr__(self, "finding", PARTIAL_NOTICE)

    def __repr__(self) -> str:
        tables = [table.formatted_cells.to_string(index=False) for table in self.tables.values()]
        figures = f"Figures: {', '.join(self.figures)}" if self.figures else ""
        return "\n\n".join(
            filter(None, [self.finding, *self.warning_messages, self.note, *tables, figures])
        )

    def _repr_html_(self) -> str:
        return format_report_html(self)

    @property
    def warning_messages(self) -> list[str]:
        """The messages of the failed sanity checks, as one text per check."""
        return summarize_flags(self.flags)

    def with_flags(self, flags: Sequence[Flag]) -> Report:
        """Return a copy of the report whose failed sanity checks are replaced by `flags`.

        Args:
            flags: Flags that replace the current ones.

        Returns:
            A copy, or this report if `flags` is empty.
        """
        return replace(self, flags=flags) if flags else self

    @property
    def figures(self) -> dict[str, Figure]:
        """The specifications of the report's figures, keyed by title."""
        return {part.title: part.content for part in self.parts if isinstance(part.content, Figure)}

    @property
    def tables(self) -> dict[str, Table]:
        """The report's tables, keyed by title."""
        return {part.title: part.content for part in self.parts if isinstance(part.content, Table)}

    @property
    def file_formats_by_title(self) -> dict[str, tuple[str, ...]]:
        """The available file formats of each figure, table and file, by title."""
        return {part.title: part.list_file_formats(FigureStyle()) for part in self.parts}

    @property
    def figure_keys(self) -> list[str]:
        """The identifiers by which `get_part` selects the report's figures."""
        return [part.key for part in self.parts if isinstance(part.content, Figure)]

    @property
    def table_keys(self) -> list[str]:
        """The identifiers by which `get_part` selects the report's tables."""
        return [part.key for part in self.parts if isinstance(part.content, Table)]

    @property
    def file_keys(self) -> list[str]:
        """The identifiers of the report's attachments, which are neither figures nor tables."""
        return [part.key for part in self.parts if isinstance(part.content, Attachment)]

    def get_part(self, key: str) -> ReportPart:
        """Return the report's figure, table or file that has the specified key or title.

        Args:
            key: The part's key or title. A key takes precedence over an equal title.

        Returns:
            The matching figure, table or file, with its key, title and caption.

        Raises:
            SettingError: If no part has this key or title.
        """
        for part in self.parts:
            if part.key == key:
                return part
        return get_registry_entry("figure or table", key, {part.title: part for part in self.parts})

    def get_content[Content](self, key: str, content_class: type[Content]) -> Content:
        """Look up a figure, table or file, and check that it is an instance of `content_class`.

        Args:
            key: The part's key or title.
            content_class: The expected type, such as `Table` or `Bars`.

        Returns:
            The part's content.

        Raises:
            SettingError: If no part has this key or title, or its content has another type.
        """
        content = self.get_part(key).content
        if not isinstance(content, content_class):
            raise SettingError(
                f"The part {key!r} has type {type(content).__name__}, not {content_class.__name__}."
            )
        return content

    def get_caption(self, key: str) -> str:
        """Return the caption of a figure or table, with the warnings and any partial-result notice.

        Args:
            key: The part's key or title.

        Returns:
            The caption as plain text.
        """
        part = self.get_part(key)
        text = self.note if part.caption is None else part.caption
        if isinstance(part.content, Table):
            text = part.content.caption or f"{part.title}. {self.note}"
        return self._prepend_partial_notice(" ".join([text, *self.warning_messages]))

    def _prepend_partial_notice(self, caption: str) -> str:
        needs_notice = self.is_partial and PARTIAL_NOTICE not in caption
        return f"{PARTIAL_NOTICE} {caption}".rstrip() if needs_notice else caption

    def list_labels(self, key: str) -> list[str]:
        """List the labels of a figure or table that the `rename` setting can replace.

        Args:
            key: The part's key or title.

        Returns:
            The distinct text labels of a figure, or the column titles of a table.
        """
        content = self.get_part(key).content
        if isinstance(content, Table):
            return list(dict.fromkeys(column.title for column in content.columns))
        return [] if isinstance(content, Attachment) else list(dict.fromkeys(iter_labels(content)))

    def data(self, title: str) -> pd.DataFrame:
        """Return the unrounded values of the figure or table `title` as a DataFrame.

        Args:
            title: The part's key or title.

        Returns:
            One row per bar, point, cell, node or edge of a figure, or the rows of a table. Scores
            are in percent. Further values of a table's cells have their own columns, such as
            "Mean sd" and "Mean published".

        Raises:
            SettingError: If no figure or table has this key or title.
        """
        content = self.get_part(title).content
        if isinstance(content, Attachment):
            raise SettingError(f"The part {title!r} is a file, not a figure or table.")
        return content.unrounded_values if isinstance(content, Table) else tabulate_figure(content)

    def make_file_name(self, key: str, file_format: str) -> str:
        """Build the file name of a figure, table or file from `name` and that part's title.

        Args:
            key: The part's key or title.
            file_format: File extension, without the dot.

        Returns:
            A name such as "panels-case-study.pdf". Titles with the same stem are numbered.
        """

        def make_file_stem(part: ReportPart) -> str:
            slug = make_slug(part.title, separator_pattern=r"[\W_]+", max_length=60)
            return slug if slug.startswith(self.name) else f"{self.name}-{slug}"

        part = self.get_part(key)
        colliding_parts = [
            other for other in self.parts if make_file_stem(other) == make_file_stem(part)
        ]
        index_suffix = f"-{colliding_parts.index(part) + 1}" if len(colliding_parts) > 1 else ""
        partial_suffix = "-partial" if self.is_partial else ""
        return f"{make_file_stem(part)}{index_suffix}{partial_suffix}.{file_format}"

    def render_file(
        self, key: str, file_format: str, style: FigureStyle, dpi: int = 300, label: str = ""
    ) -> bytes:
        """Serialize one of the report's figures, tables or attachments to a file's bytes.

        Args:
            key: The part's key or title.
            file_format: One of the part's `formats`.
            style: Size preset and text overrides.
            dpi: Resolution of a PNG.
            label: The final file stem, which is a LaTeX float's label and names its picture.

        Returns:
            The file content.
        """
        part = self.get_part(key)
        content = part.content
        if isinstance(content, Attachment):
            return content.render()
        if style.caption is not None:
            style = style.model_copy(
                update={"caption": self._prepend_partial_notice(style.caption)}
            )
        caption = self.get_caption(key)
        if isinstance(content, Table):
            if file_format == "csv":
                return encode_csv(content.formatted_cells, caption)
            return format_latex_table(
                content.formatted_cells.rename(columns=style.rename),
                caption if style.caption is None else style.caption,
                label or self.make_file_name(key, file_format).removesuffix(".tex"),
                style.preset == "wide",
                content.layout,
            ).encode()
        if file_format == "csv":
            return encode_csv(tabulate_figure(content), caption)
        if file_format == "tex":
            return format_latex_figure(
                label or self.make_file_name(key, file_format).removesuffix(".tex"),
                f"{part.title}. {caption}" if style.caption is None else style.caption,
                style.preset != "column",
            ).encode()
        return self.draw_figure(key, style).encode_file(file_format, dpi)

    def _get_figure(self, key: str | None) -> tuple[ReportPart, Figure]:
        """Return the figure with a key or title, or the first figure, and its part."""
        if key is None and not self.figure_keys:
            raise SettingError(f"The view {self.name} has no figure.")
        part = self.get_part(self.figure_keys[0] if key is None else key)
        if not isinstance(part.content, Figure):
            raise SettingError(
                f"The part {part.title!r} is not a figure. "
                f"Figures: {', '.join(self.figures) or 'none'}."
            )
        return part, part.content

    def draw_figure(self, key: str | None, style: FigureStyle) -> DrawnFigure:
        """Lay out one of the report's figures for print.

        Args:
            key: The figure's key or title. None selects the first.
            style: Size preset, font and text overrides.

        Returns:
            The laid-out figure. A partial result is marked in the picture in every style.
        """
        # Matplotlib takes half a second to import.
        from heta_core.plotting.export.layout import draw_figure

        part, figure = self._get_figure(key)
        if self.is_partial:
            caption = "" if style.latex else style.caption
            notice = None if caption is None else self._prepend_partial_notice(caption)
            style = style.model_copy(update={"caption": notice, "latex": False})
        return draw_figure(figure, part.title, self.get_caption(part.key), style)

    def to_matplotlib(self, key: str | None = None, **settings: Any) -> MatplotlibFigure:
        """Draw one of the report's figures as a Matplotlib figure, for further styling.

        Args:
            key: The figure's key or title. Default: the first figure.
            **settings: Fields of `FigureStyle`, such as `preset`, `font`, `title` and `rename`.

        Returns:
            The figure that `save` writes. Its `axes` are the panels, in order.

        Raises:
            SettingError: If there is no such figure, or a setting is invalid.
        """
        style = FigureStyle(**settings)
        self._check_renamed_labels([self._get_figure(key)[0]], style)
        return self.draw_figure(key, style).mpl_figure

    def to_plotly(self, key: str | None = None) -> PlotlyFigure:
        """Convert one of the report's figures to an interactive Plotly figure.

        Args:
            key: The figure's key or title. Default: the first figure.

        Returns:
            The figure, with a subplot per panel. Its title is empty unless the result is partial.

        Raises:
            SettingError: If there is no such figure.
        """
        from heta_core.plotting.plotly_figures import convert_to_plotly

        figure = convert_to_plotly(self._get_figure(key)[1])
        return (
            figure.update_layout(title=PARTIAL_NOTICE, margin_t=80) if self.is_partial else figure
        )

    def _check_renamed_labels(self, parts: Sequence[ReportPart], style: FigureStyle) -> None:
        """Raise `SettingError` if a key of `style.rename` is not a label of any of `parts`."""
        labels = {text: text for part in parts for text in self.list_labels(part.key)}
        for label in style.rename:
            get_registry_entry("label", label, labels)

    def save(self, folder: str | PathLike[str], **settings: Any) -> list[Path]:
        """Export the figures, tables and files into a directory.

        Args:
            folder: The output directory. It is created if needed.
            **settings: Fields of `ExportOptions`, such as `formats`, `part`, `preset` and `rename`.

        Returns:
            The paths of the exported files.

        Raises:
            SettingError: If a setting is invalid, `part` or a key of `rename` does not exist, or no
                part has any of `formats`.
            StoreError: If the directory is not writable.
        """
        options = ExportOptions(**settings)
        parts = self.parts if options.part is None else [self.get_part(options.part)]
        self._check_renamed_labels(parts, options)
        selected = [
            (part.key, file_format)
            for part in parts
            for file_format in part.list_file_formats(options)
            if options.formats is None or file_format in options.formats
        ]
        if not selected:
            available_formats = dict.fromkeys(
                file_format for part in parts for file_format in part.list_file_formats(options)
            )
            raise SettingError(
                f"No file matches formats={','.join(options.formats or ['all'])}. "
                f"Available formats: {', '.join(available_formats) or 'none'}. "
                "A figure has a tex file with latex=True."
            )
        files: dict[str, FileContent] = {}
        for key, file_format in selected:
            render = partial(self.render_file, key, file_format, options)
            # A LaTeX label is the final file stem, so labels of two exports do not collide.
            files[self.make_file_name(key, file_format)] = (
                render if file_format == "tex" else render()
            )
        return write_export(folder, files, options.overwrite)
