"""Specification and execution of a trial: one graph, attack and seed of a parameter sweep."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import torch

from heta_core.attacks.modes import AttackMode
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.run import attack
from heta_core.digests import compute_digest
from heta_core.errors import HetaError
from heta_core.evaluation.certificate import compute_certified_columns
from heta_core.evaluation.evaluate import score_run
from heta_core.evaluation.victims import train_victims
from heta_core.graph import Graph
from heta_core.models.concurrency import IS_SERIAL
from heta_core.models.defence import DEFENCES, list_user_defences
from heta_core.models.registry import (
    MODELS,
    get_model_key,
    list_user_model_versions,
    list_user_models,
    normalize_model_name,
)
from heta_core.plugins import load_plugins
from heta_core.progress import Progress, ignore_progress
from heta_core.spec import get_registry_entry
from heta_core.store import provenance
from heta_core.store.provenance import Provenance, collect_provenance, get_torch_release
from heta_core.store.scope import CallScope, enter_call_scope
from heta_core.sweeps.module_state import digest_reachable_state

RowRecords = list[dict[str, Any]]


@dataclass(frozen=True)
class SweepTrial:
    """The specification of one attack run and its evaluation, which is sent to a worker.

    Attributes:
        graph: The graph's title and digest.
        method: The attack's method name.
        settings: The attack's settings.
        victims: The victims' model names.
        seed: The victims' training seed.
        code_versions: The versions of all code that computes the trial.
        call_id: Identifies the call of `sweep`. A worker caches user-defined models under it.
        split_index: The index of the graph's split, or `None` if the sweep has only one.
        mode: The mode in which the victims are scored.
    """

    graph: tuple[str, str]
    method: str
    settings: dict[str, Any]
    victims: tuple[str, ...]
    seed: int
    code_versions: tuple[object, ...]
    call_id: str
    split_index: int | None = None
    mode: AttackMode = "evasion"

    @cached_property
    def key(self) -> str:
        """A digest of all fields except `call_id`, under which the trial's result is saved."""
        fields = self.graph, self.method, self.settings, self.victims, self.seed, self.code_versions
        # Saved sweeps have keys without the later fields, so those are omitted at their defaults.
        later_fields = (self.split_index, self.mode)
        return compute_digest(
            *fields, *(value for value in later_fields if value not in (None, "evasion"))
        )

    @property
    def user_models(self) -> list[str]:
        """The names of the user-defined models among the victims and the attack's settings."""
        return list_user_models([self.victims, *self.settings.values()])

    @property
    def uses_user_code(self) -> bool:
        """Whether the trial uses a user-defined model or attack, which `key` cannot identify."""
        return bool(ATTACKS[self.method].version or self.user_models)


class SweepTrialResult(NamedTuple):
    """The score rows and provenance that one `SweepTrial` produced.

    Attributes:
        rows: One record per victim.
        provenance: Provenance of the attack, the models and their predictions.
    """

    rows: RowRecords
    provenance: frozenset[Provenance]


def get_code_versions(
    method: str, settings: dict[str, Any], victims: tuple[str, ...]
) -> tuple[object, ...]:
    """Collect the versions of the code that computes a trial in this process.

    Args:
        method: The attack's method name.
        settings: The attack's settings, which may name models.
        victims: The victims' model names.

    Returns:
        The result version, the torch release, and the versions of the attack and the models.

    Raises:
        SettingError: If `method` or a victim is not registered.
    """
    model_versions = list_user_model_versions(
        [*map(normalize_model_name, victims), *settings.values()]
    )
    attack_version = get_registry_entry("attack", method, ATTACKS).version
    return provenance.RESULT_VERSION, get_torch_release(), attack_version, *model_versions


def check_code_versions(trials: Sequence[SweepTrial]) -> None:
    """Load the plugins in a worker, and check that its code versions match those of the trials.

    Args:
        trials: Trials from the process that planned the sweep.

    Raises:
        HetaError: If a version differs, or an attack or model is not registered.
    """
    load_plugins()
    if any(
        get_code_versions(trial.method, trial.settings, trial.victims) != trial.code_versions
        for trial in trials
    ):
        raise HetaError(
            "A worker has another release of HeTa Lab, of torch or of a plugin. Install the same "
            "on all."
        )


def digest_user_state(trials: Sequence[SweepTrial]) -> str:
    """Hash the globals that are reachable from user-defined models and attacks in this process.

    Args:
        trials: Trials whose user-defined models, if any, are all from `register_model`.

    Returns:
        A digest to compare with that of another process.
    """
    methods = sorted({trial.method for trial in trials if ATTACKS[trial.method].version})
    model_names = {name for trial in trials for name in trial.user_models}
    models = sorted({key for key in map(get_model_key, model_names) if MODELS[key].version})
    defences = sorted({defence for name in model_names for defence in list_user_defences(name)})
    code = [
        *(ATTACKS[name] for name in methods),
        *(DEFENCES[name].build for name in defences),
        *(MODELS[name].implementation.build for name in models),
        *(MODELS[name].fit for name in models if MODELS[name].fit),
    ]
    configs = [repr(MODELS[name].implementation.training_config) for name in models]
    return compute_digest(configs, *map(digest_reachable_state, code))


@lru_cache(maxsize=1)
def _get_worker_scope(call_id: str) -> CallScope:
    return CallScope()


def run_trial_in_worker(
    trial: SweepTrial, graph: Graph, num_threads: int, device: str | None
) -> SweepTrialResult:
    """Check a worker's code versions, and run one trial.

    It needs no shared file system. The worker's own cache avoids repeated training.

    Args:
        trial: The trial to run.
        graph: The clean graph.
        num_threads: Number of CPU threads per trial.
        device: The compute device. None selects the default.

    Returns:
        The trial's rows and their provenance.

    Raises:
        HetaError: If the worker's code versions differ from the trial's.
    """
    check_code_versions([trial])
    return run_sweep_trial(trial, graph, num_threads, device, _get_worker_scope(trial.call_id))


def run_sweep_trial(
    trial: SweepTrial,
    graph: Graph,
    num_threads: int,
    device: str | None,
    scope: CallScope,
    progress: Progress = ignore_progress,
) -> SweepTrialResult:
    """Attack the graph and score the victims in this process.

    Args:
        trial: The trial to run.
        graph: The clean graph.
        num_threads: Number of CPU threads, which stays set afterwards.
        device: The compute device. None selects the default.
        scope: Caches the user-defined models that the sweep has trained so far.
        progress: A progress callback, which may raise to cancel the trial.

    Returns:
        The trial's rows and their provenance.
    """
    # Floating-point sums depend on the thread count, so all workers use the same count.
    torch.set_num_threads(num_threads)
    with IS_SERIAL.set(True), enter_call_scope(scope), collect_provenance() as records:
        run = attack(graph, trial.method, device=device, progress=progress, **trial.settings)
        models = train_victims(graph, trial.victims, trial.seed, device, progress)
        table = score_run(run, models, mode=trial.mode, progress=progress)
        certified_columns = compute_certified_columns(models, graph, trial.mode)
    if any(score > 0 for score in certified_columns["certified_micro_f1"]):
        table = table.assign(**certified_columns)
    ignores_edges = [MODELS[get_model_key(name)].ignores_edges for name in table["victim"]]
    if trial.split_index is not None:
        table = table.assign(split=trial.split_index)
    # A model from `victim` has one `victim_seed` in all trials.
    rows = table.assign(seed=trial.seed, ignores_edges=ignores_edges).to_dict("records")
    return SweepTrialResult(rows, frozenset(records))
