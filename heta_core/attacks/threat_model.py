"""Threat models: the budgets of an attack, and the validation that enforces them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from heta_core.attacks.injection.feature_constraints import FeatureConstraint, FeatureConstraintName
from heta_core.errors import EditError
from heta_core.graph import AddEdges, EdgeSet, Graph, InjectNodes, Perturbation

LabelAccess = Literal["true", "predicted"]
LABEL_ACCESS_TEXTS = {
    "true": "the attacker reads the test labels",
    "predicted": "the attacker does not read the test labels",
}


class ThreatModel(ABC):
    """Base class of threat models: the attacker's knowledge and allowed perturbations.

    Each subclass defines an attack family. Its class attributes and static methods need no graph,
    and are available from an attack or an attack class as `threat_model_class`.
    """

    family: ClassVar[str]
    """The key of the attack family (edge flips or node injection) in tables, such as "flips"."""
    family_label: ClassVar[str]
    """The display name of the attack family, such as "Flips"."""
    setting_names: ClassVar[tuple[str, ...]]
    """The names of the settings that all attacks with this threat model have, such as `rate`."""
    limits_features: ClassVar[bool]
    """Whether these attacks have the setting `features`, which constrains injected features."""
    random_baseline_method: ClassVar[str]
    """The `method` name of the random attack with this threat model."""
    white_box_methods: ClassVar[tuple[str, ...]]
    """The `method` names of the attacks with this threat model that have `make_white_box_spec`."""

    labels: LabelAccess

    @staticmethod
    @abstractmethod
    def count_edits(perturbation: Perturbation) -> dict[str, int]:
        """Count the nodes and edges that `perturbation` adds or removes, by edit type.

        Args:
            perturbation: The edits.

        Returns:
            JSON key → number of nodes or edges.
        """

    @staticmethod
    @abstractmethod
    def count_used_budget(perturbation: Perturbation) -> dict[str, int]:
        """Count the budget that `perturbation` uses, in edge flips or in injected nodes.

        Args:
            perturbation: The edits.

        Returns:
            One item: result column name → number of flips or injected nodes.
        """

    def make_attacker_graph(self, graph: Graph) -> Graph:
        """Remove from `graph` the information that the attacker may not read.

        Args:
            graph: The clean graph.

        Returns:
            `graph` itself if `labels` is "true", otherwise a copy without test labels.
        """
        return graph if self.labels == "true" else graph.copy_without_test_labels()

    @property
    @abstractmethod
    def result_columns(self) -> dict[str, object]:
        """The threat model's settings as result-table columns, such as `labels`."""

    @abstractmethod
    def validate_perturbation(self, graph: Graph, perturbation: Perturbation) -> None:
        """Check that a perturbation conforms to the schema and to every budget and constraint.

        Args:
            graph: The clean graph.
            perturbation: The edits.

        Raises:
            EditError: If it does not.
        """


@dataclass(frozen=True)
class FlipThreatModel(ThreatModel):
    """The threat model of structure attacks: a budget of edge additions and removals.

    Attributes:
        flips: The maximum number of distinct edges that are added or removed.
        relations: The names of the relations whose edges may change.
        labels: Whether the attacker reads the "true" test labels or uses "predicted" ones.
    """

    family: ClassVar[str] = "flips"
    family_label: ClassVar[str] = "Flips"
    setting_names: ClassVar[tuple[str, ...]] = ("rate", "labels", "seed", "relations")
    limits_features: ClassVar[bool] = False
    random_baseline_method: ClassVar[str] = "random-flip"
    white_box_methods: ClassVar[tuple[str, ...]] = ("ensemble-flip", "relaxed-flip")

    flips: int
    relations: tuple[str, ...]
    labels: LabelAccess

    @staticmethod
    def count_edits(perturbation: Perturbation) -> dict[str, int]:
        return {
            "added_edges": perturbation.num_added_edges,
            "removed_edges": perturbation.num_removed_edges,
        }

    @staticmethod
    def count_used_budget(perturbation: Perturbation) -> dict[str, int]:
        return {"flips": len(perturbation)}

    def __str__(self) -> str:
        return (
            f"at most {self.flips:,} edges flipped in {', '.join(self.relations)}; "
            f"labels: {self.labels} ({LABEL_ACCESS_TEXTS[self.labels]})"
        )

    @property
    def result_columns(self) -> dict[str, object]:
        relations = " + ".join(self.relations)
        return {"flips": self.flips, "relations": relations, "labels": self.labels}

    def validate_perturbation(self, graph: Graph, perturbation: Perturbation) -> None:
        if perturbation.injections:
            raise EditError("An edge attack may not inject nodes.")
        if len(perturbation) > self.flips:
            raise EditError(f"{len(perturbation)} flips exceed the budget of {self.flips}.")
        perturbed_graph = perturbation.apply_to_graph(graph)
        num_changed = 0
        for relation in graph.schema.relations:
            clean_edges = graph.edges[relation.name]
            perturbed_edges = perturbed_graph.edges[relation.name]
            added = ~clean_edges.contains_keys(perturbed_edges.keys)
            removed = ~perturbed_edges.contains_keys(clean_edges.keys)
            num_changed += added.sum() + removed.sum()
            if relation.name not in self.relations and (added.any() or removed.any()):
                raise EditError(f"The threat model does not let {relation.name} edges change.")
            if relation.head == relation.tail:
                _validate_same_type_additions(
                    relation.name, perturbed_edges.pairs[:, added], clean_edges, perturbed_edges
                )
        if num_changed < len(perturbation):
            raise EditError(
                f"An edge is flipped more than once: {len(perturbation)} flips change only "
                f"{num_changed} edges."
            )


