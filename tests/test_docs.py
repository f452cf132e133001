import re
from pathlib import Path

import pytest

from heta_core.attacks.registry import ATTACKS
from heta_core.data.read_options import ReadOptions
from heta_core.models.registry import BUILT_IN_MODELS
from heta_core.presentation.report_parts import ExportOptions
from heta_core.studies.registry import STUDIES
from heta_core.sweeps.grid import Grid, read_grid
from heta_core.view_registry import VIEWS

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
DECIMAL = re.compile(r"\d+\.\d+")
# Other processors round differently, which can change the edits that an attack selects.
SCORE_TOLERANCE = 0.05


def read_prose(page):
    """Read a Markdown page without its code blocks."""
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def list_anchors(page):
    """List the anchors that GitHub generates for a page's headings."""
    headings = re.findall(r"^#+ (.*)$", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def read_table_rows(page, heading):
    """Return the rows of the table under a heading, by the code span in their first cell."""
    section = read_prose(ROOT / "docs" / page).split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| \[?`([\w-]+)`(.*)$", section, re.MULTILINE))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_relative_links_and_anchors_resolve(page):
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    assert broken_links == []


def test_source_paths_in_the_docs_exist():
    pattern = r"`((?:heta_core|heta_ui|tests|scripts)/[\w./-]*)`"
    paths = {path for page in PAGES for path in re.findall(pattern, read_prose(page))}
    assert paths
    assert {path for path in paths if not (ROOT / path).exists()} == set()


def test_tutorial_prints_the_documented_output(tmp_path, monkeypatch, capsys):
    text = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
    steps = re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", text, re.DOTALL)
    assert len(steps) == text.count("```python") > 0
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for code, expected_output in steps:
        exec(code, namespace)
        output = capsys.readouterr().out
        assert DECIMAL.sub("#", output).split() == DECIMAL.sub("#", expected_output).split()
        scores = [float(score) for score in DECIMAL.findall(output)]
        expected_scores = [float(score) for score in DECIMAL.findall(expected_output)]
        assert scores == pytest.approx(expected_scores, abs=SCORE_TOLERANCE)


def test_attack_table_lists_every_attack_and_its_targeted_mode():
    rows = read_table_rows("concepts.md", "Attacks")
    assert {method: row.endswith("| yes |") for method, row in rows.items()} == {
        method: "targets" in attack_class.model_fields for method, attack_class in ATTACKS.items()
    }


def test_model_table_lists_every_model():
    assert set(read_table_rows("concepts.md", "Models")) == set(BUILT_IN_MODELS)


def test_citation_keys_match_the_bibliography():
    cited_keys = re.findall(r"`([a-z]+\d{4}[a-z]+)`", read_prose(ROOT / "docs" / "concepts.md"))
    bibliography = (ROOT / "docs" / "references.bib").read_text("utf-8")
    assert set(cited_keys) == set(re.findall(r"^@\w+\{(\w+),", bibliography, re.MULTILINE))


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_documented_python_example_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    example = "\n".join(blocks)
    namespace = {}
    exec(example, namespace)
    assert (namespace["table"]["attacked_micro_f1"] < namespace["table"]["clean_micro_f1"]).all()


def test_documented_figure_example_runs(tmp_path, monkeypatch):
    text = (ROOT / "docs" / "figures.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.findall(r"```python\n(.*?)```", text, re.DOTALL)[0], {})
    assert (tmp_path / "figures" / "panels-case-study.pdf").is_file()


@pytest.mark.parametrize(
    ("page", "spec_classes"),
    [
        ("own.md", {"columns": ReadOptions}),
        ("sweeps.md", {"attacks": Grid}),
        ("python.md", ATTACKS | STUDIES),
        ("figures.md", VIEWS | {"preset": ExportOptions}),
    ],
)
def test_every_setting_is_documented(page, spec_classes):
    reference = (ROOT / "docs" / page).read_text("utf-8")
    names = {
        *spec_classes,
        *(name for spec_class in spec_classes.values() for name in spec_class.model_fields),
    }
    assert {name for name in names if f"`{name}`" not in reference} == set()


def test_grid_example_parses_into_ten_variants(tmp_path):
    text = (ROOT / "docs" / "sweeps.md").read_text("utf-8")
    (tmp_path / "grid.toml").write_text(re.findall(r"```toml\n(.*?)```", text, re.DOTALL)[0])
    assert len(read_grid(tmp_path / "grid.toml").expand_variants()) == 10
