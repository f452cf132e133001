"""Tests that result tables and charts include defended and user-defined models."""

import pytest

import heta_core as heta
from tests.studies.author_graph import build_author_graph, has_dense_features, register_victim

pytestmark = pytest.mark.usefixtures("registries")


@pytest.fixture(scope="module")
def graph():
    return build_author_graph()


def test_transfer_matrix_has_a_row_for_a_defended_source(graph):
    settings = {"sources": "rgcn+purify,gtn", "victims": "gtn,rgcn,rgcn+purify", "rate": 0.1}
    report = heta.view("transfer", graph, method="fgsm", **settings)
    matrix = report.figures["Transfer"]
    assert report.finding.startswith("Over 2 sources")
    assert matrix.rows == ["GTN", "RGCN + purify"]
    assert matrix.outlined_cells == [(0, 0), (1, 2)]
    run = heta.attack(graph, "fgsm", source="rgcn+purify", rate=0.1)
    (row,) = heta.evaluate(run, "gtn").itertuples()
    assert matrix.values[1][0] == pytest.approx(100 * (row.clean_micro_f1 - row.attacked_micro_f1))


@pytest.mark.parametrize(
    ("name", "settings", "excluded_titles"),
    [
        ("scores", {}, ()),
        ("steps", {}, ()),
        ("relations", {}, ("Learned relation weights",)),
        ("switch-off", {}, ()),
        ("attention", {}, ()),
        ("similarity", {}, ()),
        ("relation-drop", {}, ()),
        ("attacks", {"methods": "dice", "rates": 0.1}, ()),
        ("degree", {"method": "random-inject", "values": 2, "rate": 0.05}, ()),
        ("transfer-similarity", {"method": "fgsm", "sources": "gtn"}, ("Table 3",)),
        ("audit", {"methods": "dice", "flip_rates": 0.02, "repeats": 1}, ("Flags", "Attacks run")),
    ],
)
def test_every_figure_and_table_includes_defended_and_custom_victims(
    graph, name, settings, excluded_titles
):
    register_victim(graph, has_dense_features)
    run = heta.attack(graph, "dice", rate=0.1)
    report = heta.view(name, run, victims="rgcn+purify,mine,mine+purify", **settings)
    for title in {*report.figures, *report.tables} - set(excluded_titles):
        cells = report.data(title)
        names = {*cells.columns, *cells.to_numpy().ravel()}
        assert {"RGCN + purify", "mine", "mine + purify"} <= names, title
