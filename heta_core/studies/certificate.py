"""The trade-off of the gate: clean against certified score, as more nodes use the graph."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, ClassVar

import pandas as pd
from pydantic import Field

from heta_core.errors import SettingError
from heta_core.evaluation.certificate import CERTIFICATE_SCOPE, certify
from heta_core.evaluation.chance import compare_with_majority_baseline
from heta_core.evaluation.evaluate import METRICS
from heta_core.evaluation.flags import Flag
from heta_core.graph import Graph
from heta_core.models.defence import get_defence_key
from heta_core.models.model_training import train, validate_models_for_graph
from heta_core.models.registry import HETA_VICTIMS, configure_model
from heta_core.ops.device import DeviceChoice
from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Lines, Series
from heta_core.plotting.tables import Column, Table, format_percent
from heta_core.presentation.captions import describe_f1_drop
from heta_core.presentation.labels import METRIC_LABELS, format_model_label, get_model_style
from heta_core.presentation.report_parts import ReportPart
from heta_core.presentation.result_tables import make_percent_column
from heta_core.progress import Progress, iter_with_progress
from heta_core.spec import NonEmptyTuple
from heta_core.studies.base import Study, StudyResult, describe_common_settings

DEFAULT_GATE_LABEL = "default gate"


class CertificateCurve(Study):
    """Each victim's clean and certified score with a gate, as more nodes use the graph."""

    name: ClassVar[str] = "certificate"

    graph_fractions: NonEmptyTuple[Annotated[float, Field(ge=0, le=1)]] = Field(
        default=(0, 0.1, 0.2, 0.3, 0.5, 0.75),
        title="Graph fractions",
        description="The fractions of the nodes that use the graph model. The default gate and 1, "
        "which is the model without a gate, are always included.",
    )

    @property
    def victim_names(self) -> tuple[str, ...]:
        """The victims' names with a default gate, which is appended unless they have a gate."""
        names = (
            name if "gate" in map(get_defence_key, name.split("+")[1:]) else f"{name}+gate"
            for name in self.victims or HETA_VICTIMS
        )
        return tuple(dict.fromkeys(configure_model(name, graph_fraction=None) for name in names))

    def check_settings(self, graph: Graph) -> None:
        if not graph.nodes[graph.schema.target].num_features:
            raise SettingError(
                f"The gate needs features, and the {graph.schema.target} nodes of {graph.title} "
                "have none."
            )
        validate_models_for_graph(graph, self.victim_names)

    def iter_repeat_rows(
        self, graph: Graph, repeat: int, device: DeviceChoice, progress: Progress
    ) -> Iterator[pd.DataFrame]:
        seed = self.victim_seed + repeat
        fractions = [None, *sorted({*self.graph_fractions, 1})]
        rows = []
        for (victim, fraction), sub_progress in iter_with_progress(
            list(product(self.victim_names, fractions)), progress
        ):
            name = configure_model(victim, graph_fraction=fraction)
            model = train(graph, name, seed=seed, device=device, progress=sub_progress)
            certificate = certify(model, graph)
            scores = {"clean": certificate.clean_scores, "certified": certificate.certified_scores}
            rows.append(
                {"victim": victim, "graph_fraction": fraction, "victim_seed": seed}
                | {"certified_fraction": certificate.certified_fraction}
                | {
                    f"{stage}_{metric}": getattr(scores[stage], metric)
                    for metric, stage in product(METRICS, scores)
                }
                | compare_with_majority_baseline(certificate.predictions, graph)
            )
            if len(rows) == len(fractions):
                yield pd.DataFrame(rows).astype({"graph_fraction": float})
                rows = []

    def aggregate_repeats(self, table: pd.DataFrame) -> pd.DataFrame:
        return summarize_gates(table)

    def list_flags(self, table: pd.DataFrame) -> list[Flag]:
        """List the warnings about the default gate. A narrow gate may be at chance by design."""
        return super().list_flags(table[table["graph_fraction"].isna()])

    def describe_settings(self, result: StudyResult) -> str:
        return f"{describe_common_settings(result, mention_std=False)} {CERTIFICATE_SCOPE}"

    def describe_finding(self, result: StudyResult, metric: str) -> str:
        default = summarize_gates(result.table, metric).iloc[0]
        return (
            f"The default gate certifies {format_percent(default[f'certified_{metric}'])} in "
            f"{metric.replace('_f1', '-F1')}; on the clean graph its models "
            f"{describe_f1_drop(default['cost'])} (evasion)."
        )

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        return [
            ReportPart(
                "trade-off", "Clean against certified", _make_trade_off_chart(result.table, metric)
            ),
            ReportPart(
                "fractions", "By graph fraction", _make_fraction_chart(result.table, metric)
            ),
        ]

    def make_tables(self, result: StudyResult, metric: str) -> list[ReportPart]:
        table = _make_gate_table(result.table, metric, self.describe_settings(result))
        return [ReportPart("gates", "By gate", table)]


