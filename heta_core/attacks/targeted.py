"""Settings of a targeted attack, which attacks selected nodes instead of the whole test set."""

from abc import ABC
from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from heta_core.attacks.base import Attack
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.graph.identifiers import find_node, format_short_name
from heta_core.spec import NonEmptyTuple

# Each step adds this fraction of the edits made so far, so that an attack on a robust node exhausts
# its budget in few steps.
STEP_GROWTH_FRACTION = 1 / 3


class TargetedAttackMixin(Attack, ABC):
    """Mixin that adds the settings of a targeted attack.

    These are `targets`, `wanted` and `confidence`. If `targets` is set, the built-in attacks stop
    once they are misclassified, and prune unnecessary edits.
    """

    targets: NonEmptyTuple[NonNegativeInt | str] | None = Field(
        default=None,
        title="Targets",
        description="Nodes to misclassify with few edits, by name or as movie:12. The rate is "
        "then only an upper bound. Default: all test nodes, with the whole budget.",
    )
    wanted: NonNegativeInt | str | None = Field(
        default=None,
        title="Target class",
        description="The class to be predicted for the targets. Default: any incorrect class.",
    )
    confidence: float = Field(
        default=0.5,
        ge=0,
        le=100,
        title="Confidence",
        description="The required margin beyond the decision boundary, in units of the logits' "
        "RMS. 0 gives the fewest edits; a larger margin transfers better to other models.",
    )

    @model_validator(mode="after")
    def _validate_target_class(self) -> Self:
        if self.wanted is not None and self.targets is None:
            raise ValueError(
                f"Target class (wanted={self.wanted!r}) needs targets. Set targets too."
            )
        return self

    def get_target_nodes(self, graph: Graph) -> np.ndarray:
        """Resolve `targets` to the nodes under attack.

        Args:
            graph: The clean graph.

        Returns:
            Sorted indices within the target type, shape [num_target_nodes]. The test set if
            `targets` is `None`.

        Raises:
            SettingError: If a target does not exist or is not of the target type.
        """
        if self.targets is None:
            return graph.split.test
        return np.unique([_resolve_target_index(graph, target) for target in self.targets])

    def get_target_class(self, graph: Graph) -> int | None:
        """Resolve the target class setting (`wanted`), a class name or index, to a class index.

        Args:
            graph: The clean graph.

        Returns:
            The class index, or `None` if any incorrect class counts as success.

        Raises:
            SettingError: If the graph has no such class.
        """
        if self.wanted is None:
            return None
        # Later entries override earlier ones: an exact name takes precedence over a
        # case-insensitive name, and that over a class index.
        class_indices: dict[str | int, int] = {}
        for normalize in (None, str.casefold, str):
            for class_index, name in enumerate(graph.class_names):
                class_indices |= (
                    {normalize(name): class_index}
                    if normalize
                    else {class_index: class_index, str(class_index): class_index}
                )
        for key in (self.wanted, str(self.wanted).casefold()):
            if key in class_indices:
                return class_indices[key]
        names = ", ".join(graph.class_names)
        raise SettingError(f"There is no class {self.wanted!r}. Choose from: {names}.")

    def resolve_settings(self, graph: Graph) -> dict[str, Any]:
        # Node and class names are resolved to indices.
        targets = self.targets and self.get_target_nodes(graph).tolist()
        return super().resolve_settings(graph) | {
            "targets": targets,
            "wanted": self.get_target_class(graph),
        }

    def describe_targets(self, graph: Graph) -> str:
        if self.targets is None:
            return ""
        nodes = self.get_target_nodes(graph)
        target_class = self.get_target_class(graph)
        first_name = format_short_name(graph, (graph.schema.target, int(nodes[0])))
        nodes_text = f"“{first_name}”" if len(nodes) == 1 else f"{len(nodes):,} nodes"
        class_text = (
            "" if target_class is None else f", with target class {graph.class_names[target_class]}"
        )
        return f"targeting {nodes_text}{class_text}"

    def compute_step_sizes(
        self, budget: int, num_steps: int, first_step_size: int = 1
    ) -> list[int]:
        if self.targets is None:
            return super().compute_step_sizes(budget, num_steps)
        sizes = []
        num_allocated = 0
        while num_allocated < budget:
            sizes.append(
                min(
                    budget - num_allocated,
                    max(first_step_size, int(STEP_GROWTH_FRACTION * num_allocated)),
                )
            )
            num_allocated += sizes[-1]
        return sizes


def list_retry_budgets(initial_budget: int, growth_factor: int, max_budget: int) -> list[int]:
    """List the geometrically growing budgets of a targeted attack's attempts.

    Args:
        initial_budget: The positive budget of the first attempt.
        growth_factor: The ratio of consecutive budgets, greater than 1.
        max_budget: The budget of the threat model.

    Returns:
        The budgets below `max_budget`, followed by `max_budget`.
    """
    budgets = []
    budget = initial_budget
    while budget < max_budget:
        budgets.append(budget)
        budget *= growth_factor
    return [*budgets, max_budget]


def _resolve_target_index(graph: Graph, target: int | str) -> int:
    target_type = graph.schema.target
    # A string of digits is a node index, unless a node has that name.
    is_index = isinstance(target, int) or (
        target.isdecimal() and target not in graph.nodes[target_type].names
    )
    node = find_node(graph, f"{target_type}:{target}" if is_index else str(target))
    if node[0] != target_type:
        raise SettingError(
            f"“{format_short_name(graph, node)}” has no class. Choose a {target_type}."
        )
    return node[1]
