"""Execution of an attack: generate and validate a perturbation, and cache it as a `Run`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from heta_core.attacks.base import Attack, Trace
from heta_core.attacks.changed_settings import describe_changed_settings_by_name
from heta_core.attacks.memory_estimate import require_attack_memory
from heta_core.attacks.modes import AttackMode
from heta_core.attacks.registry import ATTACKS, DEFAULT_ATTACK
from heta_core.attacks.run_entries import WEIGHTS_KEY_PREFIX, decode_weights
from heta_core.attacks.threat_model import ThreatModel
from heta_core.digests import compute_digest
from heta_core.graph import Graph, Perturbation
from heta_core.graph.graph import require_graph
from heta_core.models.registry import list_user_model_versions
from heta_core.notebook_html import format_html_output, format_html_table
from heta_core.ops.device import DeviceChoice, resolve_device
from heta_core.progress import Progress, ignore_progress
from heta_core.spec import get_registry_entry
from heta_core.store.cache import load_or_compute, make_owner_key
from heta_core.store.codecs import decode_perturbation, encode_perturbation
from heta_core.store.entry import Entry
from heta_core.store.provenance import ATTACK_REVISIONS, Provenance, report_provenance


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The result of an attack: a validated perturbation of a clean graph.

    Attributes:
        graph: The clean graph.
        spec: The attack's settings.
        perturbation: The edits, grouped into steps.
        accessed_model_digests: Digests of the models whose parameters the attacker accessed.
        trace: Metrics recorded during the attack: metric name → one value per round.
        weights: Parameters that the attack learned, such as HeTa's generators.
        provenance: The code version, date and hardware of each computation behind the edits. Empty
            if the release that stored the run recorded none.
    """

    graph: Graph
    spec: Attack
    perturbation: Perturbation
    accessed_model_digests: tuple[str, ...] = ()
    trace: Trace = field(default_factory=dict)
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)
    provenance: frozenset[Provenance] = frozenset()

    def __repr__(self) -> str:
        return f"<Run {self.description}>"

    def _repr_html_(self) -> str:
        """Summarize the attack and its edits for Jupyter."""
        counts = {
            "Steps": self.perturbation.num_steps,
            "Injected nodes": self.perturbation.num_injected_nodes,
            "Added edges": self.perturbation.num_added_edges,
            "Removed edges": self.perturbation.num_removed_edges,
        }
        table = format_html_table([list(counts)], [[f"{count:,}" for count in counts.values()]], 0)
        return format_html_output(self.description, [table])

    @cached_property
    def threat(self) -> ThreatModel:
        """The threat model (budgets and constraints) that the attack settings define on `graph`."""
        return self.spec.threat(self.graph)

    @property
    def description(self) -> str:
        """The result of `describe_settings` for the attack's `default_mode`."""
        return self.describe_settings(self.spec.default_mode)

    def describe_settings(self, mode: AttackMode) -> str:
        """Describe the attack, the graph, the mode, `threat` and every non-default setting.

        Args:
            mode: The mode in which the victims are scored. It does not affect the edits.

        Returns:
            One line.
        """
        heading = f"{self.spec.title} on {self.graph.title} at {self.spec.rate * 100:g}%"
        target_text = self.spec.describe_targets(self.graph)
        stated_names = {"rate", *self.threat.result_columns}
        if target_text:
            heading += f", {target_text}"
            stated_names |= {"targets", "wanted"}
        if self.spec.title != self.spec.label:
            stated_names.add("source")
        phrases = describe_changed_settings_by_name(self.spec, self.graph)
        other_phrases = [phrase for name, phrase in phrases.items() if name not in stated_names]
        return "; ".join([f"{heading}: {mode}", str(self.threat), *other_phrases])

    @cached_property
    def attacked(self) -> Graph:
        """The perturbed graph: `graph` with all edits of `perturbation` applied."""
        return self.perturbation.apply_to_graph(self.graph)

    @cached_property
    def digest(self) -> str:
        """A hash of `spec.method`, the settings in `spec` and the perturbed graph, `attacked`."""
        return compute_digest(self.spec.method, self.spec.model_dump(), self.attacked.digest)

    def after(self, step: int) -> Graph:
        """Return the graph with the first `step` steps of the perturbation applied.

        Args:
            step: The number of steps. 0 applies no edit.

        Returns:
            The partially perturbed graph, or `attacked` if `step` covers all steps.
        """
        if step >= self.perturbation.num_steps:
            return self.attacked
        return self.perturbation.truncate_to_step(step).apply_to_graph(self.graph)

    def to_pyg(self, data: Any) -> Any:
        """Convert the perturbed graph to a `HeteroData` with the edge types of `data`.

        Args:
            data: The `HeteroData` from which the clean graph was loaded.

        Returns:
            The perturbed graph as a `HeteroData`.
        """
        from heta_core.models.pyg_edge_types import convert_to_matching_heterodata

        return convert_to_matching_heterodata(data, self.graph, self.attacked)

    def to_entry(self) -> Entry:
        """Serialize the run's edits and metadata for the cache or a saved run's file.

        Returns:
            An entry with all fields except `graph` and `spec`.
        """
        edits = encode_perturbation(self.perturbation)
        weights = {WEIGHTS_KEY_PREFIX + name: array for name, array in self.weights.items()}
        meta = {"sources": self.accessed_model_digests, "trace": self.trace}
        return Entry(edits.meta | meta, edits.arrays | weights, self.provenance)

    @classmethod
    def from_entry(cls, graph: Graph, spec: Attack, entry: Entry) -> Run:
        """Deserialize a run, without validating its edits.

        Args:
            graph: The clean graph.
            spec: The attack's settings.
            entry: The output of `to_entry`.

        Returns:
            The restored run.
        """
        model_digests = tuple(entry.meta["sources"])
        trace = entry.meta.get("trace", {})
        weights = decode_weights(entry)
        return cls(
            graph, spec, decode_perturbation(entry), model_digests, trace, weights, entry.provenance
        )


