"""Tests that Plotly charts and text summaries match their data and escape HTML."""

import numpy as np
import pandas as pd
import pytest

import heta_core as heta
from heta_core.evaluation.random_baseline import evaluate_with_random_baseline
from heta_core.explain.replay import Replay
from heta_core.plotting import diagrams
from heta_core.plotting.figure_specs import Heatmap
from heta_core.plotting.plotly_backend import make_plotly_figure
from heta_core.reports.graph_charts import make_mu_bar_chart
from heta_core.reports.graph_views import describe_top_relations
from heta_core.reports.node_summaries import summarize_node
from heta_core.reports.run_summaries import summarize_attack
from heta_core.reports.score_charts import make_score_bar_chart
from tests.graphs import make_random_schema_graph


def test_bar_chart_and_summary_match_score_table(demo_run):
    table = evaluate_with_random_baseline(demo_run)
    (bars,) = make_plotly_figure(make_score_bar_chart(table, "macro_f1", {"attacked": "HeTa"})).data
    assert list(bars.x) == ["HAN", "HGT", "SimpleHGN", "RGCN"]
    assert list(bars.y) == pytest.approx(100 * table["attacked_macro_f1"])
    f1_drop = 100 * (table["clean_macro_f1"].mean() - table["attacked_macro_f1"].mean())
    assert f"lose {f1_drop:.1f} points of macro-F1" in summarize_attack(demo_run, table, "macro_f1")


def test_plotly_renderer_escapes_html_in_names():
    (bars,) = make_plotly_figure(make_mu_bar_chart({"<a href='x'>cites</a>": 1.0})).data
    assert bars.x == ("&lt;a href='x'&gt;cites&lt;/a&gt;",)


@pytest.mark.parametrize(
    ("num_rows", "num_columns", "num_annotations", "expects_annotations"),
    [(20, 20, 400, True), (200, 10, 10, True), (21, 21, 441, False), (3, 200, 200, False)],
)
def test_large_heatmap_preserves_values_and_omits_annotations(
    num_rows, num_columns, num_annotations, expects_annotations
):
    values = np.arange(num_rows * num_columns).reshape(num_rows, num_columns)
    texts = np.where(values < num_annotations, "x", "").tolist()
    names = [list(map(str, range(count))) for count in (num_rows, num_columns)]
    (trace,) = make_plotly_figure(Heatmap(*names, values.tolist(), texts, 0, values.size)).data
    assert np.array_equal(trace.z, values)
    assert bool(trace.texttemplate) == expects_annotations


def test_heatmap_cell_without_value_has_opaque_background_behind_its_annotation():
    chart = Heatmap(["a"], list("xyz"), [[1, np.nan, np.nan]], [["1", "–", ""]], 0, 1)
    value_trace, missing_trace = make_plotly_figure(chart).data
    assert value_trace.showscale is not False
    assert np.isfinite(missing_trace.z).tolist() == [[False, True, False]]
    assert list(missing_trace.text[0]) == ["", "–", ""]


def test_top_relation_summary_groups_victims_and_reports_ties():
    scores = {"han": [0.5, 0.8], "hgt": [0.7, 0.7], "rgcn": [0.6, 0.9], "gtn": [0.9, 0.95]}
    table = pd.DataFrame(
        {"victim": victim, "relation": relation, "clean_micro_f1": 0.9, "dropped_micro_f1": score}
        for victim, victim_scores in scores.items()
        for relation, score in zip("ab", victim_scores, strict=True)
    )
    assert describe_top_relations(table, "micro_f1") == (
        "Top relation: a for HAN and RGCN; a or b for HGT; none for GTN."
    )


@pytest.mark.parametrize("seed", range(6))
def test_schema_diagram_and_node_summary_support_random_schemas(seed):
    graph = make_random_schema_graph(seed)
    diagram = diagrams.make_schema_diagram(graph)
    assert len({(glyph.x, glyph.y) for glyph in diagram.nodes}) == len(graph.nodes)
    assert sorted(name for edge in diagram.edges for name in edge.label.split()) == list(
        graph.edges
    )
    replay = Replay.from_run(heta.attack(graph, "random-inject", rate=0.3), ["rgcn"])
    for node in replay.edit_index.injection_steps:
        assert "is adjacent to" in summarize_node(replay, "rgcn", node)
