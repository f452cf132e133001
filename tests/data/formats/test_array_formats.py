"""Tests of the variations of OGB's, MAGNN's and HeCo's directories, and of .mat files."""

import gzip

import numpy as np
import pytest
from scipy import io as scipy_io
from scipy import sparse

from heta_core.errors import DataError
from tests.data.format_samples import (
    assert_is_nursery,
    count_edges,
    format_array,
    has_note,
    make_heco_files,
    make_magnn_files,
    make_matlab_variables,
    make_ogb_files,
    make_ogb_split_files,
    serialize_to_bytes,
)

RELATION_DIRECTORY = "raw/relations/plant___grows_in___garden"


def compress_array(values):
    return gzip.compress(format_array(values).encode())


@pytest.fixture
def load_variables(load_files):
    return lambda variables, **settings: load_files(
        {"graph.mat": serialize_to_bytes(scipy_io.savemat, variables)}, **settings
    )


def test_ogb_additional_attributes_are_reported_and_selectable(load_files, nursery):
    files = make_ogb_files(nursery) | {
        "raw/node-feat/plant/node_year.csv.gz": compress_array(2000 + nursery.indices // 4),
        f"{RELATION_DIRECTORY}/edge_reltype.csv.gz": compress_array(np.zeros(24, int)),
        "mapping/plant_entidx2name.csv.gz": gzip.compress(b"ent idx,ent name\n0,7\n"),
    }
    graph = load_files(files)
    assert_is_nursery(graph)
    assert graph.schema.relation_names == ("grows_in",)
    for name in ("node_year", "edge_reltype", "plant_entidx2name"):
        assert has_note(graph, name)
    assert load_files(files, columns={"node_year": "number"}).nodes["plant"].num_features == 3


def test_ogb_loads_as_pyg_rearranges_it(load_files, nursery):
    files = {
        name.removeprefix("raw/"): content
        for name, content in make_ogb_files(nursery).items()
        if "triplet" not in name
    }
    assert_is_nursery(load_files({f"mag/raw/{name}": files[name] for name in files}))


@pytest.mark.parametrize("is_binary", [False, True])
def test_homogeneous_ogb_keeps_direction_and_unlabeled_nodes(load_files, nursery, is_binary):
    edge_index = np.array([[0, 1, 2], [1, 0, 3]])
    labels = np.where(nursery.indices == 5, np.nan, nursery.labels)[:, None]
    if is_binary:
        arrays = {"edge_index": edge_index, "node_feat": nursery.features}
        files = {
            "raw/data.npz": serialize_to_bytes(
                np.savez, num_nodes_list=[24], num_edges_list=[3], **arrays
            ),
            "raw/node-label.npz": serialize_to_bytes(np.savez, node_label=labels),
        }
    else:
        arrays = {"num-node-list": [24], "edge": edge_index.T, "node-feat": nursery.features}
        files = {
            f"raw/{name}.csv.gz": compress_array(values)
            for name, values in (arrays | {"node-label": labels}).items()
        }
    graph = load_files(files | make_ogb_split_files(nursery, "split/time"))
    assert graph.edges["node-node"].pairs.tolist() == edge_index.tolist()
    assert (graph.labels[5], len(graph.split.train), graph.nodes["node"].num_features) == (
        -1,
        11,
        2,
    )


def test_several_splits_need_a_choice(load_files, nursery):
    files = make_ogb_files(nursery) | {
        "split/random/plant/train.csv.gz": compress_array([0, 1, 2, 3]),
        "split/random/plant/valid.csv.gz": compress_array([4]),
        "split/random/plant/test.csv.gz": compress_array([5]),
    }
    with pytest.raises(DataError, match="2 splits: split/random, split/time"):
        load_files(files)
    assert load_files(files, columns={"split/random": "split"}).split.test.tolist() == [5]
    assert_is_nursery(load_files(files, columns={"plant:split/time": "split"}))


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("raw/num-node-dict", [["plant", "garden"], [24, 4], [3, 3]], "lists 2 graphs"),
        (f"{RELATION_DIRECTORY}/edge", [[0, 4]], r"garden index 4, outside 0\.\.3"),
        (f"{RELATION_DIRECTORY}/edge", [["src", "dst"]], "without a header"),
        ("raw/triplet-type-list", [["plant", "shades", "plant"]], "shades___plant/edge.csv.gz"),
        ("raw/node-feat/plant/node-feat", [[1.0]], "must have 24 rows"),
        ("raw/node-feat/plant/node-feat", [[1.0, None]] * 24, "no value after the last comma"),
        ("raw/node-label/plant/node-label", np.ones((24, 3)), "multi-label"),
        ("split/time/plant/test", [0], "plant 0 is in both"),
    ],
)
def test_inconsistent_ogb_file_raises_descriptive_error(load_files, nursery, name, values, message):
    with pytest.raises(DataError, match=message):
        load_files(make_ogb_files(nursery) | {f"{name}.csv.gz": compress_array(values)})


def test_magnn_types_come_from_feature_files_without_node_types(load_files, nursery):
    files = make_magnn_files(nursery)
    del files["node_types.npy"]
    with pytest.raises(DataError, match=r"Add node_types\.npy"):
        load_files(files)
    graph = load_files(
        files
        | {"features_1.npy": serialize_to_bytes(np.save, np.eye(4)), "0/0-1-0_idx.pickle": b"\x80"}
    )
    assert [nodes.num_features for nodes in graph.nodes.values()] == [2, 4]
    assert count_edges(graph) == {"type 0-type 1": 24}
    assert has_note(graph, "0-1-0_idx.pickle", "metapath")


