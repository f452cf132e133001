"""Tests that PDF, SVG, PNG, CSV, LaTeX and HTML exports are complete, legible and escaped."""

import csv
import io
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image

import heta_core as heta
from heta_core.errors import SettingError, StoreError
from heta_core.models.registry import VICTIMS
from heta_core.plotting.export.csv_export import encode_csv
from heta_core.plotting.export.latex import format_latex_table
from heta_core.plotting.export.style import PRESETS, FigureStyle
from tests.graphs import MARKUP, add_markup_to_names
from tests.plotting.pdf import extract_pdf_text, find_pdf_violations

VIEWS = {
    "graph": {},
    "relations": {},
    "attention": {},
    "attention-pair": {},
    "schedule": {},
    "scores": {},
    "steps": {},
    "reach": {},
    "attention-shift": {},
    "map": {},
    "confusion": {},
    "subgraph": {"numbers": True, "neighbours": 30, "beyond": 30},
    "panels": {"layout": "victims", "victims": VICTIMS},
    "probabilities": {},
    "blame": {},
    "features": {},
}
NARROWEST_PRESET, *WIDER_PRESETS = sorted(PRESETS, key=lambda preset: PRESETS[preset].width)


@pytest.mark.parametrize(
    "presets", [[NARROWEST_PRESET], pytest.param(WIDER_PRESETS, marks=pytest.mark.thorough)]
)
@pytest.mark.parametrize("name", VIEWS)
def test_report_pdfs_pass_print_quality_checks_at_every_size_preset(demo_run, name, presets):
    report = heta.view(name, demo_run, **VIEWS[name])
    assert report.figures
    for title in report.figures:
        for preset in presets:
            content = report.render_file(title, "pdf", FigureStyle(preset=preset))
            assert find_pdf_violations(content, PRESETS[preset].width) == [], (title, preset)


@pytest.mark.parametrize(
    ("paper", "experiment"), [("heta", "table-1"), ("edge-attention", "ea-fgsm")]
)
def test_paper_chart_pdfs_pass_print_quality_checks(paper, experiment):
    report = heta.view("paper", paper=paper, experiment=experiment)
    for title in list(report.figures)[:2]:
        assert find_pdf_violations(report.render_file(title, "pdf", FigureStyle()), 3.33) == [], (
            title
        )


@pytest.mark.parametrize("graphs", ["demo", pytest.param("real", marks=pytest.mark.thorough)])
def test_paper_figures_export_matches_docs_files_without_pdf_violations(
    graphs, run, demo, tmp_path, monkeypatch, request
):
    if graphs == "real":
        request.getfixturevalue("datasets")
    else:
        for module in ("reproduction.views", "reproduction.attention_paper"):
            monkeypatch.setattr(f"heta_core.{module}.load_graph", lambda *_, **__: demo)
    assert run(f"export paper-figures --out {tmp_path} --formats pdf,png")[0] == 0
    docs_directory = Path(__file__).parents[2] / "docs" / "figures"
    assert {path.name for path in tmp_path.iterdir()} == {
        path.name for path in docs_directory.iterdir()
    }
    for name, expected_texts in {
        "without-each-relation": ("HAN", "HGT", "SimpleHGN", "RGCN", "Micro-F1"),
        "similarity-of-edge-attention": ("GTN", "MHNF", "cosine"),
        "fgsm-beside-ea-fgsm": ("(a) FGSM", "(b) EA-FGSM", "This is one case"),
    }.items():
        for directory in (tmp_path, docs_directory):
            content = (directory / f"figure-{name}.pdf").read_bytes()
            assert find_pdf_violations(content, 3.33) == [], (directory, name)
            text = extract_pdf_text(content).replace(" ", "")
            assert [
                expected for expected in expected_texts if expected.replace(" ", "") not in text
            ] == []


def test_small_diagram_pdf_contains_all_node_and_edge_labels(demo_run):
    report = heta.view("subgraph", demo_run, beyond=0, numbers=True)
    diagram = report.figures["Subgraph"]
    text = extract_pdf_text(report.render_file("Subgraph", "pdf", FigureStyle(caption="")))
    labels = [glyph.label for glyph in (*diagram.nodes, *diagram.edges)]
    text = text.replace(" ", "")
    assert [label for label in labels if label.replace(" ", "")[:8] not in text] == []


