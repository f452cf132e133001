"""Intermediate values of the HeTa attack's equations, for the first injected node with features."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor

from heta_core.attacks.injection.heta.edges import EdgeGradient
from heta_core.attacks.injection.heta.loop import HetaRunner, train_surrogate
from heta_core.attacks.injection.heta.loss import compute_loss_terms
from heta_core.attacks.injection.heta.settings import InjectionStep
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.run import Run
from heta_core.errors import SettingError
from heta_core.graph.identifiers import Node
from heta_core.models.surrogate import Surrogate
from heta_core.ops.device import DeviceChoice, resolve_device


@dataclass(frozen=True, eq=False)
class HetaTrace:
    """The relation weights, losses and edge gradients recorded while rerunning a HeTa attack.

    Attributes:
        mu: The surrogate's relation weights μ, shape [num_relations].
        alpha: The surrogate's weight α of the initial embeddings in its residual connection.
        temperature: The divisor of the logits in the losses.
        schedule: The relation weights before each step, shape [num_steps, num_relations].
        losses: Eq. 8 and Eq. 10 on the clean graph and after each step, shape [num_steps + 1, 2].
        injected_node: The first injected node that has features.
        neighbor_nodes: The nodes that it is connected to.
        neighbor_mean: The mean of their embeddings in the aligned space, shape [hidden_channels].
        edge_gradients: Eq. 12's gradient for an edge to each candidate, shape [num_candidates].
    """

    mu: np.ndarray
    alpha: float
    temperature: float
    schedule: np.ndarray
    losses: np.ndarray
    injected_node: Node
    neighbor_nodes: list[Node]
    neighbor_mean: np.ndarray
    edge_gradients: np.ndarray


class _RecordingAttacker(HetaRunner):
    """A HeTa attacker that records the latest edge gradient of a step's first injected node."""

    def select_node_neighbors(
        self, step: InjectionStep, edge_gradient: EdgeGradient | None, embeddings: Tensor
    ) -> Tensor:
        neighbors = super().select_node_neighbors(step, edge_gradient, embeddings)
        if edge_gradient is not None:
            src_factor = edge_gradient.compute_src_factors(embeddings, neighbors.shape[1])[0]
            num_candidates = self.graph.nodes[step.directed_relation.receiver].count
            gradient = edge_gradient.dst_factors[:num_candidates] @ src_factor
            self.candidate_gradient = gradient.cpu().numpy()
        return neighbors


@torch.inference_mode(False)
def compute_heta_trace(run: Run, device: DeviceChoice = None) -> HetaTrace:
    """Rerun a HeTa attack, and record the intermediate values of its equations.

    Args:
        run: The result of a HeTa attack.
        device: The compute device. None selects the default.

    Returns:
        The losses of all steps, and the values for the first injected node with features.

    Raises:
        SettingError: If the run injects no node with features.
    """
    spec = cast(Heta, run.spec)
    graph = run.graph
    model = train_surrogate(spec, graph, str(resolve_device(device)))
    mu = cast(Surrogate, model.network).mu.tolist()
    steps = spec.plan_steps(graph, mu)
    attacker = _RecordingAttacker(spec, graph, model, steps)
    criterion = attacker.criterion
    node_values = None

    def compute_losses() -> list[float]:
        logits = attacker.state.compute_logits(criterion.nodes) / attacker.temperature
        cw_loss, kl_sum = compute_loss_terms(logits, criterion.labels)
        return [float(cw_loss), float(kl_sum) / len(logits)]

    loss_curve = [compute_losses()]
    for step in steps:
        injected_type = step.directed_relation.sender
        neighbor_type = step.directed_relation.receiver
        first_index = attacker.state.num_nodes[injected_type]
        _, edges = attacker.inject_nodes(step)
        if node_values is None and graph.nodes[injected_type].num_features:
            pairs = edges.pairs[::-1] if step.directed_relation.reverse else edges.pairs
            neighbor_indices = pairs[1, pairs[0] == first_index].tolist()
            neighbor_embeddings = attacker.get_real_embeddings(neighbor_type)[neighbor_indices]
            node_values = (
                (injected_type, first_index),
                [(neighbor_type, index) for index in neighbor_indices],
                neighbor_embeddings.mean(0).cpu().numpy(),
                attacker.candidate_gradient,
            )
        loss_curve.append(compute_losses())
    if node_values is None:
        raise SettingError("This run injects no node with features.")
    alpha = attacker.surrogate.alpha
    schedule = spec.compute_relation_schedule(graph, mu)
    return HetaTrace(
        np.array(mu), alpha, attacker.temperature, schedule, np.array(loss_curve), *node_values
    )
