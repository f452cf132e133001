"""The base class of node injection attacks, with helpers that build their edits."""

from abc import ABC
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.feature_constraints import FeatureConstraint, FeatureConstraintName
from heta_core.attacks.threat_model import InjectionThreatModel, ThreatModel
from heta_core.errors import SettingError
from heta_core.graph import AddEdges, DirectedRelation, Graph, InjectNodes, Relation
from heta_core.models.registry import HETA_VICTIMS
from heta_core.spec import Seed

MAX_INJECTED_EDGES = 20_000_000


class InjectionAttack(Attack, ABC):
    """Base class of attacks that add nodes and connect them to original nodes."""

    threat_model_class: ClassVar[type[ThreatModel]] = InjectionThreatModel
    victims: ClassVar[tuple[str, ...]] = HETA_VICTIMS

    rate: float = Field(
        default=0.01,
        gt=0,
        le=0.5,
        title="Injection rate ρ",
        description="Injected nodes as a fraction of all the graph's nodes, rounded down.",
    )
    degree: int | None = Field(
        default=None,
        ge=1,
        le=100_000,
        title="Edges per node K",
        description="The maximum degree of an injected node. Default: the average degree.",
    )
    features: FeatureConstraintName = Field(
        default="range",
        title="Feature constraint",
        description="unbounded: any values, as in the paper. range: within each column's real "
        "range. realistic: also with the sparsity, L2 norm and integer columns of real nodes.",
    )
    steps: int = Field(
        default=10,
        ge=1,
        le=1000,
        title="Steps M",
        description="The injected nodes are divided evenly among this many steps.",
    )

    def threat(self, graph: Graph) -> InjectionThreatModel:
        num_injected_nodes = self.compute_budget(graph.num_nodes)
        degree = self.degree or graph.average_degree
        if num_injected_nodes == 0:
            raise SettingError(
                f"An injection rate of {self.rate:g} ({self.rate * 100:g}%) gives no node on a "
                f"graph of {graph.num_nodes:,}. It must be at least 1/{graph.num_nodes:,}."
            )
        if num_injected_nodes * degree > MAX_INJECTED_EDGES:
            raise SettingError(
                f"{num_injected_nodes:,} nodes with K = {degree:,} exceed the limit of "
                f"{MAX_INJECTED_EDGES:,} injected edges. Lower the injection rate or K."
            )
        return InjectionThreatModel(num_injected_nodes, degree, self.features, self.labels)

    def resolve_settings(self, graph: Graph) -> dict[str, Any]:
        return super().resolve_settings(graph) | {"degree": self.threat(graph).degree}

    def compute_nodes_per_step(self, threat: InjectionThreatModel) -> list[int]:
        """Divide the node budget among the steps.

        Args:
            threat: The threat model.

        Returns:
            The number of nodes to inject in each step.
        """
        return self.compute_step_sizes(threat.nodes, self.steps)


class SurrogateInjectionAttack(InjectionAttack, ABC):
    """Base class of injection attacks that train a surrogate model."""

    seed_fields: ClassVar[tuple[str, ...]] = ("seed", "surrogate_seed")
    needs_features: ClassVar[bool] = True

    surrogate_seed: Seed = Field(
        default=0, title="Surrogate seed", description="Seeds the attacker's own model."
    )


def list_injectable_directions(
    graph: Graph, relation: Relation, injected_type: str | None = None
) -> list[DirectedRelation]:
    """List the directions of `relation` whose source type may be injected.

    Args:
        graph: The clean graph.
        relation: The relation to attack.
        injected_type: The required source type, which is an end of `relation`, or `None`.

    Returns:
        One or two directions. Without `injected_type`, those whose source type has features, or
        both if neither has any.
    """
    directions = [
        direction
        for direction in relation.directed_relations
        if (
            direction.sender == injected_type
            if injected_type
            else graph.nodes[direction.sender].num_features
        )
    ]
    return directions or list(relation.directed_relations)


