"""Dataclasses that describe a paper to reproduce and the settings of its experiments."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from heta_core.ops.device import DeviceChoice
from heta_core.plotting.figure_specs import Figure
from heta_core.plotting.tables import Table
from heta_core.reproduction.claims import Claim, TablesByExperiment
from heta_core.studies.base import Study, StudyResult

CaptionedFigures = dict[str, tuple[Figure, str]]
"""(figure, caption) pairs by title, for figures that are not built from a result table."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """One of a paper's experiments: a `Study` class with fixed settings, run on several graphs.

    Attributes:
        name: The key of its result table.
        title: The experiment's heading in the report.
        study_class: The study to run.
        graphs: The names of the graphs.
        seconds: Prior estimate of the duration for one graph and one seed.
        settings: The study's settings.
        quick: Overrides of the settings in a quick run. `None` skips the experiment in such a run.
        settings_by_graph: Overrides of the settings, by graph name.
        published: Loads the paper's corresponding table, if there is one.
    """

    name: str
    title: str
    study_class: type[Study]
    graphs: tuple[str, ...]
    seconds: float
    settings: Mapping[str, Any] = field(default_factory=dict)
    quick: Mapping[str, Any] | None = field(default_factory=dict)
    settings_by_graph: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    published: Callable[[], pd.DataFrame] | None = None

    def make_study(self, graph: str, quick: bool) -> Study:
        """Instantiate `study_class` with the experiment's settings for one graph.

        Args:
            graph: The graph's name.
            quick: Whether to apply the overrides of a quick run.

        Returns:
            An instance of `study_class`, with the overrides applied to `settings`.
        """
        quick_settings = (self.quick or {}) if quick else {}
        return self.study_class(
            **{**self.settings, **self.settings_by_graph.get(graph, {}), **quick_settings}
        )

    def iter_graph_results(
        self, table: pd.DataFrame, quick: bool
    ) -> Iterator[tuple[str, StudyResult]]:
        """Split the experiment's result table by graph.

        Args:
            table: The rows of all graphs and seeds.
            quick: Whether the rows come from a quick run.

        Yields:
            Each graph's name and its study result.
        """
        for graph, rows in table.groupby("graph", sort=False):
            yield graph, StudyResult(self.make_study(graph, quick), rows.reset_index(drop=True))


@dataclass(frozen=True, eq=False, repr=False)
class Paper:
    """A paper to reproduce: its experiments, and the published findings that they test.

    Attributes:
        name: The key in the registry and on the command line.
        title: The short title.
        citation: The full reference.
        experiments: The experiments to run.
        claims: The claims to test.
        departures: The differences between our experiments and the paper's.
        build_summary_tables: Builds the summary tables, by title, from the result tables.
        build_extra_figures: Builds the figures that do not come from a result table.
    """

    name: str
    title: str
    citation: str
    experiments: tuple[Experiment, ...]
    claims: tuple[Claim, ...]
    departures: tuple[str, ...]
    build_summary_tables: Callable[[TablesByExperiment], dict[str, Table]]
    build_extra_figures: Callable[[DeviceChoice], CaptionedFigures] = lambda device: {}

    def __repr__(self) -> str:
        return f"<Paper {self.name}>"

    def get_experiment(self, name: str) -> Experiment:
        """Return the element of `experiments` that has the specified `name`.

        Args:
            name: The name of one of `experiments`.

        Returns:
            The entry of `experiments` whose name is `name`.
        """
        return next(experiment for experiment in self.experiments if experiment.name == name)
