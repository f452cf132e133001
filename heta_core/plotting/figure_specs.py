"""Figure specs: dataclasses that describe a figure independently of the plotting backend.

All text is plain text, which the renderers escape.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any


@dataclass(frozen=True)
class Series:
    """One data series of a chart: its `x` and `y` values, color, marker and error bars.

    Attributes:
        name: Legend label.
        x: Category names or x coordinates.
        y: One value per element of `x`.
        colour: Hex color.
        marker_index: Index of the hatch pattern or marker, so that color is not the only encoding.
        errors: Half-lengths of the error bars, or empty for none.
    """

    name: str
    x: Sequence[Any]
    y: Sequence[float]
    colour: str
    marker_index: int = 0
    errors: Sequence[float] = ()


@dataclass(frozen=True)
class ReferenceLine:
    """A dashed line across a chart at one value, such as a baseline's score.

    Attributes:
        name: Legend label, to which the renderers append the value.
        value: The position on the value axis.
    """

    name: str
    value: float

    def format_label(self, decimals: int) -> str:
        """Format the legend label, such as "Graph-free MLP: 86.2".

        Args:
            decimals: Number of decimal places of the value.

        Returns:
            The name, followed by the value.
        """
        return f"{self.name}: {self.value:,.{decimals}f}"


@dataclass(frozen=True)
class Bars:
    """The backend-independent specification of a grouped bar chart.

    Attributes:
        series: The series; each has one bar per category.
        y_title: Title of the value axis.
        decimals: Number of decimal places in the value labels.
        is_horizontal: Whether the bars are horizontal, which suits long category names.
        reference_lines: Lines across the bars.
    """

    series: list[Series]
    y_title: str
    decimals: int = 1
    is_horizontal: bool = False
    reference_lines: Sequence[ReferenceLine] = ()


@dataclass(frozen=True)
class Lines:
    """The specification of a line chart. String x values are evenly spaced categories.

    Attributes:
        series: One series per line.
        x_title: Title of the x axis.
        y_title: Title of the y axis.
        log_axes: The axes with a logarithmic scale: "", "x", "y" or "xy".
        events: The x position and label of each vertical line.
    """

    series: list[Series]
    x_title: str
    y_title: str
    log_axes: str = ""
    events: Sequence[tuple[float, str]] = ()


@dataclass(frozen=True)
class Heatmap:
    """The backend-independent specification of a heatmap with a text annotation per cell.

    Attributes:
        rows: Row labels.
        columns: Column labels.
        values: Cell values, shape [num_rows, num_columns].
        texts: Cell annotations, in the same shape.
        min_value: Lower end of the color scale.
        max_value: Upper end of the color scale.
        x_title: Title of the x axis.
        y_title: Title of the y axis.
        outlined_cells: The (row, column) indices of the cells that get a border.
    """

    rows: list[str]
    columns: list[str]
    values: list[list[float]]
    texts: list[list[str]]
    min_value: float
    max_value: float
    x_title: str = ""
    y_title: str = ""
    outlined_cells: Sequence[tuple[int, int]] = ()


@dataclass(frozen=True)
class Arrows:
    """A group of arrows in a scatter plot.

    Attributes:
        name: Legend label.
        coordinates: Start x, start y, end x and end y per arrow, shape [num_arrows, 4].
        names: The name of each arrow.
        colour: Hex color.
        width: Line width in pixels.
        opacity: From 0 to 1.
    """

    name: str
    coordinates: list[list[float]]
    names: list[str]
    colour: str
    width: float
    opacity: float


@dataclass(frozen=True)
class Scatter:
    """The backend-independent specification of a scatter plot, with optional arrows.

    Attributes:
        series: The groups of points.
        names: For each series, the name of each point.
        x_title: Title of the x axis.
        y_title: Title of the y axis.
        keys: For each series, the node key of each point. Empty if the points are not nodes.
        arrows: Groups of arrows.
        x_range: The limits of the x axis. `None` fits them to the data.
    """

    series: list[Series]
    names: list[list[str]]
    x_title: str
    y_title: str
    keys: Sequence[list[str]] = ()
    arrows: Sequence[Arrows] = ()
    x_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class NodeGlyph:
    """The position, marker shape, colors and labels of one node in a node-link diagram.

    Attributes:
        key: Identifier that edge glyphs refer to.
        x: Horizontal position, from −1 to 1.
        y: Vertical position, from −1 (top) to 1 (bottom).
        label: The node's name.
        tooltip: Hover text.
        shape: A key of `palette.SHAPES`, or "star".
        fill: Fill color.
        border_color: Border color.
        size: Radius in pixels.
        inner_label: Text inside the node while its name is beside it.
        tag: Annotation beside the node.
        opacity: From 0 to 1.
        symbol: Text inside the node while its name is in the key, such as "P₁". If it is empty,
            the name is always beside the node.
        category: The node's class, or another description that follows its name in the key.
    """

    key: str
    x: float
    y: float
    label: str
    tooltip: str
    shape: str
    fill: str
    border_color: str
    size: float
    inner_label: str = ""
    tag: str = ""
    opacity: float = 1.0
    symbol: str = ""
    category: str = ""

    @property
    def key_suffix(self) -> str:
        """The text that follows the node's name in the key."""
        return f" ({self.category})" if self.category else ""


