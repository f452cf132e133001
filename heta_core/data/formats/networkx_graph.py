"""Readers for networkx graphs, and for the GML and node-link JSON files that networkx parses."""

import json
from dataclasses import replace
from typing import Any

from heta_core.data.formats.attributed_graph import (
    AttributedGraph,
    Attributes,
    build_attributed_source,
    declare_display_label,
)
from heta_core.data.input_file import InputFile, check_text_table_sizes
from heta_core.data.plan.source import DataSource, ReadRequest
from heta_core.data.tables.text_files import decode_text
from heta_core.errors import DataError


def _convert_arrays_to_lists(attributes: Attributes) -> Attributes:
    """Convert tensor and array values to Python lists and scalars."""
    return {
        name: value.tolist() if hasattr(value, "tolist") else value
        for name, value in attributes.items()
    }


def read_networkx(
    network: Any, name: str = "networkx", file_format: str = "networkx"
) -> DataSource:
    """Read a networkx graph, whose attributes become columns.

    Args:
        network: A directed or undirected graph or multigraph.
        name: The name to use if `network.name` is empty.
        file_format: The display name of the input format.

    Returns:
        The source.

    Raises:
        DataError: If there are too many attributes, or the export metadata is invalid.
    """
    graph = AttributedGraph(graph_attributes=dict(network.graph))
    # networkx keeps a file's defaults here, and does not apply them.
    for scope in graph.defaults:
        graph.defaults[scope] = dict(graph.graph_attributes.pop(f"{scope}_default", {}))
    for node, attributes in network.nodes(data=True):
        graph.node_ids.append(str(node))
        graph.node_attributes.append(_convert_arrays_to_lists(attributes))
    options = {"keys": True} if network.is_multigraph() else {}
    for source, target, *key, attributes in network.edges(data=True, **options):
        graph.edges.append((str(source), str(target), key[0] if key else None))
        graph.edge_attributes.append(_convert_arrays_to_lists(attributes))
    return build_attributed_source(graph, name, file_format)


def _parse_gml(text: str) -> Any:
    import networkx as nx

    return nx.parse_gml(text, label="id")


def _parse_node_link(text: str) -> Any:
    import networkx as nx

    data = json.loads(text)
    # networkx wrote "links" in earlier versions, as D3 does.
    return nx.node_link_graph(data, edges="links" if "links" in data else "edges")


def read_networkx_file(request: ReadRequest, file: InputFile) -> DataSource:
    """Read a GML file, or a JSON file in node-link format.

    Args:
        request: The graph's default name, and the encoding.
        file: The file. Its suffix selects the parser.

    Returns:
        The source.

    Raises:
        DataError: If the file is malformed or too large.
    """
    import networkx as nx

    is_gml = file.suffix == ".gml"
    file_format = "GML" if is_gml else "node-link JSON"
    check_text_table_sizes([file])
    text = decode_text(file.name, file.read_bytes(), request.encoding)
    try:
        network = _parse_gml(text) if is_gml else _parse_node_link(text)
    except (
        nx.NetworkXError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{file.path} cannot be read as {file_format}: {cause}") from error
    source = read_networkx(network, request.name, file_format)
    declare_display_label(source)
    return replace(source, used_files=[str(file.path)])
