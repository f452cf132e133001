"""Base classes of studies (experiments repeated over seeds), their results and aggregation."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import pandas as pd
from pydantic import Field, field_validator

from heta_core.evaluation.flags import Flag
from heta_core.evaluation.limitations import list_score_warnings
from heta_core.graph import Graph
from heta_core.graph.graph import require_graph
from heta_core.models.registry import VICTIMS, ModelName
from heta_core.ops.device import DeviceChoice, resolve_device
from heta_core.presentation.captions import (
    describe_configured_victims,
    describe_fixed_victims,
    describe_table_threat_model,
    encode_threat_model,
)
from heta_core.presentation.labels import format_column_value
from heta_core.presentation.notebook import format_report_html
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import ReportPart, make_numbered_table_parts
from heta_core.presentation.result_tables import make_summary_table
from heta_core.progress import Progress, ignore_progress, iter_with_progress
from heta_core.spec import NonEmptyTuple, Seed, Spec
from heta_core.store.provenance import Provenance, iter_with_provenance
from heta_core.studies.splits import Splits, build_split_graphs, describe_splits

SETTING_LABELS = {name: name for name in ("flips", "relations", "features")}
SETTING_LABELS |= {"degree": "K", "origin": "adapted from"}


class VictimSettings(Spec):
    """Settings that select the victim models and their training seed."""

    victims: NonEmptyTuple[ModelName] | None = Field(
        default=None,
        title="Victims",
        description="The models to use. Default: HeTa's four for an injection, else all six.",
    )
    victim_seed: Seed = Field(
        default=0, title="Victim seed", description="Seeds the victims' training."
    )

    @field_validator("victims")
    @classmethod
    def _deduplicate_victims(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return names and tuple(dict.fromkeys(names))

    @property
    def victim_names(self) -> tuple[str, ...]:
        """The victim models' names: `victims` if set, else the default list."""
        return self.victims or VICTIMS


