"""Export of a graph to standard file formats that `load_graph` reads back exactly."""

import csv
import io
import json
import zipfile
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from heta_core.csv_escaping import escape_formula
from heta_core.data.export_metadata import (
    METADATA_FILE_NAME,
    METADATA_GRAPH_ATTRIBUTE,
    ExportMetadata,
)
from heta_core.graph import Graph, NodeSet
from heta_core.graph.graph import compute_node_offsets
from heta_core.slugs import make_slug


def _format_feature_rows(nodes: NodeSet) -> Iterator[list[str]]:
    """Yield each node's dense features as text, with enough digits to round-trip float32."""
    matrix = nodes.features
    for row in range(nodes.count):
        cells = ["0"] * nodes.num_features
        if matrix is not None:
            row_slice = slice(matrix.indptr[row], matrix.indptr[row + 1])
            for column, value in zip(
                matrix.indices[row_slice].tolist(), matrix.data[row_slice].tolist(), strict=True
            ):
                cells[column] = f"{value:.9g}"
        yield cells


def _build_node_table(graph: Graph, node_type: str) -> pd.DataFrame:
    nodes = graph.nodes[node_type]
    id_offset = compute_node_offsets(graph.node_counts)[node_type]
    names = [*nodes.names, *[""] * (nodes.count - len(nodes.names))]
    table = pd.DataFrame(
        {"id": range(id_offset, id_offset + nodes.count), "type": node_type, "name": names}
    )
    if node_type == graph.schema.target:
        table["label"] = np.array([*graph.class_names, ""], object)[graph.labels]
        table["split"] = ""
        for part, node_indices in graph.split.indices_by_subset.items():
            table.loc[node_indices, "split"] = part
    return table


def _build_edge_table(graph: Graph) -> pd.DataFrame:
    id_offsets = compute_node_offsets(graph.node_counts)
    tables = []
    for relation in graph.schema.relations:
        heads, tails = graph.edges[relation.name].pairs
        endpoints = {
            "source": id_offsets[relation.head] + heads,
            "target": id_offsets[relation.tail] + tails,
        }
        tables.append(pd.DataFrame(endpoints).assign(relation=relation.name))
    return pd.concat(tables, ignore_index=True)


def create_zip_archive(files: dict[str, bytes]) -> bytes:
    """Pack files into a zip archive whose bytes depend only on their names and contents.

    Args:
        files: The content of each file, by its path in the archive.

    Returns:
        The archive.
    """
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            # ZipInfo has a fixed timestamp.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 1)
    return content.getvalue()


def _serialize_csv(table: pd.DataFrame, nodes: NodeSet | None) -> bytes:
    """Serialize a table as CSV with formulas escaped, and one column per feature of `nodes`."""
    text = io.StringIO()
    nodes = nodes or NodeSet(len(table))
    writer = csv.writer(text)
    writer.writerow([*table, *(f"x{column}" for column in range(nodes.num_features))])
    rows = zip(
        table.map(escape_formula).to_numpy().tolist(), _format_feature_rows(nodes), strict=True
    )
    writer.writerows(fields + cells for fields, cells in rows)
    return text.getvalue().encode("utf-8-sig")


def _serialize_parquet(table: pd.DataFrame, nodes: NodeSet | None) -> bytes:
    """Serialize a table as Parquet, with the features of `nodes` in a vector column `x`."""
    if nodes and nodes.features is not None:
        table = table.assign(x=list(nodes.features.toarray()))
    return table.to_parquet(index=False)


def _serialize_table_archive(
    graph: Graph, suffix: str, serialize_table: Callable[[pd.DataFrame, NodeSet | None], bytes]
) -> bytes:
    """Return a zip archive of heta.json, one node table per type, and one edge table."""
    files = {METADATA_FILE_NAME: ExportMetadata.from_graph(graph).model_dump_json().encode()}
    for type_number, (name, nodes) in enumerate(graph.nodes.items(), 1):
        type_slug = make_slug(name, separator_pattern=r"\W+", lowercase=False)
        files[f"nodes-{type_number}-{type_slug}.{suffix}"] = serialize_table(
            _build_node_table(graph, name), nodes
        )
    return create_zip_archive(
        files | {f"edges.{suffix}": serialize_table(_build_edge_table(graph), None)}
    )


