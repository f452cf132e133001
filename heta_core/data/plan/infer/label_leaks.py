"""Detection of the features and relations of a built graph that give the label away."""

import numpy as np
from scipy import sparse

from heta_core.data.plan.apply.features import FeatureBlock, SparseMatrix
from heta_core.data.plan.apply.graph import AppliedPlan
from heta_core.data.plan.apply.node_columns import NodeColumn
from heta_core.data.plan.infer.draft import Draft
from heta_core.graph import Graph, Relation

LEAK_REASON = "it gives the label away (the setting keep_leaks keeps it)"
# The fraction of each class that must be predicted correctly. A copy may have a few errors.
MIN_AGREEMENT = 0.98
# With fewer labelled nodes, a copy of the label, or any other agreement, may be a coincidence.
MIN_NODES_FOR_COPY = 8
MIN_NODES = 20
MIN_NODES_PER_VALUE = 5
MAX_CONTINGENCY_SIZE = 10**7


def _determines_label(counts: np.ndarray) -> bool:
    """Return whether values, counted as [num_classes, num_values], each occur in one class."""
    class_sizes = counts.sum(axis=1)
    value_count = np.count_nonzero(counts.sum(axis=0))
    class_count = np.count_nonzero(class_sizes)
    is_copy = value_count == class_count and counts.sum() >= max(
        MIN_NODES_FOR_COPY, 2 * class_count
    )
    if class_count < 2 or not (
        is_copy or counts.sum() >= max(MIN_NODES, MIN_NODES_PER_VALUE * value_count)
    ):
        return False
    correct_counts = np.bincount(counts.argmax(axis=0), counts.max(axis=0), len(counts))
    return bool((correct_counts >= MIN_AGREEMENT * class_sizes).all())


def _count_indicated_classes(counts: np.ndarray, labels: np.ndarray) -> int:
    """Count the classes for which some value occurs in that class's nodes, and only there."""
    class_sizes = np.bincount(labels[labels >= 0], minlength=len(counts))
    if class_sizes.sum() < MIN_NODES:
        return 0
    min_counts = MIN_AGREEMENT * np.maximum(class_sizes[:, None], counts.sum(axis=0))
    return int(((counts >= min_counts).any(axis=1) & (class_sizes >= MIN_NODES_PER_VALUE)).sum())


def _count_nonzeros_by_class(matrix: SparseMatrix, labels: np.ndarray) -> np.ndarray:
    """Count each column's nonzero rows in each class, as [num_classes, num_columns]."""
    class_count = labels.max() + 1
    if class_count * matrix.shape[1] > MAX_CONTINGENCY_SIZE:
        return np.zeros((class_count, 1))
    nodes = np.flatnonzero(labels >= 0)
    membership = sparse.csr_array(
        (np.ones(len(nodes), np.float32), (labels[nodes], nodes)), (class_count, len(labels))
    )
    return (membership @ matrix.astype(bool)).toarray()


def _has_class_code_element(matrix: SparseMatrix, labels: np.ndarray) -> bool:
    """Return whether a matrix column has one value per class, as an appended label does."""
    nodes = np.flatnonzero(labels >= 0)
    _, first_indices, class_indices = np.unique(
        labels[nodes], return_index=True, return_inverse=True
    )
    if len(nodes) < MIN_NODES or len(first_indices) * matrix.shape[1] > MAX_CONTINGENCY_SIZE:
        return False
    rows = sparse.csr_array(matrix)
    class_values = rows[nodes[first_indices]].toarray()
    columns = np.flatnonzero((np.diff(np.sort(class_values, axis=0), axis=0) > 0).all(axis=0))
    # A few rows rule out nearly every column of a dense matrix, before all rows are compared.
    for count in (MIN_NODES, len(nodes)):
        values = rows[nodes[:count]][:, columns].toarray()
        columns = columns[(values == class_values[:, columns][class_indices[:count]]).all(axis=0)]
    return len(first_indices) > 1 and len(columns) > 0


def _has_leaking_cells(column: NodeColumn, label_column: NodeColumn, labels: np.ndarray) -> bool:
    """Return whether a column copies the label, determines it, or marks exactly one class."""
    codes, values = column.text.array.factorize()
    is_counted = (labels >= 0) & (values.to_numpy(object) != "")[codes]
    class_count = labels.max() + 1
    if 2 * np.count_nonzero(np.bincount(codes[is_counted])) > is_counted.sum() or (
        class_count * len(values) > MAX_CONTINGENCY_SIZE
    ):
        return column.text.equals(label_column.text)
    counts = np.bincount(
        labels[is_counted] * len(values) + codes[is_counted], minlength=class_count * len(values)
    ).reshape(class_count, -1)
    return (
        _determines_label(counts)
        or (len(values) == 2 and _count_indicated_classes(counts, labels) > 0)
        or (len(values) > class_count and column.text.equals(label_column.text))
    )


def _warn_of_leak(draft: Draft, subject: str) -> None:
    draft.add_note(
        f"{subject} gives the label away, so a model can score well before and after any attack."
    )


