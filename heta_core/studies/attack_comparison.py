"""Comparison of attacks at several rates (Table 1 of the HeTa paper)."""

from itertools import product
from typing import Any, ClassVar

import pandas as pd
from pydantic import Field

from heta_core.attacks.base import Attack
from heta_core.attacks.registry import ATTACKS
from heta_core.errors import SettingError
from heta_core.plotting.figure_specs import Bars, Lines, Series
from heta_core.presentation.labels import format_column_value, format_drop_title, get_attack_style
from heta_core.presentation.report_parts import ReportPart
from heta_core.spec import FloatTuple, StringTuple
from heta_core.studies.base import StudyResult
from heta_core.studies.comparison import MultiAttackStudy
from heta_core.studies.f1_drop import make_drop_series, select_transfer_rows


class AttackComparison(MultiAttackStudy):
    """Several attacks at several rates, under one threat model."""

    name: ClassVar[str] = "attacks"
    varied_columns: ClassVar[tuple[str, ...]] = ("attack", "rate")

    methods: StringTuple = Field(
        default=("heta", "fga", "rohe-attack", "g2a2c", "random-inject"),
        title="Methods",
        description="Injection attacks, or else edge attacks. Each takes the settings that it has.",
    )
    rates: FloatTuple = Field(default=(0.01, 0.02, 0.05), title="Rates", description="The budgets.")

    def build_attack_specs(self) -> dict[Any, Attack]:
        specs = {
            (method, rate): self.build_attack(method, rate=rate)
            for rate, method in product(self.rates, self.methods)
        }
        if len({spec.threat_model_class.family for spec in specs.values()}) > 1:
            raise SettingError(
                f"The methods {', '.join(self.methods)} mix injection and edge attacks, whose "
                "budgets have different units. Compare one kind."
            )
        return specs

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        """Chart the F1 drop per victim at the lowest rate, and per rate if there are several."""
        rows = select_transfer_rows(result.table, metric)
        y_title = format_drop_title(metric)
        min_rate = rows["rate"].min()
        bars = Bars(_make_series_per_attack(rows[rows["rate"] == min_rate], "victim"), y_title)
        parts = [
            ReportPart("victims", f"By victim, at {format_column_value('rate', min_rate)}", bars)
        ]
        if rows["rate"].nunique() > 1:
            series = _make_series_per_attack(rows.sort_values("rate", kind="stable"), "rate")
            parts.append(
                ReportPart("rates", "By rate, over the victims", Lines(series, "Rate", y_title))
            )
        return parts


def _make_series_per_attack(rows: pd.DataFrame, x_column: str) -> list[Series]:
    return [
        make_drop_series(
            ATTACKS[method].label,
            group_rows,
            [format_column_value(x_column, value) for value in group_rows[x_column]],
            *get_attack_style(method),
        )
        for method, group_rows in rows.groupby("attack", sort=False)
    ]
