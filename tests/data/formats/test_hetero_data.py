"""Tests of the attribute names and tensor layouts that a `HeteroData` may have."""

import pytest
import torch
from torch_geometric.transforms import ToSparseTensor

import heta_core as heta
from heta_core.errors import DataError
from tests.data.format_samples import assert_is_nursery, has_note, make_hetero_data

PARTS = ("train", "val", "test")


@pytest.fixture
def data(nursery):
    return make_hetero_data(nursery)


@pytest.mark.parametrize("template", ["{}_index", "idx_{}", "{}_nid"])
def test_split_loads_from_index_attributes(data, template):
    for part in PARTS:
        data["plant"][template.format(part)] = data["plant"].pop(f"{part}_mask").nonzero()[:, 0]
    assert_is_nursery(heta.load_graph(data))
    data["plant"][template.format("test")] += 1
    with pytest.raises(DataError, match=r"plant index 24, outside 0\.\.23"):
        heta.load_graph(data)


def test_mask_columns_are_alternative_splits(data):
    for part in PARTS:
        mask = data["plant"][f"{part}_mask"]
        data["plant"][f"{part}_mask"] = torch.stack([mask.flip(0), mask], dim=1)
    with pytest.raises(DataError, match="2 splits"):
        heta.load_graph(data)
    assert_is_nursery(heta.load_graph(data, columns={"split 1": "split"}))


def test_dgl_attribute_names_and_sparse_tensors_load(data):
    data = ToSparseTensor()(data)
    data["plant"].feat = data["plant"].pop("x").to_sparse()
    data["plant"].label = data["plant"].pop("y")
    assert_is_nursery(heta.load_graph(data))


def test_labels_of_some_nodes_load_through_their_index(data):
    data["plant"].y_index = torch.arange(1, 24).flip(0)
    data["plant"].y = data["plant"].y[data["plant"].y_index]
    assert heta.load_graph(data).labels.tolist() == [-1, 1] + [0, 1] * 11
    data["plant"].y_index[0] = 2
    with pytest.raises(DataError, match="plant 2 several labels"):
        heta.load_graph(data)


def test_labels_load_from_one_attribute_per_part(data):
    labels = data["plant"].pop("y")
    for part in PARTS:
        data["plant"][f"{part}_idx"] = index = data["plant"].pop(f"{part}_mask").nonzero()[:, 0]
        data["plant"][f"{part}_y"] = labels[index]
    assert_is_nursery(heta.load_graph(data))


def test_other_attributes_are_reported_and_selectable(data):
    data["plant"].name = [f"Oak {index}" for index in range(24)]
    data["garden"].feat = torch.eye(4)
    data["garden"].y = torch.ones(4, 3)
    data["grows_in"].edge_weight = torch.arange(24) % 2.0
    data.citation = "Smith"
    graph = heta.load_graph(data)
    assert_is_nursery(graph)
    assert graph.get_node_name("plant", 3) == "Oak 3"
    for fragments in (["feat"], ["multi-label"], ["edge_weight", "12 of 24"], ["data.citation"]):
        assert has_note(graph, *fragments)
    assert heta.load_graph(data, columns={"feat": "vector"}).nodes["garden"].num_features == 4


def test_numeric_attribute_named_val_is_not_a_split(data):
    data["plant"].val = data["plant"].x[:, 0]
    data["plant"].val_idx = data["plant"].pop("val_mask").nonzero()
    graph = heta.load_graph(data)
    assert graph.split.val.tolist() == [12, 13, 14, 15] and has_note(graph, "'val'")
