"""The immutable graph, its schema and its perturbations. This package does not import torch."""

from heta_core.graph.edge_set import EdgeSet
from heta_core.graph.graph import Graph, NodeSet, Split
from heta_core.graph.perturbation import (
    AddEdges,
    EdgeEdit,
    Edit,
    InjectNodes,
    Perturbation,
    RemoveEdges,
)
from heta_core.graph.schema import DirectedRelation, Metapath, Relation, Schema

__all__ = [
    "AddEdges",
    "DirectedRelation",
    "EdgeEdit",
    "EdgeSet",
    "Edit",
    "Graph",
    "InjectNodes",
    "Metapath",
    "NodeSet",
    "Perturbation",
    "Relation",
    "RemoveEdges",
    "Schema",
    "Split",
]
