"""The trade-off between an attack's F1 drop and anomaly detectors' AUC on its edits."""

from itertools import pairwise
from typing import Annotated, Any, ClassVar

import pandas as pd
from pydantic import Field

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.camouflage.spec import CamouflageInject
from heta_core.attacks.injection.feature_constraints import FeatureConstraintName
from heta_core.attacks.run import Run
from heta_core.evaluation.detection import (
    DETECTORS,
    FITTED_DETECTORS,
    compute_overall_auc,
    detection,
)
from heta_core.models.trained_model import TrainedModel
from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Arrows, Scatter, Series
from heta_core.plotting.tables import Column, Table, format_decimal
from heta_core.presentation.captions import describe_f1_drop, join_with_and
from heta_core.presentation.labels import (
    METRIC_LABELS,
    format_column_value,
    format_drop_title,
    format_model_label,
)
from heta_core.presentation.report_parts import ReportPart
from heta_core.presentation.result_tables import make_percent_column
from heta_core.spec import NonEmptyTuple, StringTuple
from heta_core.studies.base import StudyResult, aggregate_over_seeds
from heta_core.studies.comparison import MultiAttackStudy, describe_family_settings
from heta_core.studies.f1_drop import select_reported_rows

NO_LIMIT = "–"
DETECTOR_LABELS = {
    "features": "Feature outliers",
    "degree": "Degree",
    "agreement": "Neighbour agreement",
    "held_out": "Joint outliers (held out)",
}
# From 0 to 1, with a margin for the markers at either end.
AUC_AXIS_RANGE = (-0.03, 1.03)
AUC_NOTE = (
    "An AUC of 0.5 is chance level, and at 1 every edit is detected. No attack is fitted to the "
    "held-out detector."
)