class Study(VictimSettings, ABC):
    """Base class of experiments that are repeated over seeds and produce a table.

    A subclass implements `iter_repeat_rows` and `aggregate_repeats`. It customizes its report by
    overriding `describe_finding`, `describe_settings`, `make_figures` or `make_tables`.
    """

    name: ClassVar[str]
    """The study's key in `STUDIES`, and its subcommand name on the command line."""
    label: ClassVar[str] = ""
    """The display name in the app's experiment selector, also stored in URLs. Default: `name`."""
    varied_columns: ClassVar[tuple[str, ...]] = ()
    """The result columns whose values identify each attack variant that is compared."""

    repeats: int = Field(
        default=1,
        ge=1,
        le=100,
        title="Repeats",
        description="Each repeat adds 1 to the seeds of the victims and the attacker.",
    )
    splits: Splits = 1

    def check_settings(self, graph: Graph) -> None:
        """Validate the experiment's settings against `graph` before any model is trained.

        Args:
            graph: The clean graph.

        Raises:
            SettingError: If the settings are infeasible on `graph`.
        """

    @abstractmethod
    def iter_repeat_rows(
        self, graph: Graph, repeat: int, device: DeviceChoice, progress: Progress
    ) -> Iterator[pd.DataFrame]:
        """Run the experiment with the seed offset `repeat`, and yield its result rows.

        Args:
            graph: The clean graph.
            repeat: Zero-based repeat index, which is added to the seeds.
            device: The compute device. None selects the default.
            progress: Called with the completed fraction and a status text.

        Yields:
            The repeat's rows, in chunks as they are computed.
        """

    @abstractmethod
    def aggregate_repeats(self, table: pd.DataFrame) -> pd.DataFrame:
        """Aggregate the experiment's result rows to summary statistics over the seeds.

        Args:
            table: The rows from `iter_repeat_rows`, with a `repeat` column.

        Returns:
            The study's summary statistics.
        """

    def get_settings(self) -> dict[str, Any]:
        """Return the experiment's configuration as a mapping from setting name to value.

        Returns:
            The value of each setting, with the default victims resolved.
        """
        return self.model_dump() | {"victims": self.victim_names}

    def iter_results(
        self, graph: Graph, device: DeviceChoice = None, progress: Progress = ignore_progress
    ) -> Iterator[StudyResult]:
        """Run the experiment once per seed, and yield the accumulated `StudyResult` objects.

        Each of `splits` gets `repeats` seeds of its own. The column `repeat` counts them all, so
        means, deviations and paired tests are over splits and seeds together.

        Args:
            graph: The clean graph.
            device: The compute device. None selects the default.
            progress: Called with the completed fraction and a status text.

        Yields:
            A result with `is_partial` set after each chunk of rows, then the complete result.

        Raises:
            SettingError: If the settings are infeasible on `graph`.
        """
        graph = require_graph(graph)
        device = resolve_device(device)
        chunks = []
        provenance: frozenset[Provenance] = frozenset()
        split_graphs = build_split_graphs(graph, self.splits)
        for split_graph in split_graphs:
            self.check_settings(split_graph)
        repeats = range(len(split_graphs) * self.repeats)
        for repeat, sub_progress in iter_with_progress(repeats, progress):
            split_index = repeat // self.repeats
            split_column = {"split": split_index} if len(split_graphs) > 1 else {}
            for chunk, chunk_provenance in iter_with_provenance(
                self.iter_repeat_rows(split_graphs[split_index], repeat, device, sub_progress)
            ):
                provenance |= chunk_provenance
                chunks.append(chunk.assign(repeat=repeat, graph=graph.title, **split_column))
                result = self.make_result(split_graphs[0], pd.concat(chunks, ignore_index=True))
                result = replace(result, provenance=provenance)
                yield replace(result, is_partial=True)
        yield result

    def make_result(self, graph: Graph, table: pd.DataFrame) -> StudyResult:
        """Wrap a DataFrame of the experiment's result rows in a `StudyResult`.

        Args:
            graph: The clean graph.
            table: The rows computed so far.

        Returns:
            The result, without provenance.
        """
        return StudyResult(self, table)

    def list_flags(self, table: pd.DataFrame) -> list[Flag]:
        """List a warning for each sanity check that the F1 scores in `table` fail.

        Args:
            table: The result's table.

        Returns:
            By default, flags for victims at chance level and for attacks that cannot affect the
            graph.
        """
        return list_score_warnings(table)

    def build_report(self, result: StudyResult, metric: str = "micro_f1") -> Report:
        """Build the summary, figures and tables that the app, the CLI and exports present.

        Args:
            result: A complete or a partial result of this study.
            metric: "micro_f1" or "macro_f1".

        Returns:
            The report, with the result's flags. It is partial if the result is.
        """
        return Report(
            self.name,
            self.describe_finding(result, metric),
            self.describe_settings(result),
            [*self.make_figures(result, metric), *self.make_tables(result, metric)],
            result.flags,
            result.is_partial,
        )

    def describe_finding(self, result: StudyResult, metric: str) -> str:
        """Format a one-sentence summary of the experiment's `result`, for its report's heading.

        Args:
            result: A result of this study.
            metric: "micro_f1" or "macro_f1".

        Returns:
            The report's heading. By default it names the study and the graph.
        """
        return (
            f"Results of the study “{self.label or self.name}” on {result.table['graph'].iloc[0]}."
        )

    def describe_settings(self, result: StudyResult) -> str:
        """Describe the graph, the seeds and the threat model of a result.

        Args:
            result: A result of this study.

        Returns:
            The report's note, which captions include.
        """
        return describe_common_settings(result)

    def describe_attack_settings(self) -> dict[str, str]:
        """Describe the non-default settings that the study forwards to its attacks.

        Returns:
            Setting name → a phrase such as "β = 3". By default, none.
        """
        return {}

    def describe_details(self, result: StudyResult) -> str:
        """Summarize the findings in `result` that its tables do not show, such as run times.

        Args:
            result: A result of this study.

        Returns:
            Text for output that has the tables but no `Report`, such as the console. Default: "".
        """
        return ""

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        """Build the figure specifications that chart an experiment's result.

        Args:
            result: A result of this study.
            metric: "micro_f1" or "macro_f1".

        Returns:
            The figures; by default, none.
        """
        return []

    def make_tables(self, result: StudyResult, metric: str) -> list[ReportPart]:
        """Build the display tables of an experiment's result.

        Args:
            result: A result of this study.
            metric: "micro_f1" or "macro_f1".

        Returns:
            The tables; by default, one that shows `result.summary`.
        """
        return make_numbered_table_parts(
            [make_summary_table(self.describe_settings(result), result.summary)]
        )


