"""Tests that a relation keeps its direction from the input to the models, attacks and exports."""

import numpy as np
import pytest

import heta_core as heta
from heta_core.data.writers import WRITERS
from heta_core.errors import SettingError
from heta_core.store.codecs import decode_graph, encode_graph
from tests.data.format_samples import count_edges, has_note, make_csv_files, make_hetero_data


@pytest.fixture
def files(nursery):
    return make_csv_files(nursery) | {
        "shades.csv": "source,target\np0,p1\np1,p0\np2,p3\n",
        "shaded_by.csv": "source,target\np1,p0\np0,p1\np3,p2\n",
        "touches.csv": "source,target\np4,p5\np5,p4\n",
    }


@pytest.fixture
def graph(load_files, files):
    return load_files(files, directed=["shades", "shaded_by", "touches"])


def test_directed_relations_keep_mutual_edges_and_are_not_merged(load_files, files, graph):
    assert count_edges(graph) == {"grows_in": 24, "shaded_by": 3, "shades": 3, "touches": 2}
    undirected = load_files(files)
    assert (len(undirected.edges["shades"]), len(undirected.edges["touches"])) == (2, 1)
    assert has_note(undirected, "shades", "directed")
    with pytest.raises(SettingError, match="'shade'"):
        load_files(files, directed=["shade"])


def test_setting_keeps_both_directions_of_symmetric_hetero_data(nursery):
    data = make_hetero_data(nursery)
    data["plant", "touches", "plant"].edge_index = np.array([[4, 5], [5, 4]])
    assert len(heta.load_graph(data).edges["touches"]) == 1
    assert len(heta.load_graph(data, directed=["touches"]).edges["touches"]) == 2


def test_direction_survives_store_pyg_and_every_export(load_files, graph):
    assert decode_graph(encode_graph(graph)).digest == graph.digest
    data = graph.to_pyg()
    assert data["shades"].edge_index.tolist() == [[0, 1, 2], [1, 0, 3]]
    assert heta.load_graph(data).digest == graph.digest
    for suffix, serialize_graph in WRITERS.values():
        assert load_files({f"graph.{suffix}": serialize_graph(graph)}).digest == graph.digest


def test_removing_one_direction_keeps_the_other_and_changes_predictions(graph):
    removal = heta.Perturbation((heta.RemoveEdges(1, "touches", np.array([[5], [4]])),))
    attacked = removal.apply_to_graph(graph)
    assert attacked.edges["touches"].pairs.tolist() == [[4], [5]]
    model = heta.train(graph, "rgcn")
    assert not np.array_equal(model.predict(graph), model.predict(attacked))


@pytest.mark.parametrize("method", ["fgsm", "dice"])
def test_edge_attack_passes_validation_with_mutual_edges(graph, method):
    run = heta.attack(graph, method, rate=0.3, relations=["shades", "touches", "grows_in"])
    assert len(run.perturbation) > 0
