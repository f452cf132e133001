"""Browser renderer of diagrams and animations, based on the vis-network bundled with pyvis.

pyvis's HTML template loads from a CDN and parses names as HTML, so `player.js` replaces it.
"""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from typing import Any

from pyvis.edge import Edge
from pyvis.node import Node

from heta_core.plotting import palette
from heta_core.plotting.figure_specs import (
    Animation,
    Diagram,
    EdgeGlyph,
    Frame,
    NodeGlyph,
    Panels,
    list_key_nodes,
)


def read_asset(name: str) -> str:
    """Read a script, style sheet or template of this package.

    Args:
        name: The file name, such as "player.css".

    Returns:
        The file's text.
    """
    return files(__name__).joinpath(name).read_text("utf-8")


@cache
def build_player_script() -> str:
    """Concatenate vis-network, `labels.js`, `diagram.js` and `player.js`.

    Returns:
        JavaScript source that defines the class `Player`.
    """
    library = files("pyvis").joinpath("lib/vis-9.1.2/vis-network.min.js").read_text("utf-8")
    # With `exports` and `module` defined, the UMD bundle populates `vis` and sets no global.
    wrapped_library = (
        f"const vis = {{}};\n(function (exports, module) {{\n{library}\n}})(vis, {{}});"
    )
    return "\n".join([wrapped_library, *map(read_asset, ["labels.js", "diagram.js", "player.js"])])


def format_screen_symbol(glyph: NodeGlyph) -> str:
    """Format a node's symbol with full-size digits, since subscripts are illegible on screen.

    Args:
        glyph: The node.

    Returns:
        Text such as "P12".
    """
    return unicodedata.normalize("NFKC", glyph.symbol)


def _encode_node(glyph: NodeGlyph) -> dict[str, Any]:
    """Convert a node glyph to vis-network node options."""
    colors = {"background": glyph.fill, "border": glyph.border_color}
    return Node(
        glyph.key,
        glyph.shape,
        None,
        title=glyph.tooltip,
        size=glyph.size,
        color=colors,
        opacity=glyph.opacity,
        normalizedPosition=[glyph.x, glyph.y],
        name=glyph.label,
        tag=glyph.tag,
        innerLabel=glyph.inner_label,
        symbol=format_screen_symbol(glyph),
        textColor=palette.get_text_color(glyph.fill),
    ).options


def _encode_edge(glyph: EdgeGlyph) -> dict[str, Any]:
    """Convert an edge glyph to vis-network edge options."""
    return Edge(
        glyph.source_key,
        glyph.destination_key,
        title=glyph.tooltip,
        color={"color": glyph.colour, "opacity": glyph.opacity},
        width=glyph.width,
        dashes=list(glyph.dashes) or False,
        name=f"{glyph.sign} {glyph.label}".strip(),
        relation=glyph.relation,
    ).options


class _GlyphPool:
    """A deduplicated list of the vis-network options of node and edge glyphs.

    Most glyphs are identical in all animation frames, so each is serialized once.
    """

    def __init__(self) -> None:
        self.indices: dict[NodeGlyph | EdgeGlyph, int] = {}
        self.options: list[dict[str, Any]] = []

    def add_glyphs[Glyph: (NodeGlyph, EdgeGlyph)](
        self, glyphs: Iterable[Glyph], encode: Callable[[Glyph], dict[str, Any]]
    ) -> list[int]:
        """Encode and store the glyphs that are not yet in the pool.

        Args:
            glyphs: Node glyphs or edge glyphs.
            encode: Converts a glyph to vis-network options.

        Returns:
            The index of each glyph in `options`.
        """
        indices = []
        for glyph in glyphs:
            if glyph not in self.indices:
                self.indices[glyph] = len(self.options)
                self.options.append(encode(glyph))
            indices.append(self.indices[glyph])
        return indices


def encode_player_data(figure: Animation | Diagram) -> dict[str, Any]:
    """Encode an animation or a diagram as the input of `Player.loadAnimation`.

    Args:
        figure: An animation, or a diagram, which becomes a single frame.

    Returns:
        JSON-serializable data. Frames refer to their nodes and edges by index into `glyphs`.
    """
    animation = (
        figure if isinstance(figure, Animation) else Animation([Frame(0, "", figure, [])], (), [])
    )
    pool = _GlyphPool()
    last_diagram = animation.frames[-1].diagram
    frames = [
        {
            "step": frame.step,
            "caption": frame.caption,
            "nodes": pool.add_glyphs(frame.diagram.nodes, _encode_node),
            "edges": pool.add_glyphs(frame.diagram.edges, _encode_edge),
            "predictions": list(map(vars, frame.predictions)),
        }
        for frame in animation.frames
    ]
    return {
        "frames": frames,
        "glyphs": pool.options,
        "key": [
            {
                "id": node.key,
                "symbol": format_screen_symbol(node),
                "text": node.label + node.key_suffix,
            }
            for node in list_key_nodes(Panels([("", frame.diagram) for frame in animation.frames]))
        ],
        "legend": list(map(asdict, last_diagram.legend)),
        "events": animation.events,
        "classes": [
            asdict(entry) | {"textColor": palette.get_text_color(entry.colour)}
            for entry in animation.classes
        ],
    }
