"""Tests of inline display, the progress bar and the example notebook."""

import pydoc
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from pydantic import Field

import heta_core as heta
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.structure.random_flip import RandomFlip
from tests.graphs import add_markup_to_names
from tests.models.user_modules import make_pretrained_victim

NOTEBOOK_PATH = Path(__file__).parents[1] / "examples" / "notebook.ipynb"
PROGRESS_SETUP = """
from heta_core import notebook_progress
from heta_core.attacks.structure.random_flip import RandomFlip

notebook_progress.DISPLAY_DELAY_SECONDS = 0

@heta.register_attack
class Reporting(RandomFlip):
    method = "reporting"

    def propose(self, graph, device, progress):
        progress(0.5, "<b>half</b>")
        return super().propose(graph, device, progress)
"""
PROGRESS_CELLS = {
    "computed": 'heta.attack(graph, "reporting");',
    "silenced": 'heta.attack(graph, "reporting", progress=lambda *_: None);',
    "cached": 'heta.attack(graph, "random-inject", rate=0.01);',
}


class RecordingClient(NotebookClient):
    """A client that records each cell's displayed HTML, including what an update replaces."""

    def process_message(self, message, cell, cell_index):
        if html := message["content"].get("data", {}).get("text/html"):
            cell.metadata.setdefault("html", []).append(html)
        return super().process_message(message, cell, cell_index)


def test_example_notebook_runs_in_a_kernel_with_inline_outputs(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(NOTEBOOK_PATH, 4)
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code_cells)
    progress_cells = {key: nbformat.v4.new_code_cell(code) for key, code in PROGRESS_CELLS.items()}
    notebook.cells += [nbformat.v4.new_code_cell(PROGRESS_SETUP), *progress_cells.values()]
    RecordingClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    results = {cell.source.splitlines()[-1]: cell.outputs[-1].data for cell in code_cells}
    assert "paper-lab" in results["graph"]["text/html"]
    assert "Injected nodes" in results["run"]["text/html"]
    assert "data:image/png" in results["report"]["text/html"]
    assert "†</b>" in results["table"]["text/html"]
    assert "image/png" in results["figure"]
    assert any("application/vnd.plotly.v1+json" in data for data in results.values())
    assert (tmp_path / "tables" / "results-table.tex").is_file()
    bar = progress_cells["computed"].metadata["html"][0]
    assert '<progress value="0.500"' in bar and "&lt;b&gt;half" in bar
    assert progress_cells["computed"].outputs[0].data["text/html"] == ""
    assert progress_cells["silenced"].outputs == progress_cells["cached"].outputs == []


def test_script_displays_no_progress_bar(toy, home, capsys, monkeypatch):
    monkeypatch.setattr("heta_core.notebook_progress.DISPLAY_DELAY_SECONDS", 0)
    heta.train(toy, "rgcn")
    assert capsys.readouterr() == ("", "")


@pytest.mark.usefixtures("registries")
@pytest.mark.filterwarnings("ignore::heta_core.errors.ChanceWarning")
def test_inline_html_escapes_user_text(toy, home):
    graph = add_markup_to_names(toy)
    run = heta.attack(graph, rate=0.2)
    heta.add_graph(toy, "toy")
    grid = {"name": "<img src=trap>", "graphs": "toy", "attacks": [{"method": "dice", "rate": 0.1}]}
    objects = [
        graph,
        run,
        heta.view("cases", run, victims="rgcn", kind="injected"),
        heta.study(graph, "attacks", methods="dice", rates=0.1, victims="rgcn"),
        heta.sweep(grid | {"victims": [make_pretrained_victim(toy, "mine")]}),
    ]
    for value in objects:
        html = value._repr_html_()
        assert "&lt;img src=trap&gt;" in html and "<img src=trap" not in html
        assert "$" not in html.replace("<span>$</span>", "")


@pytest.mark.usefixtures("registries")
def test_help_lists_the_settings_of_every_attack():
    assert "noisy" not in heta.attack.__doc__

    @heta.register_attack
    class NoisyAttack(RandomFlip):
        method = "noisy"
        noise: float = Field(default=1.5, le=9, description="Scales the noise.")

    text = " ".join(pydoc.render_doc(heta.attack).split())
    assert "noise=1.5" in text and "noise: Noise. Scales the noise. Values: <= 9." in text
    for method, attack_class in ATTACKS.items():
        signature = text.partition(f'"{method}" (')[2].partition(' "')[0]
        assert all(f"{name}=" in signature for name in attack_class.model_fields)
