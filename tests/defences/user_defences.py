"""Examples of valid and invalid user-defined defences."""

from dataclasses import replace

import torch
from torch.nn.functional import cross_entropy


def build_identity(graph, train):
    model = train()
    return lambda inputs: model(inputs)


def build_parity_filter(graph, train):
    """Keep the edges whose head and tail indices have an even sum."""
    model = train()
    return lambda inputs: model(
        inputs.scale_edges(
            {
                name: edge_index.sum(0) % 2 == 0
                for name, edge_index in inputs.edge_index_dict.items()
            }
        )
    )


def make_loss_function(graph, label_offset=0):
    nodes = torch.tensor(graph.split.train)
    labels = (torch.tensor(graph.labels)[nodes] + label_offset) % len(graph.class_names)
    return lambda model, inputs: cross_entropy(model(inputs)[nodes], labels)


def build_with_loss(graph, train):
    return train(compute_loss=make_loss_function(graph))


def build_without_autograd(graph, train):
    return torch.no_grad()(train().forward)


def build_one_hot(graph, train):
    """Return hard predictions that stay attached to autograd, with a zero gradient."""
    model = train()
    return lambda inputs: model(inputs).softmax(1).mul(20).round()


def build_numpy_features(graph, train):
    model = train()
    return lambda inputs: model(
        inputs.replace_features({"paper": torch.tensor(inputs.x_dict["paper"].numpy())})
    )


def build_binarized_weights(graph, train):
    model = train()

    def predict(inputs):
        weights = inputs.edge_weight_dict
        binarized = {**weights, "cites": (weights["cites"] > 0.5).float()}
        return model(replace(inputs, edge_weight_dict=binarized))

    return predict


def build_unweighted_degree_filter(graph, train):
    """Remove the `writes` edges of papers with several listed edges, whatever their weight."""
    model = train()

    def predict(inputs):
        papers = inputs.edge_index_dict["writes"][1]
        return model(inputs.scale_edges({"writes": papers.bincount()[papers] < 2}))

    return predict


def build_edge_remover(graph, train):
    """Remove all edges, so that the zero edge gradient is exact."""
    model = train()
    return lambda inputs: model(
        inputs.scale_edges({name: 0 * w.detach() for name, w in inputs.edge_weight_dict.items()})
    )
