import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import heta_core as heta
from heta_core.plotting.export.layout import render_figure
from heta_core.plotting.tables import format_markdown_table
from heta_core.reproduction import claims, report
from heta_core.reproduction.claims import compute_published_drop
from heta_core.reproduction.experiment_reports import (
    build_experiment_reports,
    make_claim_outcome_table,
    summarize_claim_outcomes,
)
from heta_core.reproduction.paper import Experiment
from heta_core.reproduction.published_results import (
    load_ablation_table,
    load_heta_table,
    load_transfer_tables,
)
from heta_core.reproduction.registry import PAPERS
from heta_core.reproduction.report import write_report
from heta_core.reproduction.results import DECIMALS, OUTDATED_NOTICE, load_bundled_results
from heta_core.reproduction.runner import RemainingTimeEstimator, ReproductionRunner
from heta_core.store import provenance
from heta_core.studies.paired_tests import MIN_SEEDS
from heta_core.studies.relation_drop import RelationDrop
from tests.golden.cases import is_golden_platform
from tests.graphs import CPU

ROOT = Path(__file__).parents[2]
parametrize_papers = pytest.mark.parametrize("paper", PAPERS.values(), ids=PAPERS)


def start_reproduction(home):
    command = [sys.executable, Path(__file__).with_name("tiny_paper.py"), "reproduce", "tiny"]
    return subprocess.Popen(
        [*command, "--seeds", "2", "--out", home / "out"],
        env=os.environ | {"HETA_HOME": str(home), "PYTHONPATH": str(ROOT)},
        stderr=subprocess.PIPE,
        encoding="utf-8",
    )


def test_killed_reproduction_resumes_with_identical_tables(tmp_path):
    reference_home = tmp_path / "reference"
    interrupted_home = tmp_path / "interrupted"
    with start_reproduction(interrupted_home) as process:
        assert any("Finished cell 2 of 4" in line for line in process.stderr)
        process.kill()
    assert not (interrupted_home / "out" / "tiny" / "report.md").exists()
    resumed_log = start_reproduction(interrupted_home).communicate()[1]
    reference_log = start_reproduction(reference_home).communicate()[1]
    assert [re.findall(r"Finished cell (\d)", log) for log in (resumed_log, reference_log)] == [
        list("34"),
        list("1234"),
    ]
    assert "left" in resumed_log
    tables = [
        {path.name: path.read_bytes() for path in (home / "out/tiny/tables").iterdir()}
        for home in (interrupted_home, reference_home)
    ]
    assert tables[0] == tables[1]
    assert set(tables[0]) == {"both.csv", "beta.csv", "verdicts.csv"}
    assert b",inconclusive," in tables[0]["verdicts.csv"]


def test_provenance_lists_commits_of_cached_cells(home, monkeypatch):
    experiment = Experiment("drop", "", RelationDrop, ("demo",), 1, {"victims": "rgcn"})
    paper = replace(PAPERS["heta"], experiments=(experiment,))
    commits = []
    for commit, seeds in (("first", 1), ("second", 1), ("third", 2)):
        monkeypatch.setattr(provenance, "IMPORTED_COMMIT", commit)
        commits.append(
            ReproductionRunner(paper, seeds)
            .run_experiments(CPU)
            .run_metadata.format_provenance_field("commit")
        )
    assert commits == ["first", "first", "first and third"]


def test_provenance_includes_commit_of_cached_model(home, monkeypatch):
    experiment = Experiment("drop", "", RelationDrop, ("demo",), 1, {"victims": "rgcn"})
    monkeypatch.setattr(provenance, "IMPORTED_COMMIT", "first")
    heta.train(heta.load_graph("demo"), "rgcn")
    monkeypatch.setattr(provenance, "IMPORTED_COMMIT", "second")
    results = ReproductionRunner(
        replace(PAPERS["heta"], experiments=(experiment,)), 1
    ).run_experiments(CPU)
    assert results.run_metadata.format_provenance_field("commit") == "first and second"


def test_remaining_time_scales_with_measured_speed():
    estimator = RemainingTimeEstimator(total_seconds=1200)
    assert estimator.format_remaining_time() == "About 20 min left"
    estimator.completed_seconds = 570
    estimator.start_time = estimator.start_time - 1170
    assert estimator.format_remaining_time() == "About 21 min left"


def test_published_tables_match_reported_means():
    published = load_heta_table()
    assert compute_published_drop(
        published, graph="acm", attack="heta", rate=0.01
    ) == pytest.approx(0.205, abs=6e-4)
    means = [
        compute_published_drop(load_transfer_tables(), graph=graph, attack=attack)
        for attack in ("ea-fgsm", "ea-pgd")
        for graph in ("acm-small", "imdb")
    ]
    assert means == pytest.approx([0.065, 0.067, 0.057, 0.061], abs=6e-4)
    assert load_ablation_table().notna().all(axis=None)