def summarize_gates(table: pd.DataFrame, metric: str = "micro_f1") -> pd.DataFrame:
    """Average each gate's scores over the victims and the seeds.

    Args:
        table: The table of the `certificate` study.
        metric: "micro_f1" or "macro_f1".

    Returns:
        A row per `graph_fraction`, starting with NaN for the default gate: `certified_fraction`,
        the clean and the certified score, and as `cost` the clean score's loss against fraction 1.
    """
    columns = ["certified_fraction", f"clean_{metric}", f"certified_{metric}"]
    means = table.groupby("graph_fraction", sort=False, dropna=False)[columns].mean()
    clean_scores = means[f"clean_{metric}"]
    return means.assign(cost=clean_scores.loc[1.0] - clean_scores).reset_index()


def _make_trade_off_chart(table: pd.DataFrame, metric: str) -> Lines:
    """Chart each victim's clean score against its certified score, with a point per gate."""
    series = []
    for victim, rows in table.groupby("victim", sort=False):
        means = 100 * summarize_gates(rows, metric).sort_values("certified_fraction")
        x, y = (list(means[f"{stage}_{metric}"]) for stage in ("certified", "clean"))
        style = get_model_style(victim.removesuffix("+gate"))
        series.append(Series(format_model_label(victim), x, y, *style))
    default_score = 100 * summarize_gates(table, metric)[f"certified_{metric}"].iloc[0]
    label = metric.replace("_f1", "-F1")
    return Lines(
        series,
        f"Certified {label} (%)",
        f"Clean {label} (%)",
        events=[(round(float(default_score), 1), DEFAULT_GATE_LABEL)],
    )


def _make_fraction_chart(table: pd.DataFrame, metric: str) -> Lines:
    """Chart the mean clean and certified score, between which the score under any attack lies."""
    means = 100 * summarize_gates(table, metric)
    x = list(means["graph_fraction"].iloc[1:])
    series = [
        Series(stage.capitalize(), x, list(means[f"{stage}_{metric}"].iloc[1:]), color, index)
        for index, (stage, color) in enumerate(
            {"clean": palette.NEUTRAL, "certified": palette.ADDED}.items()
        )
    ]
    return Lines(
        series,
        "Nodes that use the graph (%)",
        f"{METRIC_LABELS[metric]} (%)",
        events=[(round(100 - float(means["certified_fraction"].iloc[0]), 1), DEFAULT_GATE_LABEL)],
    )


def _format_graph_fraction(fraction: float) -> str:
    return DEFAULT_GATE_LABEL if pd.isna(fraction) else f"{100 * fraction:g}%"


def _make_gate_table(table: pd.DataFrame, metric: str, note: str) -> Table:
    means = summarize_gates(table, metric)
    columns = [
        Column("Graph fraction", list(means["graph_fraction"].map(_format_graph_fraction))),
        make_percent_column("Gated", means["certified_fraction"]),
        make_percent_column("Certified", means[f"certified_{metric}"]),
        make_percent_column("Clean", means[f"clean_{metric}"]),
        make_percent_column("Cost", means["cost"]),
    ]
    if table["victim"].nunique() > 1:
        columns += [
            make_percent_column(
                format_model_label(victim), summarize_gates(rows, metric)[f"clean_{metric}"]
            )
            for victim, rows in table.groupby("victim", sort=False)
        ]
    caption = (
        f"{METRIC_LABELS[metric]} (%), averaged over the victims; a victim's own column is its "
        f"clean score. “Gated” is the percentage of the test nodes that are certified. {note}"
    )
    return Table(caption, columns)
