"""The loss of FGSM, PGD and their EA variants (Eq. 5–7), and its edge gradient (Eq. 10–11)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from heta_core.attacks.criterion import Criterion
from heta_core.attacks.losses import get_attack_labels
from heta_core.attacks.structure.candidates.candidate_edges import CandidateEdges
from heta_core.attacks.structure.candidates.edge_space import EdgeIndexSpace
from heta_core.attacks.structure.edge_gradient.attention_options import (
    NO_EDGE_ATTENTION,
    EdgeAttentionOptions,
)
from heta_core.attacks.targeted import TargetedAttackMixin
from heta_core.models.base import HeteroGNN
from heta_core.models.edge_attention import compute_attention_from_logits
from heta_core.models.layers import skip_dropout
from heta_core.ops.tensors import GraphTensors

# The norm in Eq. 5 is not differentiable at zero, where every attack starts.
NORM_EPSILON = 1e-6


@dataclass(frozen=True)
class GradientResult:
    """The gradient of the attack loss with respect to the edge flips, and the loss terms.

    Attributes:
        gradient: ∂L/∂S, shape [num_candidates].
        term_magnitudes: The absolute value ("<term>_loss") and gradient norm ("<term>_gradient") of
            each loss term, on the first sample.
    """

    gradient: Tensor
    term_magnitudes: dict[str, float]


class Objective:
    """The loss L = CW − λ Σ_r ‖Attn(A_r) − Attn(A′_r)‖ on the attacked nodes.

    CW is the Carlini–Wagner loss. Attn is the edge attention min(∂loss/∂w, 0) · w for edge weights
    w, on the clean (A) and the perturbed (A′) adjacency.

    If the graph hides the test labels, the model's clean predictions replace them.

    Args:
        network: The frozen source model.
        edge_space: The index space of all possible edges.
        spec: The attack's settings.
    """

    def __init__(
        self, network: HeteroGNN, edge_space: EdgeIndexSpace, spec: TargetedAttackMixin
    ) -> None:
        self.network = network
        graph = edge_space.graph
        self.attention_options = (
            spec if isinstance(spec, EdgeAttentionOptions) else NO_EDGE_ATTENTION
        )
        self.embeddings = network.projection(GraphTensors.from_graph(graph, edge_space.device))
        self.initial_candidates = CandidateEdges.from_clean_edges(
            edge_space, self.embeddings[graph.schema.target].dtype
        )
        edge_weights = self.initial_candidates.compute_edge_weights(
            self.initial_candidates.flips
        ).requires_grad_()
        weights_by_relation = self.initial_candidates.split_by_relation(edge_weights)
        logits = network.compute_logits_from_embeddings(
            self.embeddings, self.initial_candidates.topology, weights_by_relation, skip_dropout
        )
        self.criterion = Criterion.from_clean_logits(spec, graph, logits)
        logits = logits[self.criterion.nodes]
        self.labels = get_attack_labels(graph, spec.get_target_nodes(graph), logits)
        self.clean_attention = compute_attention_from_logits(
            logits, self.labels, edge_weights, differentiable=False
        ).detach()

    def compute_target_logits(self, candidates: CandidateEdges, edge_weights: Tensor) -> Tensor:
        """Compute the surrogate model's logits for the attacked nodes, with `edge_weights`.

        Args:
            candidates: The current candidate edges.
            edge_weights: Shape [num_candidates].

        Returns:
            Logits of the attacked nodes, shape [num_target_nodes, num_classes].
        """
        weights_by_relation = candidates.split_by_relation(edge_weights)
        nodes = self.criterion.nodes
        if self.criterion.is_targeted:
            restricted_topology = candidates.topology.get_or_compute_value(
                "near", lambda: candidates.topology.restrict_to_output_nodes(nodes)
            )
            return self.network.compute_logits_from_embeddings(
                self.embeddings, restricted_topology, weights_by_relation, skip_dropout
            )
        return self.network.compute_logits_from_embeddings(
            self.embeddings, candidates.topology, weights_by_relation, skip_dropout
        )[nodes]

    @torch.no_grad()
    def evaluate_margin_loss(self, candidates: CandidateEdges, flips: Tensor) -> float:
        """Compute only the margin term of the loss on the attacked nodes, without gradients.

        Args:
            candidates: The current candidate edges.
            flips: Flip values in [0, 1], shape [num_candidates].

        Returns:
            The CW loss or, in a targeted attack, the hinge loss.
        """
        return float(
            self.criterion.compute_loss(
                self.compute_target_logits(candidates, candidates.compute_edge_weights(flips))
            )
        )

    def is_criterion_satisfied(self, candidates: CandidateEdges) -> bool:
        """Check whether the current edge flips make a targeted attack succeed.

        Args:
            candidates: The current candidate edges.

        Returns:
            Whether the hinge loss is zero. Always `False` for an untargeted attack.
        """
        return (
            self.criterion.is_targeted
            and self.evaluate_margin_loss(candidates, candidates.flips) == 0
        )

    def sample_edge_masks(self, candidates: CandidateEdges, generator: torch.Generator) -> Tensor:
        """Sample graphs that keep each existing edge with probability p (Eq. 10).

        Args:
            candidates: The current candidate edges.
            generator: The random number generator.

        Returns:
            Boolean masks of shape [num_samples, num_candidates], `False` for a dropped edge and
            `True` for every non-edge. If p is 1, there is one sample.
        """
        options = self.attention_options
        is_edge = candidates.is_clean_edge ^ candidates.is_committed
        if options.keep == 1:
            return torch.ones_like(is_edge)[None]
        shape = options.samples, int(is_edge.sum())
        uniform_samples = torch.rand(
            shape, generator=generator, device=generator.device, dtype=torch.float32
        )
        masks = is_edge.new_ones(options.samples, len(is_edge))
        masks[:, is_edge] = uniform_samples < options.keep
        return masks

    def compute_flip_gradient(self, candidates: CandidateEdges, masks: Tensor) -> GradientResult:
        """Compute the loss gradient in the flip values, ∂L/∂S, summed over edge samples (Eq. 11).

        Args:
            candidates: The current candidate edges.
            masks: The output of `sample_edge_masks`, shape [num_samples, num_candidates].

        Returns:
            The gradient, and the magnitudes of the loss terms on the first sample.
        """
        gradient_sum = torch.zeros_like(candidates.flips)
        term_magnitudes: dict[str, float] = {}
        clean_attention = gradient_sum.masked_scatter(
            candidates.is_clean_edge, self.clean_attention
        )
        for mask in masks:
            edge_weights = (
                candidates.compute_edge_weights(candidates.flips) * mask
            ).requires_grad_()
            logits = self.compute_target_logits(candidates, edge_weights)
            terms = {"cw": self.criterion.compute_loss(logits)}
            if self.attention_options.attention_weight:
                change = (
                    compute_attention_from_logits(
                        logits, self.labels, edge_weights, differentiable=True
                    )
                    - clean_attention
                )
                squares = torch.stack(
                    [part.square().sum() for part in change.split(candidates.relation_sizes)]
                )
                distance = (squares + NORM_EPSILON**2).sqrt().sum()
                terms["attention"] = -self.attention_options.attention_weight * distance
            # Only the first sample uses one backward pass per term, for `term_magnitudes`.
            losses = (
                [torch.stack(list(terms.values())).sum()]
                if term_magnitudes
                else list(terms.values())
            )
            gradients = [
                torch.autograd.grad(loss, edge_weights, retain_graph=True)[0] for loss in losses
            ]
            if not term_magnitudes:
                for (name, term), gradient in zip(terms.items(), gradients, strict=True):
                    term_magnitudes[f"{name}_loss"] = abs(float(term.detach()))
                    term_magnitudes[f"{name}_gradient"] = float(gradient.norm())
            gradient_sum += sum(gradients) * mask
        return GradientResult(
            torch.where(candidates.is_clean_edge, -gradient_sum, gradient_sum), term_magnitudes
        )
