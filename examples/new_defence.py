"""A defence: it trains with DropEdge, and removes the edges of nodes with outlying features."""

import torch
from torch.nn.functional import cross_entropy

import heta_core as heta


def build_defence(graph, train):
    train_nodes = torch.tensor(graph.split.train, device=train.device)
    labels = torch.tensor(graph.labels[graph.split.train], device=train.device)
    clean = heta.GraphInputs.from_graph(graph, train.device)
    max_norms = {node_type: x.norm(dim=1).max() for node_type, x in clean.x_dict.items()}

    def compute_loss(model, inputs):
        weights = inputs.edge_weight_dict
        masks = {name: torch.rand_like(weight) > 0.2 for name, weight in weights.items()}
        return cross_entropy(model(inputs.scale_edges(masks))[train_nodes], labels)

    model = train(compute_loss=compute_loss)

    def predict(inputs):
        is_inlier = {name: x.norm(dim=1) <= max_norms[name] for name, x in inputs.x_dict.items()}
        masks = {}
        for relation in graph.schema.relations:
            heads, tails = inputs.edge_index_dict[relation.name]
            masks[relation.name] = is_inlier[relation.head][heads] & is_inlier[relation.tail][tails]
        return model(inputs.scale_edges(masks))

    return predict


heta.register_defence("norm-filter", build_defence)

if __name__ == "__main__":
    settings = {"victims": ["rgcn"], "methods": ["heta"], "rate": 0.02, "repeats": 1}
    result = heta.study(heta.load_graph("demo"), "defences", defences=["norm-filter"], **settings)
    print(result.table[["defence", "clean_micro_f1", "attacked_micro_f1", "adaptive_micro_f1"]])
