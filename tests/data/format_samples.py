"""One graph of plants and gardens, of any size, written in each supported format.

A writer takes a `Nursery`, and returns the content of each file by its relative path.
"""

import gzip
import io
import json
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd
from scipy import io as scipy_io
from scipy import sparse


@dataclass(frozen=True)
class Nursery:
    """Plants with two features and two classes, each of which grows in one garden."""

    plant_count: int = 24

    @property
    def garden_count(self):
        return self.plant_count // 6

    @cached_property
    def indices(self):
        return np.arange(self.plant_count)

    @property
    def features(self):
        return np.stack([self.indices % 5 + 0.5, self.indices % 3 * 0.25], axis=1)

    @property
    def labels(self):
        return self.indices % 2

    @property
    def gardens(self):
        return self.indices // 2 % self.garden_count

    @property
    def split(self):
        parts = np.split(self.indices, [self.plant_count // 2, self.plant_count * 2 // 3])
        return dict(zip(("train", "val", "test"), parts, strict=True))

    @property
    def incidence_matrix(self):
        return sparse.csr_array((np.ones(self.plant_count), (self.indices, self.gardens)))

    @property
    def plant_table(self):
        return pd.DataFrame(
            {
                "id": "p" + pd.Series(self.indices).astype(str),
                "label": self.labels,
                "split": np.repeat(list(self.split), list(map(len, self.split.values()))),
                "height": self.features[:, 0],
                "width": self.features[:, 1],
            }
        )

    @property
    def garden_table(self):
        return pd.DataFrame({"id": "g" + pd.Series(range(self.garden_count)).astype(str)})

    @property
    def node_table(self):
        plants = self.plant_table.astype({"label": "Int64"}).assign(type="plant")
        return pd.concat([plants, self.garden_table.assign(type="garden")], ignore_index=True)

    @property
    def edge_table(self):
        targets = "g" + pd.Series(self.gardens).astype(str)
        return pd.DataFrame({"source": self.plant_table["id"], "target": targets})


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def serialize_to_bytes(save, *arguments, **keywords):
    """Return the bytes that a function such as `np.save` writes to its first argument."""
    content = io.BytesIO()
    save(content, *arguments, **keywords)
    return content.getvalue()


def format_csv(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def format_array(values, delimiter=","):
    return format_csv(pd.DataFrame(values), header=False, sep=delimiter)


def join_features(nursery, delimiter):
    table = nursery.plant_table
    return table["height"].astype(str) + delimiter + table["width"].astype(str)


def list_tables(nursery):
    return {
        "plant": nursery.plant_table,
        "garden": nursery.garden_table,
        "grows_in": nursery.edge_table,
    }


def make_csv_files(nursery):
    return {f"{name}.csv": format_csv(table) for name, table in list_tables(nursery).items()}


def make_gzip_files(nursery):
    files = make_csv_files(nursery)
    return {f"{name}.gz": gzip.compress(text.encode(), 1) for name, text in files.items()}


def make_parquet_files(nursery):
    return {f"{name}.parquet": table.to_parquet() for name, table in list_tables(nursery).items()}


def make_workbook_files(nursery):
    content = io.BytesIO()
    with pd.ExcelWriter(content) as writer:
        for name, table in list_tables(nursery).items():
            table.to_excel(writer, sheet_name=name, index=False)
    return {"nursery.xlsx": content.getvalue()}


DGL_META = """dataset_name: nursery
node_data:
- file_name: nodes_0.csv
  ntype: plant
- file_name: nodes_1.csv
  ntype: garden
edge_data:
- file_name: edges_0.csv
  etype: [plant, grows_in, garden]
"""


def make_dgl_files(nursery):
    masks = {f"{part}_mask": np.isin(nursery.indices, ids) for part, ids in nursery.split.items()}
    plants = {"node_id": nursery.indices, "label": nursery.labels, **masks}
    return {
        "meta.yaml": DGL_META,
        "nodes_0.csv": format_csv(pd.DataFrame(plants).assign(feat=join_features(nursery, ", "))),
        "nodes_1.csv": format_csv(pd.DataFrame({"node_id": range(nursery.garden_count)})),
        "edges_0.csv": format_csv(
            pd.DataFrame({"src_id": nursery.indices, "dst_id": nursery.gardens})
        ),
    }


def make_ogb_split_files(nursery, directory="split/time/plant"):
    return {
        f"{directory}/{part.replace('val', 'valid')}.csv.gz": gzip.compress(
            format_array(ids).encode(), 1
        )
        for part, ids in nursery.split.items()
    }


def make_ogb_files(nursery):
    relation = "raw/relations/plant___grows_in___garden"
    texts = {
        "raw/num-node-dict.csv": f"plant,garden\n{nursery.plant_count},{nursery.garden_count}\n",
        "raw/triplet-type-list.csv": "plant,grows_in,garden\n",
        "raw/nodetype-has-label.csv": "plant,garden\nTrue,False\n",
        f"{relation}/edge.csv": format_array(np.stack([nursery.indices, nursery.gardens], axis=1)),
        f"{relation}/num-edge-list.csv": f"{nursery.plant_count}\n",
        "raw/node-feat/plant/node-feat.csv": format_array(nursery.features),
        "raw/node-label/plant/node-label.csv": format_array(nursery.labels),
    }
    files = {f"{name}.gz": gzip.compress(text.encode(), 1) for name, text in texts.items()}
    return files | make_ogb_split_files(nursery)


def make_binary_ogb_files(nursery):
    relation = "plant___grows_in___garden"
    arrays = {
        "num_nodes_dict": {"plant": [nursery.plant_count], "garden": [nursery.garden_count]},
        "num_edges_dict": {relation: [nursery.plant_count]},
        "edge_index_dict": {relation: np.stack([nursery.indices, nursery.gardens])},
        "node_feat_dict": {"plant": nursery.features},
        "node-label": {"plant": nursery.labels[:, None]},
    }
    files = {
        f"raw/{name}.npz": serialize_to_bytes(np.savez, **values) for name, values in arrays.items()
    }
    return files | make_ogb_split_files(nursery)


def make_magnn_files(nursery):
    incidence = nursery.incidence_matrix
    adjacency = sparse.block_array([[None, incidence], [incidence.T, None]], format="csr")
    split = {f"{part}_idx": indices for part, indices in nursery.split.items()}
    return {
        "adjM.npz": serialize_to_bytes(sparse.save_npz, adjacency),
        "node_types.npy": serialize_to_bytes(np.save, np.repeat([0, 1], incidence.shape)),
        "features_0.npz": serialize_to_bytes(sparse.save_npz, sparse.csr_array(nursery.features)),
        "labels.npy": serialize_to_bytes(np.save, nursery.labels),
        "train_val_test_idx.npz": serialize_to_bytes(np.savez, **split),
    }


def make_heco_files(nursery):
    return {
        "pg.txt": format_array(np.stack([nursery.indices, nursery.gardens], axis=1), "\t"),
        "p_feat.npz": serialize_to_bytes(sparse.save_npz, sparse.csr_array(nursery.features)),
        "labels.npy": serialize_to_bytes(np.save, nursery.labels),
        **{
            f"{part}_20.npy": serialize_to_bytes(np.save, ids)
            for part, ids in nursery.split.items()
        },
    }


def make_matlab_variables(nursery):
    return {
        "PvsG": nursery.incidence_matrix,
        "label": np.eye(2)[nursery.labels],
        "feature": nursery.features,
        **{f"{part}_idx": indices for part, indices in nursery.split.items()},
    }


def make_matlab_files(nursery):
    variables = make_matlab_variables(nursery)
    return {"nursery.mat": serialize_to_bytes(scipy_io.savemat, variables, do_compression=True)}


def make_hgb_files(nursery):
    plants = pd.DataFrame({"id": nursery.indices, "name": nursery.plant_table["id"], "type": 0})
    garden_ids = nursery.plant_count + np.arange(nursery.garden_count)
    gardens = pd.DataFrame({"id": garden_ids, "name": nursery.garden_table["id"], "type": 1})
    links = pd.DataFrame({0: nursery.indices, 1: garden_ids[nursery.gardens], 2: 0, 3: 1.0})
    labels = plants.assign(label=nursery.labels)
    is_test = np.isin(nursery.indices, nursery.split["test"])
    return {
        "node.dat": format_array(plants.assign(features=join_features(nursery, ",")), "\t")
        + format_array(gardens, "\t"),
        "link.dat": format_array(links, "\t"),
        "label.dat": format_array(labels[~is_test], "\t"),
        "label.dat.test": format_array(labels[is_test], "\t"),
    }


def make_neo4j_files(nursery):
    plants = nursery.plant_table[["label", "split"]].add_suffix(":string")
    plants["size:float[]"] = join_features(nursery, ";")
    plants = plants.assign(**{"plantId:ID(P)": nursery.indices, ":LABEL": "plant"})
    gardens = {"gardenId:ID(G)": range(nursery.garden_count), ":LABEL": "garden"}
    edges = {":START_ID(P)": nursery.indices, ":END_ID(G)": nursery.gardens, ":TYPE": "grows_in"}
    return {
        "a.csv": format_csv(plants),
        "b.csv": format_csv(pd.DataFrame(gardens)),
        "c.csv": format_csv(pd.DataFrame(edges)),
    }


def make_apoc_files(nursery):
    nodes = nursery.node_table.rename(columns={"id": "_id", "type": "_labels"})
    edges = nursery.edge_table.set_axis(["_start", "_end"], axis=1).assign(_type="grows_in")
    return {"all.csv": format_csv(pd.concat([nodes.assign(_labels=":" + nodes["_labels"]), edges]))}


def make_gremlin_files(nursery):
    header = ["~id", "label:Int(single)", "split:String", "height:Double", "width:Double", "~label"]
    edges = nursery.edge_table.set_axis(["~from", "~to"], axis=1)
    return {
        "vertices.csv": format_csv(nursery.node_table.set_axis(header, axis=1)),
        "edges.csv": format_csv(edges.assign(**{"~id": nursery.indices, "~label": "grows_in"})),
    }


def make_gephi_files(nursery):
    nodes = nursery.node_table.rename(columns={"id": "Id", "label": "class"})
    edges = nursery.edge_table.set_axis(["Source", "Target"], axis=1)
    return {
        "nodes.csv": format_csv(nodes.assign(Label="The " + nodes["Id"], timeset="")),
        "edges.csv": format_csv(
            edges.assign(Type="Directed", Id=nursery.indices, Label="grows_in", Weight=1)
        ),
    }


def make_networkx_graph(nursery, label_name="label"):
    network = nx.MultiDiGraph()
    for row in nursery.plant_table.rename(columns={"label": label_name}).to_dict("records"):
        network.add_node(row.pop("id"), type="plant", **row)
    network.add_nodes_from(nursery.garden_table["id"], type="garden")
    network.add_edges_from(nursery.edge_table.to_numpy().tolist(), relation="grows_in")
    return network


def make_graphml_files(nursery):
    network = make_networkx_graph(nursery)
    return {"nursery.graphml": serialize_to_bytes(lambda file: nx.write_graphml_xml(network, file))}


def make_gexf_files(nursery):
    network = make_networkx_graph(nursery, "class")
    return {"nursery.gexf": serialize_to_bytes(lambda file: nx.write_gexf(network, file))}


def make_gml_files(nursery):
    return {"nursery.gml": "\n".join(nx.generate_gml(make_networkx_graph(nursery, "class")))}


def make_node_link_files(nursery):
    return {"nursery.json": json.dumps(nx.node_link_data(make_networkx_graph(nursery)))}


def make_hetero_data(nursery):
    import torch
    from torch_geometric.data import HeteroData

    data = HeteroData()
    data["plant"].x = torch.tensor(nursery.features)
    data["plant"].y = torch.tensor(nursery.labels)
    for part, indices in nursery.split.items():
        data["plant"][f"{part}_mask"] = torch.tensor(np.isin(nursery.indices, indices))
    data["garden"].num_nodes = nursery.garden_count
    edge_index = np.stack([nursery.indices, nursery.gardens])
    data["plant", "grows_in", "garden"].edge_index = torch.tensor(edge_index)
    return data


FILE_MAKERS = {
    "CSV": make_csv_files,
    "CSV, gzip": make_gzip_files,
    "Parquet": make_parquet_files,
    "xlsx": make_workbook_files,
    "DGL": make_dgl_files,
    "OGB": make_ogb_files,
    "OGB, binary": make_binary_ogb_files,
    "MAGNN": make_magnn_files,
    "HeCo": make_heco_files,
    "MATLAB": make_matlab_files,
    "HGB": make_hgb_files,
    "Neo4j": make_neo4j_files,
    "APOC": make_apoc_files,
    "Gremlin": make_gremlin_files,
    "Gephi": make_gephi_files,
    "GraphML": make_graphml_files,
    "GEXF": make_gexf_files,
    "GML": make_gml_files,
    "node-link JSON": make_node_link_files,
}
OBJECT_MAKERS = {"networkx": make_networkx_graph, "HeteroData": make_hetero_data}


def count_edges(graph):
    return {name: len(edges) for name, edges in graph.edges.items()}


def has_note(graph, *fragments):
    return any(all(fragment in note for fragment in fragments) for note in graph.notes)


def assert_is_nursery(graph):
    """Assert that a graph has the features, edges, labels and test set of `Nursery()`."""
    nursery = Nursery()
    (relation,) = graph.schema.relations
    assert graph.node_counts == {relation.head: 24, relation.tail: 4}
    assert graph.schema.target == relation.head
    assert graph.nodes[relation.head].features.toarray().tolist() == nursery.features.tolist()
    assert graph.nodes[relation.tail].features is None
    assert graph.edges[relation.name].pairs.tolist() == [list(range(24)), nursery.gardens.tolist()]
    assert graph.labels.tolist() == nursery.labels.tolist()
    assert graph.split.test.tolist() == nursery.split["test"].tolist()
