import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import heta_core as heta
from heta_core.cli import cli
from heta_core.explain.heta_trace import compute_heta_trace
from heta_core.lessons.base import Question
from heta_core.lessons.registry import LESSONS
from heta_core.progress import ignore_progress
from heta_core.store import cache


@pytest.fixture(scope="module")
def steps_by_lesson(demo):
    """Return each tutorial lesson's steps, and fail on a cache miss after `heta warm`."""
    assert CliRunner().invoke(cli, ["warm"], catch_exceptions=False).exit_code == 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            cache, "write_entry", lambda path, _: pytest.fail(f"`heta warm` did not cache {path}")
        )
        flip_run = heta.attack(demo, "ea-fgsm")
        for name in ("scores", "steps", "subgraph", "attention", "relations"):
            for run in (heta.attack(demo), flip_run):
                heta.view(name, run)
        heta.view("panels", flip_run, layout="attacks")
        return {
            name: list(lesson.iter_results(demo, None, ignore_progress))[-1]
            for name, lesson in LESSONS.items()
        }


def test_every_lesson_step_has_question_and_figure_from_warm_cache(steps_by_lesson):
    for name, steps in steps_by_lesson.items():
        assert len(steps) == LESSONS[name].num_steps
        for step in steps:
            assert set() < set(step.question.correct_choices) < set(step.question.choices)
            assert (
                set()
                < set(step.answer_display.keys)
                <= {part.key for part in step.answer_display.report.parts}
            )


def test_lesson_answer_keys_match_computed_results(steps_by_lesson, demo, demo_run):
    table = heta.relation_drop(demo, ["han", "hgt", "simplehgn", "rgcn"])
    top_relation = table.groupby("relation")["dropped_micro_f1"].mean().idxmin()
    assert steps_by_lesson["relations"][1].question.correct_choices == [top_relation]
    second_relation = demo_run.perturbation.edits[3].relation
    assert steps_by_lesson["heta"][1].question.correct_choices == [second_relation]
    scores = heta.evaluate(heta.attack(demo, features="realistic"))
    f1_drop = 100 * (scores["clean_micro_f1"] - scores["attacked_micro_f1"]).mean()
    assert steps_by_lesson["threat"][2].explanation.startswith(f"They lose {f1_drop:.1f} points")


def test_certificate_lesson_bounds_match_certificate(steps_by_lesson, demo):
    _, _, interval_step, _ = steps_by_lesson["certificate"]
    certificate = heta.certify(heta.train(demo, "rgcn+gate"), demo)
    lower_bound, _, upper_bound = interval_step.evaluated_formulas[0].split(r" \le ")
    assert lower_bound == f"{100 * certificate.certified_scores.micro_f1:.1f}"
    assert float(lower_bound) <= float(upper_bound) < 100 * certificate.clean_scores.micro_f1
    assert interval_step.question.correct_choices == ["None"]


def test_signed_gradients_are_shown_with_signed_selection_formula(steps_by_lesson):
    edge_step = steps_by_lesson["heta"][4]
    assert "(-0." in edge_step.evaluated_formulas[0]
    (formula,) = (line for line in edge_step.formulas if "this run" in line)
    assert "-g" in formula and "|" not in formula


def test_traced_losses_and_neighbors_match_equations(demo, demo_run):
    trace = compute_heta_trace(demo_run)
    model = heta.train(demo, "surrogate")
    test_indices = demo.split.test
    for step in (0, 4, 10):
        logits = torch.tensor(model.predict(demo_run.after(step))[test_indices]).double().log()
        probabilities = (logits / trace.temperature).softmax(1).numpy()
        p_true = probabilities[np.arange(len(test_indices)), demo.labels[test_indices]]
        p_other = np.where(np.eye(3)[demo.labels[test_indices]], 0, probabilities).max(1)
        expected = (
            np.maximum(p_true - p_other, 0).sum(),
            (np.maximum(4 + np.log(p_true), 0) ** 2).mean(),
        )
        assert trace.losses[step] == pytest.approx(expected, rel=1e-3)
    neighbor_indices = [index for _, index in trace.neighbor_nodes]
    weighted_gradients = trace.edge_gradients * (1 + np.bincount(demo.edges["paper-lab"].pairs[0]))
    assert set(np.argsort(weighted_gradients)[:6]) == set(neighbor_indices)


def test_question_accepts_ties_and_assigns_boundary_value_to_upper_interval():
    assert Question.from_largest_value("", pd.Series({"a": 2, "b": 1, "c": 2})).correct_choices == [
        "a",
        "c",
    ]
    assert [Question.from_intervals("", n, [3, 4], *"xyz").correct_choices for n in (2, 3, 4)] == [
        ["x"],
        ["y"],
        ["z"],
    ]
