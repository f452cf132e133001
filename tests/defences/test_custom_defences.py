"""Tests of `register_defence`: filters, wrappers and training procedures, and their gradients."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch

import heta_core as heta
from heta_core.attacks.injection.ensemble.class_features import ClassFeatureVectors
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.run import run_attack
from heta_core.errors import SettingError
from heta_core.evaluation.masked_gradient import describe_masked_gradient
from heta_core.models.registry import list_model_options, normalize_model_name
from heta_core.sweeps.trial import SweepTrial, digest_user_state
from tests.defences import user_defences
from tests.graphs import apply_edge_masks

pytestmark = [
    pytest.mark.usefixtures("registries", "short_training"),
    pytest.mark.filterwarnings("ignore::heta_core.errors.ChanceWarning"),
]
ALL_FEATURES = "the features of paper, author"
ALL_EDGES = "the edges of cites, writes"


class LinearMessagePassing(torch.nn.Module):
    """A user's model without PyG layers: papers sum their authors' projected features."""

    def __init__(self, data):
        super().__init__()
        self.paper = torch.nn.Linear(12, data.num_classes)
        self.author = torch.nn.Linear(5, data.num_classes)

    def forward(self, x_dict, edge_index_dict, edge_weight_dict):
        edge_type = "author", "writes", "paper"
        authors, papers = edge_index_dict[edge_type]
        messages = self.author(x_dict["author"])[authors] * edge_weight_dict[edge_type][:, None]
        return self.paper(x_dict["paper"]).index_add(0, papers, messages)


def remove_odd_edges(graph):
    masks = {name: edges.pairs.sum(0) % 2 == 0 for name, edges in graph.edges.items()}
    return apply_edge_masks(graph, masks)[0]


@pytest.mark.parametrize(
    "name", ["rgcn", "han", "rgcn:num_layers=1:protocol=inductive", "own", "pretrained"]
)
def test_filter_equals_base_model_on_filtered_graph(toy, name):
    heta.register_model("own", LinearMessagePassing)
    data = toy.to_pyg()
    data.num_classes = 3
    heta.victim(toy, LinearMessagePassing(data), data, "pretrained")
    heta.register_defence("Parity", user_defences.build_parity_filter)
    defended = heta.train(toy, f"{name}+parity")
    base = heta.train(toy, name)
    attacked = heta.attack(toy, "random-inject", rate=0.2).attacked
    if "inductive" in name:
        # The defence sees the test nodes last, which is their order in the toy graph.
        assert toy.split.test[-1] == len(toy.labels) - 1
    for graph in (toy, attacked):
        expected = base.predict(remove_odd_edges(graph))
        assert defended.predict(graph) == pytest.approx(expected, abs=1e-5)
        assert defended.predict(graph) != pytest.approx(base.predict(graph), abs=1e-5)
    assert describe_masked_gradient(defended) == ""


def test_edge_gradient_flows_through_filter(small_graph):
    heta.register_defence("parity", user_defences.build_parity_filter)
    attention = heta.edge_attention("rgcn+parity", small_graph)
    expected = heta.edge_attention(heta.train(small_graph, "rgcn"), remove_odd_edges(small_graph))
    for name, edges in small_graph.edges.items():
        is_kept = edges.pairs.sum(0) % 2 == 0
        assert attention[name][is_kept] == pytest.approx(expected[name], abs=1e-5)
        assert attention[name][is_kept].any()
        assert not attention[name][~is_kept].any()


def test_wrapper_averages_independent_copies(small_graph):
    members = []

    def build_bagging(graph, train):
        members.extend(train(copy_index=index) for index in range(2))
        return lambda inputs: sum(model(inputs) for model in members) / 2

    heta.register_defence("bagging", build_bagging)
    probabilities = heta.train(small_graph, "gtn+bagging", seed=3).predict(small_graph)
    first, second = (model(heta.GraphInputs.from_graph(small_graph)) for model in members)
    base = heta.train(small_graph, "gtn", seed=3)
    assert first.softmax(1).numpy() == pytest.approx(base.predict(small_graph), abs=1e-5)
    assert not torch.allclose(first, second, atol=1e-3)
    assert probabilities == pytest.approx(((first + second) / 2).softmax(1).numpy(), abs=1e-5)


def test_replaced_edges_are_sorted_and_their_duplicates_summed(small_graph):
    inputs = heta.GraphInputs.from_graph(small_graph)
    model = heta.ModelFunction(heta.train(small_graph, "rgcn").network)
    edge_index = inputs.edge_index_dict["writes"].flip(1).repeat(1, 2)
    halves = torch.full([edge_index.shape[1]], 0.5)
    assert torch.equal(model(inputs.replace_edges("writes", edge_index, halves)), model(inputs))
    assert not torch.allclose(
        model(inputs.replace_edges("writes", edge_index[:, :3], halves[:3])), model(inputs)
    )
    with pytest.raises(SettingError, match="outside the 14 heads or 30 tails"):
        inputs.replace_edges("writes", edge_index.flip(0), halves)
    with pytest.raises(SettingError, match=r"edge_index_dict\['writes'\] was changed"):
        model(replace(inputs, edge_index_dict={**inputs.edge_index_dict, "writes": edge_index}))


@pytest.mark.parametrize("name", ["rgcn", "own"])
def test_each_training_call_uses_its_own_loss(small_graph, name):
    heta.register_model("own", LinearMessagePassing)
    models = []

    def build_defence(graph, train):
        assert (graph.labels[graph.split.test] < 0).all()
        for label_offset in (0, 1):
            loss_function = user_defences.make_loss_function(graph, label_offset)
            models.append(train(compute_loss=loss_function, learning_rate=0.002))
        return models[1]

    heta.register_defence("mine", build_defence)
    defended = heta.train(small_graph, f"{name}+mine")
    inputs = heta.GraphInputs.from_graph(small_graph)
    for label_offset in (0, 1):
        loss_function = user_defences.make_loss_function(small_graph, label_offset)
        own_loss = loss_function(models[label_offset], inputs)
        assert own_loss < loss_function(models[1 - label_offset], inputs)
    expected = models[1](inputs).softmax(1).numpy()
    assert defended.predict(small_graph) == pytest.approx(expected, abs=1e-5)


def test_defence_is_built_once_per_call_and_never_read_from_disk(small_graph, home):
    settings = {"label_offset": 0, "build_count": 0}

    def build_defence(graph, train):
        settings["build_count"] += 1
        model = train(
            compute_loss=user_defences.make_loss_function(graph, settings["label_offset"])
        )
        return lambda inputs: model(inputs)

    heta.register_defence("mine", build_defence)
    graphs = []
    for settings["label_offset"] in (0, 1):
        run = heta.attack(small_graph, "fgsm", source="rgcn+mine", source_seed=0, rate=0.1)
        graphs.append(run.attacked.digest)
    settings["build_count"] = 0
    table = heta.evaluate(run, ["rgcn+mine", "rgcn+mine+purify"])
    assert settings["build_count"] == 1
    assert graphs[0] != graphs[1]
    assert table["white_box"].all()
    cached_kinds = {path.parent.name for path in home.glob("cache/**/*.safetensors")}
    assert cached_kinds == {"detectors"}


def test_sweep_does_not_reuse_the_rows_of_a_defence(small_graph, home):
    signs = [1, -1]

    def build_defence(graph, train):
        model, sign = train(), signs.pop(0)
        return lambda inputs: sign * model(inputs)

    heta.register_defence("mine", build_defence)
    heta.add_graph(small_graph, "small")
    attacks = [{"method": "random-flip", "rate": [0.1, 0.2]}]
    grid = {"graphs": ["small"], "attacks": attacks, "victims": ["rgcn+mine"], "seeds": [0]}
    first, second = (heta.sweep(grid).table["clean_macro_f1"] for _ in range(2))
    assert signs == []
    assert len(first) == 2
    assert (first != second).all()


def test_state_of_a_defence_is_compared_with_that_of_workers():
    settings = {"threshold": 1}
    heta.register_defence("mine", lambda graph, train: train(**settings))
    trials = [SweepTrial(("", ""), "dice", {}, ("rgcn+mine",), 0, (), "")]
    original_digest = digest_user_state(trials)
    assert digest_user_state(trials) == original_digest
    settings["threshold"] = 2
    assert digest_user_state(trials) != original_digest


def test_random_defence_is_reproducible_and_restores_the_global_generator(small_graph):
    def build_smoothing(graph, train):
        model = train()
        return lambda inputs: model(
            inputs.replace_features(
                {name: x + torch.randn_like(x) for name, x in inputs.x_dict.items()}
            )
        )

    heta.register_defence("smoothing", build_smoothing)
    state = torch.get_rng_state()
    first, second = (heta.train(small_graph, "rgcn+smoothing").predict(small_graph) for _ in "12")
    assert np.array_equal(first, second)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("build_defence", "expected"),
    [
        (user_defences.build_identity, ""),
        (user_defences.build_edge_remover, ""),
        (user_defences.build_without_autograd, f"{ALL_FEATURES} and {ALL_EDGES}"),
        (user_defences.build_one_hot, f"{ALL_FEATURES} and {ALL_EDGES}"),
        (user_defences.build_numpy_features, "the features of paper"),
        (user_defences.build_binarized_weights, "the edges of cites"),
        (
            user_defences.build_unweighted_degree_filter,
            f"{ALL_EDGES}, since it reads edges of weight 0 as present",
        ),
    ],
)
def test_masked_gradients_are_found(small_graph, build_defence, expected):
    heta.register_defence("mine", build_defence)
    assert describe_masked_gradient(heta.train(small_graph, "rgcn+mine+purify")) == expected


@pytest.mark.parametrize(
    "build_defence", [user_defences.build_without_autograd, user_defences.build_binarized_weights]
)
def test_masked_gradient_is_replaced_by_the_undefended_one(small_graph, build_defence):
    heta.register_defence("mine", build_defence)
    expected, actual = (
        heta.attack(small_graph, "fgsm", source=source, rate=0.1).attacked.digest
        for source in ("rgcn", "rgcn+mine")
    )
    assert actual == expected


def test_absent_edges_do_not_reach_a_defence_that_would_read_them(small_graph):
    heta.register_defence("mine", user_defences.build_unweighted_degree_filter)
    model = heta.train(small_graph, "rgcn+mine")
    masks = {name: np.arange(len(edges)) % 2 == 0 for name, edges in small_graph.edges.items()}
    inputs = heta.GraphInputs.from_graph(small_graph).scale_edges(
        {name: torch.tensor(mask).float().requires_grad_() for name, mask in masks.items()}
    )
    probabilities = heta.ModelFunction(model.network)(inputs).softmax(1).detach().numpy()
    expected = model.predict(apply_edge_masks(small_graph, masks)[0])
    assert probabilities == pytest.approx(expected, abs=1e-5)


def test_adaptive_injection_minimizes_the_detection_penalty(small_graph):
    class NormPenalty(torch.nn.Module):
        def __init__(self, graph, train):
            super().__init__()
            self.model = train()

        def forward(self, inputs):
            return self.model(inputs)

        def compute_detection_penalty(self, node_type, features):
            return features.square().sum(1)

    heta.register_defence("penalty", NormPenalty)
    settings = {"rate": 0.05, "steps": 1, "copies": 1}
    spec = heta.attack(small_graph, "ensemble-inject", surrogates=["rgcn"], **settings).spec
    norms = []
    for name in ("rgcn", "rgcn+penalty"):
        spec = spec.replace_settings(surrogates=[name])
        ensemble = heta.train_surrogate_ensemble(spec, small_graph, "cpu", lambda *_: None)
        vectors = ClassFeatureVectors(small_graph, spec.threat(small_graph), ensemble)
        norms.append(vectors.project_features(vectors.unconstrained_features)["author"].norm())
    assert norms[1] < norms[0] / 2


def test_defences_study_and_audit_flag_a_masked_gradient(small_graph):
    heta.register_defence("Detached", user_defences.build_without_autograd)
    heta.register_defence("identity", user_defences.build_identity)
    settings = {"methods": ["random-inject"], "repeats": 1, "steps": 1, "features": "realistic"}
    result = heta.study(
        small_graph,
        "defences",
        victims=["rgcn"],
        defences=["detached", "identity"],
        rate=0.1,
        **settings,
    )
    report = heta.audit(
        small_graph, ["rgcn+detached", "rgcn+identity"], injection_rates=[0.1], **settings
    )
    for flags in (result.flags, report.blocking_flags):
        masked = [flag.victim for flag in flags if flag.check == "masked-gradient"]
        assert masked == ["rgcn+detached"]
    assert not report.is_trusted
    assert result.table["adaptive_micro_f1"].nunique() == 1
    table = result.spec.build_report(result).data("defences")
    assert table["Defence"].tolist() == ["None", "Detached", "identity"]


@pytest.mark.parametrize("method", ["ea-fgsm", "ensemble-flip", "relaxed-flip"])
def test_white_box_flips_on_an_identity_defence_equal_those_on_the_model(small_graph, method):
    heta.register_defence("identity", user_defences.build_identity)
    digests = []
    for name in ("rgcn", "rgcn+identity"):
        spec = ATTACKS[method](rate=0.03)
        if method == "ea-fgsm":
            spec = spec.replace_settings(source=name, samples=2)
        else:
            spec = spec.make_white_box_spec(name, 0)
        digests.append(run_attack(small_graph, spec).attacked.digest)
    assert digests[0] == digests[1]


def test_defence_is_listed_and_combines_with_others_in_any_order():
    heta.register_defence("mine", user_defences.build_identity)
    assert "rgcn+mine" in list_model_options()
    for name in ("rgcn+mine+purify", "rgcn+purify+mine", "rgcn+adversarial+mine"):
        assert normalize_model_name(name) == name
    with pytest.raises(SettingError, match=r"must be written rgcn\+mine,"):
        normalize_model_name("rgcn+mine+mine")


@pytest.mark.parametrize(
    ("name", "build_defence", "message"),
    [
        ("Purify", user_defences.build_identity, "'Purify' is reserved"),
        ("none", user_defences.build_identity, "'none' is reserved"),
        ("han-rohe", user_defences.build_identity, "'han-rohe' is reserved"),
        ("a+b", user_defences.build_identity, r"got 'a\+b'"),
        ("mine", 3, "must be a function or a class, got int"),
        ("mine", lambda model: model, "must accept two arguments"),
    ],
)
def test_invalid_registration_is_rejected(name, build_defence, message):
    with pytest.raises(SettingError, match=message):
        heta.register_defence(name, build_defence)


def wrap_logits(transform):
    def build_defence(graph, train):
        model = train()
        return lambda inputs: transform(model(inputs))

    return build_defence


def build_constant(graph, train):
    logits = train()(heta.GraphInputs.from_graph(graph))
    return lambda inputs: logits


def build_in_place_filter(graph, train):
    model = train()

    def predict(inputs):
        inputs.edge_weight_dict["cites"][0] = 0
        return model(inputs)

    return predict


CALL_COUNTER = count()


@pytest.mark.parametrize(
    ("name", "build_defence", "message"),
    [
        ("rgcn", lambda graph, train: None, "must return a function of GraphInputs, got NoneType"),
        ("rgcn", lambda graph, train: print, "never calls its second argument"),
        ("rgcn", lambda graph, train: 1 / 0, "'mine' failed: ZeroDivisionError"),
        ("rgcn", wrap_logits(lambda logits: logits.argmax(1)), r"shape \[30, 3\] .* got \[30\]"),
        ("rgcn", wrap_logits(lambda logits: logits / 0), "not finite"),
        ("rgcn", wrap_logits(lambda logits: logits + next(CALL_COUNTER)), "different logits"),
        ("rgcn", build_in_place_filter, "in place"),
        ("rgcn", lambda graph, train: train(protocol="inductive"), "cannot set protocol"),
        ("rgcn", build_constant, "same logits for other features and edges"),
        ("rgcn", lambda graph, train: train(compute_loss=lambda *_: 1.0), "scalar tensor"),
        ("rgcn+purify", user_defences.build_with_loss, "must directly follow the model"),
        ("pretrained", user_defences.build_with_loss, "is trained already"),
    ],
)
def test_invalid_defence_is_rejected(small_graph, name, build_defence, message):
    data = small_graph.to_pyg()
    data.num_classes = 3
    heta.victim(small_graph, LinearMessagePassing(data), data, "pretrained")
    heta.register_defence("mine", build_defence)
    with pytest.raises(SettingError, match=message):
        heta.train(small_graph, f"{name}+mine")
