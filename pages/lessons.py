"""The Lessons page: tutorials with multiple-choice questions on the selected dataset."""

import streamlit as st

from heta_core.lessons.registry import LESSONS
from heta_ui.components import elements
from heta_ui.components.lesson_view import (
    NO_PREDICTION,
    get_submitted_choice,
    render_lesson_step,
)
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.forms.controls import get_persisted_value, render_segmented_control
from heta_ui.state.navigation import render_page_link
from heta_ui.state.session import get_current_session
from heta_ui.state.task_polling import poll_task, require_task_result
from heta_ui.state.tasks import make_graph_task, make_lesson_task

session = get_current_session()
titles = {
    name: escape_markdown(f"{ordinal}. {LESSONS[name].title}")
    for ordinal, name in enumerate(LESSONS, 1)
}
navigation = st.container(horizontal=True, vertical_alignment="center")
step_container = st.container()
with navigation.popover("Lessons") if session.is_presenting else navigation:
    name = render_segmented_control("Lesson", titles, "lesson", label_visibility="collapsed")
lesson = LESSONS[name]
graph = require_task_result(make_graph_task(session.sidebar))
scope = f"{session.sidebar.graph}.{lesson.name}"
step_index = min(max(get_persisted_value(f"{scope}.step", 0), 0), lesson.num_steps)
steps = poll_task(make_lesson_task(session.sidebar, graph, lesson)) or []


def set_current_step(index: int) -> None:
    """Set the current step of the tutorial lesson to `index`."""
    st.session_state[f"{scope}.step"] = index


def restart_lesson() -> None:
    """Clear the user's submitted answers, and reset the lesson to its first step."""
    for index in range(lesson.num_steps):
        st.session_state.update(
            {f"{scope}.{index}.guess": NO_PREDICTION, f"{scope}.{index}.choice": None}
        )
    set_current_step(0)


def render_next_button() -> None:
    """Render the button that advances to the next step or finishes the lesson."""
    label = "Finish" if step_index == lesson.num_steps - 1 else "Next"
    st.button(label, type="primary", on_click=set_current_step, args=[step_index + 1])


with navigation:
    st.button("Back", disabled=step_index == 0, on_click=set_current_step, args=[step_index - 1])
    elements.render_note(
        f"Step {min(step_index + 1, lesson.num_steps)} of {lesson.num_steps}, on {graph.title}"
    )
with step_container:
    num_correct = sum(
        get_submitted_choice(step, f"{scope}.{index}") in step.question.correct_choices
        for index, step in enumerate(steps)
    )
    if step_index < len(steps):
        render_lesson_step(session, steps[step_index], f"{scope}.{step_index}", render_next_button)
    elif step_index == lesson.num_steps == len(steps):
        elements.render_summary_heading(
            f"Lesson finished: {num_correct} of {lesson.num_steps} predictions were correct."
        )
        st.markdown(escape_markdown(lesson.conclusion))
        st.markdown(f"**Exercise in the Explorer.** {escape_markdown(lesson.exercise)}")
        with st.container(horizontal=True, vertical_alignment="center"):
            st.button("Start again", on_click=restart_lesson)
            render_page_link("explorer", "Open the Explorer")
            render_page_link("case_study", "Edit the graph manually", "what-if")
