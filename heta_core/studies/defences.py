"""The clean-accuracy cost of each defence, and the fraction of the F1 drop that it recovers."""

from collections.abc import Iterator
from itertools import product
from typing import Any, ClassVar

import pandas as pd
from pydantic import Field

from heta_core.attacks.base import Attack
from heta_core.attacks.run import run_attack
from heta_core.defences.registry import BUILT_IN_DEFENCES
from heta_core.errors import SettingError
from heta_core.evaluation.certificate import CERTIFICATE_SCOPE, compute_certified_columns
from heta_core.evaluation.evaluate import METRICS, score_run
from heta_core.evaluation.flags import Flag
from heta_core.evaluation.masked_gradient import (
    describe_masked_gradient,
    list_masked_gradient_flags,
)
from heta_core.evaluation.victims import is_edge_independent
from heta_core.evaluation.white_box import build_poisoning_attacks, build_white_box_attacks
from heta_core.graph import Graph
from heta_core.models.defence import DEFENCES, NO_DEFENCE
from heta_core.models.model_training import require_trainable_model, train
from heta_core.models.registry import (
    DefenceName,
    get_defence_labels,
    get_defended_model_name,
    get_model_label,
    strip_defences,
)
from heta_core.ops.device import DeviceChoice
from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Bars, ReferenceLine, Series
from heta_core.plotting.tables import MISSING, Column, Table
from heta_core.presentation.captions import describe_f1_drop, describe_table_threat_model
from heta_core.presentation.labels import METRIC_LABELS, format_column_value, format_model_label
from heta_core.presentation.report_parts import ReportPart
from heta_core.presentation.result_tables import make_key_column, make_percent_column
from heta_core.progress import Progress, iter_with_progress, scale_progress
from heta_core.spec import NonEmptyTuple, StringTuple
from heta_core.studies.base import StudyResult
from heta_core.studies.comparison import MultiAttackStudy, describe_family_settings
from heta_core.studies.graph_free_baseline import (
    compute_graph_free_columns,
    describe_graph_free_score,
    make_graph_free_line,
)

STAGES = ("clean", "attacked", "adaptive")
STAGE_LABELS = {"clean": "Clean", "attacked": "Transferred attack", "adaptive": "Adaptive attack"}


