"""One-parameter sensitivity studies (Figure 3 of each paper, Figure 5b of the HeTa paper)."""

from abc import ABC
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from pydantic import Field

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import INJECTION_ATTACKS
from heta_core.attacks.structure.edge_gradient.spec import EaFgsm, EaPgd
from heta_core.graph import Graph
from heta_core.plotting.figure_specs import Lines
from heta_core.presentation.labels import format_column_value, format_drop_title
from heta_core.presentation.report_parts import ReportPart
from heta_core.spec import FloatTuple, NonEmptyTuple
from heta_core.studies.base import StudyResult
from heta_core.studies.comparison import SingleAttackStudy
from heta_core.studies.f1_drop import make_series_per_victim, select_transfer_rows


class SensitivityStudy(SingleAttackStudy, ABC):
    """Base class of experiments that measure the F1 drop as a function of one attack setting."""

    values: FloatTuple

    @property
    def axis_title(self) -> str:
        """The x-axis title: the display title of the attack setting in `varied_columns`."""
        return str(type(self.attack).model_fields[self.varied_columns[0]].title)

    def build_attack_variants(self, graph: Graph) -> dict[float, Attack]:
        return {
            value: self.attack.replace_settings(**{self.varied_columns[0]: value})
            for value in self.values
        }

    def describe_variant(self, values: Mapping[str, Any]) -> str:
        ((name, value),) = values.items()
        title = self.axis_title
        return f"{title[0].lower()}{title[1:]} = {format_column_value(name, value)}"

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        """Chart each victim's F1 drop against the varied setting."""
        rows = select_transfer_rows(result.table, metric)
        name = self.varied_columns[0]
        series = make_series_per_victim(
            rows, [format_column_value(name, value) for value in rows[name]]
        )
        return [
            ReportPart(
                "values", "By value", Lines(series, self.axis_title, format_drop_title(metric))
            )
        ]


class DegreeSensitivity(SensitivityStudy):
    """An injection attack's F1 drop as a function of the edges per injected node, K."""

    name: ClassVar[str] = "degree"
    label: ClassVar[str] = "HeTa: edges per node K"
    varied_columns: ClassVar[tuple[str, ...]] = ("degree",)
    attack_classes: ClassVar[Collection[type[Attack]]] = INJECTION_ATTACKS.values()

    values: NonEmptyTuple[int] = Field(
        default=(2, 5, 10, 25, 50, 100), title="Values", description="The degrees to try."
    )


class BetaSensitivity(SensitivityStudy):
    """HeTa's F1 drop as a function of the relation penalty β."""

    name: ClassVar[str] = "beta"
    label: ClassVar[str] = "HeTa: relation penalty β"
    varied_columns: ClassVar[tuple[str, ...]] = ("beta",)
    attack_classes: ClassVar[tuple[type[Attack], ...]] = (Heta,)

    values: FloatTuple = Field(
        default=(1.0, 1.2, 1.5, 1.8, 3.0, 10.0), title="Values", description="The penalties to try."
    )


class TrainFractionSensitivity(SensitivityStudy):
    """HeTa's F1 drop as a function of the fraction of training labels that its surrogate uses."""

    name: ClassVar[str] = "data-efficiency"
    label: ClassVar[str] = "HeTa: training fraction"
    varied_columns: ClassVar[tuple[str, ...]] = ("train_share",)
    attack_classes: ClassVar[tuple[type[Attack], ...]] = (Heta,)

    values: FloatTuple = Field(
        default=(0.05, 0.25, 0.5, 0.75, 1.0), title="Values", description="The fractions to try."
    )


class SampleCountSensitivity(SensitivityStudy):
    """EA-FGSM's F1 drop as a function of the sample count K."""

    name: ClassVar[str] = "samples"
    label: ClassVar[str] = "EA-FGSM: samples K"
    varied_columns: ClassVar[tuple[str, ...]] = ("samples",)
    attack_classes: ClassVar[tuple[type[Attack], ...]] = (EaFgsm, EaPgd)

    values: NonEmptyTuple[int] = Field(
        default=(1, 3, 5, 7, 9), title="Values", description="The sample counts to try."
    )


class AttentionWeightSensitivity(SensitivityStudy):
    """EA-FGSM's F1 drop as a function of the attention weight λ."""

    name: ClassVar[str] = "attention-weight"
    label: ClassVar[str] = "EA-FGSM: attention weight λ"
    varied_columns: ClassVar[tuple[str, ...]] = ("attention_weight",)
    attack_classes: ClassVar[tuple[type[Attack], ...]] = (EaFgsm, EaPgd)

    values: FloatTuple = Field(
        default=(0.0, 0.1, 1.0, 10.0, 100.0), title="Values", description="The weights to try."
    )
