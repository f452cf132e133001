"""The Data page: the selected graph's statistics, and the import of graphs and runs."""

from heta_ui.data.graph_import import render_import_tab
from heta_ui.data.graph_overview import render_graph_tab
from heta_ui.forms.controls import render_tabbed_page

render_tabbed_page({"graph": ("Graph", render_graph_tab), "import": ("Import", render_import_tab)})