class Detectability(MultiAttackStudy):
    """Each attack's F1 drop and the detectors' AUC, by feature constraint and stealth."""

    name: ClassVar[str] = "stealth"
    varied_columns: ClassVar[tuple[str, ...]] = ("attack", "features", "stealth")

    methods: StringTuple = Field(
        default=(
            "heta",
            "ensemble-inject",
            "camouflage-inject",
            "random-inject",
            "ea-fgsm",
            "ensemble-flip",
            "random-flip",
        ),
        title="Methods",
        description="Attacks of either kind, each at its default rate unless one is set.",
    )
    limits: NonEmptyTuple[FeatureConstraintName] = Field(
        default=("unbounded", "range", "realistic"),
        title="Feature constraints",
        description="Each injection attack runs under each constraint; camouflage-inject only "
        "under the loosest, since it always stays within the real range.",
    )
    stealth_levels: NonEmptyTuple[Annotated[float, Field(ge=0, le=1)]] = Field(
        default=(0.0, 0.4, 0.7, 1.0),
        title="Stealth levels",
        description="The values of stealth at which camouflage-inject runs, for its frontier.",
    )

    def build_attack_specs(self) -> dict[Any, Attack]:
        return {
            (method, settings.get("features", NO_LIMIT), settings.get("stealth", 0.0)): (
                self.build_attack(method, **settings)
            )
            for method in self.methods
            for settings in self._list_varied_settings(method)
        }

    def _list_varied_settings(self, method: str) -> list[dict[str, Any]]:
        """List the values of `features` and `stealth` under which one method runs."""
        if method == CamouflageInject.method:
            limit = "realistic" if set(self.limits) == {"realistic"} else "range"
            return [{"features": limit, "stealth": level} for level in sorted(self.stealth_levels)]
        if self.get_attack_class(method).threat_model_class.limits_features:
            return [{"features": limit} for limit in self.limits]
        return [{}]

    def compute_run_rows(self, run: Run, victims: list[TrainedModel]) -> pd.DataFrame:
        aucs = compute_overall_auc(detection(run, device=victims[0].device))
        return (
            super().compute_run_rows(run, victims).assign(**aucs.add_suffix("_auc"), auc=aucs.max())
        )

    def aggregate_repeats(self, table: pd.DataFrame) -> pd.DataFrame:
        by = list(self.varied_columns)
        summary = super().aggregate_repeats(table)
        for column in ("auc", *(f"{name}_auc" for name in DETECTORS)):
            summary = summary.merge(aggregate_over_seeds(table, by, column))
        return summary

    def describe_settings(self, result: StudyResult) -> str:
        return describe_family_settings(result)

    def describe_finding(self, result: StudyResult, metric: str) -> str:
        """Describe the attack with the largest F1 drop, and the least detectable effective one."""
        rows = _compute_attack_means(result.table, metric)

        def describe_attack_scores(row: pd.Series) -> str:
            return (
                f"the victims {describe_f1_drop(row['drop'])}, at an AUC of "
                f"{format_decimal(row['auc'])}"
            )

        strongest = rows.loc[rows["drop"].idxmax()]
        strong_rows = rows[rows["drop"] >= strongest["drop"] - abs(strongest["drop"]) / 2]
        least_detectable = strong_rows.sort_values("auc").iloc[0]
        summary = (
            f"“{strongest['name']}” causes the largest drop: {describe_attack_scores(strongest)}."
        )
        if least_detectable["auc"] < strongest["auc"] - 0.005:
            summary += (
                f" With at least half that drop, “{least_detectable['name']}” is the least "
                f"detectable: {describe_attack_scores(least_detectable)}."
            )
        frontier = rows[rows["attack"] == CamouflageInject.method]
        if len(frontier):
            last = frontier.iloc[-1]
            summary += (
                f" At stealth {last['stealth']:g}, {describe_attack_scores(last)}, or "
                f"{format_decimal(last['fitted_auc'])} without the held-out detector."
            )
        return summary

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        rows = _compute_attack_means(result.table, metric)
        # Color encodes the attack, and the marker encodes the feature constraint.
        rows = rows.assign(
            drop=100 * rows["drop"],
            color_index=pd.factorize(rows["attack"])[0],
            marker_index=pd.factorize(rows["features"])[0],
        )
        # The frontier is drawn a second time, as the attacker sees it.
        frontier = rows[rows["attack"] == CamouflageInject.method]
        fitted_frontier = frontier.assign(
            auc=frontier["fitted_auc"],
            label=f"{CamouflageInject.label}, without the held-out detector",
            name=frontier["name"] + ", without the held-out detector",
            marker_index=frontier["marker_index"] + 1,
        )
        series = []
        names = []
        segments: list[list[float]] = []
        segment_names: list[str] = []
        for (label, color_index, marker_index), points in pd.concat(
            [rows, fitted_frontier]
        ).groupby(["label", "color_index", "marker_index"], sort=False):
            color = palette.get_category_color(color_index)
            series.append(
                Series(label, list(points["auc"]), list(points["drop"]), color, int(marker_index))
            )
            names.append(list(points["name"]))
            coordinates = points[["auc", "drop"]].to_numpy().tolist()
            segments += [[*start, *end] for start, end in pairwise(coordinates)]
            segment_names += names[-1][1:]
        arrows = Arrows("Frontier over stealth", segments, segment_names, palette.ATTACK, 1.0, 0.6)
        chart = Scatter(
            series,
            names,
            "Best detector's AUC",
            format_drop_title(metric),
            arrows=[arrows] if segments else [],
            x_range=AUC_AXIS_RANGE,
        )
        return [ReportPart("trade-off", "Damage against detectability", chart)]

    def make_tables(self, result: StudyResult, metric: str) -> list[ReportPart]:
        rows = _compute_attack_means(result.table, metric)
        columns = [
            Column("Attack", list(rows["name"])),
            make_percent_column("Drop (points)", rows["drop"]),
            *(
                Column(label, list(rows[f"{name}_auc"]), format_decimal)
                for name, label in DETECTOR_LABELS.items()
            ),
            Column("Best", list(rows["auc"]), format_decimal),
        ]
        victims = join_with_and(list(map(format_model_label, self.victim_names)))
        caption = (
            f"Mean {METRIC_LABELS[metric]} drop of {victims}, and each AUC. {AUC_NOTE} "
            f"{self.describe_settings(result)}"
        )
        return [ReportPart("attacks", "By attack", Table(caption, columns))]


def _compute_attack_means(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Average the drop and the AUCs per variant; add its series' `label` and its own `name`."""
    auc_columns = [*(f"{name}_auc" for name in DETECTORS), "auc"]
    groups = select_reported_rows(table, metric).groupby(
        list(Detectability.varied_columns), sort=False
    )
    rows = groups[["drop", *auc_columns]].mean().reset_index()
    rows["fitted_auc"] = rows[[f"{name}_auc" for name in FITTED_DETECTORS]].max(axis=1)
    labels = rows["attack"].map(lambda method: format_column_value("attack", method))
    rows["label"] = labels + (", " + rows["features"]).mask(rows["features"] == NO_LIMIT, "")
    levels = rows["stealth"].map(", stealth {:g}".format)
    rows["name"] = rows["label"] + levels.where(rows["attack"] == CamouflageInject.method, "")
    return rows
