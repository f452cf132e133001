"""Valid and invalid examples of user-defined PyG modules for the `make_toy_graph` graph."""

import torch
from torch import nn
from torch_geometric.nn import GraphConv, to_hetero

import heta_core as heta

WRITES = ("author", "writes", "paper")
CITES = ("paper", "cites", "paper")


def aggregate_messages(x, edge_index, num_nodes, edge_weight=None):
    """Sum the source nodes' rows of `x` at each destination node, with optional edge weights."""
    messages = x[edge_index[0]] if edge_weight is None else x[edge_index[0]] * edge_weight[:, None]
    return x.new_zeros(num_nodes, x.shape[1]).index_add(0, edge_index[1], messages)


class MLP(nn.Module):
    def __init__(self, data):
        super().__init__()
        self.paper = nn.Linear(data["paper"].x.shape[1], 3)

    def forward(self, x_dict, edge_index_dict):
        return self.paper(x_dict["paper"])


class Precomputed(nn.Module):
    """A model that, like SeHGNN, aggregates the features once before training."""

    def __init__(self, data):
        super().__init__()
        self.register_buffer(
            "table", aggregate_messages(data["author"].x, data[WRITES].edge_index, 30)
        )
        self.linear = nn.Linear(5, 3)

    def forward(self, x_dict, edge_index_dict):
        return self.linear(self.table)


class TwoBranch(MLP):
    """A model that sums author messages and an overridable aggregation over citation edges."""

    def __init__(self, data):
        super().__init__(data)
        self.author = nn.Linear(data["author"].x.shape[1], 3)
        self.cited = nn.Linear(data["paper"].x.shape[1], 3)

    def forward(self, x_dict, edge_index_dict, edge_weight_dict):
        logits = self.paper(x_dict["paper"])
        author_embeddings = self.author(x_dict["author"])
        logits = logits + aggregate_messages(
            author_embeddings, edge_index_dict[WRITES], len(logits), edge_weight_dict[WRITES]
        )
        cited_embeddings = self.cited(x_dict["paper"])
        return logits + self.aggregate_citations(
            cited_embeddings, edge_index_dict[CITES], edge_weight_dict[CITES]
        )

    def aggregate_citations(self, x, edge_index, edge_weight):
        return aggregate_messages(x, edge_index, len(x), edge_weight)


def make_two_branch_factory(aggregate_citations, **attributes):
    """Return a `TwoBranch` factory that sets each keyword attribute to `function(data)`."""

    def build_module(data):
        module = type("Variant", (TwoBranch,), {"aggregate_citations": aggregate_citations})(data)
        for name, compute_attribute in attributes.items():
            setattr(module, name, compute_attribute(data))
        return module

    return build_module


class _DropoutBetweenLayers(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = GraphConv((-1, -1), 8)
        self.second = GraphConv((-1, -1), 3)

    def forward(self, x, edge_index):
        hidden = torch.nn.functional.dropout(self.first(x, edge_index), training=self.training)
        return self.second(hidden, edge_index)


def build_functional_dropout_module(data):
    """Build a module with dropout in eval mode: `to_hetero` traces `self.training` as `True`."""
    return to_hetero(_DropoutBetweenLayers(), data.metadata())


def make_pretrained_victim(graph, name):
    """Register a `TwoBranch` module with fixed random weights through `heta.victim`."""
    torch.manual_seed(0)
    return heta.victim(graph, TwoBranch(graph.to_pyg()), graph.to_pyg(), name)
