"""The F1 drop as a function of a relation's weight μ, or of any two numeric attack settings."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Annotated, Any, ClassVar, Self, cast

import pandas as pd
from pydantic import Field, model_validator

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.loop import load_learned_mu
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import ATTACKS
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.ops.device import DeviceChoice, resolve_device
from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Heatmap, Lines
from heta_core.plotting.tables import MISSING, Column, Table
from heta_core.presentation.labels import format_drop_title
from heta_core.presentation.report_parts import ReportPart
from heta_core.progress import Progress
from heta_core.spec import FloatTuple, NonEmptyTuple
from heta_core.studies.base import StudyResult, aggregate_over_seeds, describe_common_settings
from heta_core.studies.comparison import SingleAttackStudy
from heta_core.studies.f1_drop import make_drop_series, select_reported_rows
from heta_core.studies.setting_axes import (
    MU_AXIS_PREFIX,
    MU_VALUES,
    SettingAxis,
    get_relation_weights,
    set_relation_weights,
)

MAX_AXIS_VALUES = 50
AxisValues = Annotated[FloatTuple, Field(max_length=MAX_AXIS_VALUES)]
Point = Mapping[SettingAxis, float]


class ResponseStudy(SingleAttackStudy, ABC):
    """Base class of studies that run one attack at several points of its numeric settings."""

    @abstractmethod
    def list_points(self, graph: Graph) -> dict[tuple[Any, ...], Point]:
        """List the points at which the attack is run.

        Args:
            graph: The clean graph.

        Returns:
            Each point's value per axis, keyed by its values in `varied_columns`.
        """

    def build_attack_variants(self, graph: Graph) -> dict[Any, Attack]:
        """Build the attacks with equal weights in place of the learned μ, which needs training."""
        return self._build_point_attacks(graph, 0, lambda spec: [1.0] * len(graph.edges))

    def build_repeat_variants(
        self, graph: Graph, repeat: int, device: DeviceChoice, progress: Progress
    ) -> dict[Any, Attack]:
        device_name = str(resolve_device(device))
        return self._build_point_attacks(
            graph, repeat, lambda spec: load_learned_mu(spec, graph, device_name, progress)
        )

    def _build_point_attacks(
        self, graph: Graph, repeat: int, get_learned_mu: Callable[[Heta], Sequence[float]]
    ) -> dict[Any, Attack]:
        attacks = {}
        for key, point in self.list_points(graph).items():
            settings = {axis.name: value for axis, value in point.items() if not axis.relation}
            spec = self.attack.replace_settings(**settings).offset_seed_fields(repeat)
            fixed_weights = {
                graph.schema.get_relation(axis.relation).name: value
                for axis, value in point.items()
                if axis.relation
            }
            if fixed_weights:
                weights = get_relation_weights(cast(Heta, spec), graph, get_learned_mu)
                spec = spec.replace_settings(mu=set_relation_weights(weights, fixed_weights))
            attacks[key] = spec
        return attacks

    def _describe_other_weights(self) -> str:
        origin = "learned" if cast(Heta, self.attack).mu is None else "given"
        return f"The other relations keep the proportions of their {origin} weights."


class MuResponse(ResponseStudy):
    """HeTa's F1 drop as one relation's weight μ varies, and the others keep their proportions."""

    name: ClassVar[str] = "mu"
    label: ClassVar[str] = "HeTa: relation weight μ"
    varied_columns: ClassVar[tuple[str, ...]] = ("relation", "weight")
    attack_classes: ClassVar[tuple[type[Attack], ...]] = (Heta,)

    relation: str | None = Field(
        default=None,
        min_length=1,
        title="Relation",
        description="The relation whose weight varies. Default: each relation, one curve each.",
    )
    values: NonEmptyTuple[Annotated[float, Field(ge=0, le=1)]] = Field(
        default=MU_VALUES, title="Values", description="The weights to try, from 0 to 1."
    )

    def list_points(self, graph: Graph) -> dict[tuple[Any, ...], Point]:
        relations = (
            [graph.schema.get_relation(self.relation).name]
            if self.relation
            else list(
                get_relation_weights(
                    cast(Heta, self.attack), graph, lambda spec: [1.0] * len(graph.edges)
                )
            )
        )
        return {
            (relation, weight): {SettingAxis(Heta, MU_AXIS_PREFIX + relation): weight}
            for relation, weight in product(relations, sorted(self.values))
        }

    def iter_repeat_rows(
        self, graph: Graph, repeat: int, device: DeviceChoice, progress: Progress
    ) -> Iterator[pd.DataFrame]:
        """Add `relation_index`, the relation's index in the schema, which selects its color."""
        for rows in super().iter_repeat_rows(graph, repeat, device, progress):
            yield rows.assign(
                relation_index=rows["relation"].map(graph.schema.relation_names.index)
            )

    def describe_variant(self, values: Mapping[str, Any]) -> str:
        return f"μ({values['relation']}) = {values['weight']:g}"

    def describe_settings(self, result: StudyResult) -> str:
        return f"{describe_common_settings(result)} {self._describe_other_weights()}"

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        """Chart the victims' mean F1 drop against the weight, with one line per relation."""
        rows_by_relation = select_reported_rows(result.table, metric).groupby(
            ["relation_index", "relation"]
        )
        series = [
            make_drop_series(name, rows, rows["weight"], palette.get_category_color(index), index)
            for (index, name), rows in rows_by_relation
        ]
        lines = Lines(series, "Relation weight μ", format_drop_title(metric))
        return [ReportPart("weights", "By relation weight", lines)]


