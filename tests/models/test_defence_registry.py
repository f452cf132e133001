from dataclasses import replace

import pytest

import heta_core as heta
from heta_core.errors import SettingError
from heta_core.models.defence import DEFENCES, Defence
from heta_core.models.registry import (
    get_defence_labels,
    get_defended_model_name,
    list_model_options,
    normalize_model_name,
)


@pytest.fixture
def trained_model_names(monkeypatch):
    """Register the defence "identity", and return the names of the models that it trains."""
    names = []

    def train_model_with_identity_defence(graph, spec, device, progress):
        names.append(spec.model)
        model = heta.train(graph, spec.model.rpartition("+")[0], seed=spec.seed, device=device)
        return replace(model, spec=spec)

    monkeypatch.setitem(
        DEFENCES, "identity", Defence("Identity", train_model_with_identity_defence)
    )
    return names


def test_registered_defence_applies_to_victim_and_attack_source(toy, home, trained_model_names):
    run = heta.attack(toy, "fgsm", source="gtn+identity")
    table = heta.evaluate(run, ["rgcn+identity"])
    assert set(trained_model_names) == {"gtn+identity", "rgcn+identity"}
    assert table["victim"].tolist() == ["rgcn+identity"]


def test_registered_defence_is_listed(trained_model_names):
    assert "rgcn+identity" in list_model_options()
    assert list(get_defence_labels()) == ["purify", "adversarial", "gate", "identity", "han-rohe"]


def test_wrapper_defence_must_follow_training_defence(trained_model_names):
    assert normalize_model_name("rgcn+adversarial+identity") == "rgcn+adversarial+identity"
    with pytest.raises(SettingError, match="must be written"):
        normalize_model_name("rgcn+identity+adversarial")


def test_han_rohe_defence_applies_only_to_han():
    assert get_defended_model_name("han", "han-rohe") == "han-rohe"
    assert get_defended_model_name("rgcn", "han-rohe") is None
    assert get_defended_model_name("han", "purify") == "han+purify"
