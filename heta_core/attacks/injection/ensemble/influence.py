"""Linear estimate of the influence of any node on the nodes of the target type."""

from torch import Tensor

from heta_core.graph import DirectedRelation
from heta_core.ops.kernels import spmm
from heta_core.ops.topology import Topology

# A node's messages are scaled by its degree to this power. Mean aggregation corresponds to −1, and
# attention can correspond to 0.
DEGREE_EXPONENT = -0.2


class InfluenceOperator:
    """Degree-scaled linear propagation along the schema's shortest paths to the target type.

    Args:
        topology: The clean graph's structure.
    """

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        distances = topology.schema.hop_distances
        self.relations_toward_target = {
            node_type: [
                directed_relation
                for directed_relation in topology.schema.list_outgoing_relations(node_type)
                if distances[directed_relation.receiver] < distance
            ]
            for node_type, distance in distances.items()
        }

    def propagate_to_target_type(
        self, node_type: str, values: Tensor, degree_exponent: float = DEGREE_EXPONENT
    ) -> Tensor:
        """Propagate values from the nodes of one type to the nodes of the target type.

        Args:
            node_type: The type that `values` belongs to.
            values: Shape [num_nodes, num_columns].
            degree_exponent: Each message is scaled by its source node's degree to this power.

        Returns:
            The propagated values, shape [num_target_type_nodes, num_columns].
        """
        relation_terms = [
            self.propagate_to_target_type(
                directed_relation.receiver,
                self._aggregate_along_relation(
                    directed_relation,
                    values * self._get_src_degrees(directed_relation) ** degree_exponent,
                ),
                degree_exponent,
            )
            for directed_relation in self.relations_toward_target[node_type]
        ]
        return sum(relation_terms[1:], relation_terms[0]) if relation_terms else values

    def propagate_from_target_type(
        self, node_type: str, values: Tensor, degree_exponent: float = DEGREE_EXPONENT
    ) -> Tensor:
        """Apply the transpose of `propagate_to_target_type`.

        Args:
            node_type: The type to propagate to.
            values: Shape [num_target_type_nodes, num_columns].
            degree_exponent: As in `propagate_to_target_type`.

        Returns:
            The propagated values, shape [num_nodes, num_columns].
        """
        relation_terms = [
            self._aggregate_along_relation(
                directed_relation.reversed,
                self.propagate_from_target_type(
                    directed_relation.receiver, values, degree_exponent
                ),
            )
            * self._get_src_degrees(directed_relation) ** degree_exponent
            for directed_relation in self.relations_toward_target[node_type]
        ]
        return sum(relation_terms[1:], relation_terms[0]) if relation_terms else values

    def _aggregate_along_relation(
        self, directed_relation: DirectedRelation, values: Tensor
    ) -> Tensor:
        return spmm(self.topology.get_adjacency(directed_relation).pattern, None, values)

    def _get_src_degrees(self, directed_relation: DirectedRelation) -> Tensor:
        """Return the source nodes' degrees, clamped to at least 1. Shape [num_src_nodes, 1]."""
        return (
            self.topology.get_adjacency(directed_relation.reversed)
            .compute_degrees(None)
            .clamp(min=1)[:, None]
        )
