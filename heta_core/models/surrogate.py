"""HeTa's surrogate (Wang et al., IJCAI 2025, Eq. 3–5), which learns a weight per relation."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from heta_core.graph import Graph
from heta_core.models.base import HIDDEN_CHANNELS, HeteroGNN, TrainingConfig
from heta_core.models.layers import Dropout, Linear, skip_dropout
from heta_core.ops.kernels import gather_last_dim, spmm
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology

# Adam's step size is about equal for all parameters. Unscaled, μ would still be nearly uniform
# when the projections have fitted the training nodes.
MU_LR_SCALE = 10.0

DegreeDict = dict[tuple[str, str], Tensor]
"""(relation, node type) → the diagonal of D̃_r = D_r + I, for each end of the relation."""


def compute_relation_degrees(
    topology: Topology, edge_weights: EdgeWeightDict, reference_tensor: Tensor
) -> DegreeDict:
    """Compute each relation's weighted node degrees, plus 1 for the self-loop.

    Args:
        topology: The graph's edges.
        edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.
        reference_tensor: A tensor with the dtype and device to use.

    Returns:
        (relation name, node type) → the diagonal of D̃_r, [num_nodes].
    """
    degrees: DegreeDict = {}
    for directed_relation in topology.schema.directed_relations:
        key = (directed_relation.relation, directed_relation.receiver)
        (_, receivers) = topology.get_edge_index(directed_relation)
        partial_degrees = degrees.get(
            key, reference_tensor.new_ones(topology.node_counts[directed_relation.receiver])
        )
        if directed_relation.relation in edge_weights:
            degrees[key] = partial_degrees.index_add(
                0, receivers, edge_weights[directed_relation.relation]
            )
        else:
            degrees[key] = partial_degrees + torch.bincount(
                receivers, minlength=len(partial_degrees)
            )
    return degrees


@dataclass(frozen=True)
class PropagationOperator:
    """The normalized adjacency Â_r = D̃^(−½) (A_r + I) D̃^(−½) of every relation.

    Attributes:
        edge_values: Relation name → the values on its edges, [num_edges].
        diagonal_values: Node type → the values on the diagonal, [num_nodes, num_relations].
    """

    edge_values: EdgeWeightDict
    diagonal_values: EmbeddingDict

    @classmethod
    def from_degrees(
        cls, topology: Topology, edge_weights: EdgeWeightDict, degrees: DegreeDict
    ) -> PropagationOperator:
        """Normalize every relation's adjacency with the specified degrees.

        Args:
            topology: The graph's edges.
            edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.
            degrees: The diagonals of D̃_r, as from `compute_relation_degrees`.

        Returns:
            The operator.
        """
        edge_values = {}
        for relation in topology.schema.relations:
            heads, tails = topology.edges[relation.name]
            values = gather_last_dim(degrees[relation.name, relation.head].rsqrt(), heads)
            values = values * gather_last_dim(degrees[relation.name, relation.tail].rsqrt(), tails)
            edge_values[relation.name] = values * edge_weights.get(relation.name, 1)
        diagonal_values = {}
        for node_type, count in topology.node_counts.items():
            unit_degrees = values.new_ones(count)
            columns = [
                degrees.get((relation_name, node_type), unit_degrees)
                for relation_name in topology.edges
            ]
            diagonal_values[node_type] = 1 / torch.stack(columns, 1)
        return cls(edge_values, diagonal_values)


class Surrogate(HeteroGNN):
    """Parameter-free hops Hˡ = ReLU(Σ_r μ_r Â_r Hˡ⁻¹), then an MLP on (1 − α) Hᴸ + α H⁰."""

    training_config = TrainingConfig(learning_rate=0.02, weight_decay=0.0, dropout=0.5)

    def __init__(
        self,
        graph: Graph,
        generator: torch.Generator,
        alpha: float = 0.1,
        *,
        num_layers: int | None = None,
        hidden_channels: int = HIDDEN_CHANNELS,
    ) -> None:
        super().__init__(graph, generator, hidden_channels=hidden_channels)
        self.num_layers = num_layers or self.schema.num_layers
        self.alpha = alpha
        self.mu_logits = nn.Parameter(torch.zeros(len(self.schema.relations)))
        self.hidden = Linear(hidden_channels, hidden_channels, generator)
        self.classifier = Linear(hidden_channels, len(graph.class_names), generator)

    @classmethod
    def list_hyperparameter_variants(cls, graph: Graph) -> list[dict[str, Any]]:
        return [{"alpha": alpha} for alpha in (0.02, 0.1, 0.3)]

    @property
    def mu(self) -> Tensor:
        """The learned relation weights μ, [num_relations], which sum to 1."""
        return (MU_LR_SCALE * self.mu_logits).softmax(0)

    def compute_logits_from_embeddings(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        operator = self.build_operator(topology, edge_weights)
        subgraphs = topology.get_layerwise_subgraphs(self.num_layers)
        mu = self.mu
        self_loop_weights = subgraphs.select_input_nodes(
            {
                node_type: diagonal @ mu[:, None]
                for node_type, diagonal in operator.diagonal_values.items()
            }
        )
        embeddings = initial_embeddings = subgraphs.select_input_nodes(embeddings)
        for block in subgraphs.blocks:
            pre_activations = {
                node_type: self_loop_weights[node_type][:num_nodes]
                * embeddings[node_type][:num_nodes]
                for node_type, num_nodes in block.sizes.items()
            }
            for adjacency in block.adjacencies:
                relation_name = adjacency.directed_relation.relation
                dst_type = adjacency.directed_relation.receiver
                aggregated = spmm(
                    adjacency.pattern,
                    adjacency.gather_edge_weight(operator.edge_values),
                    embeddings[adjacency.directed_relation.sender],
                )
                relation_weight = mu[self.schema.relation_names.index(relation_name)]
                pre_activations[dst_type].addcmul_(aggregated, relation_weight)
            embeddings = {node_type: x.relu() for node_type, x in pre_activations.items()}
        final_embeddings = embeddings[self.schema.target]
        return self.classify_embeddings(
            final_embeddings,
            initial_embeddings[self.schema.target][: len(final_embeddings)],
            dropout,
        )

    def build_operator(
        self, topology: Topology, edge_weights: EdgeWeightDict
    ) -> PropagationOperator:
        """Build the normalized adjacencies, which `topology` caches if `edge_weights` is empty.

        Args:
            topology: The graph's edges.
            edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.

        Returns:
            The operator, in the dtype of the parameters.
        """

        def compute_operator() -> PropagationOperator:
            return PropagationOperator.from_degrees(
                topology,
                edge_weights,
                compute_relation_degrees(topology, edge_weights, self.mu_logits),
            )

        return (
            compute_operator()
            if edge_weights
            else topology.get_or_compute_value(("operator", self.mu_logits.dtype), compute_operator)
        )

    def classify_embeddings(
        self, final_embeddings: Tensor, initial_embeddings: Tensor, dropout: Dropout = skip_dropout
    ) -> Tensor:
        """Compute logits by applying the MLP classifier to (1 − α) Hᴸ + α H⁰.

        Args:
            final_embeddings: Hᴸ of some target nodes, [num_nodes, channels].
            initial_embeddings: H⁰ of the same nodes, [num_nodes, channels].
            dropout: The dropout function.

        Returns:
            Logits, [num_nodes, num_classes].
        """
        combined = torch.lerp(final_embeddings, initial_embeddings, self.alpha)
        return self.classifier(dropout(self.hidden(dropout(combined)).relu()))
