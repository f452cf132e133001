"""Check the geometry of case-study figures of random misclassified nodes, and draw contact sheets.

Usage: python -m benchmarks.case_figures OUTPUT_DIRECTORY [--graphs acm,dblp,imdb] [--nodes 20]
"""

import io
import time
from collections import Counter
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import typer
from PIL import Image

import heta_core as heta
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import format_node_key
from heta_core.plotting.export.style import PRESETS, FigureStyle
from heta_core.plotting.figure_specs import Panels
from heta_core.progress import ignore_progress
from heta_core.reports.figure_view import SubgraphPanelsView
from tests.plotting.geometry import count_omitted_labels, find_figure_violations

METHODS = ("heta", "ea-fgsm")
LAYOUTS = ("two", "three", "victims", "attacks")
STYLES = (FigureStyle(), FigureStyle(font="serif", latex=True))
SHEET_COLUMNS = 4
SHEET_DPI = 150


def save_contact_sheet(images: Sequence[Image.Image], path: Path) -> None:
    """Paste pictures into a grid, and save it.

    Args:
        images: The pictures, in row-major order.
        path: The PNG file to write.
    """
    width, height = np.max([image.size for image in images], 0) + 8
    num_rows = -(-len(images) // SHEET_COLUMNS)
    sheet = Image.new("RGB", (width * SHEET_COLUMNS, height * num_rows), "gray")
    for index, image in enumerate(images):
        sheet.paste(image, (width * (index % SHEET_COLUMNS), height * (index // SHEET_COLUMNS)))
    sheet.save(path)


def check_run_figures(replay: Replay, num_nodes: int, sheet_path: Path) -> int:
    """Check every layout and preset for random nodes that RGCN newly misclassifies.

    The nodes alternate between the default style and the serif style with a LaTeX caption. The
    layout "attacks" has attention values, as in the edge-attention paper.

    Args:
        replay: The run and its victims.
        num_nodes: The number of nodes.
        sheet_path: The contact sheet to write, with one layout per node in turn.

    Returns:
        The number of figures with a violation. Each violation is printed.
    """
    candidates = np.flatnonzero(replay.newly_misclassified_mask["rgcn"])
    indices = np.random.default_rng(0).permutation(candidates)[:num_nodes].tolist()
    counts: Counter[str] = Counter()
    seconds, heights, images = [], [], []
    for (rank, index), layout in product(enumerate(indices), LAYOUTS):
        node = format_node_key((replay.graph.schema.target, index))
        view = SubgraphPanelsView(node=node).replace_settings(
            layout=layout, numbers=layout == "attacks"
        )
        report = view.render_report(replay, ignore_progress)
        figure = report.get_content("panels", Panels)
        for preset in PRESETS:
            style = STYLES[rank % len(STYLES)].replace_settings(preset=preset)
            start = time.process_time()
            drawn = report.draw_figure("panels", style)
            seconds.append(time.process_time() - start)
            heights.append(drawn.mpl_figure.get_figheight())
            violations = find_figure_violations(figure, drawn.mpl_figure, preset == "slide")
            omitted_count, label_count = count_omitted_labels(figure, drawn.mpl_figure)
            counts.update(failed=bool(violations), omitted=omitted_count, labels=label_count)
            if violations:
                print(f"  {node}, {layout}, {preset}: {'; '.join(violations)}")
            if (layout, preset) == (LAYOUTS[rank // SHEET_COLUMNS % len(LAYOUTS)], "column"):
                images.append(Image.open(io.BytesIO(drawn.encode_file("png", SHEET_DPI))))
    save_contact_sheet(images, sheet_path)
    print(
        f"{sheet_path.stem}: {counts['failed']} of {len(seconds)} figures have a violation; "
        f"{counts['omitted']} of {counts['labels']} counts and values have no room; "
        f"tallest {max(heights):.1f} in; median layout time {median(seconds):.2f} s",
        flush=True,
    )
    return counts["failed"]


def main(output_directory: Path, graphs: str = "acm,dblp,imdb", nodes: int = 20) -> None:
    """Check each graph under HeTa and EA-FGSM. The exit status is 1 if a figure has a violation."""
    output_directory.mkdir(parents=True, exist_ok=True)
    failure_count = 0
    for name, method in product(graphs.split(","), METHODS):
        replay = Replay.from_run(heta.attack(heta.load_graph(name), method))
        failure_count += check_run_figures(replay, nodes, output_directory / f"{name}-{method}.png")
    raise typer.Exit(min(failure_count, 1))


if __name__ == "__main__":
    typer.run(main)
