"""The study that runs the attacks of a paper's results table on one or several graphs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import pandas as pd
from pydantic import BeforeValidator, Field

from heta_core.attacks.base import Attack
from heta_core.attacks.changed_settings import describe_setting
from heta_core.attacks.run import Run
from heta_core.data.catalog import CATALOG
from heta_core.data.load import load_graph
from heta_core.data.user_graphs import find_user_graph_key
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.graph.graph import require_graph
from heta_core.models.registry import MODELS, ModelName, is_pretrained_model, strip_defences
from heta_core.models.trained_model import TrainedModel
from heta_core.ops.device import DeviceChoice
from heta_core.presentation.captions import describe_f1_drop
from heta_core.presentation.labels import METRIC_LABELS, format_column_value
from heta_core.presentation.report_parts import ReportPart
from heta_core.progress import Progress, ignore_progress, iter_with_progress, scale_progress
from heta_core.spec import FloatTuple, NonEmptyTuple, Seed, StringTuple, parse_list_setting
from heta_core.studies.base import Study, StudyResult, aggregate_over_seeds
from heta_core.studies.comparison import MultiAttackStudy
from heta_core.studies.f1_drop import select_reported_rows
from heta_core.studies.paired_tests import MIN_SEEDS
from heta_core.studies.results_table.caption import describe_experiment
from heta_core.studies.results_table.table import LayoutName, make_results_table

ENTRY_KEYS = ("method", "label", "rate")
"""The keys of an entry of `methods` that are not passed to its attack as they are."""


def _parse_method_entries(value: object) -> object:
    """Convert the setting `methods` to a list of names and dictionaries."""
    entries = parse_list_setting(value)
    if isinstance(entries, Mapping) or not isinstance(entries, Sequence):
        entries = [entries]
    for entry in entries:
        method = entry.get("method") if isinstance(entry, dict) else entry
        if not isinstance(method, str):
            raise SettingError(
                "Each of methods must be an attack's name, or a dictionary with that name under "
                f"'method', but one has the type {type(entry).__name__} and no such name."
            )
    return entries


MethodEntries = Annotated[tuple[str | dict[str, Any], ...], BeforeValidator(_parse_method_entries)]


class ResultsTable(MultiAttackStudy):
    """A paper's results table: graphs × victims × attacks × budgets, with paired t-tests."""

    name: ClassVar[str] = "results-table"
    varied_columns: ClassVar[tuple[str, ...]] = ("variant", "source_group", "rate")

    repeats: int = Field(
        default=MIN_SEEDS,
        ge=1,
        le=100,
        title="Repeats",
        description=f"The number of seeds. The t-tests need at least {MIN_SEEDS}.",
    )
    methods: MethodEntries = Field(  # type: ignore[assignment]
        default=("random-inject", "heta", "random-flip", "ea-fgsm"),
        min_length=1,
        title="Methods",
        description="Injections and edge attacks. Each is a name or, with settings of its own, as "
        '{"method": "heta", "beta": 3, "label": "Ours"}.',
    )
    rates: FloatTuple = Field(default=(0.01, 0.02, 0.05), title="Rates", description="The budgets.")
    sources: NonEmptyTuple[ModelName] | None = Field(
        default=None,
        title="Sources",
        description="A block of rows for each of these source models, for the attacks that have "
        "one. A victim that is also a source is attacked white-box in its block.",
    )
    graphs: StringTuple | None = Field(
        default=None, title="Further graphs", description="Datasets or saved graphs, by name."
    )
    split_seed: Seed = Field(
        default=0, title="Split seed", description="Seeds the splits of graphs given by name."
    )
    layout: LayoutName = Field(
        default="heta",
        title="Layout",
        description="heta: a column per budget, as in HeTa's Table 1. edge-attention: a column per "
        "victim, as in that paper's Table 2.",
    )
    both_metrics: bool = Field(
        default=False, title="Both scores", description="Show macro-F1 beside micro-F1."
    )

    @property
    def method_entries(self) -> list[dict[str, Any]]:
        """The entries of `methods`, each as a dictionary."""
        return [{"method": entry} if isinstance(entry, str) else entry for entry in self.methods]

    @property
    def method_names(self) -> tuple[str, ...]:
        return tuple(entry["method"] for entry in self.method_entries)

    def build_attack_specs(self) -> dict[Any, Attack]:
        specs: dict[Any, Attack] = {}
        for source, entry in self._list_source_entries():
            settings = self._get_source_settings(source, entry) | self._get_own_settings(entry)
            for rate in parse_list_setting(entry.get("rate")) or self.rates:  # type: ignore[attr-defined]
                spec = self.build_attack(entry["method"], **settings, rate=rate)
                label = self._format_entry_label(entry)
                if specs.setdefault((label, source, spec.rate), spec) != spec:
                    raise SettingError(f"Two different entries of methods are labeled {label!r}.")
        return specs

    def _list_source_entries(self) -> list[tuple[str, dict[str, Any]]]:
        """Pair each entry with each of `sources`, or with "" if its family has no source model.

        A baseline without a source model is repeated in every block, to be compared there.
        """
        entries = self.method_entries
        if self.sources is None:
            return [("", entry) for entry in entries]
        if "source" in self.attack_settings or any("source" in entry for entry in entries):
            raise SettingError("Set either sources or source, not both.")
        attack_classes = [self.get_attack_class(name) for name in self.method_names]
        families = [attack_class.threat_model_class.family for attack_class in attack_classes]
        source_families = {
            family
            for family, attack_class in zip(families, attack_classes, strict=True)
            if "source" in attack_class.model_fields
        }
        if not source_families:
            raise SettingError(
                f"sources is set, but none of {', '.join(self.method_names)} has a source model."
            )
        return [
            (source, entry)
            for entry, family in zip(entries, families, strict=True)
            for source in (self.sources if family in source_families else [""])
        ]

    def _get_source_settings(self, source: str, entry: dict[str, Any]) -> dict[str, Any]:
        """Return the settings that make the victim named `source` the attack's source model."""
        fields = self.get_attack_class(entry["method"]).model_fields
        if not source or "source" not in fields:
            return {}
        seed = self.attack_settings.get("source_seed", self.victim_seed)
        return {"source": source} | ({"source_seed": seed} if "source_seed" in fields else {})

    def _get_own_settings(self, entry: dict[str, Any]) -> dict[str, Any]:
        if unsupported := set(self.unsupported_settings) & set(entry):
            raise SettingError(f"The study {self.name} does not take {min(unsupported)}.")
        return {name: value for name, value in entry.items() if name not in ENTRY_KEYS}

    def _describe_own_settings(self, entry: dict[str, Any]) -> str:
        settings = self._get_own_settings(entry)
        spec = self.build_attack(entry["method"], **settings)
        values = spec.model_dump(mode="json", include=set(settings))
        return "; ".join(describe_setting(type(spec), *item) for item in values.items())

    def _format_entry_label(self, entry: dict[str, Any]) -> str:
        if entry.get("label"):
            return str(entry["label"])
        label = self.get_attack_class(entry["method"]).label
        settings_text = self._describe_own_settings(entry)
        return f"{label} ({settings_text})" if settings_text else label

    def iter_results(
        self,
        graph: Graph | Sequence[Graph | str],
        device: DeviceChoice = None,
        progress: Progress = ignore_progress,
    ) -> Iterator[StudyResult]:
        """Run the attacks on each graph, and yield the accumulated results.

        Args:
            graph: The clean graph, or a list of graphs and names. Those in `graphs` follow.
            device: The compute device. None selects the default.
            progress: Called with the completed fraction and a status text.

        Yields:
            A result with `is_partial` set after each attack, then the complete result.

        Raises:
            SettingError: If the settings are infeasible on any graph, before an attack runs.
        """
        graphs = self._load_graphs(graph, scale_progress(progress, 0, 0.01))
        studies = [(each, self._select_victims(each, graphs)) for each in graphs]
        for each, study in studies:
            study.check_settings(each)
        result = StudyResult(self, pd.DataFrame())
        for (each, study), sub_progress in iter_with_progress(
            studies, scale_progress(progress, 0.01, 1)
        ):
            finished = result
            for latest in Study.iter_results(study, each, device, sub_progress):
                table = pd.concat([finished.table, latest.table], ignore_index=True)
                provenance = finished.provenance | latest.provenance
                result = replace(finished, table=table, provenance=provenance)
                if latest.is_partial:
                    yield replace(result, is_partial=True)
        yield result

    def _load_graphs(
        self, subject: Graph | Sequence[Graph | str], progress: Progress
    ) -> list[Graph]:
        """Load the distinct graphs of `subject` and `graphs`."""
        subjects = subject if isinstance(subject, list | tuple) else [subject]
        graphs_by_title: dict[str, Graph] = {}
        for item, sub_progress in iter_with_progress([*subjects, *(self.graphs or ())], progress):
            if isinstance(item, str):
                # The settings may come from a URL, which must not name a path on the server.
                if item.lower() not in CATALOG and not find_user_graph_key(item):
                    raise SettingError(
                        f"There is no dataset or saved graph {item!r}. Choose from: "
                        f"{', '.join(CATALOG)}, or save yours with `heta add`."
                    )
                item = load_graph(item, split_seed=self.split_seed, progress=sub_progress)
            graph = require_graph(item)
            if graphs_by_title.setdefault(graph.title, graph).digest != graph.digest:
                raise SettingError(f"Two different graphs are called {graph.title}.")
        if not graphs_by_title:
            raise SettingError("The list of graphs is empty.")
        return list(graphs_by_title.values())

    def _select_victims(self, graph: Graph, graphs: list[Graph]) -> ResultsTable:
        """Copy the study without the pretrained victims that belong to another of `graphs`."""
        other_digests = {other.copy_without_test_labels().digest for other in graphs}
        other_digests.remove(graph.copy_without_test_labels().digest)
        victims = tuple(
            name
            for name in self.victim_names
            if not is_pretrained_model(name)
            or MODELS[strip_defences(name)].implementation.graph.digest not in other_digests
        )
        if not victims:
            raise SettingError(f"None of the victims was trained on {graph.title}.")
        return self.model_copy(update={"victims": victims})

    def compute_run_rows(self, run: Run, victims: list[TrainedModel]) -> pd.DataFrame:
        family_label = run.spec.threat_model_class.family_label
        return super().compute_run_rows(run, victims).assign(family=family_label)

    def aggregate_repeats(self, table: pd.DataFrame) -> pd.DataFrame:
        keys = ["graph", *self.varied_columns]
        return aggregate_over_seeds(select_reported_rows(table), keys, "drop")

    def describe_finding(self, result: StudyResult, metric: str) -> str:
        rows = select_reported_rows(result.table, metric)
        drops = rows.groupby(["variant", "rate"])["drop"].mean()
        variant, rate = drops.idxmax()
        return (
            f"{variant} at {format_column_value('rate', rate)} causes the largest drop: the "
            f"victims {describe_f1_drop(drops.max())} of {metric.replace('_f1', '-F1')} on average."
        )

    def describe_settings(self, result: StudyResult) -> str:
        phrases = list(self.describe_attack_settings().values())
        phrases += [
            f"{entry['label']} has {settings_text}"
            for entry in self.method_entries
            if entry.get("label") and (settings_text := self._describe_own_settings(entry))
        ]
        return describe_experiment(result.table, phrases)

    def list_base_attacks(self) -> list[Attack]:
        return [self.build_attack(name) for name in self.method_names]

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        return []

    def make_tables(self, result: StudyResult, metric: str) -> list[ReportPart]:
        metrics = sorted(METRIC_LABELS) if self.both_metrics else [metric]
        note = self.describe_settings(result)
        table = make_results_table(result.table, self.layout, metrics, note)
        return [ReportPart("results", "Results table", table)]
