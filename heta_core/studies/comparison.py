"""Base classes of experiments that score victim models under several attack variants."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import pandas as pd
from pydantic import ConfigDict, Field, model_validator

from heta_core.attacks.base import Attack
from heta_core.attacks.changed_settings import describe_changed_settings_by_name
from heta_core.attacks.modes import AttackMode, ModeSettings, resolve_attack_mode
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.run import Run, run_attack
from heta_core.attacks.structure.edge_gradient.spec import GradientAttack
from heta_core.errors import SettingError
from heta_core.evaluation.evaluate import score_run
from heta_core.evaluation.poisoning import get_attacked_models, validate_victims_for_mode
from heta_core.graph import Graph
from heta_core.models.batch_training import iter_trained_models
from heta_core.models.model_training import validate_models_for_graph
from heta_core.models.trained_model import ModelSpec, TrainedModel
from heta_core.ops.device import DeviceChoice, resolve_device
from heta_core.plotting.figure_specs import Bars
from heta_core.plotting.tables import Table
from heta_core.presentation.captions import append_mode, describe_f1_drop, get_table_mode
from heta_core.presentation.labels import format_column_value, format_drop_title
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import ReportPart, make_numbered_table_parts
from heta_core.progress import Progress, iter_with_progress, scale_progress
from heta_core.spec import StringTuple, get_registry_entry
from heta_core.studies.base import (
    Study,
    StudyResult,
    aggregate_over_seeds,
    describe_common_settings,
)
from heta_core.studies.f1_drop import make_drop_table, make_series_per_group, select_transfer_rows

NO_TRANSFER_TEXT = "The only victim is the attacker's own model, so nothing transfers."


class Comparison(ModeSettings, Study, ABC):
    """A multi-seed experiment that compares attack variants, and forwards settings to them."""

    model_config = ConfigDict(extra="allow")

    unsupported_settings: ClassVar[tuple[str, ...]] = ("targets", "wanted", "confidence")
    """Names of further attack settings to reject, since the whole test set is scored."""
    attack_classes: ClassVar[Collection[type[Attack]]]
    """The `Attack` subclasses that the experiment can run."""

    @model_validator(mode="after")
    def _validate_attack_settings(self) -> Self:
        if varied := set(self.varied_columns) & set(self.attack_settings):
            raise SettingError(f"The study {self.name} varies {min(varied)}, so it cannot be set.")
        if unsupported := set(self.unsupported_settings) & set(self.attack_settings):
            raise SettingError(f"The study {self.name} does not take {min(unsupported)}.")
        _ = self.attack
        return self

    @property
    def attack_settings(self) -> dict[str, Any]:
        """The settings that are not fields of this class, which are forwarded to the attacks."""
        return self.model_extra or {}

    @property
    @abstractmethod
    def attack(self) -> Attack:
        """The base attack from which the variants are derived."""

    @abstractmethod
    def build_attack_variants(self, graph: Graph) -> dict[Any, Attack]:
        """Build the attack configurations to compare on `graph`, keyed by variant.

        Args:
            graph: The clean graph.

        Returns:
            The attacks, keyed by their value, or tuple of values, in `varied_columns`.
        """

    @property
    def victim_names(self) -> tuple[str, ...]:
        return self.victims or self.attack.victims

    @property
    def attack_mode(self) -> AttackMode:
        """The mode of every variant: `mode` if set, else poisoning if an attack declares it."""
        return resolve_attack_mode(
            self.mode, (spec.default_mode for spec in self.list_base_attacks())
        )

    def get_settings(self) -> dict[str, Any]:
        return super().get_settings() | {"mode": self.attack_mode}

    def get_attack_class(self, method: str) -> type[Attack]:
        """Return the attack class registered as `method`, if this experiment supports it.

        Args:
            method: The attack's method name.

        Returns:
            The attack class.

        Raises:
            SettingError: If the study does not support `method`.
        """
        return get_registry_entry(
            "attack for this study",
            method,
            {attack_class.method: attack_class for attack_class in self.attack_classes},
        )

    def check_settings(self, graph: Graph) -> None:
        for spec in self.build_attack_variants(graph).values():
            spec.resolve_settings(graph)
        validate_models_for_graph(graph, self.victim_names)
        validate_victims_for_mode(self.victim_names, self.attack_mode)

    def build_repeat_variants(
        self, graph: Graph, repeat: int, device: DeviceChoice, progress: Progress
    ) -> dict[Any, Attack]:
        """Build the attack configurations to compare, with their seeds offset by `repeat`.

        Args:
            graph: The clean graph.
            repeat: Zero-based repeat index, which is added to the seeds.
            device: The compute device. None selects the default.
            progress: Called with the completed fraction and a status text.

        Returns:
            The attacks, keyed by their value, or tuple of values, in `varied_columns`.
        """
        return {
            value: spec.offset_seed_fields(repeat)
            for value, spec in self.build_attack_variants(graph).items()
        }

    def iter_repeat_rows(
        self, graph: Graph, repeat: int, device: DeviceChoice, progress: Progress
    ) -> Iterator[pd.DataFrame]:
        variants = self.build_repeat_variants(
            graph, repeat, device, scale_progress(progress, 0, 0.02)
        )
        mode = self.attack_mode
        attack_end, training_end = (0.8, 1) if mode == "evasion" else (0.3, 0.4)
        for (value, spec), sub_progress in iter_with_progress(
            list(variants.items()), scale_progress(progress, 0.02, 1)
        ):
            run = run_attack(graph, spec, device, scale_progress(sub_progress, 0, attack_end))
            seeds = self.get_victim_seeds(spec, repeat)
            model_specs = [ModelSpec(model=name, seed=seeds[name]) for name in self.victim_names]
            training_progress = scale_progress(sub_progress, attack_end, training_end)
            models = dict(
                iter_trained_models(graph, model_specs, resolve_device(device), training_progress)
            )
            victims = [models[model_spec] for model_spec in model_specs]
            # Retraining here can be cancelled; `compute_run_rows` then reads the cached models.
            get_attacked_models(run, victims, mode, scale_progress(sub_progress, training_end, 1))
            values = value if isinstance(value, tuple) else (value,)
            table = self.compute_run_rows(run, victims).assign(
                **dict(zip(self.varied_columns, values, strict=True))
            )
            yield table[list(dict.fromkeys([*self.varied_columns, *table.columns]))]

    def get_victim_seeds(self, spec: Attack, repeat: int) -> dict[str, int]:
        """Determine the victims' training seeds for one attack.

        Args:
            spec: The attack that the victims are scored under.
            repeat: Zero-based repeat index, which is added to the seeds.

        Returns:
            Each victim's seed, keyed by model name.
        """
        return dict.fromkeys(self.victim_names, self.victim_seed + repeat)

    def compute_run_rows(self, run: Run, victims: list[TrainedModel]) -> pd.DataFrame:
        """Compute the victims' clean and attacked F1 under one attack variant.

        Args:
            run: The attack's result.
            victims: The victims as trained on the clean graph.

        Returns:
            A row per victim with its clean and attacked F1, and the attack's `source` model or
            None. Subclasses may return
            other columns.
        """
        table = score_run(run, victims, mode=self.attack_mode)
        spec = run.spec
        return table.assign(source=spec.source if isinstance(spec, GradientAttack) else None)

    def aggregate_repeats(self, table: pd.DataFrame) -> pd.DataFrame:
        return aggregate_over_seeds(select_transfer_rows(table), list(self.varied_columns), "drop")

    def build_report(self, result: StudyResult, metric: str = "micro_f1") -> Report:
        report = super().build_report(result, metric)
        return replace(report, finding=append_mode(report.finding, get_table_mode(result.table)))

    def describe_variant(self, values: Mapping[str, Any]) -> str:
        """Format the name of an attack variant for use within a sentence.

        Args:
            values: The variant's value in each of `varied_columns`.

        Returns:
            The formatted values, in quotation marks.
        """
        return f"“{', '.join(format_column_value(*item) for item in values.items())}”"

    def format_variant_label(self, *values: Any) -> str:
        """Format the name of an attack variant for a chart's legend.

        Args:
            *values: The variant's value in each of `varied_columns`.

        Returns:
            The legend label of the variant that `values` identify.
        """
        return ", ".join(map(str, values))

    def describe_attack_settings(self) -> dict[str, str]:
        return {
            name: phrase
            for spec in self.list_base_attacks()
            for name, phrase in describe_changed_settings_by_name(spec, None).items()
            if name in self.attack_settings
        }

    def list_base_attacks(self) -> list[Attack]:
        """List the attacks that receive the forwarded settings.

        Returns:
            By default, only `attack`.
        """
        return [self.attack]

    def select_compared_rows(self, table: pd.DataFrame, metric: str) -> pd.DataFrame:
        """Select the rows over which `describe_finding` compares the variants.

        Args:
            table: The result's table.
            metric: "micro_f1" or "macro_f1".

        Returns:
            By default, the transfer rows at the lowest rate, with `drop`.
        """
        rows = select_transfer_rows(table, metric)
        return rows[rows["rate"] == rows["rate"].min()]

    def describe_finding(self, result: StudyResult, metric: str) -> str:
        """Describe the attack variants with the largest and the smallest F1 drop."""
        rows = self.select_compared_rows(result.table, metric)
        if rows.empty:
            return NO_TRANSFER_TEXT
        mean_drops = rows.groupby(list(self.varied_columns))["drop"].mean().sort_values()
        variants = mean_drops.index.to_frame().to_dict("records")
        text = (
            f"Under {self.describe_variant(variants[-1])} the victims "
            f"{describe_f1_drop(mean_drops.iloc[-1])} of {metric.replace('_f1', '-F1')} on average"
        )
        if len(variants) > 1:
            text += (
                f"; under {self.describe_variant(variants[0])} they "
                f"{describe_f1_drop(mean_drops.iloc[0])}"
            )
        return f"{text}."

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        """Chart each victim model's F1 drop under each attack configuration."""
        rows = select_transfer_rows(result.table, metric)
        labels = [
            self.format_variant_label(*values)
            for values in rows[list(self.varied_columns)].to_numpy()
        ]
        bars = Bars(make_series_per_group(rows.assign(group=labels)), format_drop_title(metric))
        return [ReportPart("variants", "By variant", bars)]

    def make_tables(self, result: StudyResult, metric: str) -> list[ReportPart]:
        return make_numbered_table_parts([self.tabulate_drops(result, metric)])

    def tabulate_drops(self, result: StudyResult, metric: str) -> Table:
        """Tabulate each victim model's F1 drop under each attack configuration.

        Args:
            result: A result of this study.
            metric: "micro_f1" or "macro_f1".

        Returns:
            A row per attack variant and a column per victim, with any published values.
        """
        note = self.describe_settings(result)
        return make_drop_table(
            result.table, list(self.varied_columns), metric, note, result.published
        )