@dataclass(frozen=True)
class EdgeGlyph:
    """The endpoint keys, line style and label of one edge in a node-link diagram.

    Attributes:
        source_key: Key of the source node.
        destination_key: Key of the destination node.
        tooltip: Hover text.
        colour: Hex color.
        width: Line width in pixels.
        dashes: Lengths of a dash and a gap, or empty for a solid line.
        label: Text at the edge.
        opacity: From 0 to 1.
        relation: Name of the edge's relation.
        sign: A character that marks an edited edge on screen. In a file, `dashes` alone do.
    """

    source_key: str
    destination_key: str
    tooltip: str
    colour: str
    width: float
    dashes: tuple[int, ...] = ()
    label: str = ""
    opacity: float = 1.0
    relation: str = ""
    sign: str = ""


@dataclass(frozen=True)
class LegendEntry:
    """The symbol, color and text of one entry in a figure's legend.

    Attributes:
        symbol: The characters that represent the item.
        colour: Hex color of the symbol.
        text: Description of the item.
        dashes: For an edge style, its `EdgeGlyph.dashes`. A file shows that line, not `symbol`.
    """

    symbol: str
    colour: str
    text: str
    dashes: tuple[int, ...] | None = None


@dataclass(frozen=True)
class HeadingLine:
    """One class of a diagram's center node, in the heading of its panel.

    Attributes:
        role: "True" or "Predicted".
        name: The class's name.
        value: Its formatted probability.
    """

    role: str
    name: str
    value: str

    def __str__(self) -> str:
        return f"{self.role}: {self.name} {self.value}"


@dataclass(frozen=True)
class Diagram:
    """A node-link diagram with fixed positions.

    Attributes:
        nodes: Node glyphs. Where labels would overlap, earlier nodes have priority.
        edges: Edge glyphs.
        legend: Legend entries.
        heading: The center node's true and predicted class.
    """

    nodes: list[NodeGlyph]
    edges: list[EdgeGlyph]
    legend: list[LegendEntry]
    heading: Sequence[HeadingLine] = ()


Chart = Bars | Lines | Heatmap | Scatter


@dataclass(frozen=True)
class Panels:
    """A subplot grid of charts and node-link diagrams, with shared legends and one key.

    Attributes:
        panels: The title and figure of each panel.
    """

    panels: Sequence[tuple[str, Chart | Diagram]]


Figure = Chart | Diagram | Panels


def list_panels(figure: Figure) -> Sequence[tuple[str, Chart | Diagram]]:
    """List the panels of any figure.

    Args:
        figure: A panel grid, or a chart or diagram, which is one panel without a title.

    Returns:
        The title and content of each panel.
    """
    return figure.panels if isinstance(figure, Panels) else [("", figure)]


def list_key_nodes(figure: Figure) -> list[NodeGlyph]:
    """List the nodes of a figure's key: those that have a symbol in any panel.

    Args:
        figure: Any figure.

    Returns:
        One glyph per node, sorted by symbol, with the center's letter first.
    """
    nodes = {
        node.key: node
        for _, panel in list_panels(figure)
        if isinstance(panel, Diagram)
        for node in panel.nodes
        if node.symbol
    }
    letters = list(dict.fromkeys(node.symbol[0] for node in nodes.values()))
    return sorted(
        nodes.values(),
        key=lambda node: (letters.index(node.symbol[0]), len(node.symbol), node.symbol),
    )


def format_panel_letter(index: int) -> str:
    """Format the letter of a panel.

    Args:
        index: The panel's zero-based index.

    Returns:
        "a" to "z", then "aa" to "zz", and so on.
    """
    return ascii_lowercase[index % 26] * (1 + index // 26)


@dataclass(frozen=True)
class VictimPrediction:
    """One victim model's prediction for a node, and its test micro-F1, at one attack step.

    Attributes:
        name: Display label of the victim.
        probabilities: The node's class probabilities, or empty if the node is not classified.
        prediction_text: The formatted prediction, or empty if the node is not classified.
        score: The formatted test micro-F1, in percent.
    """

    name: str
    probabilities: list[float]
    prediction_text: str
    score: str


@dataclass(frozen=True)
class Frame:
    """One animation frame: the subgraph diagram and the victims' predictions at attack `step`.

    Attributes:
        step: The attack step; 0 is the clean graph.
        caption: Description of the step.
        diagram: The subgraph at this step.
        predictions: One prediction per victim.
    """

    step: int
    caption: str
    diagram: Diagram
    predictions: list[VictimPrediction]


@dataclass(frozen=True)
class Animation:
    """A sequence of node-link diagram frames over the attack steps, with timeline markers.

    Attributes:
        frames: The frames, in order of step.
        events: The step and label of each marker on the timeline.
        classes: One legend entry per class, in the order of `VictimPrediction.probabilities`.
    """

    frames: list[Frame]
    events: Sequence[tuple[int, str]]
    classes: list[LegendEntry]
