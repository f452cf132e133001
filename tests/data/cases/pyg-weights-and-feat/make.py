import torch
from torch_geometric.data import HeteroData

i = torch.arange(24)
data = HeteroData()
data["plant"].x = torch.stack([i / 8.0, i % 5 * 1.0], 1)
data["plant"].y = i % 2
data["garden"].num_nodes = 4
data["plant", "grows_in", "garden"].edge_index = torch.stack([i, i // 2 % 4])
data["plant", "grows_in", "garden"].edge_weight = (i % 2).float()
data["garden"].feat = torch.eye(4)
