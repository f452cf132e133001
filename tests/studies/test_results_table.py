import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import heta_core as heta
from heta_core.attacks.structure.random_flip import RandomFlip
from heta_core.errors import SettingError
from heta_core.plotting.export.style import FigureStyle
from heta_core.studies.results_table.study import ResultsTable
from heta_core.studies.results_table.table import make_results_table
from tests.graphs import make_toy_graph
from tests.models.user_modules import make_pretrained_victim

pytestmark = pytest.mark.filterwarnings("ignore::heta_core.errors.ChanceWarning")

NOISE = np.array([0.01, -0.01, 0.02, -0.02, 0])
CLEAN_SCORES = np.array([0.9, 0.8, 0.85, 0.95, 0.7])


def make_rows(drops_by_variant, num_seeds=5, white_box=()):
    """Return a study's rows for one victim and rate, with the given drops per seed."""
    rows = [
        {
            "variant": variant,
            "repeat": repeat,
            "clean_micro_f1": CLEAN_SCORES[repeat],
            "attacked_micro_f1": CLEAN_SCORES[repeat] - drops[repeat],
            "white_box": variant in white_box,
        }
        for variant, drops in drops_by_variant.items()
        for repeat in range(num_seeds)
    ]
    constants = {"graph": "g", "victim": "rgcn", "rate": 0.01, "family": "Flips"}
    return pd.DataFrame(rows).assign(**constants, source_group="")


def tabulate_rows(rows):
    table = make_results_table(rows, "heta", ["micro_f1"], "")
    texts = table.formatted_cells.set_index("Attack")["1%"]
    return table, texts, [texts.index[row] for row, _ in sorted(table.layout.bold_cells)]


@pytest.mark.parametrize("gap", [0.015, 0.025])
def test_marks_agree_with_scipy_paired_t_test(gap):
    drops = {"none": NOISE, "second": np.full(5, 0.1), "first": 0.1 + gap + NOISE}
    _, texts, bold_labels = tabulate_rows(make_rows(drops))
    is_significant = ttest_rel(drops["first"], drops["second"]).pvalue < 0.05
    assert is_significant == (gap == 0.025)
    assert bold_labels == ["first"]
    assert texts["first"].endswith("†") == is_significant
    assert texts[["Clean", "none", "second"]].tolist() == [
        "84.0 ± 9.6",
        "84.0 ± 10.0°",
        "74.0 ± 9.6",
    ]


def test_white_box_cell_is_not_ranked_and_ties_are_all_bold():
    drops = {"own": np.full(5, 0.5), "a": 0.1 + NOISE, "b": 0.1001 - NOISE}
    _, texts, bold_labels = tabulate_rows(make_rows(drops, white_box=["own"]))
    assert (texts["own"], bold_labels) == ("(34.0 ± 9.6)", ["a", "b"])


def test_fewer_than_five_seeds_give_no_marks():
    table, texts, _ = tabulate_rows(make_rows({"a": NOISE, "b": 0.5 + NOISE}, num_seeds=4))
    assert not re.search("[†°]", "".join(texts))
    assert "needs 5 seeds" in table.caption


def test_cells_equal_independent_runs_on_each_graph(toy):
    other = replace(make_toy_graph(1), name="other")
    methods = ["dice", {"method": "random-inject", "degree": 2, "label": "Mine"}]
    report = heta.view(
        "results-table", [toy, other], victims="rgcn", methods=methods, rates=[0.2, 0.1], repeats=2
    )
    data = report.data("results").set_index(["Graph", "Attack"])
    assert list(data.loc["other"].index) == ["Clean", "DICE", "Mine"]
    assert list(data.select_dtypes("float")) == ["10%", "10% sd", "20%", "20% sd"]
    for graph in (toy, other):
        runs = [
            heta.attack(graph, "random-inject", rate=0.2, degree=2, seed=seed) for seed in (0, 1)
        ]
        rows = pd.concat(heta.evaluate(run, "rgcn", seed=seed) for seed, run in enumerate(runs))
        for label, stage in (("Clean", "clean"), ("Mine", "attacked")):
            scores = 100 * rows[f"{stage}_micro_f1"]
            cell = data.loc[(graph.title, label), ["20%", "20% sd"]]
            assert list(cell) == pytest.approx([scores.mean(), scores.std()])
    caption = report.get_caption("results")
    assert all(text in caption for text in ("2 seeds", "Evasion", "Mine has K = 2", "and other"))
    latex = report.render_file("results", "tex", FigureStyle()).decode()
    assert latex.count(r"\textbf") == data.filter(like="best").to_numpy().sum() == 8
    assert report._repr_html_().count("<b>") == 8


