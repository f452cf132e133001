"""The case-study figure: lettered subgraph and chart panels, with an author's edits."""

from collections.abc import Iterable
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, field_validator

from heta_core.attacks.structure.edge_gradient.spec import GradientAttack
from heta_core.errors import SettingError
from heta_core.explain.node_selection import select_comparison_node
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import Node, find_node
from heta_core.plotting.figure_specs import Chart, Diagram, Panels, format_panel_letter
from heta_core.presentation.captions import describe_run_threat_model
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import ReportPart
from heta_core.progress import Progress, iter_with_progress, scale_progress
from heta_core.reports import node_summaries
from heta_core.reports.base import MetricMixin
from heta_core.reports.figure_charts import (
    CHART_PANELS,
    PANELS_WITHOUT_ARGUMENT,
    ChartRequest,
    make_chart_panel,
)
from heta_core.reports.subgraph_panels import (
    ATTACK_PANELS,
    SUBGRAPH_PANELS,
    SubgraphEdits,
    SubgraphPanel,
    SubgraphPanels,
    resolve_subgraph_panel,
)
from heta_core.reports.subgraph_views import (
    MAX_DRAWN_NODES,
    BaseSubgraphView,
    make_prediction_table,
)
from heta_core.spec import StringTuple, get_registry_entry, parse_json_setting

MAX_PANELS = 9
ATTACKED_STAGES = {"evasion": "attacked", "poisoning": "poisoned"}

Coordinate = Annotated[float, Field(ge=-1, le=1)]
NodeNames = Annotated[StringTuple, Field(max_length=MAX_DRAWN_NODES)]


class SubgraphPanelsView(MetricMixin, BaseSubgraphView):
    """A case study of lettered panels: subgraphs with one key, and charts."""

    name: ClassVar[str] = "panels"

    neighbours: int | None = Field(  # type: ignore[assignment]
        default=None,
        ge=1,
        le=MAX_DRAWN_NODES,
        title="Neighbours",
        description="How many of the centre's neighbours are drawn. Default: those that lead to "
        "the responsible edits, and two or more others.",
    )
    beyond: int | None = Field(  # type: ignore[assignment]
        default=None,
        ge=0,
        le=MAX_DRAWN_NODES,
        title="Farther nodes",
        description="How many nodes beyond the neighbours are drawn. Default: those that lead to "
        "the responsible edits.",
    )
    layout: Literal["two", "three", "victims", "attacks"] = Field(
        default="two",
        title="Layout",
        description="two: clean and attacked. three: also their difference. victims: one for each. "
        "attacks: FGSM beside EA-FGSM, or PGD beside EA-PGD (the edge-attention paper's Figure 4).",
    )
    panels: Annotated[StringTuple, Field(max_length=MAX_PANELS)] | None = Field(
        default=None,
        title="Panels",
        description="The panels in order, instead of a layout: "
        f"{', '.join([*SUBGRAPH_PANELS, *CHART_PANELS])}. A colon adds a victim, a relation or a "
        "setting, as in attacked:han, attention:cites or response:beta.",
    )
    add: NodeNames | None = Field(
        default=None, title="Added nodes", description="Further nodes to draw, by name or key."
    )
    hide: NodeNames | None = Field(
        default=None, title="Hidden nodes", description="Nodes to omit, by name or key."
    )
    positions: Annotated[
        dict[str, tuple[Coordinate, Coordinate]], BeforeValidator(parse_json_setting)
    ] = Field(
        default={},
        max_length=4 * MAX_DRAWN_NODES,
        title="Positions",
        description='Node positions from −1 to 1, rightward and downward: {"movie:12": [0, -0.5]}.',
    )

    @field_validator("panels")
    @classmethod
    def _validate_panel_names(cls, panels: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for panel in panels or ():
            name, _, argument = panel.partition(":")
            get_registry_entry("panel", name, dict.fromkeys([*SUBGRAPH_PANELS, *CHART_PANELS]))
            if argument and name in PANELS_WITHOUT_ARGUMENT:
                raise SettingError(f"The panel {name!r} takes no argument, but got {argument!r}.")
        return panels

    def list_panel_names(self, replay: Replay) -> tuple[str, ...]:
        """List the figure's panels.

        Args:
            replay: The attack result and the victim models.

        Returns:
            `panels` if it is set, or else the panels of `layout`.
        """
        has_variants = isinstance(replay.run.spec, GradientAttack)
        panels_by_layout = {
            "two": ("clean", "attacked"),
            "three": ("clean", "attacked", "difference"),
            "victims": tuple(f"attacked:{victim}" for victim in replay.models),
            "attacks": ATTACK_PANELS if has_variants else ("difference",),
        }
        return self.panels or panels_by_layout[self.layout]

    def _resolve_edits(self, replay: Replay) -> SubgraphEdits:
        def find_nodes(names: Iterable[str] | None) -> list[Node]:
            return [find_node(replay.run.attacked, name) for name in names or ()]

        positions = dict(zip(find_nodes(self.positions), self.positions.values(), strict=True))
        return SubgraphEdits(find_nodes(self.add), find_nodes(self.hide), positions)

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        victim, node = self.resolve_selection(replay)
        edits = self._resolve_edits(replay)
        requests = [name.partition(":")[::2] for name in self.list_panel_names(replay)]
        subgraph_panels: dict[int, SubgraphPanel] = {
            index: resolve_subgraph_panel(
                replay, name, argument or victim, scale_progress(progress, 0, 0.3)
            )
            for index, (name, argument) in enumerate(requests)
            if name in SUBGRAPH_PANELS
        }
        replays = list(dict.fromkeys(panel.replay for panel in subgraph_panels.values()))
        finding = node_summaries.summarize_node(replay, victim, node)
        if len(replays) > 1:
            node = node if self.node else select_comparison_node(replays)
            finding = node_summaries.summarize_attacks_at_node(replays, node)
        panels: dict[int, tuple[str, Chart | Diagram]] = {}
        sentences = []
        if subgraph_panels:
            drawing = SubgraphPanels.from_panels(
                list(subgraph_panels.values()),
                victim,
                node,
                (self.neighbours, self.beyond),
                edits,
                scale_progress(progress, 0.3, 0.6),
            )
            for index, panel in subgraph_panels.items():
                panels[index] = (
                    drawing.make_title(panel),
                    drawing.build_diagram(panel, self.numbers),
                )
            sentences.append(drawing.describe_drawing(self.numbers))
        chart_indices = [index for index in range(len(requests)) if index not in panels]
        for index, sub_progress in iter_with_progress(
            chart_indices, scale_progress(progress, 0.6, 1)
        ):
            name, argument = requests[index]
            title, chart, caption = make_chart_panel(
                name, ChartRequest(replay, victim, node, self.metric, argument, sub_progress)
            )
            panels[index] = title, chart
            letter = f"({format_panel_letter(index)}) " if len(requests) > 1 else ""
            sentences.append(letter + caption)
        threat_model = describe_run_threat_model(replay.run, replay.mode)
        stages = {"clean": replay.clean_probabilities} | {
            attack.run.spec.label
            if len(replays) > 1
            else ATTACKED_STAGES[replay.mode]: attack.attacked_probabilities
            for attack in replays or [replay]
        }
        parts = [
            ReportPart("panels", "Case study", Panels([panels[index] for index in sorted(panels)])),
            ReportPart(
                "predictions",
                "Predictions",
                make_prediction_table(replay, node, stages, threat_model),
            ),
        ]
        return Report(self.name, finding, " ".join([*sentences, threat_model]), parts)
