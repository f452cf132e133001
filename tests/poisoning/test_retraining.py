"""Tests of `evaluate(mode="poisoning")`, and of what a retrained victim reads."""

from unittest import mock

import numpy as np
import pytest
import torch
from pandas.testing import assert_frame_equal

import heta_core as heta
from heta_core.attacks.run import Run
from heta_core.errors import SettingError
from heta_core.evaluation.evaluate import score_run
from heta_core.evaluation.poisoning import get_attacked_models
from heta_core.evaluation.random_baseline import evaluate_with_random_baseline
from heta_core.graph import AddEdges, Perturbation
from heta_core.models import model_training
from heta_core.models.detectors import load_or_fit_detectors
from heta_core.models.registry import BUILT_IN_MODELS
from tests.models.user_modules import MLP, TwoBranch, make_pretrained_victim


def retrain_victim(run, name):
    """Return the clean and the poisoned model."""
    clean_model = heta.train(run.graph, name, seed=2)
    return clean_model, get_attacked_models(run, [clean_model], "poisoning")[0]


def have_equal_weights(first, second):
    tensors = (model.network.state_dict().values() for model in (first, second))
    return all(map(torch.equal, *tensors, strict=True))


def test_edits_at_training_nodes_lower_the_score_only_under_poisoning(mislabel_run):
    columns = ["mode", "clean_micro_f1", "attacked_micro_f1"]
    assert heta.evaluate(mislabel_run).loc[0, columns].tolist() == ["evasion", 1, 1]
    poisoned_row = heta.evaluate(mislabel_run, mode="poisoning").loc[0, columns]
    assert poisoned_row.tolist() == ["poisoning", 1, 0]


