"""Merging of a source's directed edge types into relations that are stored in one direction."""

from collections.abc import Collection, Sequence

import numpy as np

from heta_core.graph import EdgeSet, Relation
from heta_core.spec import get_registry_entry


def merge_reverse_relations(
    relations: Sequence[tuple[Relation, EdgeSet]],
    notes: list[str],
    directed: Collection[str] = (),
) -> dict[Relation, EdgeSet]:
    """Merge each relation into its reverse, identified by equal edges or PyG's `rev_` prefix.

    Args:
        relations: The source's directed relations, each with its edges.
        notes: Receives a note for each merge, and for each pair that mostly overlaps.
        directed: The names of the relations that keep their direction. Such a relation is never
            merged, and retains both an edge and its reverse.

    Returns:
        The edges of each remaining relation. Duplicate names get a numeric suffix.

    Raises:
        SettingError: If a name in `directed` is not that of a relation.
    """
    merged: dict[Relation, EdgeSet] = {}
    unpaired: list[Relation] = []
    names = dict.fromkeys(relation.name for relation, _ in relations)
    for name in directed:
        get_registry_entry("directed relation", name, names)
    for relation, edges in sorted(relations, key=lambda item: item[0].name.startswith("rev_")):
        if relation.name in directed:
            merged[_make_name_unique(relation, {other.name for other in merged})] = edges
            continue
        opposite = [
            other
            for other in unpaired
            if (other.tail, other.head) == (relation.head, relation.tail)
        ]
        reversed_edges = _reverse_edges(edges) if opposite else edges
        matches = [other for other in opposite if relation.name == f"rev_{other.name}"]
        # A relation with its own `rev_` counterpart is never matched by its edges.
        if f"rev_{relation.name}" not in names:
            matches += [
                other
                for other in opposite
                if np.array_equal(merged[other].keys, reversed_edges.keys)
            ]
        if matches:
            notes.append(f"{relation.name} is {matches[0].name} reversed, and counts as that.")
            merged[matches[0]] = EdgeSet.from_endpoints(
                *np.hstack([merged[matches[0]].pairs, reversed_edges.pairs])
            )
            unpaired.remove(matches[0])
        else:
            for other in opposite:
                if (num_shared := merged[other].contains_keys(reversed_edges.keys).sum()) > len(
                    edges
                ) / 2:
                    notes.append(
                        f"{num_shared:,} of the {len(edges):,} {relation.name} edges are "
                        f"{other.name} reversed, but not all, so they stay two relations. "
                        "One name for both would merge them."
                    )
            relation = _make_name_unique(relation, {other.name for other in merged})
            merged[relation] = edges
            unpaired.append(relation)
    return {
        relation: edges
        if relation.name in directed
        else _drop_symmetric_duplicates(relation, edges, notes)
        for relation, edges in merged.items()
    }


def _reverse_edges(edges: EdgeSet) -> EdgeSet:
    return EdgeSet.from_endpoints(*edges.pairs[::-1])


def _drop_symmetric_duplicates(relation: Relation, edges: EdgeSet, notes: list[str]) -> EdgeSet:
    """Keep one direction of each edge if the relation is symmetric and within one node type."""
    if relation.head == relation.tail and np.array_equal(edges.keys, _reverse_edges(edges).keys):
        undirected_edges = EdgeSet.from_endpoints(*np.sort(edges.pairs, axis=0))
        if len(undirected_edges) < len(edges):
            notes.append(
                f"{relation.name} lists every edge in both directions, and each pair counts once. "
                "The setting directed keeps both."
            )
        return undirected_edges
    return edges


def _make_name_unique(relation: Relation, used_names: set[str]) -> Relation:
    name = relation.name
    suffix = 1
    while name in used_names:
        suffix += 1
        name = f"{relation.name}-{suffix}"
    return Relation(name, relation.head, relation.tail)
