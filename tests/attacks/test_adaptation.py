import shutil

import numpy as np
import pytest

import heta_core as heta
from heta_core.attacks.injection.heta import loop
from heta_core.attacks.injection.heta.adaptation import compute_generator_digests
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.errors import SettingError

FAST_SETTINGS = {"rate": 0.3, "order": "fixed"}


def test_adaptation_freezes_generators_and_training_updates_them(demo_run, toy):
    adapted = heta.adapt(demo_run, toy, **FAST_SETTINGS)
    assert (
        set()
        < compute_generator_digests(adapted.weights)
        <= compute_generator_digests(demo_run.weights)
    )
    trained, untrained = (
        heta.attack(toy, generators=generators, **FAST_SETTINGS)
        for generators in (None, "untrained")
    )
    assert not compute_generator_digests(trained.weights) & compute_generator_digests(
        untrained.weights
    )
    assert len({run.attacked.digest for run in (adapted, trained, untrained)}) == 3


def test_untrained_generators_are_not_updated(toy):
    short, long = (
        heta.attack(toy, generators="untrained", rate=0.3, steps=num_steps, mu={"cites": 1})
        for num_steps in (1, 5)
    )
    assert (
        compute_generator_digests(short.weights) == compute_generator_digests(long.weights) != set()
    )


def test_single_generator_is_reused_for_several_node_types(toy, demo):
    single = heta.attack(toy, rate=0.1, mu={"cites": 1})
    adapted = heta.adapt(single, demo, order="fixed")
    assert len(next(iter(adapted.weights.values()))) > 1
    assert compute_generator_digests(adapted.weights) == compute_generator_digests(single.weights)


@pytest.mark.usefixtures("short_training")
def test_adapt_from_saved_run_succeeds_with_empty_cache(demo_run, toy, home):
    expected = heta.adapt(demo_run, toy, **FAST_SETTINGS)
    run_id = heta.save_run(demo_run)
    shutil.rmtree(home / "cache")
    assert heta.adapt(run_id, toy, **FAST_SETTINGS).attacked.digest == expected.attacked.digest


def test_adapt_rejects_run_without_trained_generators(toy):
    for settings in ({"method": "random-inject"}, {"generators": "untrained"}):
        with pytest.raises(SettingError, match="trained no generators"):
            heta.adapt(heta.attack(toy, rate=0.1, **settings), toy)


def test_predicted_label_attack_rejects_generators_trained_on_true_labels(demo_run):
    with pytest.raises(SettingError, match="true test labels"):
        heta.adapt(demo_run, heta.load_graph("demo", split_seed=1), labels="predicted")


def test_fixed_and_random_orders_skip_only_zero_weight_relations(toy):
    def get_relation_sequence(order, seed=0):
        spec = Heta(rate=0.5, steps=9, order=order, mu=[9, 0, 1, 0, 1], seed=seed)
        return spec.compute_relation_schedule(toy, [0.2] * 5).argmax(1).tolist()

    assert get_relation_sequence("fixed") == [0, 2, 4] * 3
    assert set(get_relation_sequence("random")) == {0, 2, 4}
    assert get_relation_sequence("random") != get_relation_sequence("random", seed=1)


def test_training_fraction_selects_stratified_label_subset_for_surrogate(demo, monkeypatch):
    trained_models = []
    monkeypatch.setattr(
        loop,
        "train",
        lambda graph, *args, **kwargs: (
            trained_models.append(heta.train(graph, *args, **kwargs)) or trained_models[0]
        ),
    )
    heta.attack(demo, train_share=0.1, steps=1)
    visible_labels = trained_models[0].graph.labels[demo.split.train]
    assert (visible_labels >= 0).sum() == 30
    assert np.bincount(visible_labels[visible_labels >= 0]) == pytest.approx(
        np.bincount(demo.labels[demo.split.train]) / 10, abs=1
    )
