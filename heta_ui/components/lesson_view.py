"""Rendering of a tutorial step: a multiple-choice question and, after submission, its solution."""

from collections.abc import Callable, Sequence

import streamlit as st

from heta_core.lessons.base import LessonStep, StepDisplay
from heta_core.plotting.figure_specs import Panels
from heta_core.reports.snippets import ViewRequest
from heta_ui.components import elements
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.components.report_renderer import ReportRenderer
from heta_ui.forms.controls import get_persisted_value, make_persistent_widget_kwargs
from heta_ui.state.session import Session

NO_PREDICTION = -1
# Figure heights in pixels, with which a step fits a screen of 720 pixels in presentation mode.
FIGURE_HEIGHT = 320
FIGURE_HEIGHT_BELOW_FORMULAS = 260
PANEL_HEIGHT_IN_TWO_ROWS = 165
MAX_FIGURE_COLUMNS = 2


def _render_display(session: Session, display: StepDisplay, key: str, height: int) -> None:
    """Render the figures and tables in `display.keys`, followed by `display.report.note`."""
    view_request = ViewRequest(
        display.view, session.sidebar.graph, session.sidebar.split_seed, display.attack
    )
    content = display.report.get_part(display.keys[0]).content
    if isinstance(content, Panels) and len(content.panels) > MAX_FIGURE_COLUMNS:
        height = PANEL_HEIGHT_IN_TWO_ROWS
    renderer = ReportRenderer(display.report, view_request, MAX_FIGURE_COLUMNS)
    renderer.render_report_parts(display.keys, key, height)
    elements.render_note(display.report.note)


def _render_formulas(lines: Sequence[str], caption: str = "") -> None:
    """Render the LaTeX `lines` as one block below `caption`, or nothing if there is no line."""
    if lines:
        with st.container(gap=None):
            if caption:
                st.caption(caption)
            st.latex(r"\begin{gathered}" + r"\\[0.3em]".join(lines) + r"\end{gathered}")


def get_submitted_choice(step: LessonStep, key: str) -> str | None:
    """Return the submitted answer to a tutorial step's multiple-choice question.

    Args:
        step: The lesson step.
        key: Prefix of the step's widget keys.

    Returns:
        The choice's text, or None if the answer has not been revealed.
    """
    choice_index = get_persisted_value(f"{key}.guess", NO_PREDICTION)
    choices = step.question.choices
    return choices[choice_index] if 0 <= choice_index < len(choices) else None


def _render_question(step: LessonStep, key: str) -> None:
    choices = step.question.choices
    choice = st.radio(
        f"**Predict: {escape_markdown(step.question.text)}**",
        range(len(choices)),
        index=None,
        format_func=lambda index: escape_markdown(choices[index]),
        **make_persistent_widget_kwargs(f"{key}.choice", None),
    )
    st.button(
        "Reveal",
        type="primary",
        disabled=choice is None,
        on_click=lambda: st.session_state.update({f"{key}.guess": choice}),
    )


def _render_answer(step: LessonStep, prediction: str) -> None:
    st.markdown(f"**{escape_markdown(step.question.text)}**")
    if prediction in step.question.correct_choices:
        st.success(f"**✓ Correct: {escape_markdown(prediction)}.**")
    else:
        answer = escape_markdown(" or ".join(step.question.correct_choices))
        st.warning(f"**✗ The answer is: {answer}.** You predicted: {escape_markdown(prediction)}.")
    st.markdown(escape_markdown(step.explanation))


def render_lesson_step(
    session: Session, step: LessonStep, key: str, render_next_button: Callable[[], None]
) -> None:
    """Render a tutorial step's multiple-choice question or, after submission, its solution.

    Args:
        session: The browser tab's session.
        step: The lesson step.
        key: Prefix of the step's widget keys.
        render_next_button: Renders the button below the answer.
    """
    prediction = get_submitted_choice(step, key)
    left, right = st.columns([2, 3], gap="medium")
    with left:
        st.markdown(f"#### {escape_markdown(step.title)}", anchors=False)
        # On a projector the text would push the answer off the screen.
        if prediction is None or not session.is_presenting:
            st.markdown(escape_markdown(step.text))
        with st.container(border=True):
            if prediction is None:
                _render_question(step, key)
            else:
                _render_answer(step, prediction)
                render_next_button()
    with right:
        if prediction is None:
            _render_formulas(step.formulas)
            if step.question_display:
                _render_display(session, step.question_display, "opening", FIGURE_HEIGHT)
            else:
                st.info("The result appears here once the class has predicted it.")
        else:
            _render_formulas(step.evaluated_formulas, "With this run's values")
            height = FIGURE_HEIGHT_BELOW_FORMULAS if step.evaluated_formulas else FIGURE_HEIGHT
            _render_display(session, step.answer_display, "answer", height)
            _render_formulas(step.formulas, "In general")