class MultiAttackStudy(Comparison, ABC):
    """An experiment that compares attack methods, forwarding to each the settings it defines."""

    attack_classes: ClassVar[Collection[type[Attack]]] = ATTACKS.values()

    methods: StringTuple

    @property
    def method_names(self) -> tuple[str, ...]:
        """The registered name of each attack in `methods`."""
        return self.methods

    @abstractmethod
    def build_attack_specs(self) -> dict[Any, Attack]:
        """Build the attack configurations to compare, which are independent of the graph.

        Returns:
            The attacks, keyed by their value, or tuple of values, in `varied_columns`.
        """

    def build_attack_variants(self, graph: Graph) -> dict[Any, Attack]:
        return self.build_attack_specs()

    def list_base_attacks(self) -> list[Attack]:
        return list(self.build_attack_specs().values())

    @property
    def attack(self) -> Attack:
        return next(iter(self.build_attack_specs().values()))

    @property
    def victim_names(self) -> tuple[str, ...]:
        """The victims' model names. Default: the shortest of the attacks' default lists."""
        return self.victims or min(
            (spec.victims for spec in self.build_attack_specs().values()), key=len
        )

    def get_settings(self) -> dict[str, Any]:
        """Return the experiment's settings, and the attack settings that have a single value."""
        values_by_name = defaultdict(list)
        for spec in self.build_attack_specs().values():
            for name, value in spec.model_dump(exclude=set(self.varied_columns)).items():
                values_by_name[name].append(value)
        common_settings = {
            name: values[0]
            for name, values in values_by_name.items()
            if values.count(values[0]) == len(values)
        }
        return super().get_settings() | common_settings

    def get_attack_class(self, method: str) -> type[Attack]:
        """Look up any registered attack class, including user-defined ones."""
        return get_registry_entry("attack for this study", method, ATTACKS)

    def build_attack(self, method: str, **overrides: Any) -> Attack:
        """Instantiate one attack with the forwarded settings that it defines.

        Args:
            method: The attack's method name.
            **overrides: Settings that take precedence over the forwarded ones.

        Returns:
            The validated attack.

        Raises:
            SettingError: If `method` is unknown, or a setting is invalid or defined by no method.
        """
        # A setting that no method defines is passed to all, whose validation rejects it.
        known_names = {
            name
            for other_method in self.method_names
            for name in self.get_attack_class(other_method).model_fields
        }
        attack_class = self.get_attack_class(method)
        provided = self.attack_settings.items()
        return attack_class(
            **{
                name: value
                for name, value in provided
                if name in attack_class.model_fields or name not in known_names
            }
            | overrides
        )