def test_edge_attention_layout_has_a_block_per_source(toy):
    settings = {"victims": "rgcn,gtn", "sources": "rgcn,gtn", "layout": "edge-attention"}
    report = heta.view(
        "results-table",
        toy,
        methods="dice,fgsm",
        rates=0.1,
        repeats=1,
        both_metrics=True,
        **settings,
    )
    data = report.data("results")
    assert list(data["Source"] + data["Attack"]) == [
        "Clean",
        *(source + attack for source in ("RGCN", "GTN") for attack in ("DICE", "FGSM")),
    ]
    assert list(data.index[data["RGCN Micro-F1 white box"]]) == [2]
    assert list(data.index[data["GTN Macro-F1 white box"]]) == [4]
    assert not data["RGCN Micro-F1 best"][:3].any()
    assert (
        r"\multicolumn{2}{c}{GTN}" in report.render_file("results", "tex", FigureStyle()).decode()
    )


@pytest.mark.usefixtures("registries")
def test_plugin_attack_and_pretrained_victim_join_the_table(toy):
    @heta.register_attack
    class MyAttack(RandomFlip):
        method = "my-attack"

    model = make_pretrained_victim(toy, "Mine")
    other = replace(make_toy_graph(1), name="other")
    settings = {"victims": ["rgcn", model], "rates": 0.1, "repeats": 2}
    report = heta.view("results-table", [toy, other], methods="my-attack", **settings)
    rows = report.data("results").query("Attack == 'my-attack'")
    assert list(rows["Graph"] + " " + rows["Victim"]) == [
        f"{toy.title} RGCN",
        f"{toy.title} Mine",
        "other RGCN",
    ]
    assert "Mine is one fixed model" in report.get_caption("results")


def test_partial_results_are_tabulated(toy):
    study = ResultsTable(victims="rgcn", methods="dice,random-inject", rates="0.1,0.2", repeats=2)
    reports = [result.build_report() for result in study.iter_results(toy)]
    assert [report.is_partial for report in reports] == [True] * 8 + [False]
    assert "up to 2 seeds" in reports[4].note


def test_command_forwards_split_seed_to_further_graphs(run, toy, tmp_path, home):
    heta.add_graph(toy, "mine")
    options = "--victims rgcn --methods dice --rates 0.1 --repeats 1 --split-seed 1"
    status, _, _ = run(f"export results-table mine --graphs demo {options} --out {tmp_path}")
    graph = heta.load_graph("demo", split_seed=1)
    expected = 100 * heta.train(graph, "rgcn").score(graph).micro_f1
    cells = pd.read_csv(tmp_path / "results-table.csv", dtype=str).set_index(["Graph", "Attack"])
    assert (status, cells.loc[(graph.title, "Clean"), "10%"]) == (0, f"{expected:.1f}")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": [{"beta": 3}]}, "under 'method'"),
        ({"methods": [{"method": "dice", "beta": 3}]}, "no setting 'beta'"),
        ({"methods": [{"method": "heta", "targets": [1]}]}, "does not take targets"),
        ({"methods": ["dice", {"method": "fgsm", "label": "DICE"}]}, "labeled 'DICE'"),
        ({"methods": "heta", "sources": "gtn"}, "none of heta has a source"),
        ({"methods": "fgsm", "sources": "gtn", "source": "han"}, "sources or source"),
        ({"graphs": "tests/data"}, "no dataset or saved graph 'tests/data'"),
    ],
)
def test_invalid_settings_are_rejected(toy, settings, message):
    with pytest.raises(SettingError, match=message):
        heta.view("results-table", toy, **settings)
