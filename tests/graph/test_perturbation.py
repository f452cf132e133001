import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heta_core.errors import EditError, StoreError
from heta_core.graph import AddEdges, InjectNodes, Perturbation, RemoveEdges
from heta_core.store.codecs import decode_perturbation, encode_perturbation
from tests.graphs import make_toy_graph


def get_edge_pairs(graph, relation):
    return set(map(tuple, graph.edges[relation].pairs.T.tolist()))


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 3)), max_size=30), st.integers(0, 30))
def test_perturbation_prefix_matches_set_reference(flips, length):
    graph = make_toy_graph()
    edge_sets = [get_edge_pairs(graph, "appears")]
    edits = []
    for step, pair in enumerate(flips, 1):
        edits.append(
            (RemoveEdges if pair in edge_sets[-1] else AddEdges)(step, "appears", np.array(pair))
        )
        edge_sets.append(edge_sets[-1] ^ {pair})
    perturbation = Perturbation(tuple(edits))
    expected = edge_sets[min(length, len(flips))]
    assert (
        get_edge_pairs(perturbation.truncate_to_step(length).apply_to_graph(graph), "appears")
        == expected
    )


def test_to_pyg_appends_injected_nodes_after_original_nodes(toy):
    edits = (
        InjectNodes(1, "paper", 1, np.full((1, 12), 7)),
        InjectNodes(1, "venue", 1),
        AddEdges(1, "appears", [[30], [2]]),
    )
    data = Perturbation(edits).apply_to_graph(toy).to_pyg()
    data.validate()
    paper = data["paper"]
    assert np.array_equal(paper.x[:30], toy.nodes["paper"].features.toarray())
    assert paper.x[30].tolist() == [7] * 12
    assert paper.y[30] == -1
    assert (paper.train_mask.int() + paper.val_mask + paper.test_mask).tolist() == [1] * 30 + [0]
    assert data["venue"].to_dict() == {"num_nodes": 5}
    assert list(data["author"]) == ["x"]
    assert len(data.edge_types) == 10
    assert [30, 2] in data["appears"].edge_index.T.tolist()
    assert data["rev_appears"].edge_index.equal(data["appears"].edge_index.flip(0))


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (
            [AddEdges(1, "appears", [[30], [0]]), InjectNodes(1, "paper", 1, np.ones((1, 12)))],
            "does not exist",
        ),
        ([AddEdges(1, "likes", [[0], [0]])], "no relation"),
        ([AddEdges(1, "appears", [[0, 0], [1, 1]])], "twice"),
        ([AddEdges(1, "appears", [[0], [1]])] * 2, "already exists"),
        ([RemoveEdges(1, "appears", [[0], [1]])] * 2, "removes"),
        ([InjectNodes(1, "paper", 1)], "12 features"),
        ([InjectNodes(1, "venue", 1, np.ones((1, 4)))], "no features"),
        ([InjectNodes(2, "venue", 1), InjectNodes(1, "venue", 1)], "non-decreasing"),
    ],
)
def test_invalid_edit_raises_edit_error(toy, edits, message):
    with pytest.raises(EditError, match=message):
        Perturbation(tuple(edits)).apply_to_graph(toy)


def test_each_edit_type_round_trips_in_stored_format():
    edits = (
        InjectNodes(1, "paper", 1, np.array([[0, 7]])),
        InjectNodes(1, "venue", 2),
        AddEdges(1, "appears", [[30], [2]]),
        RemoveEdges(2, "cites", [[0, 1], [3, 4]]),
    )
    entry = encode_perturbation(Perturbation(edits))
    assert entry.meta["edits"] == [
        {"step": 1, "kind": "inject", "node_type": "paper", "count": 1},
        {"step": 1, "kind": "inject", "node_type": "venue", "count": 2},
        {"step": 1, "kind": "add", "relation": "appears"},
        {"step": 2, "kind": "remove", "relation": "cites"},
    ]
    feature_keys = [f"edit.0.{part}" for part in ("data", "indices", "indptr", "shape")]
    assert list(entry.arrays) == [*feature_keys, "edit.2", "edit.3"]
    paper, venues, addition, removal = decode_perturbation(entry).edits
    assert (paper.dense_features.tolist(), venues.count, venues.features) == ([[0, 7]], 2, None)
    assert (type(addition), addition.pairs.tolist()) == (AddEdges, [[30], [2]])
    assert (type(removal), removal.pairs.tolist()) == (RemoveEdges, [[0, 1], [3, 4]])


def test_unknown_edit_kind_raises_store_error():
    entry = encode_perturbation(Perturbation((AddEdges(1, "appears", [[0], [2]]),)))
    entry.meta["edits"][0]["kind"] = "reweight"
    with pytest.raises(StoreError, match="edit 0 has the unknown kind 'reweight'"):
        decode_perturbation(entry)