def test_exported_formats_contain_figure_data_and_text_overrides(demo_run, tmp_path):
    report = heta.view("scores", demo_run)
    style = {"title": "Mine", "rename": {"Micro-F1 (%)": "Accuracy", "Clean": "_before"}}
    paths = report.save(tmp_path, preset="wide", **style)
    assert [path.suffix for path in paths] == [".pdf", ".svg", ".png", ".csv", ".tex", ".csv"]
    pdf_path, svg_path, png_path, csv_path, tex_path, _ = paths
    svg_texts = ElementTree.parse(svg_path).getroot().itertext()
    for text in (extract_pdf_text(pdf_path.read_bytes()), " ".join(svg_texts)):
        assert all(expected in text for expected in ("Mine", "Accuracy", "_before", "real range"))
        assert "Micro-F1" not in text
    with Image.open(png_path) as image:
        assert (image.width, round(image.info["dpi"][0])) == (2100, 300)
    table = pd.read_csv(csv_path)
    scores = heta.evaluate(demo_run)
    assert list(table["Micro-F1 (%)"][-4:]) == pytest.approx(
        list(100 * scores["attacked_micro_f1"])
    )
    assert set(table["setting"]) == {report.note}
    assert f"HAN & {100 * scores['clean_micro_f1'][0]:.1f} & " in tex_path.read_text("utf-8")
    assert pdf_path.read_bytes() == report.render_file(
        "Scores", "pdf", FigureStyle(preset="wide", **style)
    )


def test_report_save_rejects_invalid_key_format_label_and_directory(demo_run, tmp_path):
    report = heta.view("steps", demo_run)
    for settings, message in (
        ({"part": "x"}, "Step by step"),
        ({"formats": "tex"}, "pdf, svg"),
        ({"rename": {"y": ""}}, "no label 'y'"),
    ):
        with pytest.raises(SettingError, match=message):
            report.save(tmp_path, **settings)
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="another folder"):
        report.save(tmp_path / "file", formats="csv")


def test_csv_escapes_formulas_and_preserves_numbers_and_text():
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "-1.5", "-1.5 ± 0.2*", "a=b", -2.5]
    content = encode_csv(pd.DataFrame({"=x": cells}), "=note").decode("utf-8-sig")
    header, *rows = csv.reader(io.StringIO(content))
    assert (header[0], rows[0][1]) == ("'=x", "'=note")
    assert [row[0] for row in rows] == [f"'{cell}" for cell in cells[:6]] + list(
        map(str, cells[6:])
    )


def test_latex_table_escapes_commands_in_cells():
    cells = pd.DataFrame({"a_b": [r"\input{x} & 50% $#^~", "[1]*"], "μ": ["1.0 ± 0.1", "−2"]})
    lines = [line.strip() for line in format_latex_table(cells, "<b> 5%", "x").splitlines()]
    assert lines[3:12] == [
        r"\caption{\textless{}b\textgreater{} 5\%}\label{tab:x}",
        r"\smallskip\sbox0{\small%",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & $\mu$ \\",
        r"\midrule",
        r"\textbackslash{}input\{x\} \& 50\% \$\#\textasciicircum{}\textasciitilde{} "
        r"& 1.0 $\pm$ 0.1 \\",
        r"{[}1{]}{*} & $-$2 \\",
        r"\bottomrule",
    ]


def test_latex_table_wraps_wide_columns_and_splits_long_tables():
    cells = pd.DataFrame({"name": ["word " * 30] * 50, "a long heading": "1"})
    text = format_latex_table(cells, "Caption", "x")
    assert text.count(r"\begin{table*}") == 3 and text.count(r"\caption") == 1
    assert r"\linewidth}r}" in text and r"\shortstack{a\\long\\heading}" in text
    assert text.count("& 1 ") == 50


def test_heatmap_with_long_class_names_has_no_pdf_violations(demo_run):
    graph = replace(
        demo_run.graph, class_names=tuple(f"Wireless Communication {letter}" for letter in "ABC")
    )
    report = heta.view("confusion", replace(demo_run, graph=graph))
    assert find_pdf_violations(report.render_file("Confusion", "pdf", FigureStyle()), 3.33) == []


class StartTagCollector(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.names.append(tag)


@pytest.mark.parametrize("name", [*VIEWS, "cases", "html", "what-if"])
def test_markup_in_names_is_escaped_in_every_export(name, toy, tmp_path):
    run = heta.attack(add_markup_to_names(toy), rate=0.2, mu=[1, 0, 0, 0, 0])
    settings_by_view = {"graph": {}, "schedule": {"rate": 0.2}, "cases": {"kind": "injected"}}
    settings = settings_by_view.get(name, {"victims": "rgcn,gtn"})
    paths = heta.view(name, run, **settings).save(tmp_path / "out", formats="svg,csv,tex,html")
    assert {path.parent for path in paths} == {tmp_path / "out"}
    for path in paths:
        content = path.read_text("utf-8-sig")
        if path.suffix == ".svg":
            svg_root = ElementTree.fromstring(content)
            assert not [
                element for element in svg_root.iter() if element.tag.endswith(("img", "script"))
            ]
            assert "$d$" in "".join(svg_root.itertext())
        elif path.suffix == ".csv":
            cells = [cell for row in csv.reader(io.StringIO(content)) for cell in row]
            assert any(MARKUP in cell for cell in cells)
            assert not any(cell.startswith("=") for cell in cells)
        elif path.suffix == ".tex":
            assert r"\textbackslash{}bad" in content and not re.search(r"\\bad|(?<!\\)\$d", content)
        else:
            assert (
                StartTagCollector(content).names.count("script") == 2
                and "img" not in StartTagCollector(content).names
            )
