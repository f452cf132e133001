"""Summary text, charts and tables of the worst-case F1 scores from a robustness audit."""

import pandas as pd

from heta_core.evaluation.certificate import CERTIFICATE_SCOPE
from heta_core.evaluation.flags import Flag
from heta_core.plotting.figure_specs import Bars, ReferenceLine, Series
from heta_core.plotting.tables import Column, Table, format_percent
from heta_core.presentation.captions import describe_table_threat_model, format_count
from heta_core.presentation.labels import (
    METRIC_LABELS,
    format_column_value,
    format_drop_title,
    format_model_label,
    get_model_style,
)
from heta_core.presentation.report_parts import ReportPart
from heta_core.presentation.result_tables import make_percent_column
from heta_core.studies.audit.report import FLAGS_KEY, VULNERABLE_NODES_KEY, AuditReport
from heta_core.studies.audit.worst_case import (
    MAX_VULNERABLE_NODES,
    compute_worst_cases,
    describe_attack,
    rank_weakest_relations,
)
from heta_core.studies.graph_free_baseline import describe_graph_free_score, make_graph_free_line


def make_audit_figures(table: pd.DataFrame, metric: str) -> list[ReportPart]:
    """Build bar charts of a robustness audit's worst-case F1 and per-relation F1 drops.

    Args:
        table: The audit's scores, with a row per attack, victim and seed.
        metric: "micro_f1" or "macro_f1".

    Returns:
        The worst case per budget and, if relations were attacked singly, the F1 drop per relation.
    """
    bars = _make_worst_case_bar_chart(
        _compute_labeled_worst_cases(table, metric), metric, make_graph_free_line(table, metric)
    )
    parts = [ReportPart("budgets", "Worst case by budget", bars)]
    if len(relations := rank_weakest_relations(table, metric)):
        parts.append(
            ReportPart("relations", "Drop by relation", _make_relation_bar_chart(relations, metric))
        )
    return parts


def make_audit_tables(result: AuditReport, metric: str, note: str) -> list[ReportPart]:
    """Build the display tables of a robustness audit's scores and failed sanity checks.

    Args:
        result: The audit's result.
        metric: "micro_f1" or "macro_f1".
        note: Description of the audit's settings, appended to the worst-case table's caption.

    Returns:
        The worst case per budget, any flags, weakest relations and vulnerable nodes, and the
        attacks that were run.
    """
    threat_text = describe_table_threat_model(result.table)
    parts = []
    if flags := result.flags:
        table = _make_warning_table(flags, result.blocking_flags, threat_text)
        parts.append(ReportPart(FLAGS_KEY, "Flags", table))
    note = f"{describe_graph_free_score(result.table, metric)} {note}"
    table = _make_worst_case_table(_compute_labeled_worst_cases(result.table, metric), metric, note)
    parts.append(ReportPart("worst-cases", "Worst case", table))
    if len(relations := rank_weakest_relations(result.table, metric)):
        table = _make_relation_table(relations, metric, threat_text)
        parts.append(ReportPart("weakest-relations", "Weakest relations", table))
    if len(nodes := result.fragile):
        table = _make_vulnerable_node_table(nodes, threat_text)
        parts.append(ReportPart(VULNERABLE_NODES_KEY, "Most fragile nodes", table))
    parts.append(ReportPart("attacks", "Attacks run", _make_attack_table(result.table)))
    return parts