def _validate_same_type_additions(
    relation_name: str, added_pairs: np.ndarray, clean_edges: EdgeSet, perturbed_edges: EdgeSet
) -> None:
    """Raise `EditError` if one of `added_pairs` is a self-loop or the reverse of an edge."""
    heads, tails = added_pairs
    if (is_self_loop := heads == tails).any():
        raise EditError(
            f"An added {relation_name} edge is a self-loop on node {heads[is_self_loop][0]}."
        )
    reverse_keys = EdgeSet.encode_keys(tails, heads)
    is_reverse = clean_edges.contains_keys(reverse_keys) | perturbed_edges.contains_keys(
        reverse_keys
    )
    if is_reverse.any():
        head, tail = added_pairs[:, is_reverse.argmax()]
        raise EditError(
            f"The added {relation_name} edge ({head}, {tail}) is the reverse of another edge."
        )


@dataclass(frozen=True)
class InjectionThreatModel(ThreatModel):
    """The threat model of node injection. Each new edge joins an injected and an original node.

    Attributes:
        nodes: The maximum number of injected nodes.
        degree: The maximum number of edges per injected node.
        features: The name of the constraint on injected features.
        labels: Whether the attacker reads the "true" test labels or uses "predicted" ones.
    """

    family: ClassVar[str] = "injection"
    family_label: ClassVar[str] = "Injections"
    setting_names: ClassVar[tuple[str, ...]] = (
        "rate",
        "labels",
        "seed",
        "degree",
        "features",
        "steps",
    )
    limits_features: ClassVar[bool] = True
    random_baseline_method: ClassVar[str] = "random-inject"
    white_box_methods: ClassVar[tuple[str, ...]] = ("ensemble-inject",)

    nodes: int
    degree: int
    features: FeatureConstraintName
    labels: LabelAccess

    @staticmethod
    def count_edits(perturbation: Perturbation) -> dict[str, int]:
        return {
            "injected_nodes": perturbation.num_injected_nodes,
            "injected_edges": perturbation.num_added_edges,
        }

    @staticmethod
    def count_used_budget(perturbation: Perturbation) -> dict[str, int]:
        return {"injected_nodes": perturbation.num_injected_nodes}

    def __str__(self) -> str:
        return (
            f"at most {self.nodes:,} injected nodes with {self.degree:,} edges each; "
            f"features: {self.features}; labels: {self.labels} ({LABEL_ACCESS_TEXTS[self.labels]})"
        )

    @property
    def result_columns(self) -> dict[str, object]:
        return {"degree": self.degree, "features": self.features, "labels": self.labels}

    def make_feature_constraint(self, graph: Graph, node_type: str) -> FeatureConstraint | None:
        """Derive the feature constraint of one node type from its original nodes.

        Args:
            graph: The clean graph.
            node_type: The type of the injected nodes.

        Returns:
            The constraint, or `None` if the type has no features.
        """
        nodes = graph.nodes[node_type]
        if nodes.features is None:
            return None
        compute = partial(FeatureConstraint.from_features, self.features, nodes.features)
        return nodes.get_or_compute_statistic(("constraint", self.features), compute)

    def validate_perturbation(self, graph: Graph, perturbation: Perturbation) -> None:
        if not all(isinstance(edit, InjectNodes | AddEdges) for edit in perturbation.edits):
            raise EditError("An injection attack may not remove edges.")
        if perturbation.num_injected_nodes > self.nodes:
            raise EditError(
                f"{perturbation.num_injected_nodes} nodes exceed the budget of {self.nodes}."
            )
        perturbed_graph = perturbation.apply_to_graph(graph)
        for edit in perturbation.edits:
            if isinstance(edit, AddEdges):
                relation = graph.schema.get_relation(edit.relation)
                num_original_nodes = [
                    [graph.nodes[relation.head].count],
                    [graph.nodes[relation.tail].count],
                ]
                if ((edit.pairs >= num_original_nodes).sum(axis=0) != 1).any():
                    raise EditError("Every new edge must join an injected node to an original one.")
        for node_type in dict.fromkeys(edit.node_type for edit in perturbation.injections):
            self._validate_injected_nodes(graph, perturbed_graph, node_type)

    def _validate_injected_nodes(
        self, graph: Graph, perturbed_graph: Graph, node_type: str
    ) -> None:
        """Raise `EditError` if an injected node violates the degree or feature constraint."""
        first_injected_index = graph.nodes[node_type].count
        max_degree = np.max(perturbed_graph.degrees(node_type)[first_injected_index:])
        if max_degree > self.degree:
            raise EditError(
                f"An injected {node_type} has {max_degree} edges; the limit is {self.degree}."
            )
        constraint = self.make_feature_constraint(graph, node_type)
        features = perturbed_graph.nodes[node_type].features
        if constraint is None or features is None:
            return
        for rule, violation_mask in constraint.find_violations(
            features[first_injected_index:]
        ).items():
            if violation_mask.any():
                raise EditError(
                    f"An injected {node_type} violates the {constraint.name} constraint: {rule}."
                )
