"""The immutable heterogeneous `Graph`, its `NodeSet`s and its train/validation/test `Split`."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import accumulate
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from heta_core.digests import compute_digest
from heta_core.errors import DataError
from heta_core.graph.edge_set import EdgeSet, make_readonly_array
from heta_core.graph.pyg_metadata import METADATA_ATTRIBUTE, build_metadata
from heta_core.graph.pyg_names import make_identifier_names, rename_types
from heta_core.graph.schema import DirectedRelation, Schema
from heta_core.graph.split_indices import convert_to_node_indices
from heta_core.notebook_html import format_html_output, format_html_paragraph, format_html_table

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

UNKNOWN_LABEL = -1


def make_feature_matrix(values: Any) -> sparse.csr_array:
    """Copy features into a read-only float32 CSR matrix.

    The matrix is in canonical form, so that equal values have equal digests.

    Args:
        values: A dense or sparse matrix of shape [num_nodes, num_features].

    Returns:
        The copy, with int32 indices and no explicit zeros.
    """
    matrix = sparse.csr_array(values, dtype=np.float32, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    matrix.indices = matrix.indices.astype(np.int32, copy=False)
    matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    return matrix


@dataclass(frozen=True, eq=False)
class NodeSet:
    """The count, features and display names of the nodes of one type.

    Attributes:
        count: The number of nodes.
        features: Shape [count, num_features], or `None` for a featureless type.
        names: Display names by node index. There may be fewer than `count`, or none.
        feature_names: Display names of the feature columns, or none.
    """

    count: int
    features: sparse.csr_array | None = None
    names: tuple[str, ...] = ()
    feature_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.features is not None:
            object.__setattr__(self, "features", make_feature_matrix(self.features))

    @property
    def num_features(self) -> int:
        """The number of feature columns; 0 for a featureless type."""
        return 0 if self.features is None else self.features.shape[1]

    @cached_property
    def _statistic_cache(self) -> dict[Hashable, Any]:
        return {}

    def get_or_compute_statistic[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Memoize a small value that takes a pass over `features`, such as the column ranges.

        Args:
            key: The value's name, with any parameters.
            compute: Computes the value on a miss.

        Returns:
            The shared value, which callers must not modify.
        """
        if key not in self._statistic_cache:
            self._statistic_cache[key] = compute()
        return self._statistic_cache[key]

    @cached_property
    def digest(self) -> str:
        """A digest of the features, or of the node count for a featureless type."""
        if self.features is None:
            return compute_digest(self.count)
        return compute_digest(
            self.num_features, self.features.indptr, self.features.indices, self.features.data
        )


