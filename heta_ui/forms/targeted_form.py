"""Widgets for the target nodes, target class and confidence of a targeted attack."""

from typing import Any

import streamlit as st

from heta_core.attacks.base import Attack
from heta_core.attacks.structure.ensemble.spec import EnsembleFlip
from heta_core.attacks.targeted import TargetedAttackMixin
from heta_core.graph import Graph
from heta_ui.forms.controls import make_field_widget_kwargs, render_field_input


def render_class_input(graph: Graph, class_indices: list[int], **options: Any) -> int | None:
    """Render a select box for the target class of a targeted attack.

    Args:
        graph: The graph that provides the class names.
        class_indices: The classes to offer.
        **options: Keyword arguments for `st.selectbox`.

    Returns:
        The selected class index, or None for any incorrect class.
    """
    names = {None: "Any wrong class"} | {label: graph.class_names[label] for label in class_indices}
    return st.selectbox(options=list(names), format_func=names.__getitem__, **options)


def render_targeted_inputs(
    submitted_attack: Attack | None, graph: Graph, scope: str
) -> dict[str, Any]:
    """Render the widgets for the target nodes, target class and confidence.

    Args:
        submitted_attack: The last submitted attack, which provides the defaults, or None.
        graph: The graph to attack.
        scope: Prefix of the widget keys.

    Returns:
        The settings `targets`, `wanted` (the target class) and `confidence`, or an empty dict
        without target nodes.
    """
    defaults = (
        submitted_attack if isinstance(submitted_attack, TargetedAttackMixin) else EnsembleFlip()
    )
    with st.expander("Targeted mode", expanded=defaults.targets is not None):
        target_type = graph.schema.target
        node_keys = [
            node if isinstance(node, str) else f"{target_type}:{node}"
            for node in defaults.targets or ()
        ]
        widget_kwargs = make_field_widget_kwargs(defaults, "targets", scope, ", ".join(node_keys))
        targets = st.text_input(placeholder="All test nodes", **widget_kwargs).strip()
        widget_kwargs = make_field_widget_kwargs(
            defaults, "wanted", scope, defaults.get_target_class(graph)
        )
        class_indices = list(range(len(graph.class_names)))
        target_class = render_class_input(
            graph, class_indices, disabled=not targets, placeholder="Any", **widget_kwargs
        )
        confidence = render_field_input(defaults, "confidence", scope, disabled=not targets)
    return {"targets": targets, "wanted": target_class, "confidence": confidence} if targets else {}
