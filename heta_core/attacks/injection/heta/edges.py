"""The gradient by which HeTa selects the edges of injected nodes (Eq. 12)."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from heta_core.attacks.injection.heta.surrogate_state import SurrogateState
from heta_core.graph import DirectedRelation
from heta_core.ops.kernels import spmm


class EdgeGradient:
    """The exact gradient ∂loss/∂A[v, j] for isolated new nodes v, as a product of two factors.

    An edge affects the loss through its message μ·s_v·s_j·h_v at each hop, with s = D̃^(−½), and
    through the degree of j. The loss does not depend on an isolated node, so the factors of the
    candidates j hold for any features of v, and one backward pass serves a whole step.

    Args:
        state: The surrogate's forward pass before the new nodes are connected.
        directed_relation: The directed relation whose source type is injected.
        nodes: The nodes of the target type that the loss reads, [num_nodes].
        loss_fn: Maps their logits to a scalar loss.

    Attributes:
        logits: The logits of `nodes`, [num_nodes, num_classes].
        dst_factors: The factors of the relation's destination type, [num_rows, rank].
    """

    def __init__(
        self,
        state: SurrogateState,
        directed_relation: DirectedRelation,
        nodes: Tensor,
        loss_fn: Callable[[Tensor], Tensor],
    ) -> None:
        self.state = state
        self.directed_relation = directed_relation
        self._message_gradients: dict[tuple[int, DirectedRelation], Tensor] = {}
        target_type = state.schema.target
        preactivation = state.preactivations[-1][target_type]
        with torch.enable_grad():
            rows = preactivation.index_select(0, nodes).requires_grad_()
            initial_embeddings = state.activations[0][target_type].index_select(0, nodes)
            logits = state.surrogate.classify_embeddings(rows.relu(), initial_embeddings)
            (row_gradients,) = torch.autograd.grad(loss_fn(logits), rows)
        self.logits = logits.detach()
        self._gradients = {
            (len(state.preactivations) - 1, target_type): torch.zeros_like(
                preactivation
            ).index_copy_(0, nodes, row_gradients)
        }
        self._hops = [
            hop
            for hop, preactivations in enumerate(state.preactivations)
            if directed_relation.receiver in preactivations
        ]
        self.dst_factors = self._compute_dst_factors()

    @cached_property
    def degree_weighted_dst_factors(self) -> Tensor:
        """`dst_factors` with each row multiplied by that node's degree D̃ in the relation."""
        key = self.directed_relation.relation, self.directed_relation.receiver
        return self.dst_factors * self.state.degrees[key][:, None]

    def compute_src_factors(self, embeddings: Tensor, degree: int) -> Tensor:
        """Compute the new nodes' factors, such that the gradient is `src_factors @ dst_factors.T`.

        Args:
            embeddings: The new nodes' projected features, [num_new_nodes, channels].
            degree: The degree at which the new nodes are normalized. As in Eq. 14, HeTa uses their
                final degree.

        Returns:
            The factors, [num_new_nodes, rank].
        """
        mu = self.state.mu[self.directed_relation.relation]
        self_loop_weight = sum(self.state.mu.values()) - mu + mu / (1 + degree)
        factors = [
            mu
            / (1 + degree) ** 0.5
            * self_loop_weight**hop
            * (embeddings.relu() if hop else embeddings)
            for hop in self._hops
        ]
        return torch.cat([*factors, torch.ones_like(embeddings[:, :1])], 1)

    def estimate_loss_change(self, embeddings: Tensor, neighbors: Tensor) -> Tensor:
        """Compute the first-order change of the loss when the new nodes are connected.

        Args:
            embeddings: The new nodes' projected features, [num_new_nodes, channels].
            neighbors: Their neighbors, [num_new_nodes, degree].

        Returns:
            The sum of the new edges' gradients, a scalar that is differentiable in `embeddings`.
        """
        neighbor_factors = functional.embedding_bag(neighbors, self.dst_factors, mode="sum")
        return (self.compute_src_factors(embeddings, neighbors.shape[1]) * neighbor_factors).sum()

    @torch.no_grad()
    def _compute_dst_factors(self) -> Tensor:
        """Concatenate s_j · ∂loss/∂(preactivation of j) of each hop, and ∂loss/∂D̃_j."""
        state = self.state
        relation = self.directed_relation.relation
        node_type = self.directed_relation.receiver
        degrees = state.degrees[relation, node_type]
        incoming = [
            key for key in state.iter_incoming_relations(node_type) if key.relation == relation
        ]
        # Each entry of Â_r in row or column j is proportional to D̃_j^(−½), its diagonal to 1 / D̃_j.
        edge_terms = torch.zeros_like(degrees)
        self_loop_terms = torch.zeros_like(degrees)
        factors = []
        for hop, preactivations in enumerate(state.preactivations):
            inputs = state.activations[hop].get(node_type)
            if inputs is None:
                continue
            if node_type in preactivations:
                gradient = self._get_preactivation_gradient(hop, node_type)
                factors.append(gradient * degrees.rsqrt()[:, None])
                self_loop_terms += torch.linalg.vecdot(gradient, inputs)
                for key in incoming:
                    edge_terms += torch.linalg.vecdot(gradient, state.messages[hop][key])
            for key in incoming:
                if key.sender in preactivations:
                    edge_terms += torch.linalg.vecdot(inputs, self._get_message_gradient(hop, key))
        degree_gradient = (
            -(edge_terms / 2 + state.mu[relation] * self_loop_terms / degrees) / degrees
        )
        return torch.cat([*factors, degree_gradient[:, None]], 1)

    def _get_preactivation_gradient(self, hop: int, node_type: str) -> Tensor:
        """Return ∂loss/∂`preactivations[hop][node_type]`, backpropagating on first use."""
        if (hop, node_type) not in self._gradients:
            state = self.state
            next_types = state.preactivations[hop + 1]
            terms = [
                self._get_message_gradient(hop + 1, key)
                for key in state.iter_incoming_relations(node_type)
                if key.sender in next_types
            ]
            if node_type in next_types:
                next_gradient = self._get_preactivation_gradient(hop + 1, node_type)
                terms.append(state.self_loop_weights[node_type] * next_gradient)
            is_active = state.activations[hop + 1][node_type].sign()
            self._gradients[hop, node_type] = is_active.mul_(sum(terms[1:], terms[0]))
        return self._gradients[hop, node_type]

    def _get_message_gradient(self, hop: int, directed_relation: DirectedRelation) -> Tensor:
        """Return the gradient that the receivers' inputs get from the messages that they send back.

        Â_r is symmetric, so backpropagation uses the forward pass's adjacencies.
        """
        if (hop, directed_relation) not in self._message_gradients:
            self._message_gradients[hop, directed_relation] = spmm(
                self.state.patterns[directed_relation],
                self.state.values[directed_relation],
                self._get_preactivation_gradient(hop, directed_relation.sender),
            )
        return self._message_gradients[hop, directed_relation]