@dataclass(frozen=True, eq=False)
class StudyResult:
    """The result rows of an experiment repeated over seeds, with its settings and code versions.

    Attributes:
        spec: The study and its settings.
        table: The rows of every repeat.
        is_partial: Whether rows are missing because the study is running, was cancelled or failed.
        provenance: Provenance of the models, runs and predictions that produced the rows.
        published: A paper's scores in the columns of `table`, which tables show in brackets.
    """

    spec: Study
    table: pd.DataFrame
    is_partial: bool = field(default=False, kw_only=True)
    provenance: frozenset[Provenance] = field(default=frozenset(), kw_only=True)
    published: pd.DataFrame | None = field(default=None, kw_only=True)

    @property
    def summary(self) -> pd.DataFrame:
        """The summary statistics of `table`, aggregated over the seeds."""
        return self.spec.aggregate_repeats(self.table)

    @property
    def flags(self) -> list[Flag]:
        """Warnings from failed sanity checks, such as a victim at chance level."""
        return self.spec.list_flags(self.table)

    def build_report(self, metric: str = "micro_f1") -> Report:
        """Build the `Report` of this experiment result: its summary, figures and tables.

        Args:
            metric: "micro_f1" or "macro_f1".

        Returns:
            The report that `heta.view` returns for the study.
        """
        return self.spec.build_report(self, metric)

    def _repr_html_(self) -> str:
        return format_report_html(self.build_report())


def aggregate_over_seeds(table: pd.DataFrame, by: list[str], column: str) -> pd.DataFrame:
    """Compute a result column's mean and standard deviation over the seeds, per group.

    Args:
        table: Rows with a `repeat` column.
        by: The columns to group by.
        column: The column to aggregate. It is first averaged within each group and repeat.

    Returns:
        A row per group: the `by` columns, the mean as `column`, and `<column>_sd`.
    """
    means = table.groupby([*by, "repeat"], sort=False)[column].mean()
    aggregations = {column: "mean", f"{column}_sd": "std"}
    return means.groupby(by, sort=False).agg(**aggregations).reset_index()


def encode_threat_model_and_flags(result: StudyResult) -> dict[str, Any]:
    """Encode a result's threat model, completeness and warnings for a JSON report.

    Args:
        result: A study's result.

    Returns:
        `partial`, `flags` and, if the graph was attacked, `mode` and `reads_test_labels`.
    """
    flags = [flag._asdict() for flag in result.flags]
    return encode_threat_model(result.table) | {"partial": result.is_partial, "flags": flags}


def describe_common_settings(result: StudyResult, mention_std: bool = True) -> str:
    """Describe the graph, attack, seeds and threat model that all rows of a result share.

    Args:
        result: A study's result.
        mention_std: Whether to explain "±" if there are several repeats.

    Returns:
        The description, for use in captions.
    """
    table = result.table
    varied_columns = result.spec.varied_columns
    common_settings = {
        name: format_column_value(name, table[name].dropna().iloc[0])
        for name in table.columns.intersection(["attack", "source", "rate", *SETTING_LABELS])
        if name not in varied_columns and table[name].nunique() == 1
    }
    prefixed_columns = (("", "attack"), ("from ", "source"), ("at ", "rate"))
    phrases = [
        prefix + common_settings.pop(name)
        for prefix, name in prefixed_columns
        if name in common_settings
    ]
    constraints = [f"{SETTING_LABELS[name]}: {value}" for name, value in common_settings.items()]
    constraints += [
        phrase
        for name, phrase in result.spec.describe_attack_settings().items()
        if name not in ("rate", *table.columns)
    ]
    num_repeats = table["repeat"].nunique()
    # In a partial result, some variants have fewer repeats than others.
    has_unequal_repeats = (
        varied_columns
        and table.groupby(list(varied_columns))["repeat"].nunique().min() < num_repeats
    )
    count_text = f"up to {num_repeats}" if has_unequal_repeats else num_repeats
    seeds_text = "one seed" if num_repeats == 1 else f"mean of {count_text} seeds"
    if mention_std and num_repeats > 1:
        seeds_text += " (± standard deviation)"
    note = "; ".join([" ".join([*phrases, "on", table["graph"].iloc[0]]), *constraints, seeds_text])
    sentences = (
        describe_splits(table),
        describe_configured_victims(table),
        describe_fixed_victims(table),
        describe_table_threat_model(table),
    )
    return " ".join(filter(None, [f"{note[0].upper()}{note[1:]}.", *sentences]))
