"""Size presets and text overrides of exported figures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from heta_core.plotting.figure_specs import Figure
from heta_core.spec import Spec, parse_json_setting

POINTS_PER_INCH = 72

Text = Annotated[str, Field(max_length=1000)]


@dataclass(frozen=True)
class Preset:
    """The width, height and font size of an exported figure for one page layout.

    Attributes:
        label: Display name.
        width: Figure width in inches.
        height: Height of a chart's axes in inches.
        font_size: Font size in points.
        margin: Outer margin in points.
        page_height: Fixed figure height in inches, or None to fit the content.
    """

    label: str
    width: float
    height: float
    font_size: int
    margin: float = 2
    page_height: float | None = None

    @property
    def content_width(self) -> float:
        """The figure's width without its margins, in points."""
        return POINTS_PER_INCH * self.width - 2 * self.margin


# The later families supply the glyphs that STIX lacks, such as subscript digits.
FONT_FAMILIES = {"sans": ["DejaVu Sans"], "serif": ["STIXGeneral", "DejaVu Serif", "DejaVu Sans"]}

PRESETS = {
    "column": Preset("One column", 3.33, 1.5, 7),
    "wide": Preset("Two columns", 7, 2.2, 8),
    "slide": Preset("Slide", 13.33, 4.5, 16, 20, 7.5),
}


class FigureStyle(Spec):
    """The size preset, font and text overrides of an exported figure or table."""

    preset: Literal["column", "wide", "slide"] = Field(
        default="column",
        title="Size",
        description="column: 3.33 in wide, 7 pt. wide: 7 in, 8 pt. slide: 16:9, 16 pt.",
    )
    title: Text | None = Field(
        default=None, title="Title", description="Empty for none. Default: the figure's own."
    )
    caption: Text | None = Field(
        default=None, title="Caption", description="Empty for none. Default: the threat model."
    )
    rename: Annotated[dict[str, Text], BeforeValidator(parse_json_setting)] = Field(
        default={},
        title="Labels",
        description='Replacements for axis titles, legends, ticks and nodes, as {"old": "new"}.',
    )
    font: Literal["sans", "serif"] = Field(
        default="sans",
        title="Font",
        description="sans: DejaVu Sans. serif: STIX, which matches Times in conference templates.",
    )
    latex: bool = Field(
        default=False,
        title="Caption in LaTeX",
        description="Write the caption as a LaTeX figure block (tex), and omit it and the default "
        "title from the picture.",
    )


# Fields of figure specs that contain visible text, directly or in nested specs.
LABEL_FIELDS = {"x_title", "y_title", "name", "x", "rows", "columns", "label", "text", "events"}
LABEL_FIELDS |= {"series", "arrows", "nodes", "legend", "panels", "heading", "role", "category"}


def iter_labels(value: Any) -> Iterator[str]:
    """Iterate recursively over the visible text labels in a figure's dataclasses.

    Args:
        value: A figure spec, or any value nested in one.

    Yields:
        Each non-empty label, axis titles first. Labels can repeat.
    """
    if isinstance(value, str):
        yield from filter(None, [value])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from iter_labels(item)
    elif is_dataclass(value):
        names = [field.name for field in fields(value) if field.name in LABEL_FIELDS]
        yield from iter_labels(
            [getattr(value, name) for name in sorted(names, key=lambda name: "_" not in name)]
        )


def replace_labels(figure: Figure, replacements: Mapping[str, str]) -> Figure:
    """Replace text labels recursively in a figure's dataclasses.

    Args:
        figure: The figure spec. It is not modified.
        replacements: New text by old text. A whole label matches, and so does the class name in
            a legend entry such as "D: Drama".

    Returns:
        A copy with the new labels, or `figure` if `replacements` is empty.
    """

    def replace_nested_labels(value: Any) -> Any:
        if isinstance(value, str):
            abbreviation, separator, name = value.partition(": ")
            if separator and value not in replacements and name in replacements:
                return abbreviation + separator + replacements[name]
            return replacements.get(value, value)
        if isinstance(value, list | tuple):
            return type(value)(map(replace_nested_labels, value))
        if is_dataclass(value) and not isinstance(value, type):
            names = [field.name for field in fields(value) if field.name in LABEL_FIELDS]
            return replace(
                value, **{name: replace_nested_labels(getattr(value, name)) for name in names}
            )
        return value

    return replace_nested_labels(figure) if replacements else figure
