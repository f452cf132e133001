"""The training loop, with early stopping."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from heta_core.errors import HetaError
from heta_core.graph import Graph
from heta_core.models.adam import Adam
from heta_core.models.base import HeteroGNN
from heta_core.models.layers import Dropout, make_dropout
from heta_core.models.metrics import compute_f1_scores
from heta_core.ops.tensors import GraphTensors
from heta_core.progress import Progress

LossFunction = Callable[[HeteroGNN, Dropout], Tensor]
"""Computes one training step's scalar loss from the network and its dropout function."""


class Trainer:
    """Full-batch training with Adam on the cross-entropy of the training nodes.

    Args:
        network: The network to train in place.
        graph: The training graph.
        tensors: The clean graph, then any perturbed copies, which are used in every second step.
        dropout_generator: The random generator for dropout masks, on the network's device.
        compute_loss: Replaces the cross-entropy on `tensors`.
    """

    def __init__(
        self,
        network: HeteroGNN,
        graph: Graph,
        tensors: Sequence[GraphTensors],
        dropout_generator: torch.Generator,
        compute_loss: LossFunction | None = None,
    ) -> None:
        self.custom_loss = compute_loss
        self.network = network
        config = network.training_config
        clean, *perturbed_tensors = (
            graph_tensors.restrict_to_output_nodes(graph.split.train) for graph_tensors in tensors
        )
        self.graph_cycle = cycle(
            [inputs for perturbed in perturbed_tensors for inputs in (clean, perturbed)] or [clean]
        )
        self.labels = torch.tensor(graph.labels[graph.split.train], device=dropout_generator.device)
        self.num_steps = 0
        self.apply_dropout = make_dropout(config.dropout, dropout_generator)
        self.optimizer = Adam(
            [parameter for parameter in network.parameters() if parameter.requires_grad],
            config.learning_rate,
            config.weight_decay,
        )

    def run_training_step(self) -> None:
        """Run one optimizer step on the next training graph, with linear learning-rate warm-up."""
        self.num_steps += 1
        config = self.network.training_config
        self.optimizer.lr = config.learning_rate * min(1, self.num_steps / config.warmup_epochs)
        compute_loss = self.custom_loss or self._compute_cross_entropy
        self.optimizer.step(compute_loss(self.network, self.apply_dropout))

    def _compute_cross_entropy(self, network: HeteroGNN, dropout: Dropout) -> Tensor:
        return cross_entropy(network(next(self.graph_cycle), dropout=dropout), self.labels)


@dataclass(frozen=True)
class Checkpoint:
    """A network's parameters and validation metrics after one epoch.

    Attributes:
        epoch: The epoch, counted from 1.
        val_macro_f1: The macro-F1 on the validation nodes.
        val_loss: The cross-entropy on the validation nodes.
        state_dict: A copy of the network's parameters and buffers.
    """

    epoch: int
    val_macro_f1: float
    val_loss: float
    state_dict: dict[str, Tensor]

    @property
    def selection_key(self) -> tuple[float, float]:
        """The key that model selection maximizes: validation macro-F1, then negative loss."""
        # On IMDB the lowest validation loss belongs to a model that predicts one class.
        return self.val_macro_f1, -self.val_loss


def iter_training_epochs(
    network: HeteroGNN,
    graph: Graph,
    tensors: Sequence[GraphTensors],
    dropout_generator: torch.Generator,
    compute_loss: LossFunction | None = None,
) -> Iterator[Checkpoint]:
    """Train a network until neither its validation macro-F1 nor its validation loss improves.

    Args:
        network: The network to train in place.
        graph: The training graph.
        tensors: The clean graph, then any perturbed copies. Validation uses the first three items.
        dropout_generator: The random generator for dropout masks, on the network's device.
        compute_loss: The training loss. Default: the cross-entropy of the training nodes.

    Yields:
        The best checkpoint so far, after each epoch.

    Raises:
        HetaError: If the validation logits are not finite.
    """
    config = network.training_config
    trainer = Trainer(network, graph, tensors, dropout_generator, compute_loss)
    val_tensors = [
        graph_tensors.restrict_to_output_nodes(graph.split.val) for graph_tensors in tensors[:3]
    ]
    y_true = np.tile(graph.labels[graph.split.val], len(val_tensors))
    best_checkpoint = Checkpoint(0, -1.0, torch.inf, {})
    lowest_loss = torch.inf
    last_improved_epoch = 0
    for epoch in range(1, config.max_epochs + 1):
        trainer.run_training_step()
        with torch.no_grad():
            logits = torch.cat([network(graph_tensors) for graph_tensors in val_tensors]).cpu()
        if not logits.isfinite().all():
            raise HetaError(
                f"Training diverged at epoch {epoch}: the logits are no longer finite, and no "
                "model was saved. Check for very large feature values or, for a registered model, "
                f"lower learning_rate={config.learning_rate}."
            )
        loss = cross_entropy(logits, torch.tensor(y_true)).item()
        macro_f1 = compute_f1_scores(y_true, logits.argmax(1).numpy()).macro_f1
        if macro_f1 > best_checkpoint.val_macro_f1 or loss < 0.99 * lowest_loss:
            lowest_loss = min(loss, lowest_loss)
            last_improved_epoch = epoch
        if (macro_f1, -loss) > best_checkpoint.selection_key:
            state_dict = {name: value.clone() for name, value in network.state_dict().items()}
            best_checkpoint = Checkpoint(epoch, macro_f1, loss, state_dict)
        yield best_checkpoint
        # With perturbed graphs only every second step uses the clean graph, so the limit doubles.
        if epoch - last_improved_epoch >= config.early_stopping_epochs * min(2, len(tensors)):
            break


def fit_network(
    network: HeteroGNN,
    graph: Graph,
    tensors: Sequence[GraphTensors],
    dropout_generator: torch.Generator,
    progress: Progress,
    compute_loss: LossFunction | None = None,
) -> Checkpoint:
    """Run `iter_training_epochs` to completion, and report its progress.

    Args:
        network: The network to train in place. It ends with the parameters of the last epoch.
        graph: The training graph.
        tensors: The clean graph, then any perturbed copies.
        dropout_generator: The random generator for dropout masks, on the network's device.
        progress: The progress callback.
        compute_loss: As for `iter_training_epochs`.

    Returns:
        The best checkpoint.

    Raises:
        HetaError: If training diverges.
    """
    checkpoints = iter_training_epochs(network, graph, tensors, dropout_generator, compute_loss)
    for epoch, best_checkpoint in enumerate(checkpoints, 1):  # noqa: B007
        # The number of epochs is not known in advance, so the fraction only approaches 1.
        progress(epoch / (epoch + network.training_config.early_stopping_epochs), f"epoch {epoch}")
    return best_checkpoint
