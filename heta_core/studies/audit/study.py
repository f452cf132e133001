"""The robustness audit: several attacks on each model, over budgets and seeds."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
from pydantic import Field

from heta_core.attacks.base import Attack
from heta_core.attacks.registry import FLIP_ATTACKS, make_random_baseline
from heta_core.attacks.run import run_attack
from heta_core.attacks.structure.base import count_possible_flips
from heta_core.attacks.structure.ensemble.spec import EnsembleFlip
from heta_core.attacks.threat_model import FlipThreatModel, InjectionThreatModel
from heta_core.errors import SettingError
from heta_core.evaluation.certificate import certify, compute_certified_columns
from heta_core.evaluation.chance import emit_check_warnings
from heta_core.evaluation.masked_gradient import describe_masked_gradient
from heta_core.evaluation.victims import Victims, is_edge_independent, train_victims
from heta_core.evaluation.white_box import (
    build_poisoning_attacks,
    build_white_box_attacks,
    list_feature_constraint_variants,
)
from heta_core.explain.replay import Replay
from heta_core.graph import Graph
from heta_core.ops.device import DeviceChoice
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import Attachment, ReportPart
from heta_core.progress import Progress, ignore_progress, iter_with_progress, scale_progress
from heta_core.spec import FloatTuple, StringTuple
from heta_core.studies.audit.presentation import (
    make_audit_figures,
    make_audit_tables,
    summarize_worst_cases,
)
from heta_core.studies.audit.report import AuditReport
from heta_core.studies.audit.worst_case import compute_worst_cases
from heta_core.studies.base import Study, StudyResult, describe_common_settings
from heta_core.studies.comparison import MultiAttackStudy
from heta_core.studies.graph_free_baseline import compute_graph_free_columns


class Audit(MultiAttackStudy):
    """The worst case for each model, its weakest relations and its most vulnerable nodes."""

    name: ClassVar[str] = "audit"
    varied_columns: ClassVar[tuple[str, ...]] = ("attack", "rate")
    unsupported_settings: ClassVar[tuple[str, ...]] = (
        "relations",
        *MultiAttackStudy.unsupported_settings,
    )

    repeats: int = Field(
        default=2,
        ge=1,
        le=100,
        title="Repeats",
        description=Study.model_fields["repeats"].description,
    )
    methods: StringTuple = Field(
        default=("ensemble-inject", "heta", "ensemble-flip", "relaxed-flip", "fgsm"),
        title="Methods",
        description="The transferred attacks. Each kind also gets random edits, and a white-box "
        "attack on each victim. Under poisoning, flips also get meta-flip.",
    )
    injection_rates: FloatTuple = Field(
        default=(0.01, 0.02), title="Injection rates", description="The budgets in nodes."
    )
    flip_rates: FloatTuple = Field(
        default=(0.01, 0.05), title="Flip rates", description="The budgets in edges."
    )

    def build_attack_specs(self) -> dict[Any, Attack]:
        rates_by_family = {
            FlipThreatModel.family: self.flip_rates,
            InjectionThreatModel.family: self.injection_rates,
        }
        return {
            (method, rate): self.build_attack(method, rate=rate)
            for method in self.methods
            for rate in sorted(
                rates_by_family[self.get_attack_class(method).threat_model_class.family]
            )
        }

    def list_scheduled_attacks(
        self, graph: Graph, repeat: int
    ) -> list[tuple[Attack, tuple[str, ...], str | None]]:
        """List the attacks that the robustness audit runs with one seed offset.

        Args:
            graph: The clean graph.
            repeat: Zero-based repeat index, which is added to the seeds.

        Returns:
            Tuples of an attack, the names of the victims that it is scored on, and the relation
            that it is restricted to, or None.
        """
        seed = self.victim_seed + repeat
        specs = list(self.build_attack_specs().values())
        specs += [
            poisoning_spec
            for spec in specs
            for poisoning_spec in build_poisoning_attacks(spec, self.attack_mode)
            if poisoning_spec.method not in self.methods
        ]
        specs = [spec.offset_seed_fields(repeat) for spec in specs]
        budget_specs = list(
            {(spec.threat_model_class.family, spec.rate): spec for spec in specs}.values()
        )
        shared_specs = {
            repr(variant): variant
            for spec in [*map(make_random_baseline, budget_specs), *specs]
            for variant in list_feature_constraint_variants(spec, graph)
        }
        trials: list[tuple[Attack, tuple[str, ...], str | None]]
        trials = [(spec, self.victim_names, None) for spec in shared_specs.values()]
        for reference_spec, victim in product(budget_specs, self.victim_names):
            trials += [
                (spec, (victim,), None)
                for spec in build_white_box_attacks(reference_spec, graph, victim, seed)
            ]
        # Only the first repeat ranks the relations: it costs one attack per relation and victim.
        should_rank_relations = not repeat and any(
            method in FLIP_ATTACKS for method in self.methods
        )
        for name, victim in product(
            graph.edges if should_rank_relations else (), self.victim_names
        ):
            if relation_spec := self._build_single_relation_attack(graph, name):
                trials.append(
                    (
                        build_white_box_attacks(relation_spec, graph, victim, seed)[0],
                        (victim,),
                        name,
                    )
                )
        return trials

    def _build_single_relation_attack(self, graph: Graph, relation: str) -> Attack | None:
        """Build an edge attack on one relation, or return None if it could flip no edge.

        Its budget is half the number of test nodes, capped by the largest flip rate and by the
        relation's possible flips. A much smaller or larger budget would not separate the relations:
        every flip would misclassify one node, or all nodes would be misclassified.
        """
        rate = max(self.flip_rates)
        labels = self.attack.labels
        spec = EnsembleFlip(rate=rate, relations=(relation,), labels=labels)
        budget = spec.compute_budget(graph.num_edges)
        num_flips = min(
            budget, -(-len(graph.split.test) // 2), count_possible_flips(graph, relation)
        )
        if not num_flips:
            return None
        return (
            spec
            if num_flips == budget
            else spec.replace_settings(rate=(num_flips + 0.5) / graph.num_edges)
        )

    def iter_repeat_rows(
        self, graph: Graph, repeat: int, device: DeviceChoice, progress: Progress
    ) -> Iterator[pd.DataFrame]:
        seed = self.victim_seed + repeat
        training_progress = scale_progress(progress, 0, 0.1)
        trained_models = train_victims(graph, self.victim_names, seed, device, training_progress)
        models = dict(zip(self.victim_names, trained_models, strict=True))
        baseline = compute_graph_free_columns(
            graph, seed, device, scale_progress(progress, 0.1, 0.1)
        )
        mode = self.attack_mode
        certified_scores = pd.DataFrame(
            compute_certified_columns(trained_models, graph, mode), index=list(models)
        )
        # Retraining voids a certificate.
        certified_masks = {
            name: certify(model, graph).certified_mask[graph.split.test] & (mode == "evasion")
            for name, model in models.items()
        }
        trials = self.list_scheduled_attacks(graph, repeat)
        attack_end = 1 if mode == "evasion" else 0.5
        for (spec, names, relation), sub_progress in iter_with_progress(
            trials, scale_progress(progress, 0.1, 1)
        ):
            victims = [models[name] for name in names]
            try:
                run = run_attack(graph, spec, device, scale_progress(sub_progress, 0, attack_end))
                replay = Replay.from_run(
                    run, victims, progress=scale_progress(sub_progress, attack_end, 1), mode=mode
                )
                table = replay.compute_scores()
            except SettingError as error:
                raise SettingError(
                    f"{spec.label} on {', '.join(names)}: {error} To audit without this kind of "
                    "attack, name other methods."
                ) from error
            clean_predictions, attacked_predictions = (
                np.argmax([probabilities[name][graph.split.test] for name in names], axis=2)
                for probabilities in (replay.clean_probabilities, replay.attacked_probabilities)
            )
            is_changed = clean_predictions != attacked_predictions
            black_box_access = (
                "random" if make_random_baseline(spec).method == spec.method else "transferred"
            )
            yield table.join(certified_scores, on="victim").assign(
                kind=spec.threat_model_class.family,
                access=np.where(table["white_box"], "white-box", black_box_access),
                only=relation,
                ignores_edges=list(map(is_edge_independent, victims)),
                masked_gradient=list(map(describe_masked_gradient, victims)),
                changed_predictions=is_changed.sum(axis=1),
                changed_certified=(is_changed & [certified_masks[name] for name in names]).sum(1),
                fell=[
                    np.flatnonzero(replay.newly_misclassified_mask[name]).tolist() for name in names
                ],
                **baseline,
            )

    def make_result(self, graph: Graph, table: pd.DataFrame) -> AuditReport:
        return AuditReport(self, table, graph)

    def aggregate_repeats(self, table: pd.DataFrame) -> pd.DataFrame:
        return compute_worst_cases(table)

    def build_report(self, result: StudyResult, metric: str = "micro_f1") -> Report:
        """Build the report, with HTML and JSON exports and the warnings that invalidate a score."""
        audit_report = cast(AuditReport, result)
        report = super().build_report(result, metric)
        files = [
            ReportPart(
                "html", "Report", Attachment("html", lambda: audit_report.to_html(metric).encode())
            ),
            ReportPart(
                "json", "Results", Attachment("json", lambda: audit_report.to_json().encode())
            ),
        ]
        # Advisory flags are in the table of flags, and would only lengthen every caption.
        return replace(report, parts=[*report.parts, *files], flags=audit_report.blocking_flags)

    def describe_settings(self, result: StudyResult) -> str:
        table = result.table.drop(columns="flips", errors="ignore")
        if "features" in table:
            # The first row has the threat model's feature constraint; later rows may be stricter.
            table = table.assign(features=table["features"].dropna().iloc[0])
        return describe_common_settings(StudyResult(self, table))

    def describe_finding(self, result: StudyResult, metric: str) -> str:
        num_blocking_flags = len(cast(AuditReport, result).blocking_flags)
        return summarize_worst_cases(result.table, metric, num_blocking_flags)

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        return make_audit_figures(result.table, metric)

    def make_tables(self, result: StudyResult, metric: str) -> list[ReportPart]:
        return make_audit_tables(cast(AuditReport, result), metric, self.describe_settings(result))


def audit(
    graph: Graph,
    victims: Victims | None = None,
    *,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
    **settings: Any,
) -> AuditReport:
    """Find each victim's worst-case score over attacks, budgets and seeds.

    Attacks on built-in models are cached, so an interrupted audit resumes.

    Args:
        graph: The clean graph.
        victims: Model names, or models that `heta.victim` returned. `None` selects the defaults.
        device: The compute device. `None` selects one automatically.
        progress: Callback that receives the completed fraction and a status message.
        **settings: Settings of the `audit` study, such as `methods`, `flip_rates` and `mode`.

    Returns:
        The audit's report.

    Raises:
        SettingError: If a setting is invalid.
    """
    settings["victims"] = victims
    *_, result = Audit(**settings).iter_results(graph, device, progress)
    emit_check_warnings(result.flags)
    return cast(AuditReport, result)
