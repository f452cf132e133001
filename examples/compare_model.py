"""Compare your own model with three baselines under attack, and write the LaTeX table."""

import torch
from torch_geometric.nn import HeteroConv, Linear, SAGEConv

import heta_core as heta


class ResidualSage(torch.nn.Module):
    """Two GraphSAGE layers with residual connections."""

    def __init__(self, data, channels=32):
        super().__init__()
        self.target = data.target
        self.inputs = torch.nn.ModuleDict({name: Linear(-1, channels) for name in data.node_types})
        self.layers = torch.nn.ModuleList(
            HeteroConv({edge_type: SAGEConv(channels, channels) for edge_type in data.edge_types})
            for _ in range(2)
        )
        self.classifier = Linear(channels, data.num_classes)

    def forward(self, x_dict, edge_index_dict):
        x_dict = {name: self.inputs[name](x).relu() for name, x in x_dict.items()}
        for layer in self.layers:
            updates = layer(x_dict, edge_index_dict)
            x_dict = {name: x + updates[name].relu() for name, x in x_dict.items()}
        return self.classifier(x_dict[self.target])


def write_table(graph_name="demo", output_directory="tables", repeats=5):
    heta.register_model("Ours", ResidualSage)
    report = heta.view(
        "results-table",
        heta.load_graph(graph_name),
        victims=["ours", "rgcn", "gtn", "simplehgn"],
        methods=["heta", "fgsm"],
        rates=[0.02],
        layout="edge-attention",
        repeats=repeats,
    )
    print(report)
    return report.save(output_directory)


if __name__ == "__main__":
    print(*write_table(), sep="\n")
