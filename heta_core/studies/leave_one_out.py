"""The effect of excluding the victim's architecture from an attack's surrogate ensemble."""

from collections.abc import Iterator
from typing import ClassVar, cast

import pandas as pd

from heta_core.attacks.base import Attack
from heta_core.attacks.ensemble_settings import EnsembleAttack
from heta_core.attacks.injection.ensemble.spec import EnsembleInject
from heta_core.attacks.run import run_attack
from heta_core.attacks.structure.ensemble.spec import EnsembleFlip
from heta_core.evaluation.evaluate import score_run
from heta_core.graph import Graph
from heta_core.ops.device import DeviceChoice
from heta_core.progress import Progress, iter_with_progress, scale_progress
from heta_core.studies.comparison import SingleAttackStudy

FULL_ENSEMBLE = "whole"
LEFT_OUT = "without the victim's architecture"


class LeaveOneOut(SingleAttackStudy):
    """An ensemble attack on each victim, with and without that victim's architecture."""

    name: ClassVar[str] = "left-out"
    label: ClassVar[str] = "Ensemble injection: without the victim's architecture"
    varied_columns: ClassVar[tuple[str, ...]] = ("ensemble",)
    attack_classes: ClassVar[tuple[type[Attack], ...]] = (EnsembleInject, EnsembleFlip)

    def build_attack_variants(self, graph: Graph) -> dict[str | None, Attack]:
        full_spec = cast(EnsembleAttack, self.attack)
        return {None: full_spec} | {
            name: full_spec.exclude_architecture(name) for name in self.victim_names
        }

    def iter_repeat_rows(
        self, graph: Graph, repeat: int, device: DeviceChoice, progress: Progress
    ) -> Iterator[pd.DataFrame]:
        for (name, spec), sub_progress in iter_with_progress(
            list(self.build_attack_variants(graph).items()), progress
        ):
            run = run_attack(
                graph, spec.offset_seed_fields(repeat), device, scale_progress(sub_progress, 0, 0.8)
            )
            seed = self.victim_seed + repeat
            scoring_progress = scale_progress(sub_progress, 0.8, 1)
            table = score_run(
                run,
                name or self.victim_names,
                mode=self.attack_mode,
                seed=seed,
                device=device,
                progress=scoring_progress,
            )
            table.insert(0, "ensemble", LEFT_OUT if name else FULL_ENSEMBLE)
            yield table
