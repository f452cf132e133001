"""G²A2C's three GCNs: the node generator, the edge sampler and the critic."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from heta_core.models.base import HIDDEN_CHANNELS
from heta_core.models.gcn import NormalizedAdjacency
from heta_core.models.layers import Linear, make_glorot_parameter
from heta_core.ops.topology import EmbeddingDict

AGENT_HIDDEN_CHANNELS = 16


class AgentEmbeddings(NamedTuple):
    """Each GCN's embeddings of the target type, shape [num_nodes, 2 * AGENT_HIDDEN_CHANNELS].

    Attributes:
        generator: The embeddings of the node generator.
        sampler: The embeddings of the edge sampler.
        critic: The embeddings of the value estimator.
    """

    generator: Tensor
    sampler: Tensor
    critic: Tensor


class ActorCriticHeads(nn.Module):
    """The policy and value output layers for one edge type that ends at the target node type.

    Args:
        generator: The random number generator that initializes the parameters.
    """

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.mean = Linear(2 * AGENT_HIDDEN_CHANNELS, HIDDEN_CHANNELS, generator)
        self.query = Linear(
            2 * AGENT_HIDDEN_CHANNELS + HIDDEN_CHANNELS, 2 * AGENT_HIDDEN_CHANNELS, generator
        )
        self.value = Linear(2 * AGENT_HIDDEN_CHANNELS, 2, generator)

    def compute_edge_queries(self, target_embeddings: Tensor, latent_codes: Tensor) -> Tensor:
        """Compute queries whose dot product with a candidate's embedding is its edge logit.

        Args:
            target_embeddings: Sampler embeddings of each injected node's first neighbor, shape
                [num_nodes, 2 * AGENT_HIDDEN_CHANNELS].
            latent_codes: The injected nodes' feature codes, shape [num_nodes, HIDDEN_CHANNELS].

        Returns:
            Queries with the shape of `target_embeddings`.
        """
        return (
            self.query(torch.cat([target_embeddings, latent_codes], 1)) / AGENT_HIDDEN_CHANNELS**0.5
        )


class Agent(nn.Module):
    """Three GCNs with separate parameters, batched into one sparse product per layer.

    Args:
        in_channels: The number of observation columns of each node type.
        num_relations: The number of directed relations, each of which gets its own heads.
        generator: The random number generator that initializes the parameters.
    """

    def __init__(
        self, in_channels: Sequence[int], num_relations: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.inputs = nn.ModuleList(
            Linear(num_inputs, 3 * AGENT_HIDDEN_CHANNELS, generator) for num_inputs in in_channels
        )
        self.hidden = make_glorot_parameter(
            generator, 3, AGENT_HIDDEN_CHANNELS, AGENT_HIDDEN_CHANNELS
        )
        self.heads = nn.ModuleList(ActorCriticHeads(generator) for _ in range(num_relations))

    def forward(
        self, observation: EmbeddingDict, adjacency: NormalizedAdjacency, target_type: str
    ) -> AgentEmbeddings:
        """Embed the nodes of the target type with all three GCNs.

        Args:
            observation: Node type → inputs, shape [num_nodes, in_channels].
            adjacency: The normalized adjacency operator.
            target_type: The labeled node type.

        Returns:
            The generator's, sampler's and critic's embeddings.
        """
        layers = zip(observation.items(), self.inputs, strict=True)
        projected = {node_type: layer(values) for (node_type, values), layer in layers}
        hidden_weight = torch.block_diag(*self.hidden)
        first_layer = {
            node_type: embedding.relu() @ hidden_weight
            for node_type, embedding in adjacency(projected, projected).items()
        }
        stacked = torch.stack(
            [projected[target_type], adjacency(first_layer, [target_type])[target_type]], 1
        ).tanh()
        return AgentEmbeddings(*(part.flatten(1) for part in stacked.chunk(3, 2)))
