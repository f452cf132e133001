"""The Experiments page: comparisons and studies over seeds, the papers, sweeps and saved runs."""

from functools import partial

from heta_ui.experiments.attack_comparison import render_comparison_tab
from heta_ui.experiments.papers import render_papers_tab
from heta_ui.experiments.results_table import render_results_table_tab
from heta_ui.experiments.saved_runs import render_saved_runs_tab
from heta_ui.experiments.saved_sweeps import render_sweeps_tab
from heta_ui.experiments.studies import render_studies_tab
from heta_ui.experiments.transfer import render_transfer_tab
from heta_ui.experiments.transfer_matrix import render_transfer_matrix_tab
from heta_ui.forms.controls import render_tabbed_page

render_tabbed_page(
    {
        "injections": ("Injections", partial(render_comparison_tab, is_injection=True)),
        "flips": ("Edge flips", partial(render_comparison_tab, is_injection=False)),
        "results-table": ("Results table", render_results_table_tab),
        "studies": ("Studies", render_studies_tab),
        "transfer": ("Transfer", render_transfer_tab),
        "transfer-matrix": ("Transfer matrix", render_transfer_matrix_tab),
        "papers": ("Papers", render_papers_tab),
        "sweeps": ("Sweeps", render_sweeps_tab),
        "runs": ("Saved runs", render_saved_runs_tab),
    }
)
