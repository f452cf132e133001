"""The Explorer's first result: the attack, the victims and their scores."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from time import thread_time
from typing import Any, NamedTuple, cast
from weakref import WeakValueDictionary

import pandas as pd
import torch

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.loop import load_learned_mu
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.memory_estimate import (
    estimate_attack_bytes,
    list_attacker_models,
    require_attack_memory,
)
from heta_core.attacks.run import Run, run_attack
from heta_core.evaluation.evaluate import score_models
from heta_core.evaluation.limitations import list_score_warnings
from heta_core.explain.replay import Replay
from heta_core.graph import Graph
from heta_core.models.batch_training import make_training_task, schedule_trainings
from heta_core.models.concurrency import count_model_threads, iter_task_results
from heta_core.models.model_training import TRAINING_HOOK, validate_models_for_graph
from heta_core.models.trained_model import ModelSpec, TrainedModel, predict_probabilities
from heta_core.progress import Progress, scale_progress
from heta_core.store.cache import BEFORE_COMPUTE_HOOK
from heta_ui.explorer.encoding import encode_overview
from heta_ui.state.sidebar_settings import SidebarSettings
from heta_ui.state.task_owner import resolve_task_owner
from heta_ui.state.task_polling import Task
from heta_ui.state.tasks import resolve_sidebar_device

# The built-in victims that some result refers to, by graph digest, name, seed and device.
_LOADED_MODELS: WeakValueDictionary[Hashable, TrainedModel] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class ExplorerResult:
    """What the Explorer shows first: the scores, and the picture of the whole attack.

    Attributes:
        replay: The attack's result and its victims.
        scores: The table of `evaluate`.
        learned_mu: The surrogate's relation weights, or `None` for an attack other than HeTa.
        overview: The output of `encode_overview`.
        warnings: The messages of failed sanity checks.
        seconds: The processor time of the attack and the scores, without the victims' training.
            `None` if the attack was loaded from the cache, or trained a model of its own.
    """

    replay: Replay
    scores: pd.DataFrame
    learned_mu: list[float] | None
    overview: dict[str, Any]
    warnings: list[str]
    seconds: float | None

    @property
    def nbytes(self) -> int:
        """The approximate memory size of the attacked graph and the victims, in bytes."""
        return self.replay.nbytes + self.replay.run.attacked.nbytes


type ExplorerUpdate = pd.DataFrame | ExplorerResult
"""The scores so far, with NaN for each victim that is not ready, or the final result."""


class _AttackOutcome(NamedTuple):
    """A run, HeTa's learned relation weights, and the attack's processor time if it is known."""

    run: Run
    learned_mu: list[float] | None
    seconds: float | None


def _run_timed_attack(
    graph: Graph, spec: Attack, device: torch.device, progress: Progress
) -> _AttackOutcome:
    """Run or load the attack. Its time is `None` if it was cached, or trained a model."""
    learned_mu = None
    if isinstance(spec, Heta):
        learned_mu = load_learned_mu(spec, graph, str(device), scale_progress(progress, 0, 0.5))
    events = set()
    before_compute = BEFORE_COMPUTE_HOOK.get()

    def record_cache_miss() -> None:
        events.add("cache miss")
        before_compute()

    # Unlike wall time, the thread's time excludes waits for other users' jobs.
    start_time = thread_time()
    with (
        BEFORE_COMPUTE_HOOK.set(record_cache_miss),
        TRAINING_HOOK.set(lambda: events.add("training")),
    ):
        run = run_attack(graph, spec, device, scale_progress(progress, 0.5 if learned_mu else 0, 1))
    return _AttackOutcome(
        run, learned_mu, thread_time() - start_time if events == {"cache miss"} else None
    )


def _cache_predictions(models: Sequence[TrainedModel], graph: Graph, progress: Progress) -> float:
    """Cache built-in models' predictions on idle CPUs, and return the processor time."""

    def predict_timed(batch: Sequence[TrainedModel], sub_progress: Progress) -> float:
        start_time = thread_time()
        predict_probabilities(batch, graph, sub_progress)
        return thread_time() - start_time

    thread_count = count_model_threads(
        graph, [model.spec.model for model in models], models[0].device
    )
    if thread_count == 1:
        return 0
    tasks = [partial(predict_timed, models[start::thread_count]) for start in range(thread_count)]
    return sum(seconds for _, seconds in iter_task_results(tasks, thread_count, progress))


