"""Tests of unmodified PyG models as attack sources, and of the type names that they receive."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch_geometric import nn as pyg
from torch_geometric import utils

import heta_core as heta
from heta_core.errors import SettingError
from heta_core.graph import EdgeSet, Relation
from heta_core.graph.pyg_names import make_identifier_names
from heta_core.models.registry import MODELS
from heta_core.store.scope import enter_call_scope
from tests.attacks.fast_settings import get_fast_settings
from tests.graphs import add_markup_to_names, make_cpu_tensors
from tests.models.pyg_modules import (
    CHANNELS,
    ContentCachedConv,
    build_with_function,
    build_with_hetero_conv,
    build_with_to_hetero,
    build_with_to_homogeneous,
)

pytestmark = pytest.mark.usefixtures("registries")

make_sage_layer = partial(pyg.SAGEConv, CHANNELS, CHANNELS)


def make_user_data(graph):
    data = graph.to_pyg()
    data["venue"].x = torch.eye(data["venue"].num_nodes)
    data.target, data.num_classes = "paper", 3
    return data


def build_untrained_network(graph, build):
    heta.register_model("mine", build)
    torch.manual_seed(0)
    return MODELS["mine"].load_implementation()(graph, torch.Generator())


def test_registered_model_is_source_of_gradient_attacks(demo):
    make_layer = partial(pyg.GATConv, CHANNELS, CHANNELS, add_self_loops=False)
    heta.register_model("mine", build_with_hetero_conv(make_layer), learning_rate=0.05)
    name = "mine:max_epochs=20"
    # Within one scope the model is trained once.
    with enter_call_scope():
        model = heta.train(demo, name)
        assert all(values.min() < 0 for values in heta.edge_attention(model, demo).values())
        random_score = model.score(heta.attack(demo, "random-flip").attacked).micro_f1
        for method in ("fgsm", "pgd", "ea-fgsm", "ea-pgd"):
            run = heta.attack(demo, method, source=name, source_seed=0, **get_fast_settings(method))
            (row,) = heta.evaluate(run, model).itertuples()
            assert row.white_box and row.attacked_micro_f1 < random_score - 0.05


def test_weighted_call_leaves_no_state_in_module(toy):
    data = make_user_data(toy)
    torch.manual_seed(0)
    module = build_with_to_homogeneous(ContentCachedConv)(data)
    expected = module(data.x_dict, data.edge_index_dict)
    graph = heta.load_graph(data)
    model = heta.victim(graph, module, data)
    tensors = make_cpu_tensors(graph)
    assert model.network(tensors).equal(expected)
    cached_norm = model.network.module.body.first.cache["norm"]
    # The cache now has the same edges as the weighted call, which must not use it.
    zeros = {"cites": torch.zeros(len(graph.edges["cites"]))}
    logits = model.network(tensors, zeros)
    assert model.network.module.body.first.cache["norm"] is cached_norm
    deleted_graph = graph.copy_without_relations(["cites"])
    torch.testing.assert_close(logits, model.network(make_cpu_tensors(deleted_graph)))
    assert module(data.x_dict, data.edge_index_dict).equal(expected)


def get_edges_with_self_loops(data):
    return utils.add_self_loops(data.edge_index, num_nodes=data.num_nodes)[:1]


def embed_degrees(x, sources, destinations):
    return x[destinations.bincount(minlength=len(x)).clamp(max=len(x) - 1)]


def sum_through_numpy(x, sources, destinations):
    return utils.scatter(x[sources], torch.tensor(destinations.numpy()), dim_size=len(x))


def divide_by_edge_count(x, sources, destinations):
    return utils.scatter(x[sources], destinations, dim_size=len(x)) * 100 / (1 + len(sources))


def divide_by_detached_degree(x, sources, destinations):
    degrees = utils.degree(destinations, len(x)).detach()
    return utils.scatter(x[sources], destinations, dim_size=len(x)) / (1 + degrees[:, None])


def compute_root_of_degree(x, sources, destinations):
    degrees = utils.degree(destinations, len(x))
    return x * (degrees - 1).abs().sqrt()[:, None]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            build_with_to_homogeneous(
                partial(make_sage_layer, "median"), get_edges_with_self_loops
            ),
            r"differs .* layer 'body.first' \(SAGEConv, aggr=median\)",
        ),
        (build_with_function(embed_degrees), r"'body.first' \(FunctionLayer\) raises IndexError"),
        (
            build_with_to_homogeneous(
                make_sage_layer, lambda data: [utils.coalesce(data.edge_index)]
            ),
            r"differs from deleting the edge, first in the layer 'body.first' \(SAGEConv",
        ),
        (build_with_function(sum_through_numpy), r"differs .* 'body.first' \(FunctionLayer\)"),
        (build_with_function(divide_by_edge_count), r"differs .* 'body.first' \(FunctionLayer\)"),
        (build_with_function(divide_by_detached_degree), r"finite differences, .* 'body.first'"),
        (build_with_function(compute_root_of_degree), r"'body.first' .* no finite first and"),
    ],
    ids=[
        "median",
        "degree as index",
        "coalesce",
        "numpy",
        "edge count",
        "detached",
        "infinite derivative",
    ],
)
def test_inexact_module_remains_victim_and_error_names_layer(toy, build, message):
    # The graph has no duplicate pairs for `coalesce` to merge, but an attack can create them.
    reviews = np.setdiff1d(toy.edges["reviews"].keys, toy.edges["writes"].keys)
    heads, tails = toy.edges["cites"].pairs
    cites = toy.edges["cites"].keys[heads < tails]
    edges = {**toy.edges, "reviews": EdgeSet(reviews), "cites": EdgeSet(cites)}
    data = make_user_data(replace(toy, edges=edges))
    graph = heta.load_graph(data)
    torch.manual_seed(0)
    model = heta.victim(graph, build(data), data, "mine")
    with pytest.raises(SettingError, match=f"mine takes no edge weights.*{message}"):
        heta.attack(graph, "fgsm", source="mine")
    attacked = heta.attack(graph, "dice", rate=0.2).attacked
    assert not np.allclose(model.predict(attacked), model.predict(graph))


@pytest.mark.parametrize("has_markup", [False, True])
def test_to_hetero_accepts_type_names_without_warnings(demo, toy, has_markup):
    graph = add_markup_to_names(toy) if has_markup else demo
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", UserWarning)
        network = build_untrained_network(graph, build_with_to_hetero(make_sage_layer))
    assert not [record for record in records if record.category is UserWarning]
    assert network(make_cpu_tensors(graph)).shape == (len(graph.labels), len(graph.class_names))


def test_data_with_identifier_names_is_accepted_wherever_exported_data_is(toy):
    graph = add_markup_to_names(heta.load_graph(make_user_data(toy)))
    data = graph.to_pyg(identifier_names=True)
    assert all(name.isidentifier() for edge_type in data.edge_types for name in edge_type)
    assert heta.load_graph(data.clone()).digest == graph.digest
    data.target, data.num_classes = data.node_types[0], 3
    module = build_with_to_homogeneous(make_sage_layer)(data)
    run = heta.attack(graph, "dice", rate=0.2)
    attacked = run.to_pyg(data)
    assert attacked.metadata() == data.metadata()
    expected = module(attacked.x_dict, attacked.edge_index_dict).softmax(1).detach()
    actual = heta.victim(graph, module, data).predict(run.attacked)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_identifier_names_are_distinct_and_keep_valid_names(toy):
    names = "a-b", "a_b", "a__b", "2 hops", "–"
    relations = tuple(Relation(name, "paper", "type") for name in names)
    graph = replace(
        toy,
        schema=replace(toy.schema, node_types=("paper", "type"), relations=relations),
        nodes={"paper": toy.nodes["paper"], "type": toy.nodes["venue"]},
        edges=dict.fromkeys(names, toy.edges["appears"]),
    )
    type_names = make_identifier_names(graph.nodes, graph.edge_types)
    assert "paper" not in type_names and type_names["type"] == "node_type"
    new_names = [type_names["paper", name, "type"][1] for name in names]
    assert new_names == ["a_b_2", "a_b", "a_b_3", "relation_2_hops", "relation"]


@pytest.mark.filterwarnings("ignore:The type .* contains invalid characters")
@pytest.mark.parametrize("build_from_data", [build_with_to_hetero, build_with_hetero_conv])
def test_module_that_spells_graph_names_gets_them_and_same_logits(toy, build_from_data):
    # Only one relation is renamed, so `HeteroConv` would skip it without an error.
    relations = [
        replace(relation, name=relation.name.replace("reviews", "peer-reviews"))
        for relation in toy.schema.relations
    ]
    edges = {
        relation.name: edges for relation, edges in zip(relations, toy.edges.values(), strict=True)
    }
    graph = replace(toy, schema=replace(toy.schema, relations=tuple(relations)), edges=edges)
    graph = heta.load_graph(make_user_data(graph))
    build = build_from_data(make_sage_layer)
    renamed_network = build_untrained_network(graph, build)
    network = build_untrained_network(graph, lambda _: build(make_user_data(graph)))
    assert renamed_network.type_names and not network.type_names
    assert network(make_cpu_tensors(graph)).equal(renamed_network(make_cpu_tensors(graph)))