def _serialize_hgb(graph: Graph) -> bytes:
    """Return a zip archive in the HGB layout.

    Each relation is listed in both directions, as in HGB. Validation nodes are in label.dat.
    """
    schema = graph.schema
    id_offsets = compute_node_offsets(graph.node_counts)
    types = list(graph.nodes)
    lines: dict[str, list[str]] = {
        "node.dat": [],
        "link.dat": [],
        "label.dat": [],
        "label.dat.test": [],
    }
    for type_id, (name, nodes) in enumerate(graph.nodes.items()):
        names = _build_node_table(graph, name)["name"].str.replace(r"\s", " ", regex=True)
        for index, (node_name, cells) in enumerate(
            zip(names, _format_feature_rows(nodes), strict=True)
        ):
            lines["node.dat"].append(
                f"{id_offsets[name] + index}\t{node_name}\t{type_id}\t{','.join(cells)}".rstrip(
                    "\t"
                )
            )
    link_types = {}
    for type_id, directed_relation in enumerate(schema.directed_relations):
        senders, receivers = graph.get_directed_edge_index(directed_relation) + np.array(
            [[id_offsets[directed_relation.sender]], [id_offsets[directed_relation.receiver]]]
        )
        lines["link.dat"] += [
            f"{src}\t{dst}\t{type_id}\t1.0" for src, dst in zip(senders, receivers, strict=True)
        ]
        endpoint_types = {
            "start": types.index(directed_relation.sender),
            "end": types.index(directed_relation.receiver),
        }
        prefix = "rev_" if directed_relation.reverse else ""
        link_types[type_id] = endpoint_types | {"meaning": prefix + directed_relation.relation}
    target_type_id = types.index(schema.target)
    test = set(graph.split.test.tolist())
    for index in np.flatnonzero(graph.labels >= 0).tolist():
        line = f"{id_offsets[schema.target] + index}\t\t{target_type_id}\t{graph.labels[index]}"
        lines["label.dat.test" if index in test else "label.dat"].append(line)
    info = {
        "node.dat": {"node type": dict(enumerate(types))},
        "link.dat": {"link type": link_types},
        "label.dat": {"node type": {target_type_id: dict(enumerate(graph.class_names))}},
    }
    metadata = ExportMetadata.from_graph(graph).model_copy(
        update={"train": graph.split.train.tolist(), "val": graph.split.val.tolist()}
    )
    files = {
        name: "".join(f"{line}\n" for line in file_lines).encode()
        for name, file_lines in lines.items()
    }
    return create_zip_archive(
        files
        | {
            "info.dat": json.dumps(info).encode(),
            METADATA_FILE_NAME: metadata.model_dump_json().encode(),
        }
    )


def _serialize_graphml(graph: Graph) -> bytes:
    import networkx as nx

    network = nx.MultiDiGraph(
        **{METADATA_GRAPH_ATTRIBUTE: ExportMetadata.from_graph(graph).model_dump_json()}
    )
    content = io.BytesIO()
    for name, nodes in graph.nodes.items():
        for row, cells in zip(
            _build_node_table(graph, name).to_dict("records"),
            _format_feature_rows(nodes),
            strict=True,
        ):
            network.add_node(
                row.pop("id"), **row, **({"x": f"[{','.join(cells)}]"} if cells else {})
            )
    edges = _build_edge_table(graph).to_numpy().tolist()
    network.add_edges_from(
        (src, dst, edge_id, {"relation": name}) for edge_id, (src, dst, name) in enumerate(edges)
    )
    nx.write_graphml_xml(network, content)
    return content.getvalue()


WRITERS: dict[str, tuple[str, Callable[[Graph], bytes]]] = {
    "csv": ("zip", lambda graph: _serialize_table_archive(graph, "csv", _serialize_csv)),
    "parquet": (
        "zip",
        lambda graph: _serialize_table_archive(graph, "parquet", _serialize_parquet),
    ),
    "hgb": ("zip", _serialize_hgb),
    "graphml": ("graphml", _serialize_graphml),
}
"""The file suffix and the serializer of each export format."""
