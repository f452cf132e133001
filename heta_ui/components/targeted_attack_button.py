"""The button that runs a targeted edge attack on the selected node."""

import streamlit as st

from heta_core.attacks.structure.ensemble.spec import EnsembleFlip
from heta_core.explain.replay import Replay
from heta_core.presentation.labels import format_model_label
from heta_ui.forms.targeted_form import render_class_input
from heta_ui.state.attack_slots import TARGETED_SLOT
from heta_ui.state.session import Session

# A small margin, so that rounding errors cannot restore the original prediction.
CONFIDENCE = 0.05


def render_targeted_attack_button(session: Session, replay: Replay) -> None:
    """Render a target class input and a button that attacks the selected node.

    The attack is white-box on the selected victim and starts from the clean graph. Its small margin
    holds only for the clean weights, so the button leaves the poisoning mode. Nothing is rendered
    for a saved run, or for a node that the victims do not classify.

    Args:
        session: The session to which the attack is submitted.
        replay: The displayed attack result, with its victim models.
    """
    (victim, node) = session.selection.resolve_selection(replay)
    graph = replay.graph
    # A saved run stores its own graph, but submitted attacks run on the sidebar's graph.
    if not replay.is_classified(node) or isinstance(session.run, str):
        return
    predicted_class = int(replay.clean_probabilities[victim][node[1]].argmax())
    true_class = graph.labels[node[1]]
    other_classes = [
        class_index
        for class_index in range(len(graph.class_names))
        if class_index != predicted_class
    ]
    button_container = st.container(width="content")
    target_class = render_class_input(
        graph, other_classes, label="Target class", label_visibility="collapsed", width=150
    )
    is_already_successful = bool(target_class is None and true_class not in (predicted_class, -1))
    spec = EnsembleFlip(targets=(node[1],), wanted=target_class, confidence=CONFIDENCE)

    def submit_evasion_attack() -> None:
        if session.sidebar.mode == "poisoning":
            session.select_mode(None)
        white_box_spec = spec.make_white_box_spec(victim, session.sidebar.victim_seed)
        session.submit_attack(white_box_spec, TARGETED_SLOT)

    button_container.button(
        "Misclassify this node",
        type="primary",
        disabled=is_already_successful,
        help=f"{format_model_label(victim)} already misclassifies this node. Choose a target class."
        if is_already_successful
        else f"Find few edge flips that change this node's prediction (evasion, white-box on "
        f"{format_model_label(victim)}).",
        on_click=submit_evasion_attack,
    )
