import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.contrib.nn import PRBCDAttack

import heta_core as heta
from heta_core.attacks.injection.ensemble.influence import InfluenceOperator
from heta_core.attacks.injection.ensemble.spec import EnsembleInject
from heta_core.attacks.structure.ensemble.spec import EnsembleFlip, RelaxedFlip
from heta_core.attacks.surrogate_ensemble import SurrogateEnsemble
from heta_core.models.registry import MODELS, VICTIMS
from tests.graphs import make_cpu_tensors, make_random_schema_graph
from tests.pyg_attacks import run_pyg_attack


def compute_mean_f1_drop(run):
    table = heta.evaluate(run, ["han", "hgt", "simplehgn", "rgcn"])
    assert not table["white_box"].any()
    return (table["clean_micro_f1"] - table["attacked_micro_f1"]).mean()


@pytest.mark.parametrize(
    ("ensemble_method", "paper_method", "settings"),
    [
        pytest.param("ensemble-inject", "heta", {}, marks=pytest.mark.thorough),
        ("ensemble-inject", "heta", {"features": "realistic"}),
        ("ensemble-flip", "ea-fgsm", {"rate": 0.05}),
    ],
)
def test_ensemble_attack_has_larger_f1_drop_than_published_attack(
    demo, ensemble_method, paper_method, settings
):
    ensemble_drop = compute_mean_f1_drop(heta.attack(demo, ensemble_method, copies=1, **settings))
    assert ensemble_drop > compute_mean_f1_drop(heta.attack(demo, paper_method, **settings)) + 0.01


@pytest.mark.parametrize("attack_class", [EnsembleInject, EnsembleFlip])
def test_surrogate_seeds_are_disjoint_from_victim_seeds_across_repeats(attack_class, toy):
    seeds = {
        seed
        for repeat in range(100)
        for seed in attack_class().offset_seed_fields(repeat).get_surrogate_seeds(toy)
    }
    assert seeds.isdisjoint(range(100))


@pytest.mark.parametrize("victim", VICTIMS)
def test_excluded_architecture_is_neither_surrogate_nor_gradient_model(victim):
    spec = EnsembleFlip().exclude_architecture(victim)
    assert victim not in {*spec.surrogates, *spec.guides}
    assert len(spec.guides) == 2


def test_leave_one_out_study_excludes_each_victim_from_its_attack(toy):
    settings = {"surrogates": ("gtn", "rgcn"), "copies": 1, "rate": 0.2, "steps": 2}
    table = heta.study(toy, "left-out", victims="gtn,rgcn", **settings).table
    reference_run = heta.attack(toy, "ensemble-inject", **settings | {"surrogates": "rgcn"})
    assert list(table["victim"]) == ["gtn", "rgcn"] * 2
    assert (
        table["attacked_macro_f1"][2] == heta.evaluate(reference_run, "gtn")["attacked_macro_f1"][0]
    )


@pytest.mark.parametrize("name", [*MODELS, "han+purify"])
def test_ensemble_logits_match_model_prediction_on_perturbed_graph(toy, name):
    run = heta.attack(toy, "random-inject", rate=0.3)
    model = heta.train(toy, name)
    ensemble = SurrogateEnsemble(EnsembleInject(), toy, [model])
    (logits,) = ensemble.compute_perturbed_logits(run.perturbation) / ensemble.logit_scales[0]
    expected = torch.tensor(model.predict(run.attacked)[toy.split.test])
    assert_close(logits.softmax(1), expected, atol=1e-4, rtol=1e-4)


@given(seed=st.integers(0, 10_000))
def test_influence_backward_propagation_is_transpose_of_forward(seed):
    graph = make_random_schema_graph(seed)
    influence = InfluenceOperator(make_cpu_tensors(graph).topology)
    for name in graph.schema.hop_distances:
        matrix = influence.propagate_to_target_type(name, torch.eye(graph.nodes[name].count))
        assert_close(
            influence.propagate_from_target_type(name, torch.eye(len(graph.labels))), matrix.T
        )


def test_relaxed_flip_has_larger_transfer_f1_drop_than_pyg_prbcd(demo):
    def compute_mean_f1_drop(perturbation):
        table = heta.evaluate(
            heta.Run(demo, spec, perturbation), ["han", "hgt", "simplehgn", "mhnf"]
        )
        return (table["clean_micro_f1"] - table["attacked_micro_f1"]).mean()

    spec = RelaxedFlip()
    prbcd_perturbation = run_pyg_attack(demo, PRBCDAttack, block_size=20_000, lr=2000)
    spec.threat(demo).validate_perturbation(demo, prbcd_perturbation)
    assert (
        compute_mean_f1_drop(heta.attack(demo, spec.method).perturbation)
        > compute_mean_f1_drop(prbcd_perturbation)
        > 0.05
    )