def test_magnn_node_types_need_not_be_contiguous(load_files, nursery):
    node_types = np.array([1, *[0] * 12, 1, 1, *[0] * 12, 1])
    adjacency = np.zeros((28, 28))
    plants, gardens = (np.flatnonzero(node_types == type_id) for type_id in (0, 1))
    adjacency[plants, gardens[nursery.gardens]] = 2
    graph = load_files(
        make_magnn_files(nursery)
        | {
            "adjM.npz": serialize_to_bytes(
                sparse.save_npz, sparse.coo_array(adjacency + adjacency.T)
            ),
            "node_types.npy": serialize_to_bytes(np.save, node_types),
        }
    )
    assert_is_nursery(graph)
    assert has_note(graph, "weight")


def test_object_array_is_not_unpickled(load_files, nursery):
    with pytest.raises(DataError, match=r"labels\.npy holds an object array"):
        load_files(
            make_magnn_files(nursery)
            | {"labels.npy": serialize_to_bytes(np.save, nursery.labels.astype(object))}
        )


def test_sparse_matrix_with_invalid_index_is_rejected(load_files, nursery):
    parts = {"data": [1.0], "indices": [10**6], "indptr": [0] + [1] * 28, "shape": [28, 28]}
    with pytest.raises(DataError, match=r"adjM\.npz"):
        load_files(
            make_magnn_files(nursery)
            | {"adjM.npz": serialize_to_bytes(np.savez, format="csr", **parts)}
        )


def test_heco_derived_files_are_reported_without_being_opened(load_files, nursery):
    graph = load_files(make_heco_files(nursery) | {"nei_g.npy": b"\x80", "pgp.npz": b""})
    assert_is_nursery(graph)
    assert has_note(graph, "nei_g.npy") and has_note(graph, "pgp.npz")


def test_mat_metapath_matrices_become_relations_without_diagonal(load_variables, nursery):
    variables = make_matlab_variables(nursery)
    incidence = variables.pop("PvsG").toarray()
    neighbors = np.eye(24, k=2) + np.eye(24, k=-2) + np.eye(24)
    graph = load_variables(
        variables | {"PGP": incidence @ incidence.T > 0, "net_PP": sparse.csc_array(neighbors)}
    )
    assert count_edges(graph) == {"PGP": 4 * 15, "net_PP": 22}
    assert graph.nodes["node"].features.toarray().tolist() == nursery.features.tolist()
    assert graph.split.val.tolist() == nursery.split["val"].tolist()
    assert has_note(graph, "PGP", "24", "itself")


def test_mat_accepts_matlab_conventions(load_variables, nursery):
    graph = load_variables(
        {
            "PvsG": nursery.incidence_matrix,
            "GvsP": nursery.incidence_matrix.T,
            "gnd": nursery.labels + 1.0,
            "X": sparse.csc_array(nursery.features.T),
            **{f"idx_{part}": indices + 1.0 for part, indices in nursery.split.items()},
        }
    )
    assert_is_nursery(graph)
    assert graph.class_names == ("1", "2")
    assert has_note(graph, "starting at 1")


def test_mat_without_labels_offers_its_relations_as_columns(load_variables, nursery):
    variables = {
        "PvsG": nursery.incidence_matrix,
        "PvsC": sparse.csc_array(np.eye(2)[nursery.labels]),
        "PvsT": sparse.csc_array(nursery.features),
        "CNormPvsG": nursery.incidence_matrix / 6,
        "C": np.array(["KDD", "VLDB"], object),
    }
    with pytest.raises(DataError, match="PvsC"):
        load_variables(variables)
    graph = load_variables(variables, columns={"PvsC": "label", "PvsT": "vector"})
    assert graph.labels.tolist() == nursery.labels.tolist()
    assert graph.nodes["P"].features.toarray().tolist() == nursery.features.tolist()
    assert "PvsC" not in graph.edges
    assert has_note(graph, "CNormPvsG") and has_note(graph, "C (cell)")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"MATLAB 7.3".ljust(124) + b"\0\2IM", "'-v7'"),
        (
            serialize_to_bytes(scipy_io.savemat, {"scores": np.ones((2, 3))}),
            "Its variables are: scores",
        ),
    ],
    ids=["version 7.3", "no adjacency"],
)
def test_unusable_mat_file_raises_descriptive_error(load_files, content, message):
    with pytest.raises(DataError, match=message):
        load_files({"graph.mat": content})


@pytest.mark.parametrize("separator", ["_", "_matrix."])
def test_nettack_file_loads_without_its_object_arrays(load_files, nursery, separator):
    adjacency = sparse.csr_array(([1.0] * 3, ([0, 1, 2], [1, 0, 3])), shape=(24, 24))
    matrices = {"adj": adjacency, "attr": sparse.csr_array(nursery.features)}
    arrays = {
        name + separator + part: getattr(matrix, part)
        for name, matrix in matrices.items()
        for part in ("data", "indices", "indptr", "shape")
    }
    content = serialize_to_bytes(
        np.savez, labels=nursery.labels, idx_to_class={0: "herb"}, **arrays
    )
    graph = load_files({"cora.npz": content})
    assert graph.edges["node-node"].pairs.tolist() == [[0, 2], [1, 3]]
    assert graph.nodes["node"].features.toarray().tolist() == nursery.features.tolist()
    assert graph.labels.tolist() == nursery.labels.tolist()
    assert has_note(graph, "idx_to_class", "pickle")
