"""The Figures page: an editor of the case-study figure."""

from heta_ui.figures.editor import render_figure_editor
from heta_ui.state.session import get_current_session

render_figure_editor(get_current_session())
