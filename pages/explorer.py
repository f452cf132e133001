"""The Explorer page: attack controls, the victims' scores and three linked views, all live."""

from heta_ui.explorer.page import render_explorer_page

render_explorer_page()