def _compute_labeled_worst_cases(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Compute the worst-case scores, and label each row's rate and attack type as `budget`."""
    rows = compute_worst_cases(table, metric)
    budgets = [
        f"{format_column_value('rate', rate)} {family}"
        for family, rate in rows[["kind", "rate"]].to_numpy()
    ]
    return rows.assign(budget=budgets)


def summarize_worst_cases(table: pd.DataFrame, metric: str, num_blocking_flags: int) -> str:
    """Summarize the least and most robust victim model, and any invalidating sanity check.

    Args:
        table: The audit's scores, with a row per attack, victim and seed.
        metric: "micro_f1" or "macro_f1".
        num_blocking_flags: The number of flags that make the audit untrusted.

    Returns:
        Plain text for the heading of the audit's report.
    """
    worst_rows = _compute_labeled_worst_cases(table, metric)
    column = f"worst_{metric}"
    minimum_rows = worst_rows.loc[
        worst_rows.groupby("victim", sort=False)[column].idxmin()
    ].sort_values(column)
    least_robust = minimum_rows.iloc[0]
    most_robust = minimum_rows.iloc[-1]
    metric_label = metric.replace("_f1", "-F1")
    text = (
        f"At worst, {format_model_label(least_robust['victim'])} drops from "
        f"{format_percent(least_robust[f'clean_{metric}'])} "
        f"to {format_percent(least_robust[column])} in {metric_label}, under "
        f"{least_robust['budget']}."
    )
    if len(minimum_rows) > 1:
        text += (
            f" {format_model_label(most_robust['victim'])} has the highest worst-case score: "
            f"{format_percent(most_robust[column])}."
        )
    certified_column = f"certified_{metric}"
    best_certified = minimum_rows.sort_values(certified_column, na_position="first").iloc[-1]
    if best_certified[certified_column] > 0:
        text += (
            f" The true worst case of {format_model_label(best_certified['victim'])} is from "
            f"{format_percent(best_certified[certified_column])}, which is certified, to "
            f"{format_percent(best_certified[column])}."
        )
    if num_blocking_flags:
        return (
            "Not to be trusted: "
            f"{format_count(num_blocking_flags, 'check')} of the evaluation failed. {text}"
        )
    return f"{text} No check of the evaluation failed."


def _make_worst_case_bar_chart(
    worst_rows: pd.DataFrame, metric: str, baseline: ReferenceLine
) -> Bars:
    has_certificate = (worst_rows[f"certified_{metric}"] > 0).any()
    series = []
    for victim, rows in worst_rows.groupby("victim", sort=False):
        scores = {"clean": rows[f"clean_{metric}"].iloc[0]}
        scores |= dict(zip(rows["budget"], rows[f"worst_{metric}"], strict=True))
        if has_certificate:
            scores["certified"] = rows[f"certified_{metric}"].iloc[0]
        percentages = [100 * score for score in scores.values()]
        style = get_model_style(victim)
        series.append(Series(format_model_label(victim), list(scores), percentages, *style))
    return Bars(series, f"{METRIC_LABELS[metric]} (%)", reference_lines=[baseline])


def _make_relation_bar_chart(relations: pd.DataFrame, metric: str) -> Bars:
    """Chart each victim's F1 drop per attacked relation, in descending order of the mean drop."""
    order = relations.groupby("relation")["drop"].mean().sort_values(ascending=False).index
    series = []
    for victim, rows in relations.groupby("victim", sort=False):
        f1_drops = 100 * rows.set_index("relation")["drop"].reindex(order).dropna()
        style = get_model_style(victim)
        series.append(
            Series(format_model_label(victim), list(f1_drops.index), list(f1_drops), *style)
        )
    return Bars(series, format_drop_title(metric))


def _make_warning_table(flags: list[Flag], blocking_flags: list[Flag], threat_text: str) -> Table:
    is_blocking = [flag in blocking_flags for flag in flags]
    columns = [
        Column("Check", [flag.check for flag in flags]),
        Column("Blocking", is_blocking, lambda value: "yes" if value else "no"),
        Column("Message", [flag.message for flag in flags]),
    ]
    caption = f"Do not quote the worst case of a model that has a blocking flag. {threat_text}"
    return Table(caption, columns)


def _make_worst_case_table(rows: pd.DataFrame, metric: str, note: str) -> Table:
    columns = [
        Column("Model", list(rows["victim"].map(format_model_label))),
        Column("Budget", list(rows["budget"])),
        make_percent_column("Clean", rows[f"clean_{metric}"]),
        make_percent_column("Certified", rows[f"certified_{metric}"]),
        make_percent_column("Worst", rows[f"worst_{metric}"], std=rows[f"worst_{metric}_sd"]),
        Column("Strongest attack", list(rows.apply(describe_attack, axis=1))),
    ]
    interval_text = (
        f"Certified ≤ true robustness ≤ worst. {CERTIFICATE_SCOPE}"
        if rows[f"certified_{metric}"].notna().any()
        else "No certificate covers poisoning."
    )
    caption = f"{METRIC_LABELS[metric]} (%) under the strongest attack within each budget."
    return Table(f"{caption} {interval_text} {note}", columns)


def _make_attack_table(table: pd.DataFrame) -> Table:
    """List each attack of an audit with its budgets, victims and number of seeds."""
    descriptions = table.apply(describe_attack, axis=1)
    descriptions += table["only"].notna().map({True: ", one relation at a time", False: ""})
    groups = table.groupby([table["kind"], descriptions], sort=False)
    # The rate of a single-relation attack is derived from its number of flips.
    budgets = [
        "see Weakest relations"
        if rows["only"].notna().any()
        else ", ".join(format_column_value("rate", rate) for rate in sorted(set(rows["rate"])))
        + f" {family}"
        for (family, _), rows in groups
    ]
    columns = [
        Column("Attack", [description for (_, description), _ in groups]),
        Column("Budgets", budgets),
        Column(
            "Models",
            [", ".join(map(format_model_label, rows["victim"].unique())) for _, rows in groups],
        ),
        Column("Seeds", [rows["repeat"].nunique() for _, rows in groups], "{:,}".format),
    ]
    caption = "The worst case covers only these attacks, so another attack may do more damage."
    return Table(f"{caption} {describe_table_threat_model(table)}", columns)


def _make_relation_table(relations: pd.DataFrame, metric: str, threat_text: str) -> Table:
    f1_drops = relations.pivot_table("drop", ["relation", "flips"], "victim", sort=False)
    f1_drops = f1_drops.loc[f1_drops.mean(axis=1).sort_values(ascending=False).index]
    columns = [
        Column("Relation", list(f1_drops.index.get_level_values("relation"))),
        Column("Flips", list(f1_drops.index.get_level_values("flips")), "{:,}".format),
        *(make_percent_column(format_model_label(name), f1_drops[name]) for name in f1_drops),
    ]
    caption = (
        f"{METRIC_LABELS[metric]} drop (points) under white-box flips in one relation; one seed."
    )
    return Table(f"{caption} {threat_text}", columns)


def _make_vulnerable_node_table(nodes: pd.DataFrame, threat_text: str) -> Table:
    columns = [
        Column("Model", list(nodes["victim"].map(format_model_label))),
        Column("Node", list(nodes["node"])),
        Column("Name", list(nodes["name"])),
        Column("Class", list(nodes["class"])),
        Column("Edges", list(nodes["degree"]), "{:,}".format),
        Column("Misclassified under", list(100 * nodes["share"]), "{:.0f}%".format),
    ]
    caption = (
        f"For each model, the {MAX_VULNERABLE_NODES} test nodes misclassified under the most "
        f"attacks. {threat_text}"
    )
    return Table(caption, columns)
