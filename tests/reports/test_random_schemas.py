"""Tests that every view (report builder) handles a random schema or raises `SettingError`."""

import re

import pytest

import heta_core as heta
from heta_core.errors import SettingError
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import format_edge_key
from heta_core.models.registry import VICTIMS
from heta_core.plotting.export.style import FigureStyle
from heta_core.plotting.figure_specs import Chart
from heta_core.plotting.plotly_backend import make_plotly_figure
from heta_core.progress import ignore_progress
from heta_core.reports.base import RunView
from heta_core.view_registry import VIEWS
from tests.graphs import make_random_schema_graph, make_toy_graph


def find_edited_edge(replay):
    edit = replay.run.perturbation.edits[-1]
    relation = replay.graph.schema.get_relation(edit.relation)
    (head, tail) = edit.pairs[:, 0].tolist()
    return format_edge_key((relation.name, (relation.head, head), (relation.tail, tail)))


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.thorough) for n in (2, 3))]
)
@pytest.mark.parametrize("method", ["heta", "fgsm"])
def test_every_view_renders_for_every_model_on_random_schema(seed, method):
    graph = make_random_schema_graph(seed)
    reports = []
    if method == "fgsm" and graph.num_edges < 5:
        graph = make_toy_graph(seed)
    replay = Replay.from_run(heta.attack(graph, method, rate=0.2), VICTIMS)
    # The default rate injects no node into a graph this small, and `edge` has no default.
    settings = {"schedule": {"rate": 0.2}, "edge": {"edge": find_edited_edge(replay)}}
    has_injected_features = any(
        edit.features is not None for edit in replay.run.perturbation.injections
    )
    for name, view_class in VIEWS.items():
        if name == "features" and not has_injected_features:
            with pytest.raises(SettingError, match="injects no node with features"):
                view_class().render_report(replay, ignore_progress)
        elif issubclass(view_class, RunView) and name != "html":
            reports.append(
                view_class(**settings.get(name, {})).render_report(replay, ignore_progress)
            )
        elif view_class.subject == "graph":
            reports.append(heta.view(name, graph, **settings.get(name, {})))
    for report in reports:
        assert not re.search(r"\b(nan|inf)\b", report.finding)
        for title in report.file_formats_by_title:
            assert report.render_file(title, "csv", FigureStyle())
        for figure in report.figures.values():
            assert not isinstance(figure, Chart) or make_plotly_figure(figure).to_json()
