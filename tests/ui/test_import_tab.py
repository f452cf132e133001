"""Tests of the Data page's Import tab, without a browser."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

import pytest
from streamlit.testing.v1 import AppTest

import heta_core as heta
from heta_core.data.sample_files import generate_sample_files
from heta_core.data.writers import create_zip_archive
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.data import graph_import, import_tasks
from heta_ui.data.import_state import STATE_KEY, ImportState
from heta_ui.data.state_widgets import make_widget_key
from heta_ui.state import task_polling
from heta_ui.state.jobs import JobRunner
from tests.data.test_tables import FILES, IDS

CASES = Path(__file__).parents[1] / "data" / "cases"


def render_import_page():
    from heta_ui.data.graph_import import render_import_tab
    from heta_ui.state.session import get_current_session

    render_import_tab(get_current_session())


class ImportPage:
    """The tab's script, which waits for each job instead of showing its progress."""

    def __init__(self):
        self.state = ImportState()
        self.app_test = AppTest.from_function(render_import_page, default_timeout=60)
        self.app_test.session_state[STATE_KEY] = self.state

    @property
    def graph(self):
        return self.state.result.outcome.graph

    def run_script(self):
        assert not self.app_test.run().exception

    def upload_files(self, files):
        self.state.add_files(
            (name, content.encode() if isinstance(content, str) else content)
            for name, content in files.items()
        )
        self.run_script()

    def upload_case(self, name):
        paths = (path for path in (CASES / name).rglob("*") if path.is_file())
        self.upload_files({str(path.relative_to(CASES)): path.read_bytes() for path in paths})

    def find_widget(self, kind, label, is_in_result=False):
        # The first two columns hold the uploaders.
        block = self.app_test.columns[3] if is_in_result else self.app_test.main
        return next(widget for widget in block.get(kind) if widget.label == label)

    def set_value(self, kind, label, value, is_in_result=False):
        self.find_widget(kind, label, is_in_result).set_value(value)
        self.run_script()

    def click_button(self, label):
        self.set_value("button", label, True)

    def read_tab_table(self, label):
        self.app_test.session_state["plan-tabs"] = label
        self.run_script()
        return self.app_test.table[0].value.map(lambda cell: cell.replace("\\", "")).values.tolist()


@pytest.fixture
def page(monkeypatch):
    monkeypatch.setattr(task_polling, "RUNNER", JobRunner())
    monkeypatch.setattr(
        graph_import, "poll_task", lambda task: task_polling.poll_task(replace(task, timeout=60))
    )
    return ImportPage()


def test_sample_imports_without_settings_from_button_and_from_download(page, demo, tmp_path):
    page.run_script()
    page.click_button("Try the sample")
    assert page.graph.labels.tolist() == demo.labels.tolist()
    assert {name: len(edges) for name, edges in page.graph.edges.items()} == {
        name: len(edges) for name, edges in demo.edges.items()
    }
    assert page.graph.nodes["paper"].features.nnz == demo.nodes["paper"].features.nnz
    assert page.app_test.dataframe[0].value["name"].tolist() == list(demo.nodes["paper"].names[:5])
    (tmp_path / "sample.zip").write_bytes(create_zip_archive(generate_sample_files()))
    assert heta.load_graph(tmp_path / "sample.zip").digest == page.graph.digest


def test_corrections_survive_file_changes_and_do_not_repeat_parsing(page, monkeypatch):
    parse_calls = []
    open_source = import_tasks.open_source
    monkeypatch.setattr(
        import_tasks, "open_source", lambda *args: parse_calls.append(args) or open_source(*args)
    )
    page.upload_files(FILES)
    assert page.find_widget("multiselect", "Classes").options == ["A (6)", "B (6)"]
    page.set_value("selectbox", "score", "ignore")
    page.set_value("multiselect", "Classes", ["B", "A"])
    page.set_value("text_input", "Node type", "article")
    assert len(parse_calls) == 1

    page.state.remove_files([PurePosixPath("paper.csv")])
    page.run_script()
    assert page.graph is None
    page.upload_files({"paper.csv": FILES["paper.csv"], "notes.md": "text"})
    assert page.graph.class_names == ("B", "A")
    assert page.graph.nodes["article"].feature_names == ("venue: köln", "venue: oslo")
    assert page.find_widget("selectbox", "score").value == "ignore"
    assert ["notes.md", "not used: its suffix is not that of a table"] in page.read_tab_table(
        "Files"
    )
    page.click_button("Discard corrections")
    assert page.graph.nodes["paper"].num_features == 3