class ResponseMap(ResponseStudy):
    """The mean F1 drop over a grid of two numeric settings of an attack, such as β and K."""

    name: ClassVar[str] = "response"
    label: ClassVar[str] = "Response map"
    varied_columns: ClassVar[tuple[str, ...]] = ("x_value", "y_value")
    attack_classes: ClassVar[Collection[type[Attack]]] = ATTACKS.values()

    method: str | None = Field(
        default=None, title="Method", description="The attack. Default: heta."
    )
    x: str = Field(
        default="beta",
        title="Horizontal setting",
        description="The name of a numeric setting, or mu:RELATION for one relation's weight.",
    )
    y: str = Field(
        default="degree", title="Vertical setting", description="Another setting, named like x."
    )
    x_values: AxisValues | None = Field(
        default=None,
        title="Horizontal values",
        description="The values of x to try. Default: a few across its usual range.",
    )
    y_values: AxisValues | None = Field(
        default=None,
        title="Vertical values",
        description="The values of y to try. Default: a few across its usual range.",
    )

    @model_validator(mode="after")
    def _validate_axes(self) -> Self:
        if self.x == self.y:
            raise SettingError(f"x and y are both {self.x!r}. Choose two different settings.")
        for axis, values in self.axis_values.items():
            if axis.name in self.attack_settings:
                raise SettingError(
                    f"The study {self.name} varies {axis.name}, so it cannot be set."
                )
            for value in values:
                axis.validate_value(self.attack, value)
        return self

    @property
    def axis_values(self) -> dict[SettingAxis, list[float]]:
        """The distinct values, in ascending order, of the horizontal and then the vertical axis."""
        axis_values = {}
        for name, values in ((self.x, self.x_values), (self.y, self.y_values)):
            axis = SettingAxis(type(self.attack), name)
            axis_values[axis] = sorted(set(values or axis.list_default_values()))
        return axis_values

    def get_settings(self) -> dict[str, Any]:
        x_values, y_values = self.axis_values.values()
        settings = super().get_settings() | {"x_values": x_values, "y_values": y_values}
        return {name: value for name, value in settings.items() if name not in (self.x, self.y)}

    def list_points(self, graph: Graph) -> dict[tuple[Any, ...], Point]:
        axis_values = self.axis_values
        points = list(product(*axis_values.values()))
        if all(axis.relation for axis in axis_values):
            if len({graph.schema.get_relation(axis.relation).name for axis in axis_values}) == 1:
                raise SettingError(f"x={self.x!r} and y={self.y!r} name the same relation.")
            points = [point for point in points if sum(point) <= 1 + 1e-9]
            if not points:
                raise SettingError(
                    "Every pair of x_values and y_values sums to more than 1, the sum of all "
                    "relation weights μ."
                )
        return {point: dict(zip(axis_values, point, strict=True)) for point in points}

    def aggregate_repeats(self, table: pd.DataFrame) -> pd.DataFrame:
        return aggregate_over_seeds(select_reported_rows(table), list(self.varied_columns), "drop")

    def describe_variant(self, values: Mapping[str, Any]) -> str:
        return " and ".join(
            axis.describe_value(values[column])
            for axis, column in zip(self.axis_values, self.varied_columns, strict=True)
        )

    def select_compared_rows(self, table: pd.DataFrame, metric: str) -> pd.DataFrame:
        return select_reported_rows(table, metric)

    def describe_settings(self, result: StudyResult) -> str:
        # In a partial result, a varied setting can have one value so far.
        table = result.table.drop(columns=[self.x, self.y], errors="ignore")
        if "rate" in (self.x, self.y):
            table = table.drop(columns="flips", errors="ignore")
        sentences = [describe_common_settings(replace(result, table=table))]
        if any(axis.relation for axis in self.axis_values):
            sentences.append(self._describe_other_weights())
        if table["white_box"].all():
            sentences.append("The only victim is white-box.")
        return " ".join(sentences)

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        """Map the victims' mean F1 drop. A cell that is not computed is empty."""
        (x_axis, x_values), (y_axis, y_values) = self.axis_values.items()
        rows = select_reported_rows(result.table, metric)
        drops = 100 * rows.pivot_table("drop", "y_value", "x_value").reindex(
            index=y_values[::-1], columns=x_values
        )
        values = drops.to_numpy().tolist()
        heatmap = Heatmap(
            [y_axis.format_value(value) for value in drops.index],
            [x_axis.format_value(value) for value in drops.columns],
            values,
            [[MISSING if math.isnan(drop) else f"{drop:z.1f}" for drop in row] for row in values],
            min(0.0, drops.min(axis=None)),
            max(1.0, drops.max(axis=None)),
            x_axis.title,
            y_axis.title,
        )
        caption = f"{format_drop_title(metric)}, averaged over the victims. "
        caption += self.describe_settings(result).replace(" (± standard deviation)", "")
        return [ReportPart("map", "Response map", heatmap, caption)]

    def tabulate_drops(self, result: StudyResult, metric: str) -> Table:
        table = super().tabulate_drops(result, metric)
        axis_columns = [
            Column(axis.title, column.values, axis.format_value)
            for axis, column in zip(self.axis_values, table.columns, strict=False)
        ]
        return replace(table, columns=[*axis_columns, *table.columns[len(axis_columns) :]])
