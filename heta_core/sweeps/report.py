"""The summary, charts and F1-drop table of a parameter sweep's rows."""

from collections.abc import Sequence

import pandas as pd

from heta_core.evaluation.certificate import CERTIFICATE_SCOPE
from heta_core.evaluation.flags import Flag
from heta_core.plotting.tables import Table
from heta_core.presentation.captions import (
    append_mode,
    describe_f1_drop,
    describe_fixed_victims,
    describe_table_threat_model,
    get_table_mode,
)
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import ReportPart
from heta_core.presentation.result_tables import make_result_table
from heta_core.studies.f1_drop import make_drop_table, make_run_bar_chart, select_reported_rows
from heta_core.studies.splits import describe_splits

REPORT_NAME = "sweep"
MAX_BARS = 8


def build_sweep_report(
    title: str, table: pd.DataFrame, metric: str, flags: Sequence[Flag], is_partial: bool
) -> Report:
    """Chart and tabulate the F1 drops of a sweep.

    Args:
        title: The sweep's title.
        table: The rows of its finished trials. It may be empty.
        metric: "micro_f1" or "macro_f1".
        flags: Its failed sanity checks.
        is_partial: Whether a trial has failed or is pending.

    Returns:
        A report with a chart per graph, a table of drops, and any table of certified scores.
    """
    if table.empty:
        return Report(REPORT_NAME, f"{title}.", "")
    parts = []
    for graph, rows in table.assign(group=table["variant"], repeat=table["seed"]).groupby(
        "graph", sort=False
    ):
        drops = select_reported_rows(rows, metric).groupby("group")["drop"].mean()
        chart_title = f"{graph}: the {MAX_BARS} largest drops" if len(drops) > MAX_BARS else graph
        plotted_rows = rows[rows["group"].isin(drops.nlargest(MAX_BARS).index)]
        parts.append(
            ReportPart(f"victims/{graph}", chart_title, make_run_bar_chart(plotted_rows, metric))
        )
    drops_table = make_sweep_table(table, metric)
    finding = summarize_sweep(title, table, metric)
    return Report(
        REPORT_NAME,
        finding,
        f"{title}. {drops_table.caption}",
        [*parts, ReportPart("drops", "Drops", drops_table), *make_certificate_parts(table, metric)],
        flags=flags,
        is_partial=is_partial,
    )


def make_sweep_table(table: pd.DataFrame, metric: str) -> Table:
    """Tabulate the F1 drop of each victim model under each attack variant of a sweep.

    Args:
        table: The sweep's rows.
        metric: "micro_f1" or "macro_f1".

    Returns:
        One row per graph and variant, with a column per victim and their mean.
    """
    seed_counts = table.groupby(["graph", "variant"])["seed"].nunique()
    count_text = f"up to {seed_counts.max()}" if seed_counts.nunique() > 1 else seed_counts.max()
    note = (
        "One seed."
        if seed_counts.max() == 1
        else f"Mean of {count_text} seeds (± standard deviation)."
    )
    table = table.assign(repeat=table["seed"])
    sentences = (
        note,
        describe_splits(table),
        describe_fixed_victims(table),
        "Settings that are not named have their defaults.",
        describe_table_threat_model(table),
    )
    note = " ".join(filter(None, sentences))
    return make_drop_table(table, ["graph", "variant"], metric, note)


def make_certificate_parts(table: pd.DataFrame, metric: str) -> list[ReportPart]:
    """Tabulate the bounds on each victim's score: its certificate, and the sweep's best attack.

    Args:
        table: The sweep's rows. Those of evasion have certified scores if any victim has some.
        metric: "micro_f1" or "macro_f1".

    Returns:
        One table with a row per graph and victim, or none if no victim has a certificate.
    """
    clean, certified, attacked = (
        f"{stage}_{metric}" for stage in ("clean", "certified", "attacked")
    )
    if certified not in table:
        return []
    rows = (
        table.dropna(subset=certified)
        .groupby(["graph", "victim", "seed"], sort=False)[[clean, certified, attacked]]
        .min()
        .groupby(["graph", "victim"], sort=False)
        .mean()
    )
    caption = (
        "Each victim's score under evasion: clean, certified, and under the strongest of the "
        f"sweep's attacks for each seed, averaged over the seeds. {CERTIFICATE_SCOPE}"
    )
    return [
        ReportPart("certified", "Certified scores", make_result_table(caption, rows.reset_index()))
    ]


def summarize_sweep(title: str, table: pd.DataFrame, metric: str) -> str:
    """Summarize which variant and graph of a sweep have the largest mean F1 drop.

    Args:
        title: The sweep's title, which starts the text.
        table: The sweep's rows.
        metric: "micro_f1" or "macro_f1".

    Returns:
        Plain text for the heading of the sweep's report.
    """
    mean_drops = select_reported_rows(table, metric).groupby(["variant", "graph"])["drop"].mean()
    variant, graph = mean_drops.idxmax()
    text = (
        f"{title}. {variant} on {graph} causes the largest drop: "
        f"the victims {describe_f1_drop(mean_drops.max())} on average."
    )
    return append_mode(text, get_table_mode(table[table["variant"] == variant]))
