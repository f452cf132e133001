"""A victim model built from standard PyG layers. It also works as a plugin: `heta app --plugin`."""

import torch
from torch_geometric.nn import HGTConv, Linear

import heta_core as heta


class StockHGT(torch.nn.Module):
    """A two-layer HGT with a linear input layer per node type."""

    def __init__(self, data):
        super().__init__()
        self.target = data.target
        self.inputs = torch.nn.ModuleList(Linear(-1, 32) for _ in data.node_types)
        self.layers = torch.nn.ModuleList(HGTConv(32, 32, data.metadata(), 2) for _ in range(2))
        self.classifier = Linear(32, data.num_classes)

    def forward(self, x_dict, edge_index_dict):
        x_dict = {
            node_type: linear(x).relu()
            for linear, (node_type, x) in zip(self.inputs, x_dict.items(), strict=True)
        }
        for layer in self.layers:
            x_dict = layer(x_dict, edge_index_dict)
        return self.classifier(x_dict[self.target])


heta.register_model("stock-hgt", StockHGT)

if __name__ == "__main__":
    run = heta.attack(heta.load_graph("demo"), "heta", rate=0.02)
    table = heta.evaluate(run, victims=["stock-hgt", "hgt"])
    print(table[["victim", "clean_micro_f1", "attacked_micro_f1"]])
