"""Node types, the relations between them, and metapaths."""

from dataclasses import dataclass
from functools import cached_property

from heta_core.errors import DataError
from heta_core.spec import get_registry_entry


@dataclass(frozen=True)
class Relation:
    """An edge type. Its edges are stored once, head to tail, and pass messages in both directions.

    Attributes:
        name: The name, unique within the schema.
        head: The node type of the first endpoint.
        tail: The node type of the second endpoint.
    """

    name: str
    head: str
    tail: str

    @property
    def directed_relations(self) -> tuple[DirectedRelation, DirectedRelation]:
        """The relation's two `DirectedRelation`s: `head` to `tail`, then `tail` to `head`."""
        forward = DirectedRelation(self.name, self.head, self.tail, reverse=False)
        return forward, forward.reversed


@dataclass(frozen=True)
class DirectedRelation:
    """One direction of a relation, which corresponds to an edge type in PyG.

    Attributes:
        relation: The relation's name.
        sender: The source node type.
        receiver: The destination node type.
        reverse: Whether messages pass from tail to head.
    """

    relation: str
    sender: str
    receiver: str
    reverse: bool

    @property
    def reversed(self) -> DirectedRelation:
        """The opposite direction of the same relation."""
        return DirectedRelation(self.relation, self.receiver, self.sender, not self.reverse)


Metapath = tuple[DirectedRelation, ...]


@dataclass(frozen=True)
class Schema:
    """The node types, relations and metapaths of a graph.

    Attributes:
        node_types: The names of the node types.
        relations: The relations between them.
        target: The node type that is classified.
        routes: The outward half of each metapath, as relation names: ("author-paper",
            "paper-venue") is APVPA. Empty selects the default metapaths.
    """

    node_types: tuple[str, ...]
    relations: tuple[Relation, ...]
    target: str
    routes: tuple[tuple[str, ...], ...] = ()

    def __post_init__(self) -> None:
        if len(set(self.relation_names)) < len(self.relations):
            raise DataError(f"Two relations share a name: {', '.join(self.relation_names)}.")
        for node_type in (
            self.target,
            *(directed_relation.sender for directed_relation in self.directed_relations),
        ):
            if node_type not in self.node_types:
                raise DataError(f"The graph has no nodes of type {node_type!r}.")
        if len(self.hop_distances) == 1 and not self.list_outgoing_relations(self.target):
            raise DataError(f"No relation is incident to the target type {self.target!r}.")

    @property
    def relation_names(self) -> tuple[str, ...]:
        """The names of the relations, in order."""
        return tuple(relation.name for relation in self.relations)

    def get_relation(self, name: str) -> Relation:
        """Return the schema's relation (edge type) that is named `name`.

        Args:
            name: One of `relation_names`.

        Returns:
            The relation.

        Raises:
            SettingError: If no relation has this name.
        """
        return get_registry_entry(
            "relation", name, {relation.name: relation for relation in self.relations}
        )

    @cached_property
    def directed_relations(self) -> tuple[DirectedRelation, ...]:
        """The forward and the reverse `DirectedRelation` of each of `relations`, in order."""
        return tuple(
            directed_relation
            for relation in self.relations
            for directed_relation in relation.directed_relations
        )

    def list_outgoing_relations(self, node_type: str) -> list[DirectedRelation]:
        """List the directed relations (edge types) whose source is `node_type`.

        Args:
            node_type: The source node type.

        Returns:
            The directed relations whose `sender` is `node_type`, in schema order.
        """
        return [
            directed_relation
            for directed_relation in self.directed_relations
            if directed_relation.sender == node_type
        ]

    @cached_property
    def hop_distances(self) -> dict[str, int]:
        """The number of hops from the target type to each node type that is connected to it."""
        distances = {self.target: 0}
        queue = [self.target]
        for node_type in queue:
            for directed_relation in self.list_outgoing_relations(node_type):
                if directed_relation.receiver not in distances:
                    distances[directed_relation.receiver] = distances[node_type] + 1
                    queue.append(directed_relation.receiver)
        return distances

    @property
    def num_layers(self) -> int:
        """The number of GNN layers: 1 + the maximum hop distance from the target type, in 2..3."""
        return min(max(max(self.hop_distances.values()) + 1, 2), 3)

    @cached_property
    def metapaths(self) -> tuple[Metapath, ...]:
        """The metapaths from `routes`, or else a symmetric one to each type within two hops."""
        if self.routes:
            return tuple(_symmetrize_metapath(self._resolve_walk(route)) for route in self.routes)
        metapaths: list[Metapath] = []
        for first_hop in self.list_outgoing_relations(self.target):
            if first_hop.receiver == self.target:
                metapaths.append((first_hop,))
                continue
            metapaths.append(_symmetrize_metapath((first_hop,)))
            metapaths += [
                _symmetrize_metapath((first_hop, second_hop))
                for second_hop in self.list_outgoing_relations(first_hop.receiver)
                if self.hop_distances[second_hop.receiver] == 2
            ]
        return tuple(metapaths)

    def parse_half_metapath(self, text: str) -> tuple[str, ...]:
        """Parse the first half of a symmetric metapath, which starts at the target type.

        Args:
            text: Comma-separated relation names.

        Returns:
            The relation names.

        Raises:
            SettingError: If they do not form a walk from the target type.
        """
        names = [text] if text in self.relation_names else text.split(",")
        return tuple(hop.relation for hop in self._resolve_walk(tuple(map(str.strip, names))))

    def _resolve_walk(self, route: tuple[str, ...]) -> Metapath:
        """Orient each relation of `route` so that they form a walk from the target type."""
        walk: list[DirectedRelation] = []
        for name in route:
            node_type = walk[-1].receiver if walk else self.target
            outgoing = {
                directed_relation.relation: directed_relation
                for directed_relation in reversed(self.list_outgoing_relations(node_type))
            }
            walk.append(get_registry_entry(f"relation from {node_type}", name, outgoing))
        return tuple(walk)


def _symmetrize_metapath(outward: Metapath) -> Metapath:
    """Append the reverse of `outward`, which gives a symmetric metapath."""
    return outward + tuple(directed_relation.reversed for directed_relation in reversed(outward))
