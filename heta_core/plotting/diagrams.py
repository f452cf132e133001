"""The node-link diagram of a graph's schema."""

import math
from collections import defaultdict

from heta_core.graph import Graph
from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Diagram, EdgeGlyph, NodeGlyph


def make_schema_diagram(graph: Graph) -> Diagram:
    """Build a diagram of the node types and relations of a graph.

    Args:
        graph: The graph to describe.

    Returns:
        The diagram, with node types in columns by their distance from the target type. Node sizes
        and edge widths are logarithmic in the counts.
    """
    schema = graph.schema
    columns = defaultdict(list)
    for name in schema.node_types:
        columns[schema.hop_distances.get(name, max(schema.hop_distances.values()) + 1)].append(name)
    node_glyphs = []
    for distance, names in columns.items():
        for row, name in enumerate(names):
            nodes = graph.nodes[name]
            color = palette.get_category_color(palette.get_node_type_index(graph, name))
            x = 2 * distance / (len(columns) - 1) - 1 if len(columns) > 1 else 0
            y = 2 * row / (len(names) - 1) - 1 if len(names) > 1 else 0
            tag = "(labelled)" if name == schema.target else ""
            tooltip = f"{name}: {nodes.count:,} nodes, {nodes.num_features or 'no'} features"
            shape = palette.get_node_type_shape(graph, name)
            size = 8 + 4 * math.log10(nodes.count)
            node_glyphs.append(
                NodeGlyph(name, x, y, name, tooltip, shape, color, color, size, tag=tag)
            )
    # Relations between the same two node types would overlap, so they share one edge glyph.
    relations_by_endpoints = defaultdict(list)
    for relation in schema.relations:
        relations_by_endpoints[
            min(relation.head, relation.tail), max(relation.head, relation.tail)
        ].append(relation.name)
    edge_glyphs = []
    for endpoints, names in relations_by_endpoints.items():
        num_edges = sum(len(graph.edges[name]) for name in names)
        width = 1 + math.log10(1 + num_edges) / 2
        edge_glyphs.append(
            EdgeGlyph(
                *endpoints, f"{num_edges:,} edges", palette.NEUTRAL, width, label="\n".join(names)
            )
        )
    return Diagram(node_glyphs, edge_glyphs, [])
