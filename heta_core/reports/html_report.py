"""Export of an attack's scores and animations as one self-contained, interactive HTML file."""

from typing import ClassVar

from heta_core.evaluation.flags import summarize_flags
from heta_core.explain.node_selection import NodeCategory, select_nodes
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import Node, format_node_key, make_unique_node_names
from heta_core.plotting import web
from heta_core.plotting.web.pages import render_html_page
from heta_core.presentation.labels import format_model_label
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import Attachment, ReportPart
from heta_core.progress import Progress, iter_with_progress, scale_progress
from heta_core.reports.base import NodeView
from heta_core.reports.mode_notes import describe_replay_models
from heta_core.reports.neighborhood import DiagramMode
from heta_core.reports.node_summaries import summarize_node
from heta_core.reports.run_views import CASE_LABELS, ScoresView, StepsView
from heta_core.reports.subgraph_views import SubgraphView

MAX_NODES_BY_CASE: dict[NodeCategory, int] = {
    "every": 3,
    "only": 2,
    "flipped": 4,
    "resisted": 2,
    "injected": 2,
}
DISPLAY_MODES: tuple[DiagramMode, ...] = ("attacked", "difference")


class HtmlReportView(NodeView):
    """The scores, and animations of the selected node and of example nodes, as one HTML file."""

    name: ClassVar[str] = "html"

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        victim, selected_node = self.resolve_selection(replay)
        scores_report = ScoresView().render_report(replay, scale_progress(progress, 0, 0.1))
        steps_report = StepsView().render_report(replay, scale_progress(progress, 0.1, 0.6))
        label_suffixes: dict[Node, str] = {selected_node: ""}
        for case_kind, max_nodes in MAX_NODES_BY_CASE.items():
            label = (
                CASE_LABELS[case_kind].lower().replace("this victim", format_model_label(victim))
            )
            for node in select_nodes(replay, case_kind, victim)[:max_nodes]:
                label_suffixes.setdefault(node, f" ({label})")
        cases = {}
        for node, sub_progress in iter_with_progress(
            list(label_suffixes), scale_progress(progress, 0.6, 1)
        ):
            sub_progress(0, "Drawing the subgraphs")
            cases[format_node_key(node)] = {
                name: _encode_node_animations(replay, name, node) for name in replay.models
            }
        names = make_unique_node_names(replay.run.attacked, label_suffixes)
        page = render_html_page(
            "report.html",
            {**scores_report.figures, **steps_report.figures},
            finding=scores_report.finding,
            note=describe_replay_models(replay) + scores_report.note,
            warnings=summarize_flags(replay.sanity_check_warnings),
            tables=scores_report.tables,
            nodes={
                format_node_key(node): names[node] + suffix
                for node, suffix in label_suffixes.items()
            },
            victims={name: format_model_label(name) for name in replay.models},
            victim=victim,
            cases=cases,
            style=web.read_asset("player.css"),
            player=web.build_player_script(),
        )
        return Report(
            "run",
            scores_report.finding,
            scores_report.note,
            [ReportPart("html", "Run", Attachment("html", page.encode))],
        )


def _encode_node_animations(replay: Replay, victim: str, node: Node) -> dict[str, object]:
    """Encode a node's summary and its animation in each display mode for the JavaScript player."""
    views = {
        mode: SubgraphView(victim=victim, node=format_node_key(node), show=mode)
        for mode in DISPLAY_MODES
    }
    animations = {
        mode: web.encode_player_data(view.build_animation(replay)) for mode, view in views.items()
    }
    return {"summary": summarize_node(replay, victim, node), "animations": animations}