def attack(
    graph: Graph,
    method: str = DEFAULT_ATTACK,
    *,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
    **settings: Any,
) -> Run:
    """Run an attack by name, or load the identical run from the cache.

    Args:
        graph: The clean graph.
        method: The name of a registered attack, such as "heta" or "ea-fgsm".
        device: The device to compute on. Selected automatically by default.
        progress: Callback that receives the completed fraction and a status text.
        **settings: The attack's settings, such as `rate` and `seed`. `help(heta.attack)` lists
            those of each method.

    Returns:
        The run, validated against its threat model.

    Raises:
        SettingError: If `method` is unknown, or a setting is invalid or infeasible on `graph`.
        EditError: If the attack's edits violate its threat model.
    """
    return run_attack(
        graph, get_registry_entry("attack", method, ATTACKS)(**settings), device, progress
    )


def run_attack(
    graph: Graph,
    spec: Attack,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
    should_store: bool = True,
) -> Run:
    """Run the attack that `spec` describes, or load the identical run from the cache.

    Args:
        graph: The clean graph.
        spec: The attack's settings.
        device: The device to compute on. Selected automatically by default.
        progress: Callback that receives the completed fraction and a status text.
        should_store: Whether a new run is added to the cache.

    Returns:
        The run, validated against its threat model.

    Raises:
        SettingError: If the settings are infeasible on `graph`.
        EditError: If the attack's edits violate its threat model.
    """
    threat = spec.threat(require_graph(graph))
    torch_device = resolve_device(device)

    # A plugin needs gradients even if the caller has disabled them.
    @torch.inference_mode(False)
    def compute_run_entry() -> Entry:
        proposal = spec.propose(threat.make_attacker_graph(graph), str(torch_device), progress)
        threat.validate_perturbation(graph, proposal.perturbation)
        run = Run(
            graph, spec, proposal.perturbation, proposal.models, proposal.trace, proposal.weights
        )
        report_provenance([Provenance.from_current_process(torch_device, spec.method)])
        return run.to_entry()

    key: list[object] = [
        graph.digest,
        spec.method,
        spec.resolve_cache_key(graph, str(torch_device), progress),
    ]
    versions = list(list_user_model_versions(spec.model_dump().values()))
    if spec.version:
        versions.append(spec.version)
    key += versions
    if spec.method in ATTACK_REVISIONS:
        key.append(ATTACK_REVISIONS[spec.method])
    entry = load_or_compute(
        "runs",
        make_owner_key(key) if spec.reads_saved_run else key,
        compute_run_entry,
        progress,
        uses_user_code=bool(versions),
        should_store=should_store,
        check_memory=lambda: require_attack_memory(spec, graph, torch_device),
    )
    return Run.from_entry(graph, spec, entry)
