"""Builders of modules from stock PyG layers and user-written ones, none of which takes weights."""

import torch
from torch import nn
from torch_geometric import nn as pyg
from torch_geometric import utils
from torch_geometric.data import HeteroData

CHANNELS = 4


class Classifier(nn.Module):
    """An input layer per node type, the heterogeneous `body`, and an output layer."""

    def __init__(self, data, body):
        super().__init__()
        self.target = data.target
        self.inputs = nn.ModuleList(nn.Linear(x.shape[1], CHANNELS) for x in data.x_dict.values())
        self.body = body
        self.output = nn.LazyLinear(data.num_classes)

    def forward(self, x_dict, edge_index_dict):
        x_dict = {
            node_type: linear(x).tanh()
            for linear, (node_type, x) in zip(self.inputs, x_dict.items(), strict=True)
        }
        return self.output(self.body(x_dict, edge_index_dict)[self.target])


class TwoLayers(nn.Module):
    """Two homogeneous layers with batch normalization, dropout and a residual connection."""

    def __init__(self, make_layer):
        super().__init__()
        self.first = make_layer()
        self.second = make_layer()
        self.norm = pyg.BatchNorm(CHANNELS, allow_single_element=True)
        self.dropout = nn.Dropout(0.5)

    def forward(self, x, edge_index):
        x = x + self.dropout(self.norm(self.first(x, edge_index)).tanh())
        return self.second(x, edge_index)


class TwoHeteroLayers(nn.Module):
    def __init__(self, make_layer):
        super().__init__()
        self.first = make_layer()
        self.second = make_layer()

    def forward(self, x_dict, edge_index_dict):
        hidden = self.first(x_dict, edge_index_dict)
        return self.second({key: x.tanh() for key, x in hidden.items()}, edge_index_dict)


class OnHomogeneousGraph(nn.Module):
    """Two layers on the result of `to_homogeneous`. `get_edge_inputs` gives their arguments."""

    def __init__(self, make_layer, get_edge_inputs):
        super().__init__()
        self.first = make_layer()
        self.second = make_layer()
        self.get_edge_inputs = get_edge_inputs

    def forward(self, x_dict, edge_index_dict):
        data = HeteroData()
        data.set_value_dict("x", x_dict)
        data.set_value_dict("edge_index", edge_index_dict)
        data = data.to_homogeneous()
        edge_inputs = self.get_edge_inputs(data)
        x = self.second(self.first(data.x, *edge_inputs).tanh(), *edge_inputs)
        return {node_type: x[data.node_type == index] for index, node_type in enumerate(x_dict)}


def build_with_to_hetero(make_layer):
    return lambda data: Classifier(data, pyg.to_hetero(TwoLayers(make_layer), data.metadata()))


def build_with_hetero_conv(make_layer, make_bipartite_layer=None):
    def make_hetero_layer(data):
        return pyg.HeteroConv(
            {
                key: (make_layer if key[0] == key[2] else make_bipartite_layer or make_layer)()
                for key in data.edge_types
            }
        )

    return build_with_hetero_layer(make_hetero_layer)


def build_with_hetero_layer(make_layer):
    return lambda data: Classifier(data, TwoHeteroLayers(lambda: make_layer(data)))


def build_with_to_homogeneous(make_layer, get_edge_inputs=lambda data: [data.edge_index]):
    return lambda data: Classifier(data, OnHomogeneousGraph(make_layer, get_edge_inputs))


def get_typed_edges(data):
    return data.edge_index, data.edge_type


class FunctionLayer(nn.Module):
    """A layer of plain torch operations: `aggregate(x, source_indices, destination_indices)`."""

    def __init__(self, aggregate):
        super().__init__()
        self.linear = nn.Linear(CHANNELS, CHANNELS)
        self.aggregate = aggregate

    def forward(self, x, edge_index):
        return x + self.aggregate(self.linear(x), *edge_index)


def build_with_function(aggregate):
    return build_with_to_homogeneous(lambda: FunctionLayer(aggregate))


class NormalizedConv(pyg.MessagePassing):
    """The GCN layer of PyG's tutorial on message passing."""

    def __init__(self):
        super().__init__(aggr="add")
        self.linear = nn.Linear(CHANNELS, CHANNELS)

    def forward(self, x, edge_index):
        edge_index, _ = utils.add_self_loops(edge_index, num_nodes=len(x))
        rows, columns = edge_index
        scales = utils.degree(columns, len(x), dtype=x.dtype).pow(-0.5)
        scales[scales == float("inf")] = 0
        return self.propagate(edge_index, x=self.linear(x), norm=scales[rows] * scales[columns])

    def message(self, x_j, norm):
        return norm.view(-1, 1) * x_j


class DotProductAttention(pyg.MessagePassing):
    def __init__(self, scale=1):
        super().__init__(aggr="add", flow="target_to_source")
        self.query = nn.Linear(CHANNELS, CHANNELS)
        self.scale = scale

    def forward(self, x, edge_index):
        return x + self.propagate(edge_index, x=x)

    def message(self, x_i, x_j, index, size_i):
        scores = self.scale * (self.query(x_i) * x_j).sum(1, keepdim=True)
        return utils.softmax(scores, index, num_nodes=size_i) * x_j


class ContentCachedConv(NormalizedConv):
    """A layer that keeps its preprocessed edges while it receives equal ones."""

    def __init__(self):
        super().__init__()
        self.cache = {}

    def forward(self, x, edge_index):
        if "key" not in self.cache or not torch.equal(self.cache["key"], edge_index):
            degrees = utils.degree(edge_index[1], len(x), dtype=x.dtype)
            self.cache.update(key=edge_index, norm=1 / degrees[edge_index[1]])
        return x + self.propagate(self.cache["key"], x=self.linear(x), norm=self.cache["norm"])
