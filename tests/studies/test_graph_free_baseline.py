"""Tests of the graph-free MLP's reference line in the defence study and the audit."""

import pytest
from matplotlib.figure import Figure

import heta_core as heta
from heta_core.plotting.export.charts import draw_chart
from heta_core.plotting.export.csv_export import tabulate_figure
from heta_core.plotting.figure_specs import Bars, ReferenceLine, Series
from heta_core.plotting.plotly_backend import make_plotly_figure
from heta_core.progress import ignore_progress
from heta_core.studies.graph_free_baseline import compute_graph_free_columns
from heta_core.studies.registry import STUDIES
from tests.models.user_modules import MLP


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize(
    ("name", "chart_key", "settings"),
    [
        ("defences", "scores/random-flip", {"defences": "purify"}),
        ("audit", "budgets", {"flip_rates": 0.05}),
    ],
)
def test_chart_and_caption_have_the_mlps_score(small_graph, name, chart_key, settings):
    spec = STUDIES[name](
        victims="rgcn:num_layers=1", methods="random-flip", victim_seed=2, **settings
    )
    report = next(spec.iter_results(small_graph)).build_report("macro_f1")
    expected = 100 * heta.train(small_graph, "mlp", seed=2).score(small_graph).macro_f1
    (line,) = report.get_content(chart_key, Bars).reference_lines
    assert line.value == pytest.approx(expected)
    assert "non-default settings: RGCN (depth 1)." in report.note
    captions = " ".join(table.caption for table in report.tables.values())
    assert f"ignores the graph scores {expected:.1f}" in captions


@pytest.mark.usefixtures("short_training", "registries")
def test_users_model_named_mlp_does_not_become_the_baseline(toy):
    heta.register_model("MLP", MLP, fit=lambda module, data: pytest.fail("fit was called"))
    columns = compute_graph_free_columns(toy, 0, None, ignore_progress)
    assert columns["graph_free_micro_f1"] == heta.train(toy, "built-in-mlp").score(toy).micro_f1


@pytest.mark.parametrize("is_horizontal", [False, True])
def test_both_renderers_and_the_csv_have_the_line(is_horizontal):
    chart = Bars(
        [Series("Clean", ["None"], [60.0], "#000000")],
        "F1",
        is_horizontal=is_horizontal,
        reference_lines=[ReferenceLine("MLP", 86.24)],
    )
    value_axis = "x" if is_horizontal else "y"
    (shape,) = make_plotly_figure(chart).layout.shapes
    assert (shape.name, shape[f"{value_axis}0"], shape[f"{value_axis}1"]) == (
        "MLP: 86.2",
        86.24,
        86.24,
    )
    axes = Figure().add_subplot()
    legend_labels = draw_chart(axes, chart, 8, 200)
    (artist,) = axes.lines
    assert legend_labels[artist] == "MLP: 86.2"
    assert getattr(axes, f"get_{value_axis}lim")()[1] >= 86.24
    assert tabulate_figure(chart).set_index("series")["F1"].to_dict() == {"Clean": 60, "MLP": 86.24}
