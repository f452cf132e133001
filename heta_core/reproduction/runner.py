"""Runner of a paper's experiments, which caches results per graph and seed in order to resume."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
import torch

from heta_core.data.load import load_graph
from heta_core.progress import Progress, ignore_progress
from heta_core.reproduction.paper import Experiment, Paper
from heta_core.reproduction.results import (
    ReproductionMetadata,
    ReproductionResults,
    decode_table,
    encode_table,
)
from heta_core.store.cache import is_cached, load_or_compute
from heta_core.store.entry import Entry
from heta_core.studies.paired_tests import MIN_SEEDS

CACHE_KIND = "experiments"
DEFAULT_NUM_SEEDS = MIN_SEEDS
SLOW_GRAPHS = ("dblp",)
# Approximate duration of a quick cell, as a fraction of a full cell's.
QUICK_TIME_FRACTION = 0.35
# Weight of the prior duration estimates, in seconds of measured time.
PRIOR_SECONDS = 30.0


@dataclass(frozen=True)
class ExperimentTrial:
    """One experiment on one graph with one seed, which is the unit of caching.

    Attributes:
        experiment: The experiment.
        graph: The graph's name.
        seed: Seed of the split, the victims and the attacker.
        quick: Whether the experiment's reduced settings are used.
    """

    experiment: Experiment
    graph: str
    seed: int
    quick: bool

    def __str__(self) -> str:
        return f"{self.experiment.name} on {self.graph}, seed {self.seed}"

    @property
    def cache_key(self) -> object:
        """The cache key of this experiment's result on this graph with this seed."""
        study = self.experiment.make_study(self.graph, self.quick)
        return [study.name, study.get_settings(), self.graph, self.seed]

    @property
    def is_result_cached(self) -> bool:
        """Whether the cache holds this experiment's result on this graph with this seed."""
        return is_cached(CACHE_KIND, self.cache_key)

    @property
    def estimated_seconds(self) -> float:
        """The expected run time of this experiment on one graph with one seed, in seconds."""
        return self.experiment.seconds * (
            QUICK_TIME_FRACTION if self.quick and self.experiment.quick else 1
        )

    def load_or_compute_result(self, device: torch.device, progress: Progress) -> Entry:
        """Load the experiment's result for this graph and seed from the cache, or compute it.

        Args:
            device: The compute device.
            progress: Callback that receives the completed fraction and a status message.

        Returns:
            The cache entry, whose `meta["table"]` is the encoded result table.
        """

        def compute_cache_entry() -> Entry:
            graph = load_graph(
                self.graph, split_seed=self.seed, progress=lambda _, text: progress(0, text)
            )
            study = self.experiment.make_study(self.graph, self.quick)
            table = pd.concat(study.iter_repeat_rows(graph, self.seed, device, progress))
            encoded = encode_table(table.assign(repeat=self.seed, graph=self.graph))
            return Entry({"table": encoded})

        return load_or_compute(
            CACHE_KIND, self.cache_key, compute_cache_entry, progress, device=device
        )


@dataclass(frozen=True)
class ReproductionRunner:
    """Runner of a paper's experiments over graphs and seeds.

    Attributes:
        paper: The paper to reproduce.
        seeds: The number of seeds.
        quick: Whether to use reduced settings and skip the slow experiments and graphs.
        experiment_names: The experiments to run. Empty selects all.
    """

    paper: Paper
    seeds: int = DEFAULT_NUM_SEEDS
    quick: bool = False
    experiment_names: tuple[str, ...] = ()

    @property
    def scheduled_trials(self) -> list[ExperimentTrial]:
        """The (seed, experiment, graph) combinations to run, sorted in that order."""
        return [
            ExperimentTrial(experiment, graph, seed, self.quick)
            for seed in range(self.seeds)
            for experiment in self.paper.experiments
            if experiment.name in self.experiment_names or not self.experiment_names
            for graph in experiment.graphs
            if not (self.quick and (experiment.quick is None or graph in SLOW_GRAPHS))
        ]

    def run_experiments(
        self,
        device: torch.device,
        progress: Progress = ignore_progress,
        on_cell_finished: Callable[[str], None] = lambda line: None,
    ) -> ReproductionResults:
        """Run each uncached (seed, experiment, graph) combination, and concatenate the results.

        Args:
            device: The compute device.
            progress: Callback that receives the completed fraction and a status message.
            on_cell_finished: Called with a status message after each uncached combination.

        Returns:
            One result table per experiment, with the run's metadata.
        """
        cells = self.scheduled_trials
        pending_cells = [cell for cell in cells if not cell.is_result_cached]
        estimator = RemainingTimeEstimator(sum(cell.estimated_seconds for cell in pending_cells))
        for position, cell in enumerate(pending_cells, len(cells) - len(pending_cells) + 1):
            cell.load_or_compute_result(
                device, estimator.wrap_progress(progress, cell.estimated_seconds, str(cell))
            )
            estimator.completed_seconds += cell.estimated_seconds
            on_cell_finished(
                f"Finished cell {position} of {len(cells)}: {cell}. "
                f"{estimator.format_remaining_time()}."
            )
        cell_tables: dict[str, list[pd.DataFrame]] = {}
        entries = [cell.load_or_compute_result(device, ignore_progress) for cell in cells]
        for cell, entry in zip(cells, entries, strict=True):
            cell_tables.setdefault(cell.experiment.name, []).append(
                decode_table(entry.meta["table"])
            )
        quick_option = " --quick" if self.quick else ""
        command = f"heta reproduce {self.paper.name}{quick_option} --seeds {self.seeds}"
        provenance = frozenset(record for entry in entries for record in entry.provenance)
        metadata = ReproductionMetadata(command, self.seeds, self.quick, provenance)
        tables = {name: pd.concat(parts, ignore_index=True) for name, parts in cell_tables.items()}
        return ReproductionResults(self.paper, metadata, tables)


class RemainingTimeEstimator:
    """Estimator of the remaining time, which rescales prior estimates by the measured speed.

    Args:
        total_seconds: The sum of the prior duration estimates of all pending cells.
    """

    def __init__(self, total_seconds: float) -> None:
        self.total_seconds = total_seconds
        self.completed_seconds = 0.0
        self.start_time = time.monotonic()

    def format_remaining_time(self, partial_seconds: float = 0) -> str:
        """Estimate the remaining run time, and format it for a progress message.

        Args:
            partial_seconds: The completed part of the running cell's prior estimate.

        Returns:
            A phrase such as "About 3 min left".
        """
        completed_seconds = self.completed_seconds + partial_seconds
        time_scale = (time.monotonic() - self.start_time + PRIOR_SECONDS) / (
            completed_seconds + PRIOR_SECONDS
        )
        minutes = round((self.total_seconds - completed_seconds) * time_scale / 60)
        return f"About {minutes} min left" if minutes else "Under a minute left"

    def wrap_progress(self, progress: Progress, seconds: float, title: str) -> Progress:
        """Wrap a progress callback so that it adds the remaining time to each message.

        Args:
            progress: The progress callback of the entire run.
            seconds: The prior estimate of the cell's duration.
            title: The cell's description.

        Returns:
            A callback that maps the cell's completed fraction to that of the run.
        """

        def report_progress(fraction: float, text: str) -> None:
            partial_seconds = fraction * seconds
            progress(
                (self.completed_seconds + partial_seconds) / self.total_seconds,
                f"{self.format_remaining_time(partial_seconds)}; {title}: {text}",
            )

        return report_progress
