"""Execution of a sweep: validate the grid, submit the pending trials and save their results."""

import time
import warnings
from collections.abc import Mapping
from concurrent.futures import CancelledError, Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import product
from os import PathLike
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

from heta_core.data.load import load_graph
from heta_core.errors import HetaError, SettingError
from heta_core.evaluation.chance import emit_check_warnings
from heta_core.evaluation.poisoning import validate_victims_for_mode
from heta_core.graph import Graph
from heta_core.models.custom_training import check_untrained_model
from heta_core.models.model_training import validate_models_for_graph
from heta_core.models.registry import (
    MODELS,
    get_model_key,
    is_pretrained_model,
    list_user_models,
    set_ignores_edges,
)
from heta_core.progress import Progress, ignore_progress, iter_with_progress, scale_progress
from heta_core.studies.splits import build_split_graphs
from heta_core.sweeps.grid import Grid, read_grid
from heta_core.sweeps.saved_sweeps import (
    SweepResult,
    iter_saved_sweep_results,
    merge_duplicate_sweep,
)
from heta_core.sweeps.trial import SweepTrial, SweepTrialResult, get_code_versions
from heta_core.sweeps.workers import (
    SubmitTrial,
    can_workers_load_user_code,
    open_dask_backend,
    open_in_process_backend,
    open_local_backend,
)

# The minimum interval between saves, as a multiple of the duration of the previous save.
SAVE_INTERVAL_FACTOR = 20


@dataclass(frozen=True)
class PlannedTrial:
    """A `SweepTrial` with its loaded `graph` and `variant` name, stored in the main process.

    Attributes:
        variant: The attack variant's display name.
        graph: The loaded graph.
        trial: The specification that is sent to a worker.
    """

    variant: str
    graph: Graph
    trial: SweepTrial

    def __str__(self) -> str:
        return f"{self.variant} on {self.graph.title}, seed {self.trial.seed}"


def plan_sweep_trials(grid: Grid, progress: Progress = ignore_progress) -> list[PlannedTrial]:
    """Load the grid's graphs, validate every combination, and list the trials.

    Args:
        grid: The sweep's settings.
        progress: Called with the completed fraction and a status text.

    Returns:
        The trials. The seed varies fastest, so workers that start together train different models.

    Raises:
        SettingError: If two graphs share a title, an attack or model is infeasible on a graph, or a
            victim cannot be retrained for poisoning.
    """
    variants = grid.expand_variants()
    planned = []
    victims = grid.get_victim_names(variants)
    modes = grid.list_modes(variants)
    for mode in modes:
        validate_victims_for_mode(victims, mode)
    titles = set()
    call_id = uuid4().hex
    values = (value for spec in variants.values() for value in spec.model_dump().values())
    user_models = set(list_user_models([victims, *values]))
    for name, sub_progress in iter_with_progress(list(dict.fromkeys(grid.graphs)), progress):
        graph = load_graph(name, split_seed=grid.split_seed, progress=sub_progress)
        if graph.title in titles:
            raise SettingError(f"Two of the grid's graphs are called {graph.title}.")
        titles.add(graph.title)
        split_graphs = build_split_graphs(graph, grid.splits)
        for split_graph in split_graphs:
            validate_models_for_graph(split_graph, [*victims, *user_models])
        for model in sorted(set(map(get_model_key, user_models))):
            if MODELS[model].version and not is_pretrained_model(model):
                check_untrained_model(graph.copy_without_test_labels(), model)
        for (variant, base_spec), mode, (split_index, split_graph), base_seed in product(
            variants.items(), modes, enumerate(split_graphs), dict.fromkeys(grid.seeds)
        ):
            # Each split has its own seeds, so `seed` identifies one repeat of the experiment.
            seed = (base_seed + split_index * (max(grid.seeds) + 1)) % 2**32
            spec = base_spec.offset_seed_fields(seed)
            try:
                spec.resolve_settings(split_graph)
            except SettingError as error:
                raise SettingError(f"{variant} on {graph.title}: {error}") from None
            settings = spec.model_dump()
            code_versions = get_code_versions(spec.method, settings, victims)
            trial = SweepTrial(
                (graph.title, split_graph.digest),
                spec.method,
                settings,
                victims,
                seed,
                code_versions,
                call_id,
                split_index if len(split_graphs) > 1 else None,
                mode,
            )
            variant_name = variant if len(modes) == 1 else f"{variant}, {mode}"
            planned.append(PlannedTrial(variant_name, split_graph, trial))
    return planned


def sweep(
    grid: str | PathLike[str] | Mapping[str, Any],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    progress: Progress = ignore_progress,
) -> SweepResult:
    """Run a parameter grid (TOML file or mapping) in local processes or on a Dask scheduler.

    Trials (grid points) that an earlier call has finished are not repeated, unless they use a
    user-defined model or attack.

    Args:
        grid: The path of a TOML file, or a mapping with the same keys.
        workers: The number of local processes. Default: one per GPU, or else per core. User code
            that a new process cannot load identically runs in this process instead.
        scheduler: The address of a Dask scheduler.
        device: The workers' compute device.
        progress: Called with the completed fraction and a status text.

    Returns:
        The saved result. If a run failed, it has `is_partial` set and lists the `failures`.

    Raises:
        SettingError: If the grid, `workers` or the combination with `scheduler` is invalid.
        HetaError: If the scheduler cannot be reached.

    Warns:
        UserWarning: A run failed.
        ChanceWarning: A victim is at chance on the clean graph.
    """
    result = run_sweep(grid, workers, scheduler, device, progress)
    if result.failures:
        warnings.warn(
            f"The result is partial ({result.title}). The first failure: {result.failures[0]}",
            skip_file_prefixes=(str(Path(__file__).parents[1]),),
        )
    emit_check_warnings(result.flags)
    return result