def test_new_label_column_replaces_the_previous_one_and_its_classes(page):
    rows = [f"{name},{'AB'[n % 2]},{'XY'[n // 6]}\n" for n, name in enumerate(IDS)]
    page.upload_files(FILES | {"paper.csv": "id,area,venue\n" + "".join(rows)})
    page.set_value("selectbox", "Label column", "paper.csv:area", is_in_result=True)
    page.set_value("multiselect", "Classes", ["B", "A"])
    page.set_value("selectbox", "Label column", "paper.csv:venue")
    assert page.graph.class_names == ("X", "Y")


def test_downloaded_plan_applies_beside_an_archive(page):
    files = {f"graph/{name}": text.encode() for name, text in FILES.items()}
    page.upload_files({"graph.zip": create_zip_archive(files)})
    page.set_value("selectbox", "venue", "ignore")
    digest = page.graph.digest
    plan_json = page.state.result.outcome.plan.to_json()
    page.click_button("Discard corrections")
    assert page.graph.digest != digest
    page.upload_files({"heta-plan.json": plan_json})
    assert page.graph.digest == digest


@pytest.mark.parametrize(
    ("case", "label", "value"),
    [("excel-windows-csv", "Encoding", "cp1252"), ("dangling", "Unknown ids", "drop")],
)
def test_error_is_fixed_by_the_control_below_it(page, case, label, value):
    page.upload_case(case)
    assert page.graph is None
    page.set_value("selectbox", label, value, is_in_result=True)
    assert page.graph is not None


def test_question_is_answered_by_its_button(page):
    edges = FILES["writes.csv"].splitlines()
    rows = [f"{row},{['wrote', 'edited'][index % 2]}" for index, row in enumerate(edges[1:])]
    files = {name: FILES[name] for name in ("paper.csv", "author.csv")}
    page.upload_files(files | {"edges.csv": "\n".join(["source,target,activity", *rows])})
    assert "activity" in page.app_test.warning[0].value
    assert page.app_test.session_state[make_widget_key("table", "edges.csv")]
    page.click_button("One relation per value")
    assert list(page.graph.edges) == ["wrote", "edited"]


def test_relation_direction_is_listed_and_edited(page):
    page.upload_files(FILES | {"cites.csv": "source,target\np0,p1\np1,p0\np2,p3\n"})
    assert ["cites", "paper ↔ paper", "undirected"] in page.read_tab_table("Relations")
    assert len(page.graph.edges["cites"]) == 2
    page.app_test.session_state["plan-tabs"] = "Relations"
    page.set_value("multiselect", "Directed relations", ["cites"])
    assert ["cites", "paper → paper", "directed"] in page.read_tab_table("Relations")
    assert len(page.graph.edges["cites"]) == 3


def test_many_columns_are_paginated_searched_and_set_together(page):
    header, *rows = FILES["paper.csv"].splitlines()
    names = [f"{prefix}_{index}" for prefix in ("gene", "noise") for index in range(100)]
    lines = [",".join([header, *names])] + [
        ",".join([row, *(str((number * (index + 3)) % 13 / 4) for index in range(len(names)))])
        for number, row in enumerate(rows)
    ]
    page.upload_files(FILES | {"paper.csv": "\n".join(lines)})
    assert len(page.app_test.selectbox) < 25
    page.set_value("text_input", "Find columns", "NOISE")
    assert list(page.app_test.dataframe[0].value)[:2] == ["noise_0", "noise_1"]
    page.set_value("menu_button", "Set 100 columns to", "ignore")
    feature_names = page.graph.nodes["paper"].feature_names
    assert "gene_99" in feature_names
    assert not any(name.startswith("noise") for name in feature_names)


def test_invalid_value_is_reported_and_not_applied(page):
    page.upload_files(FILES)
    page.find_widget("selectbox", "Delimiter").options.append("ab")
    page.set_value("selectbox", "Delimiter", "ab")
    assert page.app_test.error and page.state.options.tables == {}
    assert page.graph is not None


def test_names_from_files_are_never_markdown(page):
    name = "![x](y) **z**"
    files = {f"{name}.csv": FILES["paper.csv"].replace("score", name), f"{name}.md": "text"}
    page.upload_files({key: FILES[key] for key in ("author.csv", "writes.csv")} | files)
    assert page.graph is not None
    elements = list(page.app_test.main)
    texts = [str(getattr(element, "label", "")) for element in elements]
    texts += [element.value for element in (*page.app_test.markdown, *page.app_test.caption)]
    assert sum(escape_markdown(name) in text for text in texts) >= 5
    assert not any(name in text for text in texts)
