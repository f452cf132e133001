"""Tests of a sweep's certified scores, and of a defence's setting as an axis of its grid."""

import pytest

import heta_core as heta
from heta_core.sweeps import sweep, workers


@pytest.mark.filterwarnings("ignore:.*is at chance")
def test_sweep_reports_certified_scores_for_evasion_only(toy, short_training, home, monkeypatch):
    monkeypatch.setattr(
        sweep, "open_local_backend", lambda _, *settings: workers.open_in_process_backend(*settings)
    )
    heta.add_graph(toy, "toy")
    grid = {
        "graphs": "toy",
        "attacks": [{"method": "dice", "rate": 0.2}],
        "victims": ["rgcn", "rgcn+gate"],
        "victim_settings": {"graph_fraction": 0.3},
        "mode": ["evasion", "poisoning"],
    }
    result = heta.open_sweep(heta.sweep(grid).id)
    graph = heta.load_graph("toy")
    certificate = heta.certify(heta.train(graph, "rgcn+gate", graph_fraction=0.3), graph)
    expected = certificate.certified_scores.micro_f1
    scores = result.table.groupby("mode")["certified_micro_f1"]
    assert scores.get_group("evasion").tolist() == [0, expected] and expected > 0
    assert scores.get_group("poisoning").isna().all()
    displayed_scores = result.build_report().data("certified")["Micro-F1 certified"]
    assert displayed_scores.tolist() == pytest.approx([0, 100 * expected])
