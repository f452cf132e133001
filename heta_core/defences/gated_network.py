"""The certified defence: only the nodes that a `Gate` leaves undecided use the graph model."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from heta_core.defences.gate import Gate, fit_gate
from heta_core.defences.registry import GateSettings
from heta_core.graph import Graph
from heta_core.models.base import HeteroGNN
from heta_core.models.layers import Dropout
from heta_core.models.model_training import train
from heta_core.models.trained_model import ModelSpec, TrainedModel
from heta_core.ops.tensors import GraphTensors
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology
from heta_core.progress import Progress, scale_progress


def train_gated_model(
    graph: Graph, spec: ModelSpec, device: torch.device, progress: Progress
) -> TrainedModel:
    """Train the base model and wrap it in a `GatedNetwork`.

    Args:
        graph: The training graph, without test labels.
        spec: The model's name, which ends in "+gate" and any of its settings, and its seed.
        device: The device to compute on.
        progress: The progress callback.

    Returns:
        The defended model, whose `undefended_model` is the base model. If the target type has no
        features, no node can be gated, and its network is that of the base model.
    """
    base_name, _, defence = spec.model.rpartition("+")
    model = train(
        graph, base_name, seed=spec.seed, device=device, progress=scale_progress(progress, 0, 0.9)
    )
    network = model.network
    if graph.nodes[graph.schema.target].num_features:
        graph_fraction = GateSettings.from_name_part(defence).graph_fraction
        gate = fit_gate(graph, graph_fraction, scale_progress(progress, 0.9, 1))
        network = GatedNetwork(network, gate.to(model.device))
    return replace(
        model, spec=spec, network=network, undefended_model=model.undefended_model or model
    )


class _ProjectionWithGateLogits(nn.Module):
    """An input projection that appends the gate's logits to the target type's embeddings."""

    def __init__(self, network: HeteroGNN, gate: Gate) -> None:
        super().__init__()
        self.projection = network.projection
        self.gate = gate
        self.target_type = network.schema.target

    @property
    def node_types(self) -> tuple[str, ...]:
        """The node types that the wrapped projection reads."""
        return self.projection.node_types

    def pad_gate_channels(self, node_type: str, values: Tensor) -> Tensor:
        """Append zeros in place of the gate's logits, for the nodes that an attack is injecting.

        Their own predictions are not scored, and the gate's logits reach no other node.

        Args:
            node_type: The node type. Only the target type has such channels.
            values: Shape [..., channels].

        Returns:
            `values`, with the channels of this projection.
        """
        is_target = node_type == self.target_type
        return nn.functional.pad(values, (0, len(self.gate.bias))) if is_target else values

    def get_weight_and_bias(self, node_type: str) -> tuple[Tensor, Tensor]:
        """Return the linear map that embeds the injected nodes of one type.

        Args:
            node_type: The node type.

        Returns:
            The weight, [num_features, channels], and the bias, [channels].
        """
        weight, bias = self.projection.get_weight_and_bias(node_type)
        return self.pad_gate_channels(node_type, weight), self.pad_gate_channels(node_type, bias)

    def forward(self, tensors: GraphTensors) -> EmbeddingDict:
        """Project the input features.

        Args:
            tensors: The graph's features and edges, on the module's device.

        Returns:
            Node type → the model's channels, then for the target type the gate's logits.
        """
        embeddings = self.projection(tensors)
        gate_logits = self.gate(tensors.features[self.target_type])
        return embeddings | {
            self.target_type: torch.cat([embeddings[self.target_type], gate_logits], 1)
        }


class GatedNetwork(HeteroGNN):
    """A wrapper that replaces a trained network's logits by the gate's, where those are confident.

    Gated nodes still send messages, so the other nodes have exactly the wrapped network's logits.

    Args:
        network: The trained network.
        gate: The gate, on the same device.
    """

    projection: _ProjectionWithGateLogits  # type: ignore[assignment]

    def __init__(self, network: HeteroGNN, gate: Gate) -> None:
        nn.Module.__init__(self)
        self.schema = network.schema
        self.network = network
        self.gate = gate
        self.projection = _ProjectionWithGateLogits(network, gate)
        self.supports_edge_weight = network.supports_edge_weight

    def compute_logits_from_embeddings(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        target_type = self.schema.target
        x, gate_logits = embeddings[target_type].tensor_split([-len(self.gate.bias)], 1)
        logits = self.network.compute_logits_from_embeddings(
            embeddings | {target_type: x.contiguous()}, topology, edge_weights, dropout
        )
        if topology.output_nodes is not None:
            gate_logits = gate_logits[topology.output_nodes]
        return torch.where(self.gate.compute_gated_mask(gate_logits)[:, None], gate_logits, logits)

    def project_features(self, node_type: str, features: Tensor) -> Tensor:
        embeddings = self.network.project_features(node_type, features)
        return self.projection.pad_gate_channels(node_type, embeddings)

    def compute_detection_penalty(self, node_type: str, features: Tensor) -> Tensor:
        return self.network.compute_detection_penalty(node_type, features)

    def compute_certified_mask(self, graph: Graph) -> np.ndarray:
        gated_mask = self.gate.compute_gated_mask(self.gate.compute_graph_logits(graph))
        return gated_mask.cpu().numpy() | self.network.compute_certified_mask(graph)
