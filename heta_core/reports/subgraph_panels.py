"""The subgraph panels of a case-study figure, which share their nodes, symbols and positions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast, get_args

from heta_core.attacks.structure.edge_gradient.spec import GradientAttack
from heta_core.errors import SettingError
from heta_core.explain.case_subgraph import (
    ResponsibleEdits,
    add_subgraph_nodes,
    find_responsible_edits,
    hide_subgraph_nodes,
    select_case_subgraph,
)
from heta_core.explain.ego_subgraph import EgoSubgraph
from heta_core.explain.model_attention import ModelEdgeAttention
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import Node
from heta_core.models.model_training import train
from heta_core.plotting.figure_specs import Diagram
from heta_core.plotting.node_layout import Position, compute_node_positions, extend_node_positions
from heta_core.presentation.captions import format_count, join_with_and
from heta_core.presentation.labels import format_model_label
from heta_core.progress import Progress, ignore_progress, iter_with_progress
from heta_core.reports.neighborhood import DiagramMode, SubgraphDiagramBuilder
from heta_core.reports.subgraph_labels import assign_node_symbols

# The gradient attack without and with edge attention, in the order of their replays.
ATTACK_PANELS = ("unguided", "guided")
SUBGRAPH_PANELS = (*get_args(DiagramMode), *ATTACK_PANELS)


class SubgraphPanel(NamedTuple):
    """The graph and the victim that one panel shows.

    Attributes:
        name: One of `SUBGRAPH_PANELS`.
        victim: The victim's model name.
        replay: The run whose edits are drawn.
    """

    name: str
    victim: str
    replay: Replay


def resolve_subgraph_panel(
    replay: Replay, name: str, victim: str, progress: Progress = ignore_progress
) -> SubgraphPanel:
    """Find the run and the victim of a subgraph panel, running the other attack if needed.

    Args:
        replay: The figure's run and victims.
        name: One of `SUBGRAPH_PANELS`.
        victim: The victim's model name.
        progress: Called with the completed fraction and a status text.

    Returns:
        The panel.

    Raises:
        SettingError: If the victim is not in `replay`, or the attack has no such variant.
    """
    victim = replay.resolve_victim_name(victim)
    if name not in ATTACK_PANELS:
        return SubgraphPanel(name, victim, replay)
    if not isinstance(replay.run.spec, GradientAttack):
        raise SettingError(
            f"The panel {name!r} needs FGSM, PGD, EA-FGSM or EA-PGD, but the run's method is "
            f"{replay.run.spec.method!r}."
        )
    replays = replay.replay_unguided_and_guided_attacks(progress)
    return SubgraphPanel(name, victim, replays[ATTACK_PANELS.index(name)])


def _get_panel_attention(panel: SubgraphPanel) -> ModelEdgeAttention:
    """Return the edge attention of the victim or, between two attacks, of their source model."""
    replay, spec = panel.replay, panel.replay.run.spec
    if not (panel.name in ATTACK_PANELS and isinstance(spec, GradientAttack)):
        return replay.get_edge_attention(panel.victim)
    return replay.get_or_compute(
        "source attention",
        lambda: ModelEdgeAttention.from_model(
            replay.graph,
            train(replay.graph, spec.source, seed=spec.source_seed, device=replay.device),
        ),
    )


@dataclass(frozen=True)
class SubgraphEdits:
    """An author's changes to the automatic drawing.

    Attributes:
        added_nodes: Further nodes to draw.
        hidden_nodes: Nodes to omit.
        positions: Positions that replace the automatic ones.
    """

    added_nodes: Sequence[Node]
    hidden_nodes: Sequence[Node]
    positions: Mapping[Node, Position]


@dataclass(frozen=True, eq=False)
class SubgraphPanels:
    """The nodes and positions that several subgraph panels share.

    Attributes:
        panels: The panels.
        subgraph: The drawn nodes and edges.
        positions: The position of each node.
        victim: The victim whose prediction the nodes explain.
        responsible_edits: The edits that explain it, in each drawn run.
    """

    panels: Sequence[SubgraphPanel]
    subgraph: EgoSubgraph
    positions: Mapping[Node, Position]
    victim: str
    responsible_edits: Mapping[Replay, ResponsibleEdits]

    @classmethod
    def from_panels(
        cls,
        panels: Sequence[SubgraphPanel],
        victim: str,
        center: Node,
        sizes: tuple[int | None, int | None],
        edits: SubgraphEdits,
        progress: Progress = ignore_progress,
    ) -> SubgraphPanels:
        """Select and lay out the nodes that explain one victim's prediction for the center.

        The automatic nodes are laid out first, so that no edit moves another node.

        Args:
            panels: At least one panel.
            victim: That victim. If no panel shows it, the first panel's is used.
            center: The node at the center.
            sizes: The number of its neighbors and of farther nodes. None is automatic.
            edits: The author's changes.
            progress: Called with the completed fraction and a status text.

        Returns:
            The shared drawing.

        Raises:
            SettingError: If `edits` hides the center, or adds a node with no path to it.
        """
        main_panel = next((panel for panel in panels if panel.victim == victim), panels[0])
        replays = list(dict.fromkeys(panel.replay for panel in panels))
        responsible_edits = {
            replay: find_responsible_edits(replay, main_panel.victim, center, sub_progress)
            for replay, sub_progress in iter_with_progress(replays, progress)
        }
        attention = _get_panel_attention(main_panel)
        subgraph = select_case_subgraph(
            replays, center, responsible_edits.values(), attention, *sizes
        )
        positions = compute_node_positions(len(subgraph.parents), subgraph.edge_indices, False)
        subgraph = add_subgraph_nodes(subgraph, replays, edits.added_nodes)
        positions = extend_node_positions(positions, len(subgraph.parents), subgraph.edge_indices)
        return cls(
            panels,
            hide_subgraph_nodes(subgraph, edits.hidden_nodes),
            {**dict(zip(subgraph.parents, positions, strict=True)), **edits.positions},
            main_panel.victim,
            responsible_edits,
        )

    @cached_property
    def _victims(self) -> list[str]:
        return list(dict.fromkeys(panel.victim for panel in self.panels))

    def make_title(self, panel: SubgraphPanel) -> str:
        """Make the title that distinguishes a panel from the others.

        Args:
            panel: One of `panels`.

        Returns:
            The graph's name, the victim's, or both.
        """
        replay, center = panel.replay, self.subgraph.center_node
        title = replay.run.spec.label if panel.name in ATTACK_PANELS else panel.name.capitalize()
        if panel.name == "attacked" and replay.mode == "poisoning":
            title = "Poisoned"
        if len(self._victims) > 1:
            label = format_model_label(panel.victim)
            is_one_graph = all(other.name == panel.name for other in self.panels)
            return label if is_one_graph else f"{title}, {label}"
        is_test_node = replay.is_classified(center) and replay.test_node_mask[center[1]]
        if panel.name in ATTACK_PANELS and is_test_node:
            labels = [
                format_model_label(name)
                for name, mask in replay.newly_misclassified_mask.items()
                if mask[center[1]]
            ]
            title += f", misclassified by {', '.join(labels) or 'no victim'}"
        return title

    def build_diagram(self, panel: SubgraphPanel, show_attention_values: bool) -> Diagram:
        """Build a panel's diagram, with the counts and predictions of that panel's graph.

        Args:
            panel: One of `panels`.
            show_attention_values: Whether to label each edge with its min(∂loss/∂w, 0) · w.

        Returns:
            The diagram. Removed edges are drawn unless a "difference" panel shows them.
        """
        replay = panel.replay
        builder = SubgraphDiagramBuilder(
            replay.edit_index,
            self.subgraph,
            _get_panel_attention(panel),
            replay.clean_probabilities[panel.victim],
            show_attention_values,
            positions=self.positions,
            show_removed_edges=all(other.name != "difference" for other in self.panels),
        )
        mode = cast(DiagramMode, "attacked" if panel.name in ATTACK_PANELS else panel.name)
        probabilities = replay.attacked_probabilities[panel.victim]
        return builder.build_diagram(mode, replay.last_step, probabilities)

    def _describe_responsible_edits(self) -> str:
        """State how far the drawn edits explain the prediction, if there is one run."""
        if len(self.responsible_edits) > 1:
            return ""
        ((replay, edits),) = self.responsible_edits.items()
        prediction = f"{format_model_label(self.victim)}'s clean prediction"
        symbols = assign_node_symbols(self.subgraph.parents)
        edit_names = [
            symbols[path[-1]]
            if path[-1] in replay.edit_index.injection_steps
            else f"{symbols[path[-2]]}–{symbols[path[-1]]}"
            for path in edits.paths
            if path[-1] in symbols and path[-2] in symbols
        ]
        if replay.mode == "poisoning":
            prediction += " in the poisoned model, without retraining"
        if not edits.restore_prediction:
            is_incomplete = len(edit_names) < len(edits.paths)
            return "Further edits also affect the prediction." if is_incomplete else ""
        if len(edit_names) == len(edits.paths):
            verb = "Removing" if replay.edit_index.injection_steps else "Reverting"
            return f"{verb} {join_with_and(edit_names)} restores {prediction}."
        return (
            f"Reverting {format_count(len(edits.paths), 'edit')} restores {prediction}; "
            f"the figure shows {len(edit_names) or 'none'}."
        )

    def describe_drawing(self, show_attention_values: bool) -> str:
        """Write the caption's sentences on the subgraph panels.

        Args:
            show_attention_values: Whether the edges are labeled with their attention.

        Returns:
            The center's symbol, the models whose predictions and attention are drawn, and how
            representative the case is.
        """
        center = self.subgraph.center_node
        victim = format_model_label(self.victim) if len(self._victims) == 1 else "each victim"
        attention_owners = dict.fromkeys(
            f"the source {format_model_label(_get_panel_attention(panel).model)}'s"
            if panel.name in ATTACK_PANELS
            else "its"
            if panel.replay.mode == "evasion"
            else "the clean model's"
            for panel in self.panels
        )
        sentences = [
            f"Around {assign_node_symbols([center])[center]}, with {victim}'s "
            f"predictions. Edge {'widths and numbers' if show_attention_values else 'widths'} "
            f"show {' or '.join(attention_owners)} edge attention on the clean graph.",
            self._describe_responsible_edits(),
        ]
        replays = list(self.responsible_edits)
        if len(replays) == 2:
            labels = [replay.run.spec.label for replay in replays]
            difference = (
                replays[0].misclassifying_victim_counts - replays[1].misclassifying_victim_counts
            )
            sentences.append(
                f"This is one case: with equal limits, {labels[0]} succeeds against more victims "
                f"at {(difference > 0).sum():,} test nodes, and {labels[1]} at "
                f"{(difference < 0).sum():,}."
            )
        return " ".join(filter(None, sentences))
