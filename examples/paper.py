"""Write a two-column LaTeX paper with one figure and one table of each type.

Usage: python examples/paper.py [GRAPH] [DIRECTORY], then run pdflatex on DIRECTORY/paper.tex.
"""

import sys
from pathlib import Path

import heta_core as heta

PREAMBLE = r"""\documentclass[twocolumn]{article}
\usepackage[textwidth=7in, textheight=9in, columnsep=0.34in]{geometry}
\usepackage{booktabs, graphicx, mathptmx}
\usepackage[font=small]{caption}
\renewcommand{\dbltopfraction}{0.9}
\renewcommand{\topfraction}{0.9}
\begin{document}
"""
VICTIMS = ["simplehgn", "rgcn"]


def write_paper(graph_name: str = "demo", directory: str = "paper") -> None:
    """Export each figure and table, and write the document that inputs them."""
    graph = heta.load_graph(graph_name)
    run = heta.attack(graph, "heta")
    comparison = {"victims": VICTIMS, "methods": ["random-inject", "heta"], "rates": [0.01]}
    comparison["repeats"] = 2
    wide_panels = ["clean", "attacked", "relation-drop"]
    exports = [
        (heta.view("panels", run, panels=wide_panels), "panels", "wide"),
        (heta.view("panels", run, victims=VICTIMS, layout="victims"), "panels", "column"),
        (heta.view("scores", run), "scores", "column"),
        (heta.view("steps", run), "steps", "column"),
        (heta.view("attention-shift", run), "similarity", "column"),
        (heta.view("map", run), "map", "column"),
        (heta.view("graph", graph), "schema", "column"),
        (heta.view("scores", run), "score-table", "column"),
        (heta.view("panels", run), "predictions", "column"),
        (heta.view("cases", run, latex_rows=5), "Flipped", "column"),
        *(
            (heta.view("results-table", graph, layout=layout, **comparison), None, "column")
            for layout in ("heta", "edge-attention")
        ),
    ]
    inputs = ""
    for view, part, preset in exports:
        paths = view.save(
            directory, part=part, preset=preset, font="serif", latex=True, formats=["pdf", "tex"]
        )
        inputs += "".join(f"\\input{{{path.name}}}\n" for path in paths if path.suffix == ".tex")
    Path(directory, "paper.tex").write_text(PREAMBLE + inputs + "\\end{document}\n", "utf-8")


if __name__ == "__main__":
    write_paper(*sys.argv[1:])