@dataclass(frozen=True, eq=False)
class Split:
    """The training, validation and test nodes, as sorted indices into the target type.

    Attributes:
        train: The training nodes.
        val: The validation nodes.
        test: The test nodes.
        sampled_parts: The names of the parts that were sampled with a seed, not read from a file.
    """

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    sampled_parts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for part, nodes in self.indices_by_subset.items():
            object.__setattr__(self, part, make_readonly_array(np.sort(nodes)))

    @property
    def train_val_indices(self) -> np.ndarray:
        """The node indices in `train` or `val`, whose labels a model may use."""
        return np.concatenate([self.train, self.val])

    @property
    def indices_by_subset(self) -> dict[str, np.ndarray]:
        """The split's node indices under the keys "train", "val" and "test"."""
        return {"train": self.train, "val": self.val, "test": self.test}


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """An immutable heterogeneous graph with a node classification task.

    Attributes:
        name: The display name.
        schema: The node types, the relations and the target type.
        nodes: The nodes of each type, in schema order.
        edges: The edges of each relation, in schema order.
        labels: The class of each target node, shape [num_target_nodes]; -1 if unlabeled.
        class_names: The display name of each class.
        split: The training, validation and test nodes.
        synthetic: Whether the graph was generated.
        notes: Messages about data that was merged, imputed or dropped during loading.
    """

    name: str
    schema: Schema
    nodes: Mapping[str, NodeSet]
    edges: Mapping[str, EdgeSet]
    labels: np.ndarray
    class_names: tuple[str, ...]
    split: Split
    synthetic: bool = False
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        nodes = {name: self.nodes[name] for name in self.schema.node_types}
        edges = {name: self.edges[name] for name in self.schema.relation_names}
        object.__setattr__(self, "nodes", MappingProxyType(nodes))
        object.__setattr__(self, "edges", MappingProxyType(edges))
        object.__setattr__(self, "labels", make_readonly_array(self.labels))

    def __repr__(self) -> str:
        return f"<Graph {self.title}: {self.num_nodes:,} nodes, {self.num_edges:,} edges>"

    def _repr_html_(self) -> str:
        """Summarize the task, the node types and the relations for Jupyter."""
        split_text = ", ".join(
            f"{len(nodes):,} {subset}" for subset, nodes in self.split.indices_by_subset.items()
        )
        task = f"{len(self.class_names):,} classes of {self.schema.target} nodes: {split_text}."
        node_rows = [
            [name, f"{nodes.count:,}", f"{nodes.num_features:,}"]
            for name, nodes in self.nodes.items()
        ]
        relation_rows = [
            [relation.name, relation.head, relation.tail, f"{len(self.edges[relation.name]):,}"]
            for relation in self.schema.relations
        ]
        fragments = [
            *map(format_html_paragraph, [task, *self.notes]),
            format_html_table([["Node type", "Nodes", "Features"]], node_rows),
            format_html_table([["Relation", "From", "To", "Edges"]], relation_rows, 3),
        ]
        heading = f"{self.title}: {self.num_nodes:,} nodes, {self.num_edges:,} edges"
        return format_html_output(heading, fragments)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Pickle with plain dictionaries, because `MappingProxyType` cannot be pickled."""
        task = self.labels, self.class_names, self.split, self.synthetic, self.notes
        return Graph, (self.name, self.schema, dict(self.nodes), dict(self.edges), *task)

    @property
    def title(self) -> str:
        """The graph's display name, followed by "(synthetic)" for a generated graph."""
        return f"{self.name} (synthetic)" if self.synthetic else self.name

    @property
    def node_counts(self) -> dict[str, int]:
        """The number of nodes of each type, in a new dictionary."""
        return {name: nodes.count for name, nodes in self.nodes.items()}

    @property
    def num_nodes(self) -> int:
        """The number of nodes of all types."""
        return sum(nodes.count for nodes in self.nodes.values())

    @property
    def num_edges(self) -> int:
        """The number of edges of all relations, each counted in one direction."""
        return sum(map(len, self.edges.values()))

    @property
    def nbytes(self) -> int:
        """The approximate memory use in bytes, including edge indices and node names."""
        num_values = sum(n.features.nnz for n in self.nodes.values() if n.features is not None)
        return 8 * num_values + 24 * self.num_edges + 80 * self.num_nodes

    @property
    def average_degree(self) -> int:
        """The mean degree over all nodes, rounded, and at least 1."""
        return max(1, round(2 * self.num_edges / self.num_nodes))

    @cached_property
    def digest(self) -> str:
        """A digest of the schema, features, edges, labels and split. Display names are excluded."""
        parts = [nodes.digest for nodes in self.nodes.values()]
        parts += [edges.digest for edges in self.edges.values()]
        task = (len(self.class_names), self.labels, *self.split.indices_by_subset.values())
        return compute_digest(asdict(self.schema), parts, *task)

    def get_node_name(self, node_type: str, index: int) -> str:
        """Return a node's display name.

        Args:
            node_type: The node's type.
            index: The node's index within its type.

        Returns:
            Its name, or "<node_type> <index>" if it has none.
        """
        names = self.nodes[node_type].names
        return names[index] if index < len(names) and names[index] else f"{node_type} {index}"

    def get_directed_edge_index(self, directed_relation: DirectedRelation) -> np.ndarray:
        """Return the edge index of one direction of a relation.

        Args:
            directed_relation: The directed relation.

        Returns:
            A read-only array of shape [2, num_edges]: the senders, then the receivers.
        """
        pairs = self.edges[directed_relation.relation].pairs
        return pairs[::-1] if directed_relation.reverse else pairs

    def build_adjacency(self, directed_relation: DirectedRelation) -> sparse.csr_array:
        """Build the adjacency matrix of one direction of a relation.

        Args:
            directed_relation: The relation and its direction.

        Returns:
            A boolean matrix of shape [num_receivers, num_senders].
        """
        senders, receivers = self.get_directed_edge_index(directed_relation)
        shape = (
            self.nodes[directed_relation.receiver].count,
            self.nodes[directed_relation.sender].count,
        )
        return sparse.csr_array((np.ones(len(senders), bool), (receivers, senders)), shape)

    def get_out_neighbors(self, directed_relation: DirectedRelation, sender: int) -> np.ndarray:
        """Return the out-neighbors of one node along a directed relation.

        Args:
            directed_relation: The relation and its direction.
            sender: The node's index within the sender type.

        Returns:
            Sorted indices into the receiver type, shape [degree].
        """
        edges = self.edges[directed_relation.relation]
        return (edges.reversed if directed_relation.reverse else edges).get_tail_nodes(sender)

    def degrees(self, node_type: str) -> np.ndarray:
        """Return the degree of each node of a type, summed over all relations.

        Args:
            node_type: The name of the node type.

        Returns:
            A read-only array of shape [num_nodes].
        """
        return self._degrees_by_type[node_type]

    @cached_property
    def _degrees_by_type(self) -> dict[str, np.ndarray]:
        degrees = {name: np.zeros(nodes.count, np.int64) for name, nodes in self.nodes.items()}
        for directed_relation in self.schema.directed_relations:
            type_degrees = degrees[directed_relation.sender]
            type_degrees += np.bincount(
                self.get_directed_edge_index(directed_relation)[0], minlength=len(type_degrees)
            )
        return {name: make_readonly_array(type_degrees) for name, type_degrees in degrees.items()}

    def copy_without_relations(self, names: Iterable[str]) -> Graph:
        """Return a copy of the graph without the edges of the relations in `names`.

        Args:
            names: The names of the relations.

        Returns:
            A copy with the same schema, in which these relations are empty.

        Raises:
            SettingError: If a name is not a relation of the graph.
        """
        empty_edge_sets = {
            self.schema.get_relation(name).name: EdgeSet.from_endpoints([], []) for name in names
        }
        return replace(self, edges={**self.edges, **empty_edge_sets})

    def with_metapaths(self, *routes: str) -> Graph:
        """Return a copy of the graph whose symmetric metapaths are defined by `routes`.

        Args:
            routes: The first half of each metapath, as comma-separated relation names that
                start at the target type. "author-paper,paper-venue" gives APVPA.

        Returns:
            A copy with these metapaths, or with the default ones if `routes` is empty.

        Raises:
            SettingError: If the relations do not form a walk from the target type.
        """
        schema = replace(self.schema, routes=tuple(map(self.schema.parse_half_metapath, routes)))
        return replace(self, schema=schema)

    def with_split(self, *, train: Any, val: Any, test: Any) -> Graph:
        """Return a copy of the graph with another training, validation and test set.

        Each set is a list, array or tensor: of indices into the target type, or a boolean mask of
        shape [num_target_nodes]. A node may be in none of them.

        Args:
            train: The training nodes.
            val: The validation nodes, which early stopping uses.
            test: The test nodes, which are attacked and scored.

        Returns:
            A copy with its own digest, so no cached model or attack of another split applies.

        Raises:
            DataError: If a set is malformed, is empty, or has an unlabeled or nonexistent node, if
                two sets overlap, or if the training nodes have one class.
        """
        parts = {"train": train, "val": val, "test": test}
        train, val, test = (
            convert_to_node_indices(nodes, part, len(self.labels)) for part, nodes in parts.items()
        )
        return replace(self, split=Split(train, val, test)).validate_consistency()

    def copy_without_features(self) -> Graph:
        """Return a copy of the graph without node features and node names.

        Returns:
            A copy in which every node type is featureless.
        """
        return replace(self, nodes={name: NodeSet(n.count) for name, n in self.nodes.items()})

    def copy_without_test_labels(self) -> Graph:
        """Return a copy of the graph with labels only for the training and validation nodes.

        Returns:
            A copy in which all other target nodes have the label -1.
        """
        train_val_nodes = self.split.train_val_indices
        labels = np.full_like(self.labels, UNKNOWN_LABEL)
        labels[train_val_nodes] = self.labels[train_val_nodes]
        return replace(self, labels=labels)

    def validate_consistency(self) -> Graph:
        """Check that the nodes, features, edges, labels and split are consistent.

        Returns:
            This graph.

        Raises:
            DataError: For the first inconsistency.
        """
        for node_type, nodes in self.nodes.items():
            if nodes.count == 0:
                raise DataError(f"The graph has no nodes of type {node_type!r}.")
            if nodes.features is None:
                continue
            if nodes.features.shape[0] != nodes.count:
                raise DataError(
                    f"The {node_type} features must have {nodes.count} rows, one per node, "
                    f"but have shape {nodes.features.shape}."
                )
            if not np.isfinite(nodes.features.data).all():
                raise DataError(f"The {node_type} features contain a value that is not finite.")
        for directed_relation in self.schema.directed_relations:
            senders = self.get_directed_edge_index(directed_relation)[0]
            num_senders = self.nodes[directed_relation.sender].count
            invalid = senders[(senders < 0) | (senders >= num_senders)]
            if len(invalid):
                raise DataError(
                    f"A {directed_relation.relation} edge ends at a node that does not exist: "
                    f"{directed_relation.sender} index {invalid[0]}, outside 0..{num_senders - 1}."
                )
        if self.labels.shape != (self.nodes[self.schema.target].count,):
            raise DataError(
                f"There must be one label for each {self.schema.target} node: expected shape "
                f"({self.nodes[self.schema.target].count},), got {self.labels.shape}."
            )
        for part, indices in self.split.indices_by_subset.items():
            if len(indices) == 0:
                raise DataError(f"The {part} set is empty. It needs at least one node.")
            if indices[0] < 0:
                raise DataError(f"The {part} set contains the negative index {indices[0]}.")
            if indices[-1] >= len(self.labels):
                raise DataError(
                    f"The {part} set contains index {indices[-1]}, but there are only "
                    f"{len(self.labels)} {self.schema.target} nodes."
                )
            if num_unlabeled := (self.labels[indices] == UNKNOWN_LABEL).sum():
                raise DataError(
                    f"The {part} set has no label on {num_unlabeled} of its {len(indices)} nodes."
                )
        if np.bincount(np.concatenate(list(self.split.indices_by_subset.values()))).max() > 1:
            raise DataError("A node is in more than one of the train, val and test sets.")
        if len(np.unique(self.labels[self.split.train])) < 2:
            raise DataError("The training nodes must include at least two classes.")
        return self

    @property
    def edge_types(self) -> dict[tuple[str, str, str], DirectedRelation]:
        """The `DirectedRelation` of each PyG edge type (source type, name, destination type)."""
        edge_types: dict[tuple[str, str, str], DirectedRelation] = {}
        for directed_relation in self.schema.directed_relations:
            name = directed_relation.relation
            while directed_relation.reverse and (
                name in self.edges
                or (directed_relation.sender, name, directed_relation.receiver) in edge_types
            ):
                name = f"rev_{name}"
            edge_types[directed_relation.sender, name, directed_relation.receiver] = (
                directed_relation
            )
        return edge_types

    def to_pyg(self, *, identifier_names: bool = False) -> HeteroData:
        """Convert to a PyG `HeteroData`. `load_graph` converts it back, with metapaths and names.

        Args:
            identifier_names: Whether to convert type names to identifiers, such as "paper-author"
                to "paper_author". `to_hetero` warns about any other name.

        Returns:
            Both directions of every relation; the reverse of `name` is called `rev_name`.
        """
        import torch
        from torch_geometric.data import HeteroData

        data = HeteroData()
        for node_type, nodes in self.nodes.items():
            if nodes.features is None:
                data[node_type].num_nodes = nodes.count
            else:
                data[node_type].x = torch.from_numpy(nodes.features.toarray())
        for edge_type, directed_relation in self.edge_types.items():
            data[edge_type].edge_index = torch.from_numpy(
                self.get_directed_edge_index(directed_relation).copy()
            )
        target_store = data[self.schema.target]
        target_store.y = torch.tensor(self.labels)
        for part, indices in self.split.indices_by_subset.items():
            target_store[f"{part}_mask"] = torch.from_numpy(
                np.isin(np.arange(len(self.labels)), indices)
            )
        setattr(data, METADATA_ATTRIBUTE, build_metadata(self))
        if identifier_names:
            return rename_types(data, make_identifier_names(self.nodes, self.edge_types))
        return data


def compute_node_offsets(node_counts: Mapping[str, int]) -> dict[str, int]:
    """Compute each node type's offset in a consecutive numbering of the nodes of all types.

    Args:
        node_counts: Node type → number of nodes, in the order of the numbering.

    Returns:
        Node type → global index of its first node.
    """
    return dict(zip(node_counts, accumulate(node_counts.values(), initial=0), strict=False))


def require_graph(graph: object) -> Graph:
    """Raise an error if the argument is not a `Graph` instance.

    Args:
        graph: The value that the user passed.

    Returns:
        `graph` unchanged.

    Raises:
        DataError: If it has another type.
    """
    if not isinstance(graph, Graph):
        raise DataError(
            f"Expected a Graph, not a {type(graph).__name__}: pass it to load_graph first."
        )
    return graph