def _check_feature_block(
    draft: Draft, block: FeatureBlock, label_column: NodeColumn, labels: np.ndarray
) -> bool:
    """Leave out or warn of a leaking column. Return whether the plan changed."""
    column = block.column
    is_vector = column.encoding.role == "vector"
    is_leak = not is_vector and _has_leaking_cells(column, label_column, labels)
    is_suspect = False
    if not is_leak and column.encoding.role != "number" and block.names:
        class_count = len(np.unique(labels[labels >= 0]))
        counts = _count_nonzeros_by_class(block.matrix, labels)
        is_suspect = _count_indicated_classes(counts, labels) >= max(class_count - 1, 1)
        # The other elements of a longer vector are features that must not vanish with it.
        is_leak = is_suspect and (not is_vector or len(block.names) <= class_count)
    is_suspect = is_suspect or (is_vector and _has_class_code_element(block.matrix, labels))
    is_kept = draft.plan.keep_leaks or (column.table.name, column.name) in draft.explicit_columns
    if is_leak and not is_kept:
        for selection, name in column.parts:
            draft.assign_role(selection.table, name, "ignore", reason=LEAK_REASON)
        return True
    if is_leak or is_suspect:
        _warn_of_leak(draft, f"{column.table.name}: {column.name!r}")
    return False


def _ignore_leaking_links(draft: Draft, applied: AppliedPlan) -> bool:
    """Leave out the link columns that determine the label, unless no other edges remain."""
    labels = applied.graph.labels
    label_column = applied.label_column
    links = applied.target_nodes.list_columns("link")
    if draft.plan.keep_leaks or (labels >= 0).sum() < MIN_NODES:
        return False
    leaks = [column for column in links if _has_leaking_cells(column, label_column, labels)]
    target_type = applied.graph.schema.target
    has_edge_tables = any(
        block.row_indices is not None and target_type in (block.relation.head, block.relation.tail)
        for block in applied.edge_blocks
    )
    if len(leaks) == len(links) and not has_edge_tables:
        return False
    for column in leaks:
        for selection, name in column.parts:
            draft.assign_role(selection.table, name, "ignore", reason=LEAK_REASON)
    return bool(leaks)


def _count_neighbors_by_class(graph: Graph, relation: Relation) -> np.ndarray:
    forward, backward = relation.directed_relations
    incoming = backward if relation.head == graph.schema.target else forward
    return _count_nonzeros_by_class(graph.build_adjacency(incoming), graph.labels)


def _check_relations(draft: Draft, applied: AppliedPlan) -> bool:
    """Leave out the relations to one node per class, and warn of other leaking ones."""
    graph = applied.graph
    target_type = graph.schema.target
    incident = [item for item in graph.schema.relations if target_type in (item.head, item.tail)]
    class_count = len(np.unique(graph.labels[graph.labels >= 0]))
    copies = []
    suspects = []
    for relation in incident:
        if relation.head == relation.tail or (graph.labels >= 0).sum() < MIN_NODES:
            continue
        counts = _count_neighbors_by_class(graph, relation)
        is_determined = _determines_label(counts)
        # A relation to the class nodes may cover only the training nodes.
        is_copy = is_determined and np.count_nonzero(counts.sum(axis=0)) == class_count
        if is_copy or _count_indicated_classes(counts, graph.labels) == class_count:
            copies.append(relation)
        elif is_determined:
            suspects.append(relation)
    if draft.plan.keep_leaks or len(copies) == len(incident):
        suspects, copies = suspects + copies, []
    for relation in suspects:
        _warn_of_leak(draft, f"The relation {relation.name}")
    for relation in copies:
        draft.plan.unused_relations[relation.name] = LEAK_REASON
    return bool(copies)


def check_classes_are_not_types(draft: Draft, applied: AppliedPlan) -> bool:
    """Ask about a label that every relation's direction determines, as it would a node type.

    Args:
        draft: The complete plan.
        applied: The result of applying it.

    Returns:
        Whether the plan has a new question.
    """
    graph = applied.graph
    column = applied.label_column
    if (column.table.name, column.name) in draft.explicit_columns:
        return False
    if len(graph.nodes) > 1 or graph.num_edges < MIN_NODES or (graph.labels < 0).any():
        return False
    class_pairs = [
        [set(np.unique(graph.labels[nodes])) for nodes in edges.pairs]
        for edges in graph.edges.values()
    ]
    is_disjoint = [sources.isdisjoint(targets) for sources, targets in class_pairs]
    is_uniform = [len(sources) == len(targets) == 1 for sources, targets in class_pairs]
    if not (any(is_disjoint) and np.logical_or(is_disjoint, is_uniform).all()):
        return False
    draft.ask_column_role(
        column.table,
        column.name,
        f"{column.name!r} may hold the node types ({', '.join(graph.class_names)[:200]}), since "
        "the edges always lead from some of its values to others. With the setting columns, give "
        "it the role type or label.",
        {"Node types": "type", "Classes": "label"},
    )
    return True


def exclude_label_leaks(draft: Draft, applied: AppliedPlan) -> bool:
    """Leave out the features, links and relations that give the label away, or warn of them.

    A column is kept with a warning if the user or the format gave it its role.

    Args:
        draft: The complete plan.
        applied: The result of applying it.

    Returns:
        Whether the plan must be applied again.
    """
    labels = applied.graph.labels
    changes = [
        _check_feature_block(draft, block, applied.label_column, labels)
        for block in applied.target_features
    ]
    return _ignore_leaking_links(draft, applied) or _check_relations(draft, applied) or any(changes)
