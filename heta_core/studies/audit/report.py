"""The report of a robustness audit, as pandas tables, HTML and JSON."""

import datetime as dt
import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd

from heta_core.errors import SettingError
from heta_core.evaluation.flags import Flag
from heta_core.graph import Graph
from heta_core.plotting.export.directory import has_json_fields, write_export
from heta_core.plotting.tables import Table
from heta_core.plotting.web.pages import render_html_page
from heta_core.presentation.captions import get_table_mode
from heta_core.presentation.labels import format_model_label
from heta_core.presentation.result_tables import to_json_records
from heta_core.presentation.timestamps import format_date
from heta_core.store.provenance import encode_provenance
from heta_core.studies.audit.sanity_checks import ADVISORY_CHECKS, list_audit_flags
from heta_core.studies.audit.worst_case import rank_vulnerable_nodes, rank_weakest_relations
from heta_core.studies.base import StudyResult, encode_threat_model_and_flags

FLAGS_KEY = "flags"
VULNERABLE_NODES_KEY = "vulnerable-nodes"


@dataclass(frozen=True, eq=False, repr=False)
class AuditReport(StudyResult):
    """A robustness audit's F1 scores, with rankings, a pass/fail check and HTML/JSON export.

    Attributes:
        graph: The audited graph.
    """

    graph: Graph

    @property
    def relations(self) -> pd.DataFrame:
        """A table of each victim model's relations, by descending F1 drop under edge flips."""
        return rank_weakest_relations(self.table)

    @property
    def fragile(self) -> pd.DataFrame:
        """A table of each victim model's test nodes that the most attacks misclassify."""
        return rank_vulnerable_nodes(self.table, self.graph)

    @property
    def flags(self) -> list[Flag]:
        """Warnings from failed sanity checks. Checks across attacks are skipped if `is_partial`."""
        return super().flags if self.is_partial else list_audit_flags(self.table, self.graph)

    @property
    def blocking_flags(self) -> list[Flag]:
        """The failed sanity checks that indicate that a worst-case score may be wrong."""
        return [flag for flag in self.flags if flag.check not in ADVISORY_CHECKS]

    @property
    def is_trusted(self) -> bool:
        """Whether the audit is complete and no sanity check invalidates a worst-case score."""
        return not (self.is_partial or self.blocking_flags)

    def __repr__(self) -> str:
        return repr(self.build_report())

    @property
    def worst(self) -> pd.Series:
        """Each victim model's lowest micro-F1 over all attacks and budgets."""
        return self.summary.groupby("victim", sort=False)["worst_micro_f1"].min()

    @property
    def certified(self) -> pd.Series:
        """Each victim model's certified micro-F1, which no evasion attack can go below.

        It is 0 for a model without a certificate, and NaN under poisoning.
        """
        scores = self.table.groupby(["victim", "repeat"], sort=False)["certified_micro_f1"].first()
        return scores.groupby("victim", sort=False).mean()

    def list_failures(self, min_score: float) -> list[str]:
        """List the reasons why the audit fails at `min_score`, as for `heta audit --fail-below`.

        Args:
            min_score: The lowest acceptable worst-case micro-F1, from 0 to 1.

        Returns:
            A message for each victim below `min_score`, for each blocking flag, and for a partial
            audit. The audit passes if there is none.

        Raises:
            SettingError: If `min_score` is not between 0 and 1.
        """
        if not 0 <= min_score <= 1:
            raise SettingError(f"min_score must be from 0 to 1, as 0.6, not {min_score:g}.")
        failures = [
            f"{format_model_label(victim)} drops to {score:.4f}, below {min_score:g}."
            for victim, score in self.worst[self.worst < min_score].items()
        ]
        reasons = [f"({flag.check}). {flag.message}" for flag in self.blocking_flags]
        if self.is_partial:
            reasons.append("(partial). The remaining attacks may lower the scores further.")
        return failures + [f"The audit cannot be trusted {reason}" for reason in reasons]

    def to_html(self, metric: str = "micro_f1") -> str:
        """Render the audit as a self-contained HTML page, dated by its latest computation.

        Args:
            metric: "micro_f1" or "macro_f1".

        Returns:
            The HTML source.
        """
        report = self.build_report(metric)
        # Results that depend on a user's code are never cached, and may have no provenance.
        date = max((record.date for record in self.provenance), default=None)
        return render_html_page(
            "page.html",
            report.figures,
            page_title=f"Robustness audit of {self.graph.title}",
            date=format_date(dt.date.fromisoformat(date) if date else dt.date.today()),
            finding=report.finding,
            note=report.note,
            warnings=[flag.message for flag in self.flags],
            tables={
                report.get_part(key).title: report.get_content(key, Table)
                for key in report.table_keys
                if key != FLAGS_KEY
            },
        )

    def to_json(self) -> str:
        """Serialize the audit's settings, results, code versions and hardware to JSON.

        Returns:
            The content of `audit.json`. Its `worst_micro_f1` is null if the audit is partial, and
            its `certified_micro_f1` also under poisoning.
        """
        has_certificate = not self.is_partial and get_table_mode(self.table) == "evasion"
        report = {
            "graph": self.graph.name,
            "graph_digest": self.graph.digest,
            "synthetic": self.graph.synthetic,
            "settings": self.spec.get_settings(),
            **encode_threat_model_and_flags(self),
            "trusted": self.is_trusted,
            # A script that compares these scores with a threshold must not pass a partial audit.
            "worst_micro_f1": None if self.is_partial else self.worst.to_dict(),
            "certified_micro_f1": self.certified.to_dict() if has_certificate else None,
            "worst_cases": to_json_records(self.summary),
            "weakest_relations": to_json_records(self.relations),
            "fragile_nodes": to_json_records(self.fragile),
            "results": to_json_records(self.table.drop(columns="fell")),
            "provenance": encode_provenance(self.provenance),
        }
        return json.dumps(report, indent=2)

    def save(self, folder: str | PathLike[str]) -> list[Path]:
        """Write `audit.html` and `audit.json`.

        They replace an audit of the same graph with the same settings, whose model may have
        changed since. Beside any other audit they are named `audit-2.html`, and so on.

        Args:
            folder: The output directory.

        Returns:
            The two paths.
        """
        files = {"audit.html": self.to_html().encode(), "audit.json": self.to_json().encode()}
        identity = {"graph_digest": self.graph.digest, "settings": self.spec.get_settings()}
        is_repeat = has_json_fields(Path(folder).expanduser() / "audit.json", identity)
        return write_export(folder, files, overwrite=is_repeat and not self.is_partial)
