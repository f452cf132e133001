"""Matching of the edge types of a user's `HeteroData` to the relations of a graph."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import torch

from heta_core.errors import SettingError
from heta_core.graph import DirectedRelation, EdgeSet, Graph
from heta_core.graph.pyg_names import rename_types, restore_type_names

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

EdgeType = tuple[str, str, str]
EdgeTypeMapping = Mapping[EdgeType, tuple[DirectedRelation, ...]]
"""A module's PyG edge type → the directed relations whose edges it receives."""


def match_edge_types(graph: Graph, data: HeteroData) -> EdgeTypeMapping:
    """Match each edge type of a `HeteroData` to the directed relations with the same edges.

    Edges are compared instead of names, since loading a graph merges and renames its relations.

    Args:
        graph: The graph that was loaded from `data`, or that `data` was exported from.
        data: The user's data.

    Returns:
        Edge type → one directed relation, or both directions of a relation within one node type.

    Raises:
        SettingError: If an edge type matches no relation.
    """
    edge_type_mapping: dict[EdgeType, tuple[DirectedRelation, ...]] = {}
    graph_edge_types = graph.edge_types
    for (sender, relation_name, receiver), store in data.edge_items():
        edge_keys = EdgeSet.from_endpoints(*store.edge_index.cpu().numpy()).keys
        candidates: list[tuple[DirectedRelation, ...]] = [
            (candidate,)
            for candidate in graph.schema.directed_relations
            if (candidate.sender, candidate.receiver) == (sender, receiver)
        ]
        candidates += [
            (candidate, candidate.reversed)
            for (candidate,) in candidates
            if sender == receiver and not candidate.reverse
        ]
        matches = [
            directed_relations
            for directed_relations in candidates
            if np.array_equal(
                edge_keys,
                EdgeSet.from_endpoints(
                    *np.hstack(
                        [
                            graph.get_directed_edge_index(candidate)
                            for candidate in directed_relations
                        ]
                    )
                ).keys,
            )
        ]
        if not matches:
            raise SettingError(
                f"The edges of {(sender, relation_name, receiver)} in data match no relation of "
                f"{graph.title}. Pass the data that the graph was loaded from."
            )
        same_name_relation = graph_edge_types.get((sender, relation_name, receiver))
        edge_type_mapping[sender, relation_name, receiver] = (
            (same_name_relation,)
            if same_name_relation and (same_name_relation,) in matches
            else matches[0]
        )
    return edge_type_mapping


def convert_to_matching_heterodata(
    data: HeteroData, clean_graph: Graph, perturbed_graph: Graph
) -> HeteroData:
    """Convert a perturbed graph to a `HeteroData` with the edge types of the user's data.

    Args:
        data: The data that `clean_graph` was loaded from.
        clean_graph: The graph before the attack.
        perturbed_graph: The graph to convert.

    Returns:
        The nodes and edges of `perturbed_graph`, under the edge types of `data`.

    Raises:
        SettingError: If an edge type of `data` matches no relation of `clean_graph`.
    """
    data, type_names = restore_type_names(data)
    result = perturbed_graph.to_pyg()
    for edge_type in result.edge_types:
        del result[edge_type]
    for edge_type, (directed_relation, *reverse_relations) in match_edge_types(
        clean_graph, data
    ).items():
        edge_index = perturbed_graph.get_directed_edge_index(directed_relation)
        reverse_edge_indices = [edge_index[::-1, edge_index[0] != edge_index[1]]] * len(
            reverse_relations
        )
        result[edge_type].edge_index = torch.tensor(np.hstack([edge_index, *reverse_edge_indices]))
    return rename_types(result, type_names)