class Defences(MultiAttackStudy):
    """Each defence's clean score, and its score under a transferred and an adaptive attack."""

    name: ClassVar[str] = "defences"
    varied_columns: ClassVar[tuple[str, ...]] = ("attack", "defence")

    methods: StringTuple = Field(
        default=("heta", "ea-fgsm"),
        title="Methods",
        description="The transferred attacks. Each sets the threat model of its adaptive one.",
    )
    defences: NonEmptyTuple[DefenceName] = Field(
        default=(*BUILT_IN_DEFENCES, "han-rohe"),
        title="Defences",
        description="han-rohe defends HAN alone, and is omitted unless HAN is a victim.",
    )

    def build_attack_specs(self) -> dict[Any, Attack]:
        return {method: self.build_attack(method) for method in self.methods}

    def list_defended_models(self) -> list[tuple[str, str, str]]:
        """List the applicable combinations of a defence and a victim, including no defence.

        Returns:
            Tuples of the defence, the undefended model's name and the defended model's name.
        """
        combinations = []
        for defence, victim in product(
            dict.fromkeys([NO_DEFENCE, *self.defences]), self.victim_names
        ):
            name = victim if defence == NO_DEFENCE else get_defended_model_name(victim, defence)
            if name is not None:
                combinations.append((defence, victim, name))
        return combinations

    def check_settings(self, graph: Graph) -> None:
        super().check_settings(graph)
        for name in self.victim_names:
            if "+" in name:
                raise SettingError(
                    f"This study adds the defences. Name {strip_defences(name)}, not {name}."
                )
            if any(DEFENCES[key].changes_training for key in self.defences if key in DEFENCES):
                require_trainable_model(name)
        if len(self.list_defended_models()) == len(self.victim_names):
            raise SettingError("han-rohe defends HAN alone. Add han to the victims.")

    def iter_repeat_rows(
        self, graph: Graph, repeat: int, device: DeviceChoice, progress: Progress
    ) -> Iterator[pd.DataFrame]:
        seed = self.victim_seed + repeat
        baseline = compute_graph_free_columns(graph, seed, device, scale_progress(progress, 0, 0))
        mode = self.attack_mode
        combinations = list(
            product(self.list_defended_models(), self.build_attack_specs().values())
        )
        for ((defence, victim, name), spec), sub_progress in iter_with_progress(
            combinations, progress
        ):
            model = train(
                graph, name, seed=seed, device=device, progress=scale_progress(sub_progress, 0, 0.2)
            )
            specs = [
                attack_spec.offset_seed_fields(repeat)
                for attack_spec in (spec, *build_poisoning_attacks(spec, mode))
            ]
            specs += build_white_box_attacks(specs[0], graph, name, seed)
            row, *adaptive_rows = (
                score_run(
                    run_attack(graph, attack_spec, device, scale_progress(attack_progress, 0, 0.7)),
                    model,
                    mode=mode,
                    progress=scale_progress(attack_progress, 0.7, 1),
                )
                for attack_spec, attack_progress in iter_with_progress(
                    specs, scale_progress(sub_progress, 0.2, 1)
                )
            )
            # An adaptive attacker can also use the transferred attack.
            worst_row = min(
                [row, *adaptive_rows], key=lambda table: table["attacked_micro_f1"].item()
            )
            adaptive = {f"adaptive_{metric}": worst_row[f"attacked_{metric}"] for metric in METRICS}
            row = row.assign(ignores_edges=is_edge_independent(model))
            row = row.assign(masked_gradient=describe_masked_gradient(model))
            row = row.assign(**compute_certified_columns([model], graph, mode))
            yield row.assign(defence=defence, victim=victim, **adaptive, **baseline)

    def aggregate_repeats(self, table: pd.DataFrame) -> pd.DataFrame:
        return summarize_defences(table)

    def list_flags(self, table: pd.DataFrame) -> list[Flag]:
        """List the warnings from failed sanity checks, labeled with the defended model's name."""
        names = {(defence, victim): name for defence, victim, name in self.list_defended_models()}
        keys = zip(table["defence"], table["victim"], strict=True)
        table = table.assign(victim=[names[key] for key in keys])
        unaffected = table.query(
            "adaptive_micro_f1 >= clean_micro_f1 != certified_micro_f1 and not ignores_edges"
        )
        flags = super().list_flags(table) + list_masked_gradient_flags(table)
        return flags + [
            Flag(
                victim,
                "no-effect",
                f"{get_model_label(victim)} has no F1 drop under an adaptive attack. The attack "
                "failed, which does not show robustness.",
            )
            for victim in unaffected["victim"].unique()
        ]

    def describe_settings(self, result: StudyResult) -> str:
        return describe_family_settings(result)

    def describe_finding(self, result: StudyResult, metric: str) -> str:
        return _summarize_best_defence(summarize_defences(result.table, metric))

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        """Chart each defence's clean, transferred and adaptive F1, with one chart per attack."""
        return [
            ReportPart(
                f"scores/{method}",
                f"In the threat model of {format_column_value('attack', method)}",
                _make_stage_bar_chart(rows, metric, make_graph_free_line(result.table, metric)),
            )
            for method, rows in summarize_defences(result.table, metric).groupby(
                "attack", sort=False
            )
        ]

    def make_tables(self, result: StudyResult, metric: str) -> list[ReportPart]:
        note = self.describe_settings(result)
        return [
            ReportPart("defences", "By defence", _make_defence_table(result.table, metric, note)),
            ReportPart("victims", "By victim", _make_victim_table(result.table, metric)),
        ]


def summarize_defences(table: pd.DataFrame, metric: str = "micro_f1") -> pd.DataFrame:
    """Compare each defence's F1 with that of the undefended models under the same attack.

    Args:
        table: The table of the `defences` study.
        metric: "micro_f1" or "macro_f1".

    Returns:
        A row per attack and defence: the mean score of each stage in `STAGES`, the loss of clean
        score as `cost`, and the recovered fractions of the F1 drop as `won_back` and
        `adaptive_won_back`, which are NaN if the undefended score does not drop. `certified` is the
        mean certified score: 0 without a certificate, and NaN under poisoning.
    """
    keys = ["attack", "victim", "repeat"]
    scores = table.rename(columns={f"{stage}_{metric}": stage for stage in STAGES})
    undefended = scores.loc[scores["defence"] == NO_DEFENCE, [*keys, *STAGES]]
    paired = scores[[*keys, "defence", *STAGES]].merge(undefended, on=keys, suffixes=("", "_plain"))
    means = paired.drop(columns=keys[1:]).groupby(["attack", "defence"], sort=False).mean()
    means["cost"] = means["clean_plain"] - means["clean"]
    for stage, name in (("attacked", "won_back"), ("adaptive", "adaptive_won_back")):
        f1_drop = means["clean_plain"] - means[f"{stage}_plain"]
        means[name] = (means[stage] - means[f"{stage}_plain"]) / f1_drop.where(f1_drop > 0)
    means["certified"] = table.groupby(["attack", "defence"])[f"certified_{metric}"].mean()
    order = list(dict.fromkeys(table["attack"]))
    means = means.drop(columns=[f"{stage}_plain" for stage in STAGES]).loc[order]
    return means.reset_index()