@pytest.mark.usefixtures("short_training")
class TestOnToyGraph:
    @pytest.mark.parametrize(
        "name",
        [
            *(pytest.param(name, marks=pytest.mark.thorough) for name in BUILT_IN_MODELS),
            "sehgnn:num_layers=1",
            "rgcn+purify",
            "rgcn:protocol=inductive",
            pytest.param("rgcn+adversarial", marks=pytest.mark.thorough),
        ],
    )
    def test_score_equals_training_on_the_attacked_graph(self, injection_run, name):
        row = score_run(injection_run, name, mode="poisoning", seed=2).iloc[0]
        for stage, graph in (("clean", injection_run.graph), ("attacked", injection_run.attacked)):
            expected = heta.train(graph, name, seed=2).score(graph)
            assert (row[f"{stage}_micro_f1"], row[f"{stage}_macro_f1"]) == expected

    def test_trained_victim_is_retrained_with_its_own_settings_and_seed(self, injection_run):
        model = heta.train(injection_run.graph, "rgcn", seed=2, num_layers=1)
        assert_frame_equal(
            score_run(injection_run, model, mode="poisoning", seed=0),
            score_run(injection_run, "rgcn:num_layers=1", mode="poisoning", seed=2),
        )

    def test_second_evaluation_trains_nothing(self, injection_run):
        expected = score_run(injection_run, "rgcn", mode="poisoning")
        with mock.patch.object(model_training, "fit_network", side_effect=AssertionError):
            assert_frame_equal(score_run(injection_run, "rgcn", mode="poisoning"), expected)

    def test_random_baseline_has_the_same_mode(self, toy):
        table = evaluate_with_random_baseline(
            heta.attack(toy, "dice", rate=0.3), ["rgcn", "gtn"], mode="poisoning"
        )
        random_run = heta.attack(toy, "random-flip", rate=0.3)
        poisoning_scores, evasion_scores = (
            score_run(random_run, ["rgcn", "gtn"], mode=mode)["attacked_macro_f1"].tolist()
            for mode in ("poisoning", "evasion")
        )
        assert table["random_macro_f1"].tolist() == poisoning_scores != evasion_scores

    def test_featureless_injected_node_gets_a_learned_embedding(self, injection_run):
        clean_table, poisoned_table = (
            model.network.projection.get_linear_layer("venue").weight
            for model in retrain_victim(injection_run, "rgcn")
        )
        assert len(poisoned_table) == len(clean_table) + 1 and poisoned_table[-1].any()

    def test_input_scale_is_fitted_to_the_injected_features(self, injection_run):
        clean_scale, poisoned_scale = (
            model.network.projection.get_linear_layer("paper").scale
            for model in retrain_victim(injection_run, "rgcn")
        )
        assert (poisoned_scale < clean_scale / 100).all()

    def test_purifier_is_fitted_to_the_attacked_graph(self, injection_run):
        clean_model, poisoned_model = retrain_victim(injection_run, "rgcn+purify")
        expected = load_or_fit_detectors(injection_run.attacked, poisoned_model.device)
        thresholds = poisoned_model.network.detectors.node_limits
        assert torch.equal(thresholds, expected.node_limits)
        assert not torch.equal(thresholds, clean_model.network.detectors.node_limits)

    def test_injected_target_node_has_no_label_and_no_split(self, injection_run):
        clean_model, poisoned_model = retrain_victim(injection_run, "rgcn")
        assert poisoned_model.graph.labels.tolist() == [*clean_model.graph.labels, -1]
        for subset, nodes in poisoned_model.graph.split.indices_by_subset.items():
            assert np.array_equal(nodes, injection_run.graph.split.indices_by_subset[subset])
        assert (poisoned_model.graph.labels[injection_run.graph.split.test] == -1).all()

    def test_inductive_training_has_injected_nodes_but_not_their_test_edges(self, injection_run):
        clean_graph, poisoned_graph = (
            model.undefended_model.graph
            for model in retrain_victim(injection_run, "rgcn:protocol=inductive")
        )
        assert poisoned_graph.num_nodes == clean_graph.num_nodes + 2
        assert poisoned_graph.num_edges == clean_graph.num_edges + 2

    def test_edit_at_a_test_node_does_not_poison_inductive_training(self, toy):
        authors = np.arange(toy.nodes["author"].count)
        paper = toy.split.test[0]
        authors = np.setdiff1d(authors, toy.edges["writes"].reversed.get_tail_nodes(paper))
        edit = AddEdges(1, "writes", [authors, np.full_like(authors, paper)])
        run = Run(toy, heta.attack(toy, "random-flip").spec, Perturbation((edit,)))
        clean_model, poisoned_model = retrain_victim(run, "rgcn:protocol=inductive")
        assert have_equal_weights(clean_model, poisoned_model)
        assert (poisoned_model.predict(run.attacked) != clean_model.predict(toy))[paper].all()
        assert not have_equal_weights(*retrain_victim(run, "rgcn"))

    def test_registered_model_and_defence_receive_the_attacked_graph(
        self, injection_run, registries
    ):
        fit_counts, defence_counts = [], []

        def fit_module(module, data):
            fit_counts.append(data["paper"].num_nodes)

        def build_defence(graph, train):
            defence_counts.append(graph.nodes["paper"].count)
            return train()

        heta.register_model("built", TwoBranch)
        heta.register_model("fitted", TwoBranch, fit=fit_module)
        heta.register_defence("mine", build_defence)
        table = score_run(injection_run, ["built", "fitted", "rgcn+mine"], mode="poisoning")
        assert fit_counts == defence_counts == [30, 31]
        expected = heta.train(injection_run.attacked, "built").score(injection_run.attacked)
        assert table["attacked_macro_f1"][0] == expected.macro_f1

    def test_model_whose_name_was_registered_again_is_rejected(self, injection_run, registries):
        heta.register_model("mine", TwoBranch)
        model = heta.train(injection_run.graph, "mine")
        heta.register_model("mine", MLP)
        with pytest.raises(SettingError, match="'mine' was registered for another model"):
            heta.evaluate(injection_run, model, mode="poisoning")


@pytest.mark.parametrize("name", [None, "own", "own+purify"])
def test_trained_module_is_rejected_before_any_training(injection_run, registries, home, name):
    module = make_pretrained_victim(injection_run.graph, "own")
    with pytest.raises(SettingError, match=r"heta\.victim.*cannot retrain.*register_model"):
        heta.evaluate(injection_run, ["rgcn", name or module], mode="poisoning")
    assert not list(home.glob("cache/models/*"))


def test_unknown_mode_is_rejected(injection_run):
    with pytest.raises(SettingError, match=r"no mode 'poison'\. Choose from: evasion, poisoning"):
        heta.evaluate(injection_run, "rgcn", mode="poison")
