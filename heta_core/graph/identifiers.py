"""Formatting, parsing and search of node and edge identifiers, as used in URLs and commands."""

from collections import Counter
from collections.abc import Iterable, Sequence
from unicodedata import combining, normalize

from heta_core.errors import SettingError
from heta_core.graph.edge_set import EdgeSet
from heta_core.graph.graph import Graph

MAX_NAME_LENGTH = 50

Node = tuple[str, int]
Edge = tuple[str, Node, Node]
"""The relation name, the source (head) node and the destination (tail) node."""


def format_node_key(node: Node) -> str:
    """Format a node as the "type:index" key that `find_node` parses.

    Args:
        node: The node type and index.

    Returns:
        A key such as "movie:12".
    """
    return f"{node[0]}:{node[1]}"


def format_edge_key(edge: Edge) -> tuple[str, str, str]:
    """Format an edge as the key that `find_edge` parses.

    Args:
        edge: The relation name, head node and tail node.

    Returns:
        The relation name and the keys of both nodes.
    """
    return edge[0], format_node_key(edge[1]), format_node_key(edge[2])


def format_short_name(graph: Graph, node: Node) -> str:
    """Truncate a node's display name for use in a sentence.

    Args:
        graph: The graph that contains the node.
        node: The node type and index.

    Returns:
        The name. One longer than `MAX_NAME_LENGTH` is cut at a word boundary and ends in "…".
    """
    name = graph.get_node_name(*node)
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[:MAX_NAME_LENGTH].rsplit(' ', 1)[0]}…"


def format_edge_name(graph: Graph, edge: Edge) -> str:
    """Format an edge for display, using the display names of its endpoints.

    Args:
        graph: The graph that contains both nodes.
        edge: The relation name, head node and tail node.

    Returns:
        The truncated names of its head and tail, joined by a dash.
    """
    return f"{format_short_name(graph, edge[1])} — {format_short_name(graph, edge[2])}"


def make_unique_node_names(graph: Graph, nodes: Iterable[Node]) -> dict[Node, str]:
    """Assign each node a unique display name.

    Args:
        graph: The graph that contains the nodes.
        nodes: The nodes to name.

    Returns:
        Each node's name, followed by its key if another of `nodes` has the same name.
    """
    names = {node: graph.get_node_name(*node) for node in nodes}
    name_counts = Counter(names.values())
    return {
        node: f"{name} ({format_node_key(node)})" if name_counts[name] > 1 else name
        for node, name in names.items()
    }


def _normalize_text(text: str) -> str:
    """Case-fold the text and strip its accents."""
    if not text.isascii():
        text = "".join(
            character for character in normalize("NFKD", text) if not combining(character)
        )
    return text.casefold()


def search_nodes(graph: Graph, text: str, types: Iterable[str] = ()) -> list[Node]:
    """Find the nodes whose name contains every word of a query, ignoring case and accents.

    Args:
        graph: The graph to search.
        text: The query. An empty query matches no node.
        types: The node types to search. Default: all.

    Returns:
        The matching nodes, shortest name first.
    """
    terms = _normalize_text(text).split()
    matches = []
    for node_type in (types or graph.nodes) if terms else ():
        for index in range(graph.nodes[node_type].count):
            name = _normalize_text(graph.get_node_name(node_type, index))
            if terms[0] in name and all(term in name for term in terms):
                matches.append((len(name), (node_type, index)))
    return [node for _, node in sorted(matches)]


def find_node(graph: Graph, text: str) -> Node:
    """Resolve a "type:index" key or a unique node name to the node's type and index.

    Args:
        graph: The graph that contains the node.
        text: A key such as "movie:12", or a complete name. Case and accents of a name are ignored.

    Returns:
        The node type and index.

    Raises:
        SettingError: If the index is out of range, or not exactly one node has the name.
    """
    node_type, _, digits = text.rpartition(":")
    if node_type in graph.nodes and digits.isdecimal():
        if len(digits) > 18 or int(digits) >= graph.nodes[node_type].count:
            raise SettingError(
                f"There is no node {text}: the graph has fewer {node_type} nodes "
                f"({graph.nodes[node_type].count}, indexed from 0)."
            )
        return node_type, int(digits)
    matches = search_nodes(graph, text)
    exact_matches = [
        node
        for node in matches
        if _normalize_text(graph.get_node_name(*node)) == _normalize_text(text)
    ]
    if len(exact_matches) == 1:
        return exact_matches[0]
    suggestions = ", ".join(
        f"{format_node_key(node)} ({graph.get_node_name(*node)})"
        for node in (exact_matches or matches)[:5]
    )
    subject = "Several nodes are" if exact_matches else "No node is"
    hint = f" Choose by key, from: {suggestions}." if suggestions else ""
    raise SettingError(f"{subject} called {text!r}.{hint}")


def find_edge(graph: Graph, key: Sequence[str]) -> Edge:
    """Resolve a key from `format_edge_key` to an edge, which need not exist in the graph.

    Args:
        graph: The graph that contains both nodes.
        key: A relation name and two node keys or names, in either order.

    Returns:
        The edge from head to tail. If both orientations are valid, an existing edge is preferred.

    Raises:
        SettingError: If `key` is malformed, or the node types do not match the relation.
    """
    if len(key) != 3:
        raise SettingError("An edge is a relation and two nodes, such as cites,paper:1,paper:2.")
    relation = graph.schema.get_relation(key[0])
    first, second = (find_node(graph, text) for text in key[1:])
    candidates = [
        (relation.name, head, tail)
        for head, tail in ((first, second), (second, first))
        if (head[0], tail[0]) == (relation.head, relation.tail)
    ]
    if not candidates:
        raise SettingError(f"A {relation.name} edge joins a {relation.head} to a {relation.tail}.")
    return max(candidates, key=lambda edge: find_edge_id(graph, edge) is not None)


def find_edge_id(graph: Graph, edge: Edge) -> int | None:
    """Find an edge's index in its relation's edge list.

    Args:
        graph: The graph to search.
        edge: The relation name, head node and tail node.

    Returns:
        Its column in `graph.edges[relation].pairs`, or `None` if the edge does not exist.
    """
    keys = graph.edges[edge[0]].keys
    key = EdgeSet.encode_keys(edge[1][1], edge[2][1])
    index = int(keys.searchsorted(key))
    return index if index < len(keys) and keys[index] == key else None
