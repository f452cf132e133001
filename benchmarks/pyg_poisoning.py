"""PyG's recipe for poisoning with PR-BCD, on a heterogeneous graph.

It follows `examples/contrib/rbcd_attack_poisoning.py` of PyTorch Geometric: every step of PR-BCD
trains a new model, and differentiates through all steps of Adam. The constants are the example's.
An RGCN of the same width replaces its GCN, and `torch.func` replaces the package `higher`.
There is no dropout, which a comment in the example says to avoid.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import cross_entropy
from torch_geometric.contrib.nn import PRBCDAttack

import heta_core as heta
from heta_core.attacks.structure.edge_gradient.spec import Fgsm
from heta_core.graph import Graph, Perturbation
from heta_core.models.adam import Adam
from heta_core.models.base import HeteroGNN
from heta_core.models.layers import make_torch_generator
from heta_core.models.model_training import build_network
from heta_core.ops.tensors import GraphTensors
from heta_core.ops.topology import EdgeWeightDict, Topology
from tests.pyg_attacks import HomogeneousModelAdapter, run_pyg_attack

MODEL_NAME = "rgcn:hidden_channels=16"
NUM_TRAINING_EPOCHS = 50
TRAINING_LEARNING_RATE = 0.04
WEIGHT_DECAY = 5e-4
ATTACK_LEARNING_RATE = 100
MAX_GRADIENT_NORM = 0.5
ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8


def _compute_error_rate(logits: Tensor, labels: Tensor, nodes: Tensor) -> Tensor:
    return (logits[nodes].argmax(1) != labels[nodes]).float().mean()


class PoisoningPRBCD(PRBCDAttack):
    """PR-BCD whose gradient and metric come from a model trained on the perturbed graph.

    Args:
        model: Converts PyG's homogeneous edge index. Its trained network is not used.
        seed: The seed of the blocks and of the initial parameters.
        **settings: Keyword arguments of `PRBCDAttack`.
    """

    def __init__(self, model: HomogeneousModelAdapter, seed: int, **settings: Any) -> None:
        super().__init__(model, metric=_compute_error_rate, lr=ATTACK_LEARNING_RATE, **settings)
        self.seed = seed
        self.graph = graph = model.space.graph
        device = model.space.device
        self.clean_tensors = GraphTensors.from_graph(graph, device)
        self.train_labels = torch.tensor(graph.labels[graph.split.train], device=device)
        self.weight_generator = make_torch_generator("PR-BCD weights", seed)

    def _prepare(self, budget: int) -> Any:
        torch.manual_seed(self.seed)
        return super()._prepare(budget)

    def _build_network(self) -> HeteroGNN:
        return build_network(self.graph, MODEL_NAME, self.weight_generator).to(self.device)

    def _convert_edges(
        self, edge_index: Tensor, edge_weight: Tensor
    ) -> tuple[GraphTensors, EdgeWeightDict]:
        parts = dict(zip(self.graph.edges, self.model.split_by_relation(edge_index), strict=True))
        edges = {name: local_index for name, (_, local_index) in parts.items()}
        topology = Topology(self.graph.schema, self.graph.node_counts, edges, self.device)
        edge_weights = {name: edge_weight[mask] for name, (mask, _) in parts.items()}
        return replace(self.clean_tensors, topology=topology), edge_weights

    def _forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor) -> Tensor:
        """Train a model on a graph with weights of 0 and 1, and return its logits."""
        # Dropping the edges of weight 0 gives the same result in less time.
        is_present = edge_weight > 0
        tensors, _ = self._convert_edges(edge_index[:, is_present], edge_weight[is_present])
        train_tensors = tensors.restrict_to_output_nodes(self.graph.split.train)
        network = self._build_network()
        optimizer = Adam(network.parameters(), TRAINING_LEARNING_RATE, WEIGHT_DECAY)
        with torch.enable_grad():
            for _ in range(NUM_TRAINING_EPOCHS):
                optimizer.step(cross_entropy(network(train_tensors), self.train_labels))
        logits: Tensor = network(tensors)
        return logits

    def _forward_and_gradient(
        self, x: Tensor, labels: Tensor, idx_attack: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Compute the attack's loss after training, and its gradient for the block's weights."""
        self.block_edge_weight.requires_grad_()
        tensors, edge_weights = self._convert_edges(
            *self._get_modified_adj(
                self.edge_index, self.edge_weight, self.block_edge_index, self.block_edge_weight
            )
        )
        network = self._build_network()
        parameters = self._train_differentiably(network, tensors, edge_weights)
        logits = functional_call(network, parameters, (tensors, edge_weights))
        loss = self.loss(logits, labels, idx_attack)
        (gradient,) = torch.autograd.grad(loss, self.block_edge_weight)
        if gradient.square().sum() > MAX_GRADIENT_NORM:
            gradient *= MAX_GRADIENT_NORM / gradient.norm()
        return loss, gradient

    def _train_differentiably(
        self, network: HeteroGNN, tensors: GraphTensors, edge_weights: EdgeWeightDict
    ) -> dict[str, Tensor]:
        """Run Adam out of place, so that the final parameters depend on `edge_weights`."""
        inputs = tensors.restrict_to_output_nodes(self.graph.split.train), edge_weights
        parameters: dict[str, Tensor] = dict(network.named_parameters())
        moments = dict.fromkeys(parameters, (self.edge_weight.new_zeros(()),) * 2)
        first_beta, second_beta = ADAM_BETAS
        for step in range(1, NUM_TRAINING_EPOCHS + 1):
            logits = functional_call(network, parameters, inputs)
            gradients = torch.autograd.grad(
                cross_entropy(logits, self.train_labels),
                parameters,
                create_graph=True,
                materialize_grads=True,
            )
            for name, loss_gradient in gradients.items():
                gradient = loss_gradient.add(parameters[name], alpha=WEIGHT_DECAY)
                first = gradient.lerp(moments[name][0], first_beta)
                second = gradient.square().lerp(moments[name][1], second_beta)
                moments[name] = first, second
                # With epsilon under the root, the derivative is finite where the gradient is 0.
                divisor = (second / (1 - second_beta**step) + ADAM_EPSILON**2).sqrt()
                step_size = TRAINING_LEARNING_RATE / (1 - first_beta**step)
                parameters[name] = parameters[name].addcdiv(first, divisor, value=-step_size)
        return parameters


def run_pyg_poisoning(graph: Graph, seed: int, **settings: Any) -> Perturbation:
    """Run the recipe with 5% of flips, and with predicted instead of true test labels.

    Args:
        graph: The clean graph.
        seed: The attack's seed.
        **settings: Keyword arguments of `PRBCDAttack`, such as `block_size`.

    Returns:
        The edge flips that the attack chose.
    """
    spec = Fgsm().offset_seed_fields(seed)
    predictions = heta.train(graph, spec.source, seed=spec.source_seed).predict(graph).argmax(1)
    labels = graph.labels.copy()
    labels[graph.split.test] = predictions[graph.split.test]
    return run_pyg_attack(replace(graph, labels=labels), PoisoningPRBCD, seed=seed, **settings)