@parametrize_papers
def test_bundled_results_are_complete_and_match_docs(paper):
    results = load_bundled_results(paper)
    commits = results.run_metadata.format_provenance_field("commit")
    assert re.fullmatch("[0-9a-f]{12}( and [0-9a-f]{12})*", commits)
    assert results.run_metadata.format_provenance_field("result_version") == str(
        provenance.RESULT_VERSION
    )
    assert (results.run_metadata.seeds, results.run_metadata.quick) == (MIN_SEEDS, False)
    assert {
        (name, *cell)
        for name, table in results.tables.items()
        for cell in table[["graph", "repeat"]].values
    } == {
        (cell.experiment.name, cell.graph, cell.seed)
        for cell in ReproductionRunner(paper).scheduled_trials
    }
    assert claims.UNTESTED not in set(make_claim_outcome_table(results).formatted_cells["Verdict"])
    page = (ROOT / "docs" / "papers.md").read_text("utf-8")
    for cells in (
        make_claim_outcome_table(results).formatted_cells,
        *(
            overview_table.formatted_cells
            for overview_table in paper.build_summary_tables(results.tables).values()
        ),
    ):
        assert format_markdown_table(cells) in page
    sentences = [*paper.departures, str(results.run_metadata), claims.VERDICT_RULES]
    assert [line for line in sentences if line not in " ".join(page.split())] == []


@pytest.mark.parametrize(
    ("name", "experiment", "graph", "method", "settings"),
    [
        ("heta", "table-1", "imdb", "heta", {"rate": 0.01, "features": "unbounded"}),
        ("edge-attention", "random", "imdb", "random-flip", {"rate": 0.05}),
        pytest.param(
            *("heta", "table-1", "acm", "heta", {"rate": 0.02, "features": "unbounded"}),
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_bundled_rows_match_recomputed_scores(datasets, name, experiment, graph, method, settings):
    table = load_bundled_results(PAPERS[name]).tables[experiment]
    expected = claims.select_rows(
        table, graph=graph, attack=method, rate=settings["rate"], repeat=0
    )
    actual = heta.evaluate(heta.attack(heta.load_graph(graph), method, **settings))
    # Other processors and thread counts round differently, which these runs amplify.
    tolerance = 10**-DECIMALS if is_golden_platform() else 0.03
    for column in ("clean_micro_f1", "attacked_micro_f1"):
        assert actual[column].tolist() == pytest.approx(expected[column].tolist(), abs=tolerance)


@pytest.mark.parametrize(("name", "rate"), [("heta", 0.001), ("edge-attention", 0.05)])
def test_ablation_budget_does_not_saturate_f1_drop(name, rate):
    tables = load_bundled_results(PAPERS[name]).tables
    assert set(tables["ablation"]["rate"]) == {rate}
    for graph in claims.list_graph_names(tables["ablation"]):
        drop = claims.compute_drops_by_seed(tables["budgets"], graph=graph, rate=rate).mean()
        drop_at_double_rate = claims.compute_drops_by_seed(
            tables["budgets"], graph=graph, rate=2 * rate
        ).mean()
        assert drop_at_double_rate > 1.1 * drop > 0


@parametrize_papers
def test_results_of_another_result_version_are_marked_as_outdated(paper, monkeypatch):
    def list_summaries_and_notes():
        results = load_bundled_results(paper)
        notes = [
            experiment_report.note
            for experiment_report in build_experiment_reports(results, "ablation")
        ]
        return [summarize_claim_outcomes(results), str(results.run_metadata), *notes]

    assert not any(OUTDATED_NOTICE in text for text in list_summaries_and_notes())
    monkeypatch.setattr(provenance, "RESULT_VERSION", provenance.RESULT_VERSION + 1)
    assert all(text.startswith(OUTDATED_NOTICE) for text in list_summaries_and_notes())


def test_table_cell_shows_measured_and_published_drop():
    results = load_bundled_results(PAPERS["heta"])
    measured_drops = claims.compute_drops_by_seed(
        results.tables["table-1"], graph="acm", attack="fga", rate=0.02, victim="hgt"
    )
    cells = (
        build_experiment_reports(results, "table-1")[0]
        .tables[0]
        .formatted_cells.set_index(["Attack", "Rate"])
    )
    measured_text = f"{100 * measured_drops.mean():.1f} ± {100 * measured_drops.std():.1f}"
    assert cells["HGT"]["FGA", "2%"] == f"{measured_text} [{90.79 - 85.78:.1f}]"


@parametrize_papers
def test_report_links_resolve_to_output_files(paper, tmp_path, monkeypatch):
    def render_png_only(figure, title, note, suffix, style):
        return render_figure(figure, title, note, suffix, style, dpi=30) if suffix == "png" else b""

    monkeypatch.setattr(report, "render_figure", render_png_only)
    text = write_report(load_bundled_results(paper), {}, tmp_path).read_text("utf-8")
    links = re.findall(r"\]\((.+?)\)", text)
    assert len(set(links)) == len(links) >= 2 * len(paper.experiments)
    assert all((tmp_path / link).stat().st_size for link in links)
    assert not re.search(r"\bnan\b", text)