def sample_random_neighbors(
    num_nodes: int, num_candidates: int, degree: int, rng: np.random.Generator
) -> np.ndarray:
    """Sample distinct neighbors uniformly for each injected node.

    Args:
        num_nodes: The number of injected nodes.
        num_candidates: The number of nodes to sample from.
        degree: The number of neighbors per injected node.
        rng: The random number generator.

    Returns:
        Neighbor indices, shape [num_nodes, degree].
    """
    return np.stack([rng.choice(num_candidates, degree, replace=False) for _ in range(num_nodes)])


def make_injection_edits(
    step: int,
    directed_relation: DirectedRelation,
    first_injected_index: int,
    neighbors: np.ndarray,
    features: sparse.csr_array | np.ndarray | None,
) -> tuple[InjectNodes, AddEdges]:
    """Build the edits that inject one node per row of `neighbors` and connect it to that row.

    Args:
        step: The step that the edits belong to, starting at 1.
        directed_relation: The directed relation whose source type is injected.
        first_injected_index: The index that the first new node gets within its type.
        neighbors: Indices within the destination type, shape [num_nodes, degree].
        features: Shape [num_nodes, num_features], or `None` for nodes without features.

    Returns:
        The `InjectNodes` edit and the `AddEdges` edit.
    """
    num_nodes, degree = neighbors.shape
    injected_nodes = np.arange(first_injected_index, first_injected_index + num_nodes).repeat(
        degree
    )
    return InjectNodes(step, directed_relation.sender, num_nodes, features), make_add_edges_edit(
        step, directed_relation, injected_nodes, neighbors.ravel()
    )


def make_add_edges_edit(
    step: int,
    directed_relation: DirectedRelation,
    injected_nodes: np.ndarray,
    neighbors: np.ndarray,
) -> AddEdges:
    """Build the edit that connects injected nodes to their neighbors.

    Args:
        step: The step that the edits belong to, starting at 1.
        directed_relation: The directed relation whose source type is injected.
        injected_nodes: The injected endpoint of each edge, shape [num_edges].
        neighbors: The other endpoint of each edge, shape [num_edges].

    Returns:
        The edit, with its pairs in the relation's (head, tail) order.
    """
    pairs = np.stack([injected_nodes, neighbors])
    return AddEdges(
        step, directed_relation.relation, pairs[::-1] if directed_relation.reverse else pairs
    )


class FeatureSampler:
    """A sampler of original nodes' feature rows that satisfy the feature constraint.

    Args:
        graph: The clean graph.
        threat: The threat model.
    """

    def __init__(self, graph: Graph, threat: InjectionThreatModel) -> None:
        self.graph = graph
        self.threat = threat
        self.feasible_features: dict[str, sparse.csr_array] = {}

    def sample_features(
        self, node_type: str, num_nodes: int, rng: np.random.Generator
    ) -> sparse.csr_array | None:
        """Sample feasible feature rows, with replacement.

        Args:
            node_type: The type of the injected nodes.
            num_nodes: The number of rows.
            rng: The random number generator.

        Returns:
            Features of shape [num_nodes, num_features], or `None` if the type has no features.
        """
        real_features = self.graph.nodes[node_type].features
        if real_features is None:
            return None
        if node_type not in self.feasible_features:
            constraint = FeatureConstraint.from_features(self.threat.features, real_features)
            feasible_rows = real_features[constraint.compute_feasible_mask(real_features)]
            # In a very small node type, every row can exceed one of the two percentiles. The
            # fallback is the in-range row that is nearest to zero.
            fallback_row = sparse.csr_array(np.clip(0, constraint.low, constraint.high)[None])
            self.feasible_features[node_type] = (
                feasible_rows if feasible_rows.shape[0] else fallback_row
            )
        rows = self.feasible_features[node_type]
        return rows[rng.integers(rows.shape[0], size=num_nodes)]