def run_sweep(
    grid: str | PathLike[str] | Mapping[str, Any],
    workers: int | None,
    scheduler: str | None,
    device: str | None,
    progress: Progress,
) -> SweepResult:
    """Run every trial of a grid and save the results, without issuing warnings.

    Args:
        grid, workers, scheduler, device, progress: As for `sweep`.

    Returns:
        The saved result, which lists any failed trials in `failures`.
    """
    spec = Grid(**grid) if isinstance(grid, Mapping) else read_grid(grid)
    if workers is not None and scheduler:
        raise SettingError(f"Give workers={workers} or scheduler={scheduler!r}, not both.")
    if workers is not None and not 1 <= workers <= 1024:
        raise SettingError(f"workers must be from 1 to 1,024, not {workers}.")
    planned = plan_sweep_trials(spec, scale_progress(progress, 0, 0.02))
    result = _restore_saved_trials(spec.name, planned)
    pending = [entry for entry in planned if entry.trial.key not in result.rows]
    if not pending:
        result.write_result_file()
        return result
    with _choose_backend(pending, workers, scheduler, spec.threads, device) as submit:
        # Saving first detects an unwritable directory before any trial runs.
        result.write_result_file()
        try:
            _collect_results(result, pending, submit, scale_progress(progress, 0.02, 1))
        finally:
            result.write_result_file()
    for victim in result.list_victims_ignoring_edges():
        set_ignores_edges(get_model_key(victim), True)
    return merge_duplicate_sweep(result) if result.revision else result


def _restore_saved_trials(name: str, planned: list[PlannedTrial]) -> SweepResult:
    """Create a `SweepResult` with the saved rows of planned trials that use no user code."""
    trials = [(entry.trial.key, entry.variant) for entry in planned]
    reusable_keys = {entry.trial.key for entry in planned if not entry.trial.uses_user_code}
    revision = next(
        (entry.trial.call_id for entry in planned if entry.trial.key not in reusable_keys), ""
    )
    result = SweepResult(name, trials, {}, revision=revision)
    for earlier in iter_saved_sweep_results(name):
        for key in reusable_keys & earlier.provenance.keys():
            result.rows[key] = earlier.rows[key]
            result.provenance[key] = earlier.provenance[key]
    return result


def _choose_backend(
    pending: list[PlannedTrial],
    num_workers: int | None,
    scheduler: str | None,
    num_threads: int,
    device: str | None,
) -> AbstractContextManager[SubmitTrial]:
    """Select Dask if `scheduler` is set, else local workers if they can load the user's code.

    If they cannot, the trials run in this process.
    """
    trials = (entry.trial for entry in pending if entry.trial.uses_user_code)
    user_trials = list({(trial.method, *trial.user_models): trial for trial in trials}.values())
    pretrained = [
        name for trial in user_trials for name in trial.user_models if is_pretrained_model(name)
    ]
    if scheduler and pretrained:
        raise SettingError(
            f"The model {pretrained[0]!r} is from `victim`, so it exists only in this process and "
            f"cannot run on scheduler={scheduler!r}. Omit the scheduler, or use register_model in "
            "a plugin."
        )
    if scheduler:
        return open_dask_backend(scheduler, num_threads, device, user_trials)
    if pretrained or (user_trials and not can_workers_load_user_code(user_trials)):
        return open_in_process_backend(num_threads, device)
    return open_local_backend(num_workers, num_threads, device)


def _collect_results(
    result: SweepResult, pending: list[PlannedTrial], submit: SubmitTrial, progress: Progress
) -> None:
    """Submit the pending trials, record their outcomes in `result`, and save periodically."""
    completed: SimpleQueue[Future[SweepTrialResult]] = SimpleQueue()
    running = {submit(entry.trial, entry.graph): entry for entry in pending}
    for future in running:
        future.add_done_callback(completed.put)
    num_trials = len(result.cells)
    num_saved = len(result.rows)
    next_save_time = 0.0
    while running:
        if num_saved < len(result.rows) and (start := time.monotonic()) >= next_save_time:
            result.write_result_file()
            num_saved = len(result.rows)
            next_save_time = start + SAVE_INTERVAL_FACTOR * (time.monotonic() - start)
        num_done = num_trials - len(running)
        progress(num_done / num_trials, f"{num_done:,} of {num_trials:,} runs")
        try:
            future = completed.get(timeout=0.2)
        except Empty:
            continue
        planned = running.pop(future)
        try:
            key = planned.trial.key
            result.rows[key], result.provenance[key] = future.result()
        except CancelledError:
            raise HetaError(
                "The connection to the scheduler was lost. Run the same command to resume."
            ) from None
        except Exception as error:
            cause = error if isinstance(error, HetaError) else repr(error)
            result.failures.append(f"{planned}: {cause}")