def _summarize_best_defence(means: pd.DataFrame) -> str:
    """Describe the defence that recovers the largest mean fraction of the F1 drop."""
    rows = means[means["defence"] != NO_DEFENCE].dropna(subset="won_back")
    if rows.empty:
        return "No attack caused an F1 drop that a defence could recover."
    by_defence = rows.groupby(rows["defence"].map(_get_defence_label))[
        ["won_back", "adaptive_won_back", "cost"]
    ].mean()
    name = by_defence["won_back"].idxmax()
    best = by_defence.loc[name]
    return (
        f"{name} recovers the most, "
        f"{_format_recovery_rate(100 * best['won_back'])} of the attacks' F1 drop; on the "
        f"clean graph its models {describe_f1_drop(best['cost'])}. Under an adaptive attack, "
        f"that fraction is {_format_recovery_rate(100 * best['adaptive_won_back'])}."
    )


def _get_defence_label(name: str) -> str:
    return "None" if name == NO_DEFENCE else get_defence_labels()[name]


def _format_recovery_rate(percent: float) -> str:
    return MISSING if pd.isna(percent) else f"{percent:z.0f}%"


def _make_stage_bar_chart(means: pd.DataFrame, metric: str, baseline: ReferenceLine) -> Bars:
    colors = (palette.NEUTRAL, palette.ADDED, palette.ATTACK)
    labels = list(means["defence"].map(_get_defence_label))
    series = [
        Series(title, labels, list(100 * means[stage]), colors[marker_index], marker_index)
        for marker_index, (stage, title) in enumerate(STAGE_LABELS.items())
    ]
    return Bars(series, f"{METRIC_LABELS[metric]} (%)", reference_lines=[baseline])


def _make_key_columns(rows: pd.DataFrame) -> list[Column]:
    return [
        make_key_column("attack", rows["attack"]),
        Column("Defence", list(rows["defence"].map(_get_defence_label))),
    ]


def _make_defence_table(table: pd.DataFrame, metric: str, note: str) -> Table:
    """Tabulate each defence's mean F1, clean F1 loss and recovered fraction of the F1 drop."""
    means = summarize_defences(table, metric)
    columns = [
        *_make_key_columns(means),
        make_percent_column("Clean", means["clean"]),
        make_percent_column("Cost", means["cost"]),
        make_percent_column("Transferred", means["attacked"]),
        Column("Recovered", list(100 * means["won_back"]), _format_recovery_rate),
        make_percent_column("Adaptive", means["adaptive"]),
        Column(
            "Recovered (adaptive)", list(100 * means["adaptive_won_back"]), _format_recovery_rate
        ),
    ]
    if (means["certified"] > 0).any():
        columns.append(make_percent_column("Certified", means["certified"]))
        note = f"{CERTIFICATE_SCOPE} {note}"
    caption = (
        f"{METRIC_LABELS[metric]} (%), averaged over the victims; HAN-RoHe is compared with HAN "
        "alone. The adaptive attack has white-box access to the defended model. “Recovered” is a "
        f"fraction of the undefended models' F1 drop under the same kind of attack. "
        f"{describe_graph_free_score(table, metric)} {note}"
    )
    return Table(caption, columns)


def _format_stage_scores(clean: float, transferred: float, adaptive: float) -> str:
    return MISSING if pd.isna(clean) else f"{clean:z.1f} / {transferred:z.1f} / {adaptive:z.1f}"


def _make_victim_table(table: pd.DataFrame, metric: str) -> Table:
    """Tabulate each victim's clean, transferred and adaptive F1, per attack and defence."""
    groups = table.groupby(["attack", "defence", "victim"], sort=False)
    clean, transferred, adaptive = (
        100 * groups[f"{stage}_{metric}"].mean().unstack("victim", sort=False) for stage in STAGES
    )
    victim_columns = [
        Column(
            format_model_label(victim),
            list(clean[victim]),
            _format_stage_scores,
            {"transferred": list(transferred[victim]), "adaptive": list(adaptive[victim])},
        )
        for victim in clean
    ]
    caption = f"{METRIC_LABELS[metric]} (%): clean / transferred attack / adaptive attack."
    columns = [*_make_key_columns(clean.index.to_frame()), *victim_columns]
    return Table(f"{caption} {describe_table_threat_model(table)}", columns)
