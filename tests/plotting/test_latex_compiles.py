"""Tests that exported LaTeX tables compile with pdflatex without overflow or loss of text."""

import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pdfplumber
import pytest

import heta_core as heta
from heta_core.plotting.export.latex import escape_latex, format_latex_table
from heta_core.plotting.export.style import FigureStyle
from heta_core.plotting.tables import TableLayout
from heta_core.reproduction.registry import PAPERS
from heta_core.reproduction.results import load_bundled_results
from tests.graphs import add_markup_to_names

pytestmark = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")

# The text block of the `column` and `wide` presets.
PREAMBLE = r"""\documentclass[twocolumn]{article}
\usepackage[textwidth=7in, textheight=9in, columnsep=0.34in]{geometry}
\usepackage{booktabs,graphicx}
\begin{document}
"""


def compile_paper(directory):
    """Compile paper.tex, fail on an error or an overfull box, and return the text."""
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    status = subprocess.run(command, cwd=directory, capture_output=True, timeout=120).returncode
    log = (directory / "paper.log").read_text("utf-8", "replace")
    pattern = r"^(?:!|Overfull|Missing character|LaTeX Warning: Float too large).*"
    assert (status, re.findall(pattern, log, re.MULTILINE)) == (0, [])
    with pdfplumber.open(directory / "paper.pdf") as pdf:
        return "".join(char["text"] for page in pdf.pages for char in page.chars)


@pytest.fixture
def compile_tables(tmp_path):
    """Return a function that compiles tables, fails on errors or overflow, and returns the text."""

    def compile_document(tables):
        assert tables
        source = PREAMBLE + "\\clearpage\n".join(tables) + r"\end{document}"
        (tmp_path / "paper.tex").write_text(source, "utf-8")
        return compile_paper(tmp_path)

    return compile_document


def render_tables(reports, preset="column"):
    return [
        report.render_file(name, "tex", FigureStyle(preset=preset)).decode()
        for report in reports
        for name in report.tables
    ]


@pytest.mark.parametrize("preset", ["column", "wide"])
def test_attack_result_tables_compile_with_pdflatex(demo_run, compile_tables, preset):
    names = "graph", "clean-scores", "relations", "attention-pair", "scores", "flips", "cases"
    reports = [heta.view(name, demo_run) for name in (*names, "subgraph", "what-if", "blame")]
    text = compile_tables(render_tables(reports, preset))
    row = heta.evaluate(demo_run).iloc[0]
    assert f"HAN{100 * row['clean_micro_f1']:.1f}" in text


@pytest.mark.parametrize("paper", PAPERS)
def test_paper_tables_compile_with_pdflatex(paper, compile_tables):
    experiments = [None, *load_bundled_results(PAPERS[paper]).tables]
    reports = [heta.view("paper", paper=paper, experiment=name) for name in experiments]
    tables = render_tables(reports)
    assert f"Table{len(tables)}:" in compile_tables(tables)


def test_latex_commands_in_names_are_typeset_as_text(toy, compile_tables):
    run = heta.attack(add_markup_to_names(toy), rate=0.2)
    reports = [
        heta.view("graph", run),
        heta.view("cases", run, victims="rgcn", kind="injected"),
    ]
    assert r"=$d$\bad<imgsrc=trap>![b](trap)**c**" in compile_tables(render_tables(reports))


def test_compiled_long_table_contains_every_row(compile_tables):
    cells = pd.DataFrame(
        {"name": [f"row{index}x " + "word " * 30 for index in range(300)], "n": "1"}
    )
    text = compile_tables([format_latex_table(cells, "Caption", "long")])
    assert re.findall(r"row(\d+)x", text) == list(map(str, range(300)))


def test_latin_names_and_mathematical_symbols_compile(compile_tables):
    names = [
        "Ame\u0301lie",
        "Ødegård",
        "Wałęsa",
        "Þórður",
        "Đoković",
        "«8½» „x“ –…",
        "a\x07\u2009b",
    ]
    symbols = [" ".join("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"), "≤≥≈≠±×−→←↔∞∈√∂′✓✗★", "G²A2C"]
    cells = pd.DataFrame({"name": [*names, *symbols]})
    text = compile_tables([format_latex_table(cells, "Names", "names")])
    assert [word for word in ("Ødeg", "βγδ", "≤≥≈", "G2A2C") if word not in text] == []


def test_greek_word_is_not_typeset_in_math_mode():
    assert escape_latex("λόγος at λ") == r"λόγος at $\lambda$"


def make_score_cells(num_groups, num_columns, name="HeTa"):
    """Return the cells of a results table with five rows per group, and their layout."""
    rows = range(5 * num_groups)
    labels = {"Victim": [f"V{row // 5}" for row in rows], "Attack": name}
    titles = [f"{index // 2}% F{index % 2}" for index in range(num_columns)]
    scores = {
        title: [f"{row}.{index}5 ± 10.0†" for row in rows] for index, title in enumerate(titles)
    }
    layout = TableLayout(
        frozenset((row, 2 + index) for row in rows for index in range(num_columns)),
        2,
        {title: tuple(title.split()) for title in titles},
    )
    return pd.DataFrame(labels | scores), layout


def test_table_of_any_size_fits_and_contains_every_cell(compile_tables):
    sizes = [(1, 2), (14, 2), (14, 6), (2, 8), (24, 30)]
    tables = [make_score_cells(*size) for size in sizes]
    tables += [make_score_cells(2, 2, "W" * 16), make_score_cells(10, 6, "W" * 90)]
    caption = f"{'A long caption. ' * 55}{'W' * 80}"
    sources = [
        format_latex_table(cells, caption, f"t{index}", layout=layout)
        for index, (cells, layout) in enumerate(tables)
    ]
    assert r"\begin{table}" in sources[0] and sources[3].count(r"\begin{tabular}") == 1
    text = compile_tables(sources)
    assert text.count("±") == sum(cells.iloc[:, 2:].size for cells, _ in tables)
    assert "Table5(continued)" in text


def test_six_score_columns_beside_four_label_columns_stay_together():
    labels = {"Graph": "imdb", "Victim": "SimpleHGN", "Type": "Injections"}
    scores = {f"Score {index}": ["55.2 ± 16.3†"] for index in range(6)}
    cells = pd.DataFrame(labels | {"Attack": "Random injection"} | scores)
    assert format_latex_table(cells, "Caption", "x").count(r"\begin{tabular}") == 1


def test_continued_float_repeats_labels_and_starts_at_a_group():
    cells, layout = make_score_cells(14, 2)
    _, first, second = format_latex_table(cells, "Caption", "x", layout=layout).split(r"\midrule")
    assert first.count("HeTa") % 5 == 0
    assert second.split()[0] == f"V{first.count('HeTa') // 5}"
    assert first.count("V0") == 1


def test_example_paper_compiles_with_every_figure_and_table(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "paper.py"))
    example["write_paper"]("demo", str(tmp_path))
    text = compile_paper(tmp_path)
    assert len(set(re.findall(r"Figure(\d+):", text))) == 7
    assert len(set(re.findall(r"Table(\d+):", text))) >= 5
    # The pictures have no caption of their own.
    assert text.count("Around") == 2
