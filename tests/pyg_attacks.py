"""An adapter that runs PyG's PR-BCD and GR-BCD attacks on a heterogeneous graph."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.utils import to_undirected

import heta_core as heta
from heta_core.attacks.structure.candidates.edge_space import EdgeIndexSpace
from heta_core.attacks.structure.edge_gradient.spec import Fgsm
from heta_core.graph import Graph, Perturbation
from heta_core.models.layers import skip_dropout
from heta_core.ops.device import resolve_device
from heta_core.ops.tensors import GraphTensors
from heta_core.ops.topology import Topology


class HomogeneousModelAdapter(nn.Module):
    """Adapter that lets PyG's attacks call a heterogeneous model with one `edge_index`."""

    def __init__(self, source_model: heta.TrainedModel, space: EdgeIndexSpace) -> None:
        super().__init__()
        self.network = source_model.network
        self.space = space
        self.input_embeddings = self.network.projection(
            GraphTensors.from_graph(space.graph, space.device)
        )
        node_offsets = space.node_type_offsets
        relations = space.graph.schema.relations
        self.endpoint_offsets = space.relation_offsets.new_tensor(
            [(node_offsets[relation.head], node_offsets[relation.tail]) for relation in relations]
        )

    def decode_edge_index(self, keys: Tensor) -> Tensor:
        """Convert candidate edge keys to a homogeneous edge index.

        Args:
            keys: Linear indices among the node pairs that the schema allows, shape [num_edges].

        Returns:
            Global node indices of shape [2, num_edges].
        """
        decoded = self.space.decode_keys(keys)
        return decoded[1:] + self.endpoint_offsets[decoded[0]].T

    def split_by_relation(self, edge_index: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Split a homogeneous edge index by relation.

        Args:
            edge_index: Global node indices, shape [2, num_edges].

        Yields:
            For each relation, a mask of shape [num_edges], and the within-type head and tail
            indices of the selected edges, shape [2, num_selected].
        """
        for offsets, shape in zip(self.endpoint_offsets, self.space.shapes, strict=True):
            local_index = edge_index - offsets[:, None]
            mask = (
                (local_index >= 0) & (local_index < local_index.new_tensor(shape)[:, None])
            ).all(0)
            yield mask, local_index[:, mask]

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor) -> Tensor:
        """Compute the target nodes' logits on a weighted homogeneous graph.

        Args:
            x: Ignored: the input embeddings are precomputed.
            edge_index: Global node indices, shape [2, num_edges].
            edge_weight: Edge weights, shape [num_edges].

        Returns:
            Logits of shape [num_target_nodes, num_classes].
        """
        space = self.space
        parts = dict(zip(self.space.graph.edges, self.split_by_relation(edge_index), strict=True))
        edges = {name: local_index for name, (_, local_index) in parts.items()}
        topology = Topology(space.graph.schema, space.counts, edges, space.device)
        edge_weights = {name: edge_weight[mask] for name, (mask, _) in parts.items()}
        return self.network.compute_logits_from_embeddings(
            self.input_embeddings, topology, edge_weights, skip_dropout
        )


def run_pyg_attack(graph: Graph, attack_class: Any, **settings: Any) -> Perturbation:
    """Run a PyG block coordinate descent attack with FGSM's default source model and budget.

    Args:
        graph: The clean graph.
        attack_class: `PRBCDAttack` or `GRBCDAttack`.
        **settings: Keyword arguments of `attack_class`.

    Returns:
        The edge flips that the attack chose.
    """
    spec = Fgsm()
    space = EdgeIndexSpace(graph, resolve_device())
    model = HomogeneousModelAdapter(heta.train(graph, spec.source, seed=spec.source_seed), space)
    attack = attack_class(model, log=False, **settings)
    # PyG samples its block as linear pair indices. Restrict them to the pairs that the schema
    # allows.
    attack._num_possible_edges = lambda *_: int(space.relation_offsets[-1])
    attack._linear_to_triu_idx = lambda _, keys: model.decode_edge_index(keys)
    torch.manual_seed(0)
    labels, test_nodes = (
        space.relation_offsets.new_tensor(array) for array in (graph.labels, graph.split.test)
    )
    x = labels.new_zeros(graph.num_nodes, 0)
    edge_index = to_undirected(model.decode_edge_index(space.clean_edge_keys))
    perturbed_edge_index, _ = attack.attack(
        x, edge_index, labels, spec.threat(graph).flips, test_nodes
    )
    perturbed_keys = [
        space.encode_pairs(relation_index, *local_index)
        for relation_index, (_, local_index) in enumerate(
            model.split_by_relation(perturbed_edge_index)
        )
    ]
    keys, counts = torch.cat([space.clean_edge_keys, *perturbed_keys]).unique(return_counts=True)
    return heta.flip_log(graph, space.decode_keys(keys[counts == 1]).cpu().numpy())
