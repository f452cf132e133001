"""Transfer of HeTa's feature generators between graphs (Figure 4 of the HeTa paper)."""

from typing import Any, ClassVar, cast

import pandas as pd
from pydantic import Field

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.adaptation import cache_generators, compute_generator_digests
from heta_core.attacks.injection.heta.settings import UNTRAINED
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.injection.heta.trained_generators import load_generators
from heta_core.attacks.run import Run, run_attack
from heta_core.data.load import load_graph
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.models.trained_model import TrainedModel
from heta_core.ops.device import DeviceChoice
from heta_core.presentation.captions import describe_f1_drop
from heta_core.progress import Progress
from heta_core.studies.base import StudyResult, aggregate_over_seeds
from heta_core.studies.comparison import NO_TRANSFER_TEXT, SingleAttackStudy
from heta_core.studies.f1_drop import select_transfer_rows

NATIVE = "native"
ADAPTED = "adapted"


class Adaptation(SingleAttackStudy):
    """HeTa with generators trained on this graph, frozen from another graph, or untrained."""

    name: ClassVar[str] = "adaptation"
    varied_columns: ClassVar[tuple[str, ...]] = ("attacker",)
    attack_classes: ClassVar[tuple[type[Attack], ...]] = (Heta,)

    origin: str = Field(
        default="acm",
        title="Trained on",
        description="The graph on which each repeat trains the generators, unless a saved run's "
        "are named by the setting generators.",
    )

    def get_settings(self) -> dict[str, Any]:
        return super().get_settings() | ({"origin": None} if self._generators_name else {})

    @property
    def _generators_name(self) -> str | None:
        return cast(Heta, self.attack).generators

    def check_settings(self, graph: Graph) -> None:
        super().check_settings(graph)
        if not any(nodes.num_features for nodes in graph.nodes.values()):
            raise SettingError(f"{graph.title} has no features, which the generators require.")
        if self._generators_name == UNTRAINED:
            raise SettingError(
                f"generators={UNTRAINED!r} is this study's control. Name a saved run instead."
            )
        if self._generators_name:
            _check_generators_trained_on_other_graph(self._generators_name, graph)

    def build_attack_variants(self, graph: Graph) -> dict[str, Attack]:
        return {
            NATIVE: self.attack.replace_settings(generators=None),
            ADAPTED: self.attack,
            UNTRAINED: self.attack.replace_settings(generators=UNTRAINED),
        }

    def build_repeat_variants(
        self, graph: Graph, repeat: int, device: DeviceChoice, progress: Progress
    ) -> dict[str, Attack]:
        variants = super().build_repeat_variants(graph, repeat, device, progress)
        if self._generators_name is None:
            source_graph = load_graph(self.origin, split_seed=repeat, progress=progress)
            # These settings are graph-specific, so the source graph uses their defaults.
            source_spec = variants[NATIVE].replace_settings(
                degree=None, mu=None, injected_type=None
            )
            generators_key = cache_generators(
                run_attack(source_graph, source_spec, device, progress)
            )
            _check_generators_trained_on_other_graph(generators_key, graph)
            variants[ADAPTED] = variants[ADAPTED].replace_settings(generators=generators_key)
        return variants

    def compute_run_rows(self, run: Run, victims: list[TrainedModel]) -> pd.DataFrame:
        """Score the victims under one attack, and add `origin`, `seconds` and `unchanged`.

        `unchanged` is whether each generator is bitwise equal to a provided one after the attack.
        """
        generators_name = cast(Heta, run.spec).trained_generators
        is_unchanged = None
        source_title = None
        if generators_name and run.weights:
            generators = load_generators(generators_name)
            is_unchanged = compute_generator_digests(run.weights) <= compute_generator_digests(
                generators.weights
            )
            source_title = generators.title
        seconds = run.trace["seconds"][-1]
        return (
            super()
            .compute_run_rows(run, victims)
            .assign(origin=source_title, unchanged=is_unchanged, seconds=seconds)
        )

    def aggregate_repeats(self, table: pd.DataFrame) -> pd.DataFrame:
        return (
            super()
            .aggregate_repeats(table)
            .merge(aggregate_over_seeds(table, ["attacker"], "seconds"))
        )

    def describe_finding(self, result: StudyResult, metric: str) -> str:
        """Describe the F1 drop and run time with frozen, newly trained and untrained generators."""
        rows = (
            select_transfer_rows(result.table, metric)
            .groupby("attacker")[["drop", "seconds"]]
            .mean()
        )
        descriptions = {
            ADAPTED: "the frozen generators",
            NATIVE: "ones trained here",
            UNTRAINED: "untrained ones",
        }
        clauses = [
            f"with {description} they "
            f"{describe_f1_drop(rows.loc[attacker, 'drop'])} "
            f"({rows.loc[attacker, 'seconds']:.1f} s)"
            for attacker, description in descriptions.items()
            if attacker in rows.index
        ]
        if not clauses:
            return NO_TRANSFER_TEXT
        sentence = "; ".join(clauses).replace("they", "the victims", 1)
        return f"W{sentence[1:]}."

    def describe_details(self, result: StudyResult) -> str:
        return f"{self.describe_finding(result, 'micro_f1')} {describe_frozen_generators(result)}"


def _check_generators_trained_on_other_graph(generators_name: str, graph: Graph) -> None:
    if load_generators(generators_name).was_trained_on(graph):
        raise SettingError(
            f"These generators were trained on {graph.title} itself. Use another graph's."
        )


def describe_frozen_generators(result: StudyResult) -> str:
    """Describe whether HeTa's generator parameters are unchanged, and what the timings exclude.

    Args:
        result: The result of the adaptation study.

    Returns:
        The text. It omits the generators if no row has an `unchanged` value.
    """
    unchanged = result.table["unchanged"].dropna()
    status_text = "are bitwise unchanged" if unchanged.all() else "have changed"
    text = "" if unchanged.empty else f"After the attack, the adapted generators {status_text}. "
    return f"{text}Times exclude the surrogate's training, which all three variants need."