def iter_explorer_updates(
    sidebar: SidebarSettings, graph: Graph, spec: Attack, progress: Progress
) -> Iterator[ExplorerUpdate]:
    """Run the attack, train or load the victims beside it, and score each under evasion.

    Args:
        sidebar: Provides the victims, their seed and the device.
        graph: The clean graph.
        spec: The attack's settings.
        progress: Called with the completed fraction and a status text.

    Yields:
        The partial scores while the attack is ready and a victim is not, and then the result.
    """
    device = resolve_sidebar_device(sidebar)
    names = sidebar.get_victims_or_default(spec.victims)
    require_attack_memory(spec, graph, device, names)
    validate_models_for_graph(graph, names)
    keys = {name: (graph.digest, name, sidebar.victim_seed, device) for name in names}
    models = {name: model for name in names if (model := _LOADED_MODELS.get(keys[name]))}
    missing_names = [name for name in names if name not in models]
    thread_count = count_model_threads(
        graph,
        [*missing_names, *list_attacker_models(spec)],
        device,
        estimate_attack_bytes(spec, graph),
    )
    schedule = schedule_trainings(
        [ModelSpec(model=name, seed=sidebar.victim_seed) for name in missing_names], thread_count
    )
    tasks: list[Callable[[Progress], _AttackOutcome | TrainedModel]] = [
        partial(_run_timed_attack, graph, spec, device),
        *(make_training_task(graph, model_spec, device) for model_spec in schedule),
    ]
    outcome = None
    rows: dict[str, pd.DataFrame] = {}
    outputs = iter_task_results(
        tasks, 1 if spec.version else thread_count, scale_progress(progress, 0, 0.9)
    )
    with closing(outputs):
        for index, output in outputs:
            if isinstance(output, _AttackOutcome):
                outcome = output
            else:
                models[schedule[index - 1].model] = output
            if outcome and len(models) < len(names):
                for name in models.keys() - rows.keys():
                    rows[name] = score_models(outcome.run, [models[name]], [models[name]])
                yield merge_partial_scores(
                    pd.DataFrame({"victim": names, "white_box": False}), rows
                )
    _LOADED_MODELS.update(
        {keys[name]: model for name, model in models.items() if not model.version}
    )
    yield _make_result(
        cast(_AttackOutcome, outcome),
        {name: models[name] for name in names},
        scale_progress(progress, 0.9, 1),
    )


def merge_partial_scores(
    placeholders: pd.DataFrame, rows: Mapping[str, pd.DataFrame]
) -> pd.DataFrame:
    """Combine the scores that are ready with a placeholder for each other victim.

    Args:
        placeholders: A row per victim, in display order, with at least `victim` and `white_box`.
        rows: The one-row table of each scored victim, by name.

    Returns:
        A row per victim, in which a missing score is NaN.
    """
    tables = [
        rows.get(name, placeholders[index : index + 1])
        for index, name in enumerate(placeholders["victim"])
    ]
    return pd.concat(tables, ignore_index=True)


def _make_result(
    outcome: _AttackOutcome, models: dict[str, TrainedModel], progress: Progress
) -> ExplorerResult:
    """Score all victims, and encode the overview."""
    run = outcome.run
    model_list = list(models.values())
    start_time = thread_time()
    scoring_seconds = _cache_predictions(model_list, run.attacked, progress)
    scores = score_models(run, model_list, model_list, progress)
    scoring_seconds += thread_time() - start_time
    seconds = None if outcome.seconds is None else outcome.seconds + scoring_seconds
    replay = Replay(run, models)
    warnings = [flag.message for flag in list_score_warnings(scores)]
    return ExplorerResult(
        replay, scores, outcome.learned_mu, encode_overview(replay), warnings, seconds
    )


def compute_explorer_result(
    sidebar: SidebarSettings, graph: Graph, spec: Attack, progress: Progress
) -> ExplorerResult:
    """Compute the final result of `iter_explorer_updates`.

    Args:
        sidebar, graph, spec, progress: As for `iter_explorer_updates`.

    Returns:
        The scores and the overview.
    """
    *_, result = iter_explorer_updates(sidebar, graph, spec, progress)
    return result


class _CacheMissError(Exception):
    """Raised when a result that must come from the cache would have to be computed."""


def load_cached_explorer_result(
    sidebar: SidebarSettings, graph: Graph, spec: Attack, progress: Progress
) -> ExplorerResult | None:
    """Load a slow attack's result if that needs no attack and no training.

    Args:
        sidebar, graph, spec, progress: As for `compute_explorer_result`.

    Returns:
        The result, or `None` at the first cache miss.
    """

    def raise_cache_miss() -> None:
        raise _CacheMissError

    with BEFORE_COMPUTE_HOOK.set(raise_cache_miss), suppress(_CacheMissError):
        return compute_explorer_result(sidebar, graph, spec, progress)
    return None


def make_result_task(sidebar: SidebarSettings, graph: Graph, spec: Attack) -> Task[ExplorerUpdate]:
    """Make the foreground task of one set of settings. It scores evasion, whatever the mode is.

    Args:
        sidebar, graph, spec: As for `compute_explorer_result`.

    Returns:
        The task.
    """
    sidebar = sidebar.replace_settings(mode=None)
    return Task(
        ("explorer result", sidebar, spec.method, spec.model_dump_json()),
        partial(iter_explorer_updates, sidebar, graph, spec),
        owner_id=resolve_task_owner(sidebar.graph, spec),
    )
