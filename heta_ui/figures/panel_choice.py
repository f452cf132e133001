"""The controls that choose a figure's panels."""

from typing import Any

import streamlit as st

from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import get_base_and_attention_specs
from heta_core.attacks.structure.edge_gradient.spec import GradientAttack
from heta_core.explain.replay import Replay
from heta_core.presentation.labels import format_model_label
from heta_core.reports.figure_view import MAX_PANELS, SubgraphPanelsView
from heta_core.reports.subgraph_panels import ATTACK_PANELS
from heta_core.studies.setting_axes import DEFAULT_AXIS_VALUES, MU_AXIS_PREFIX, SettingAxis
from heta_ui.components.selection_widgets import bind_widget
from heta_ui.forms.controls import get_persisted_value, render_segmented_control

LAYOUT_LABELS = {
    "two": "Clean and attacked",
    "three": "With their difference",
    "victims": "One per victim",
    "attacks": "With and without attention",
}
PANELS_KEY = "panels.panels"


def list_panel_options(replay: Replay) -> dict[str, str]:
    """List the panels that a run can have.

    Args:
        replay: The run and its victims.

    Returns:
        A label for each value of the view's setting `panels`.
    """
    spec, relations = replay.run.spec, replay.graph.schema.relation_names
    options = {
        name: f"{name.capitalize()} subgraph" for name in ("clean", "attacked", "difference")
    }
    if isinstance(spec, GradientAttack):
        variants = zip(ATTACK_PANELS, get_base_and_attention_specs(spec), strict=True)
        options |= {name: f"Subgraph under {variant.label}" for name, variant in variants}
    options |= {
        "scores": "Scores",
        "relation-drop": "Relation drop",
        "attention": "Attention heatmap, clean",
        "attacked-attention": "Attention heatmap, attacked",
        "confusion": "Confusion heatmap",
        "steps": "Scores by step",
        "probabilities": "Class probabilities by step",
    }
    settings = [name for name in ("rate", *DEFAULT_AXIS_VALUES) if name in type(spec).model_fields]
    if isinstance(spec, Heta):
        settings += [MU_AXIS_PREFIX + relation for relation in relations]
    options |= {
        f"response:{name}": f"Response curve: {SettingAxis(type(spec), name).title}"
        for name in settings
    }
    options |= {f"attention:{relation}": f"Attention heatmap: {relation}" for relation in relations}
    return options | {
        f"{name}:{victim}": f"{name.capitalize()} subgraph: {format_model_label(victim)}"
        for name in ("attacked", "clean")
        for victim in replay.models
    }


def render_panel_inputs(replay: Replay) -> dict[str, Any]:
    """Render the layouts, and the list of panels, which starts as the layout's.

    Args:
        replay: The run and its victims.

    Returns:
        The view's settings `layout` and `panels`.
    """

    def store_panels(names: list[str]) -> None:
        st.session_state[PANELS_KEY] = names

    layouts = dict(LAYOUT_LABELS)
    if not isinstance(replay.run.spec, GradientAttack):
        del layouts["attacks"]
    layout = render_segmented_control(
        "Layout",
        layouts,
        "panels",
        help=SubgraphPanelsView.model_fields["layout"].description,
        on_change=store_panels,
        args=[[]],
        wrap=True,
    )
    options = list_panel_options(replay)
    layout_panels = SubgraphPanelsView().replace_settings(layout=layout).list_panel_names(replay)
    # A panel of another run, such as a victim that is no longer selected, is skipped.
    stored_panels = dict.fromkeys(get_persisted_value(PANELS_KEY, []))
    panels = tuple(name for name in stored_panels if name in options)[:MAX_PANELS] or layout_panels
    st.multiselect(
        "Panels",
        list(options),
        format_func=options.__getitem__,
        max_selections=max(MAX_PANELS, len(panels)),
        select_all=False,
        wrap=True,
        help="The panels in order. A response curve runs the attack once per point.",
        **bind_widget("panels.list", list(panels), store_panels),
    )
    return {"layout": layout, "panels": None if panels == layout_panels else panels}
