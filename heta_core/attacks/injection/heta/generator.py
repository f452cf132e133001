"""The generator of injected nodes' features (Eq. 11).

A generator operates in the surrogate's aligned embedding space, whose dimension is the same on
every graph. A graph-specific `Decoder` converts its output to feasible raw features.
"""

import torch
from torch import Tensor, nn

from heta_core.models.base import HIDDEN_CHANNELS
from heta_core.models.layers import Linear


class NodeGenerator(nn.Module):
    """A residual MLP on the sum of a node's embedding and its neighbors' mean embedding.

    Args:
        generator: The random number generator that initializes the parameters.
    """

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.hidden = Linear(HIDDEN_CHANNELS, HIDDEN_CHANNELS, generator)
        self.output = Linear(HIDDEN_CHANNELS, HIDDEN_CHANNELS, generator)

    def forward(self, embeddings: Tensor, neighbor_mean: Tensor) -> Tensor:
        """Update the embeddings of injected nodes.

        Args:
            embeddings: Shape [num_nodes, hidden_channels].
            neighbor_mean: The neighbors' mean embedding, broadcastable to `embeddings`.

        Returns:
            New embeddings of the same shape, each with an RMS of 1.
        """
        mixed = nn.functional.rms_norm(embeddings + neighbor_mean, [HIDDEN_CHANNELS])
        return nn.functional.rms_norm(
            mixed + self.output(self.hidden(mixed).relu()), [HIDDEN_CHANNELS]
        )
