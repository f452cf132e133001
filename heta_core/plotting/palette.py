"""Colors and markers shared by all figures, from the colorblind-safe Okabe–Ito and Tol palettes."""

from heta_core.graph import Graph

ATTACK = REMOVED = "#D55E00"
ADDED = "#0072B2"
NEUTRAL = "#9AA0A6"
# Visible in both the light and the dark theme.
MID_GRAY = "#707070"
SURROGATE = "#AA4499"
# Excludes vermilion, which is reserved for `ATTACK`.
CATEGORY_COLORS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#999933",
    "#882255",
    "#44AA99",
)
# Black text is legible at both ends of the scale.
HEATMAP_COLORS = ("#F1F6FB", "#3F94D2")
SHAPES = {
    "dot": "●",
    "square": "■",
    "triangle": "▲",
    "diamond": "◆",
    "hexagon": "⬢",
    "triangleDown": "▼",
}


def get_category_color(index: int) -> str:
    """Return the hex color of one category from the palette `CATEGORY_COLORS`.

    Args:
        index: Index of the category. The palette repeats cyclically.

    Returns:
        A hex color.
    """
    return CATEGORY_COLORS[index % len(CATEGORY_COLORS)]


def get_text_color(background_color: str) -> str:
    """Choose black or white text for contrast with a background.

    Args:
        background_color: A color as "#RRGGBB".

    Returns:
        Black if the background's luma exceeds 125 of 255, otherwise white, as a hex color.
    """
    red, green, blue = bytes.fromhex(background_color[1:])
    return "#000000" if 0.3 * red + 0.59 * green + 0.11 * blue > 125 else "#FFFFFF"


def abbreviate_class_names(graph: Graph) -> list[str]:
    """Abbreviate the class names, so that classes are distinguishable without color.

    Args:
        graph: The graph with the class names.

    Returns:
        Up to two initials per class, or one-based class numbers if the initials are not unique and
        alphanumeric.
    """
    initials = ["".join(word[0] for word in name.split())[:2].upper() for name in graph.class_names]
    if len(set(initials)) == len(initials) and all(map(str.isalnum, initials)):
        return initials
    return [str(label + 1) for label in range(len(initials))]


def get_node_type_index(graph: Graph, node_type: str) -> int:
    """Return the index of a node type, which selects its color and marker.

    Args:
        graph: The graph.
        node_type: One of its node types.

    Returns:
        The index in `graph.schema.node_types`.
    """
    return graph.schema.node_types.index(node_type)


def get_node_type_shape(graph: Graph, node_type: str) -> str:
    """Return the marker shape of a node type.

    Args:
        graph: The graph.
        node_type: One of its node types.

    Returns:
        A key of `SHAPES`.
    """
    return list(SHAPES)[get_node_type_index(graph, node_type) % len(SHAPES)]