class SingleAttackStudy(Comparison, ABC):
    """An experiment that compares the F1 drop under several configurations of one attack method.

    A victim with the source model's architecture is trained with the source model's seed, so it is
    the white-box case.
    """

    method: str | None = Field(
        default=None, title="Method", description="The attack. Default: the paper's own."
    )

    @property
    def attack(self) -> Attack:
        return self.get_attack_class(self.method or next(iter(self.attack_classes)).method)(
            **self.attack_settings
        )

    def get_settings(self) -> dict[str, Any]:
        attack_settings = self.attack.model_dump(exclude=set(self.varied_columns))
        return super().get_settings() | {"method": self.attack.method} | attack_settings

    def get_victim_seeds(self, spec: Attack, repeat: int) -> dict[str, int]:
        source_seeds = {spec.source: spec.source_seed} if isinstance(spec, GradientAttack) else {}
        return super().get_victim_seeds(spec, repeat) | source_seeds


def describe_family_settings(result: StudyResult) -> str:
    """Describe an experiment's settings, with the rate of each attack type (injection or flip).

    Args:
        result: A result whose tables show no standard deviation.

    Returns:
        The common settings, followed by each family's rate.
    """
    table = result.table
    labels = {name: attack.threat_model_class.family_label for name, attack in ATTACKS.items()}
    rates = table.groupby(table["attack"].map(labels))["rate"].first()
    rates_text = "; ".join(
        f"{label} at {format_column_value('rate', rates[label])}"
        for label in dict.fromkeys(labels.values())
        if label in rates
    )
    common_result = replace(result, table=table.drop(columns=["rate", "source"], errors="ignore"))
    return (
        f"{describe_common_settings(common_result, mention_std=False)} {rates_text.capitalize()}."
    )
