"""Victim models' predictions after each step of an attack, computed lazily and cached."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from uuid import UUID, uuid4

import numpy as np
import pandas as pd

from heta_core.attacks.base import Attack
from heta_core.attacks.modes import AttackMode
from heta_core.attacks.registry import get_base_and_attention_specs
from heta_core.attacks.run import Run, run_attack
from heta_core.evaluation.chance import list_chance_level_warnings, make_chance_table
from heta_core.evaluation.evaluate import score_models
from heta_core.evaluation.flags import Flag
from heta_core.evaluation.limitations import list_run_limitations
from heta_core.evaluation.poisoning import get_attacked_models
from heta_core.evaluation.step_curve import score_steps, select_evenly_spaced_steps
from heta_core.evaluation.victims import Victims, train_run_victims
from heta_core.explain.edit_index import EditIndex
from heta_core.explain.model_attention import ModelEdgeAttention
from heta_core.graph import Graph
from heta_core.graph.identifiers import Node
from heta_core.models.trained_model import TrainedModel, predict_probabilities
from heta_core.ops.device import DeviceChoice
from heta_core.progress import Progress, ignore_progress, scale_progress
from heta_core.spec import get_registry_entry

MAX_EVALUATED_STEPS = 41

ProbabilitiesByVictim = dict[str, np.ndarray]
"""Class probabilities by victim name, each of shape [num_clean_target_nodes, num_classes]."""


@dataclass(frozen=True, eq=False)
class Replay:
    """An attack's result and its victim models, with their predictions cached per attack step.

    Under poisoning, the victims are retrained once, after the last step. Earlier steps show the
    clean models, because each step would need a training of its own.

    Attributes:
        run: The attack's result.
        models: The victims as trained on the clean graph, keyed by model name.
        poisoned_models: The victims as retrained on the attacked graph. Empty under evasion.
        token: A unique identifier, for caches that must not hold a reference to this object.
    """

    run: Run
    models: dict[str, TrainedModel]
    poisoned_models: dict[str, TrainedModel] = field(default_factory=dict)
    token: UUID = field(default_factory=uuid4)
    _probability_cache: dict[int, ProbabilitiesByVictim] = field(default_factory=dict)
    _result_cache: dict[Hashable, tuple[Hashable, Any]] = field(default_factory=dict)

    @classmethod
    def from_run(
        cls,
        run: Run,
        victims: Victims | None = None,
        seed: int = 0,
        device: DeviceChoice = None,
        progress: Progress = ignore_progress,
        mode: AttackMode = "evasion",
    ) -> Replay:
        """Create the prediction cache of an attack result, training victims specified by name.

        Args:
            run: The attack's result.
            victims: Model names or trained models. Default: those of the attack's paper.
            seed: Seeds the training of the victims that are given by name.
            device: The compute device. None selects the default.
            progress: Called with the completed fraction and a status text.
            mode: "evasion", or "poisoning" to retrain the victims on the attacked graph.

        Returns:
            The replay, with no prediction computed yet.
        """
        midpoint = 1 if mode == "evasion" else 0.5
        models = train_run_victims(
            run, victims, seed, device, scale_progress(progress, 0, midpoint), mode
        )
        attacked_models = get_attacked_models(
            run, models, mode, scale_progress(progress, midpoint, 1)
        )
        return cls(
            run,
            {model.spec.model: model for model in models},
            {model.spec.model: model for model in attacked_models if mode == "poisoning"},
        )

    @property
    def mode(self) -> AttackMode:
        """The mode of the predictions on the attacked graph."""
        return "poisoning" if self.poisoned_models else "evasion"

    @property
    def attacked_models(self) -> dict[str, TrainedModel]:
        """The victims that predict on the attacked graph: `poisoned_models`, or else `models`."""
        return self.poisoned_models or self.models

    def get_evasion_replay(self) -> Replay:
        """Return the replay in which the clean models predict at every step, including the last.

        Returns:
            This replay under evasion. Under poisoning, always the same other one.
        """
        if not self.poisoned_models:
            return self
        return self.get_or_compute("evasion", lambda: Replay(self.run, self.models))

    @property
    def graph(self) -> Graph:
        """The unperturbed input graph of the attack, `run.graph`."""
        return self.run.graph

    @property
    def device(self) -> DeviceChoice:
        """The torch device of the victim models."""
        return next(iter(self.models.values())).device

    @property
    def nbytes(self) -> int:
        """The approximate memory size of the graph and the victims' parameters, in bytes."""
        models = [*self.models.values(), *self.poisoned_models.values()]
        tensors = (tensor for model in models for tensor in model.network.parameters())
        return self.graph.nbytes + sum(tensor.nbytes for tensor in tensors)

    @property
    def last_step(self) -> int:
        """The index of the attack's last step; step 0 is the clean graph."""
        return self.run.perturbation.num_steps

    @property
    def evaluated_steps(self) -> list[int]:
        """Up to `MAX_EVALUATED_STEPS` evenly spaced attack steps, at which F1 is computed."""
        return select_evenly_spaced_steps(self.last_step, MAX_EVALUATED_STEPS)

    @cached_property
    def edit_index(self) -> EditIndex:
        """The attack's edits, indexed by node and by edge."""
        return EditIndex(self.graph, self.run.perturbation, self.run.attacked)

    @cached_property
    def sanity_check_warnings(self) -> list[Flag]:
        """Warnings that a victim is at chance level, or that the attack cannot affect the graph."""
        checks = make_chance_table(list(self.models.values()), self.graph)
        return [*list_chance_level_warnings(checks), *list_run_limitations(self.run)]

    def resolve_victim_name(self, name: str | None) -> str:
        """Validate a victim model's name against `models`, or return the default if it is None.

        Args:
            name: A key of `models`. None selects RGCN if it is a victim, else the first victim.

        Returns:
            The victim's model name.

        Raises:
            SettingError: If `name` is not one of the victims.
        """
        name = name or ("rgcn" if "rgcn" in self.models else next(iter(self.models)))
        return get_registry_entry("victim", name, self.models).spec.model

    def predict_all_victims(self, graph: Graph) -> ProbabilitiesByVictim:
        """Compute every victim model's class probabilities on a graph.

        Args:
            graph: The clean graph or a perturbed copy. Under poisoning, where `poisoned_models`
                predict, it must have all nodes of the attacked graph.

        Returns:
            Each victim's class probabilities for the target nodes of the clean graph.
        """
        outputs = predict_probabilities(list(self.attacked_models.values()), graph)
        num_nodes = len(self.graph.labels)
        return {
            name: probabilities[:num_nodes]
            for name, probabilities in zip(self.models, outputs, strict=True)
        }

    def predict_at_step(self, step: int) -> ProbabilitiesByVictim:
        """Compute and cache every victim model's class probabilities after attack step `step`.

        Args:
            step: From 0, the clean graph, to `last_step`.

        Returns:
            Each victim's class probabilities for the target nodes of the clean graph.
        """
        if self.poisoned_models and step < self.last_step:
            return self.get_evasion_replay().predict_at_step(step)
        if step not in self._probability_cache:
            self._probability_cache[step] = self.predict_all_victims(self.run.after(step))
        return self._probability_cache[step]

    @property
    def clean_probabilities(self) -> ProbabilitiesByVictim:
        """Each victim's class probabilities on the clean graph."""
        return self.predict_at_step(0)

    @property
    def attacked_probabilities(self) -> ProbabilitiesByVictim:
        """Each victim's class probabilities on the attacked graph."""
        return self.predict_at_step(self.last_step)

    def is_classified(self, node: Node) -> bool:
        """Check whether the victim models output class probabilities for `node`.

        Args:
            node: The node's type and index.

        Returns:
            Whether `node` has the target type and exists in the clean graph.
        """
        return node[0] == self.graph.schema.target and node[1] < len(self.graph.labels)

    @cached_property
    def test_node_mask(self) -> np.ndarray:
        """A mask of the test nodes, shape [num_target_nodes]."""
        return np.isin(np.arange(len(self.graph.labels)), self.graph.split.test)

    @cached_property
    def clean_correct_mask(self) -> dict[str, np.ndarray]:
        """Per victim, a mask of the test nodes that it classifies correctly on the clean graph."""
        labels = self.graph.labels
        return {
            name: self.test_node_mask & (p.argmax(1) == labels)
            for name, p in self.clean_probabilities.items()
        }

    @cached_property
    def newly_misclassified_mask(self) -> dict[str, np.ndarray]:
        """Per victim, a mask of the test nodes that are misclassified only after the attack."""
        labels = self.graph.labels
        return {
            name: self.clean_correct_mask[name] & (p.argmax(1) != labels)
            for name, p in self.attacked_probabilities.items()
        }

    @cached_property
    def misclassifying_victim_counts(self) -> np.ndarray:
        """For each target node, the number of victims that newly misclassify it."""
        return np.sum(list(self.newly_misclassified_mask.values()), axis=0)

    def get_edge_attention(self, victim: str) -> ModelEdgeAttention:
        """Return a victim's edge attention, min(∂loss/∂w, 0) · w per edge weight w.

        It is computed once, on the clean graph.

        Args:
            victim: The victim's model name.

        Returns:
            The victim's attention value for every edge of the clean graph.
        """
        return self.get_or_compute(
            ("attention", victim),
            lambda: ModelEdgeAttention.from_model(self.graph, self.models[victim]),
        )

    def get_or_compute[Result](
        self, key: Hashable, compute: Callable[[], Result], inputs: Hashable = None
    ) -> Result:
        """Return a cached result that is derived from the run and its victims.

        Args:
            key: Identifies the result.
            compute: Computes it.
            inputs: Further inputs, such as a node. Only the result for the last ones is cached.

        Returns:
            The result.
        """
        entry = self._result_cache.get(key)
        if entry is None or entry[0] != inputs:
            entry = self._result_cache[key] = inputs, compute()
        result: Result = entry[1]
        return result

    def compute_scores(self) -> pd.DataFrame:
        """Compute the victims' clean and attacked test F1 in this replay's mode.

        Returns:
            A row per victim, in the columns that `evaluate` returns.
        """
        return score_models(
            self.run,
            list(self.models.values()),
            list(self.attacked_models.values()),
            mode=self.mode,
        )

    def compute_step_scores(self, progress: Progress = ignore_progress) -> pd.DataFrame:
        """Compute every clean model's test F1 at each attack step in `evaluated_steps`.

        Args:
            progress: Called with the completed fraction and a status text.

        Returns:
            A row per step and victim: `victim`, `micro_f1`, `macro_f1` and `step`.
        """
        return score_steps(
            self.graph,
            list(self.models),
            self.evaluated_steps,
            lambda step: self.get_evasion_replay().predict_at_step(step).values(),
            progress,
        )

    def find_prediction_changes(self, victim: str, node: Node) -> dict[int, int]:
        """Find the steps at which a node's predicted class changes.

        Bisects between consecutive `evaluated_steps` whose predictions differ, so it finds at most
        one change in each such interval.

        Args:
            victim: The victim's model name.
            node: A target node of the clean graph.

        Returns:
            The new predicted class, keyed by step.
        """

        evasion_replay = self.get_evasion_replay()

        def predict_class(step: int) -> int:
            if step in evasion_replay._probability_cache or (
                self.poisoned_models and step == self.last_step
            ):
                return int(self.predict_at_step(step)[victim][node[1]].argmax())
            return int(self.models[victim].predict(self.run.after(step))[node[1]].argmax())

        class_by_step = {}
        for low, high in zip(self.evaluated_steps, self.evaluated_steps[1:], strict=False):
            if (previous_class := predict_class(low)) != predict_class(high):
                while high - low > 1:
                    middle = (low + high) // 2
                    low, high = (
                        (middle, high) if predict_class(middle) == previous_class else (low, middle)
                    )
                class_by_step[high] = predict_class(high)
        return class_by_step

    def replay_unguided_and_guided_attacks(
        self, progress: Progress = ignore_progress
    ) -> list[Replay]:
        """Run a gradient attack without and with edge attention, and return a `Replay` of each.

        Edge attention is the saliency min(∂loss/∂w, 0) · w per edge weight w.

        Args:
            progress: Called with the completed fraction and a status text.

        Returns:
            The unguided and the guided replay, one of which is `self`; the other attack is run if
            it is not cached. For an attack without a counterpart, `[self]`.
        """

        def replay_attack(spec: Attack) -> Replay:
            return self.get_or_compute(
                ("counterpart", spec.method),
                lambda: Replay.from_run(
                    run_attack(self.graph, spec, self.device, progress),
                    list(self.models.values()),
                    progress=progress,
                    mode=self.mode,
                ),
            )

        return [
            self if spec == self.run.spec else replay_attack(spec)
            for spec in get_base_and_attention_specs(self.run.spec)
        ]
