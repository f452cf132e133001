"""Reader for the .mat datasets of HAN and its successors, such as ACM.mat and ACM3025.mat.

A variable's name gives its role. `PvsA` is a relation between the types P and A, and any other
square matrix, such as `PAP` or `net_APA`, is a relation among the labelled nodes.
"""

import re

import numpy as np
from scipy import sparse

from heta_core.data.formats.arrays import find_matrix_edges, parse_split_part, require_integers
from heta_core.data.formats.builder import SourceBuilder
from heta_core.data.formats.mat_file import read_mat_variables
from heta_core.data.formats.node_table import NodeTableBuilder
from heta_core.data.input_file import InputFile
from heta_core.data.limits import check_limit
from heta_core.data.plan.model import ImportPlan
from heta_core.data.plan.source import DataSource, ReadRequest
from heta_core.data.tables.table import Matrix
from heta_core.errors import DataError
from heta_core.graph import Relation

LABEL_NAMES = ("label", "labels", "gnd", "y", "class", "group", "truelabel")
FEATURE_NAMES = ("feature", "features", "feat", "fea", "x", "attributes", "attrb", "attr")
_RELATION_PATTERNS = (
    re.compile(r"([A-Z][a-z]*?)_?[vV]s_?([A-Z][a-z]*)"),
    re.compile(r"([a-z]+)_vs_([a-z]+)"),
    re.compile(r"([A-Z])_?([A-Z])"),
)

Variables = dict[str, Matrix]


def _pop_variable(variables: Variables, names: tuple[str, ...]) -> tuple[str, Matrix] | None:
    """Remove and return the variable with the first of `names`, in any letter case."""
    matches = [key for name in names for key in variables if key.lower() == name]
    return (matches[0], variables.pop(matches[0])) if matches else None


def _add_typed_relations(builder: SourceBuilder, variables: Variables) -> Variables:
    """Add the matrices that are named after two node types, and return them."""
    added = {}
    for name in list(variables):
        match = next(
            filter(None, (pattern.fullmatch(name) for pattern in _RELATION_PATTERNS)), None
        )
        if not match or variables[name].ndim != 2 or 1 in variables[name].shape:
            continue
        added[name] = matrix = variables.pop(name)
        for node_type, count in zip(match.groups(), matrix.shape, strict=True):
            nodes = builder.node_tables.get(node_type) or builder.add_node_type(node_type, count)
            if nodes.count != count:
                raise DataError(
                    f"{name} has shape {matrix.shape}, but an earlier matrix has {nodes.count:,} "
                    f"{node_type} nodes."
                )
        check_limit("relations", len(added) // 2, builder.name)
        builder.add_weighted_edges(
            name, Relation(name, *match.groups()), *find_matrix_edges(name, matrix)
        )
    return added


def _orient_rows(matrix: Matrix, counts: list[int]) -> Matrix:
    """Transpose a matrix, such as a row vector of labels, if only its columns can be nodes."""
    if matrix.ndim == 2 and matrix.shape[0] not in counts and matrix.shape[1] in counts:
        return sparse.csr_array(matrix.T) if sparse.issparse(matrix) else matrix.T
    return matrix


def _find_node_table(builder: SourceBuilder, name: str, matrix: Matrix) -> NodeTableBuilder:
    candidates = [nodes for nodes in builder.node_tables.values() if nodes.count == matrix.shape[0]]
    if len(candidates) != 1:
        counts = {node_type: nodes.count for node_type, nodes in builder.node_tables.items()}
        raise DataError(
            f"{name} has shape {matrix.shape}, which does not identify one node type. The node "
            f"counts are {counts}."
        )
    return candidates[0]


def _add_split(builder: SourceBuilder, nodes: NodeTableBuilder, variables: Variables) -> None:
    """Add the split. Its indices start at 0, as HAN's do, unless one equals the node count."""
    parts = {
        name: part
        for name, values in variables.items()
        if (part := parse_split_part(name)) and not sparse.issparse(values)
    }
    arrays = {name: require_integers(name, variables.pop(name)) for name in parts}
    # SciPy reads a logical array as uint8.
    masks = {
        name: values != 0
        for name, values in arrays.items()
        if values.size == nodes.count and np.isin(values, (0, 1)).all()
    }
    indices = [values.ravel() for name, values in arrays.items() if name not in masks]
    all_indices = np.concatenate([np.zeros(0, np.int64), *indices])
    first_index = int(nodes.count in all_indices and 0 not in all_indices)
    if len(all_indices) and 0 not in all_indices:
        builder.plan.notes.append(
            f"The indices of the split are read as starting at {first_index}."
        )
    for name, values in arrays.items():
        nodes.add_split_part(name, parts[name], masks.get(name, values - first_index))


def _add_same_type_relations(
    builder: SourceBuilder, nodes: NodeTableBuilder, variables: Variables
) -> None:
    """Add each square matrix without its diagonal, which HAN's own loader also subtracts."""
    names = [name for name, matrix in variables.items() if matrix.shape == (nodes.count,) * 2]
    check_limit("relations", len(names), builder.name)
    for name in names:
        matrix = variables.pop(name)
        if name == "homo" and any(other.startswith("net_") for other in names):
            builder.add_unused(name, "it is the union of the net_ relations")
            continue
        edge_index, weights = find_matrix_edges(name, matrix)
        is_loop = edge_index[0] == edge_index[1]
        builder.add_weighted_edges(
            name,
            Relation(name, nodes.node_type, nodes.node_type),
            edge_index[:, ~is_loop],
            weights[~is_loop],
            skipped_rows={"they link a node to itself": int(is_loop.sum())}
            if is_loop.any()
            else {},
        )
        builder.plan.tables[name].directed = bool((matrix != matrix.T).sum())


def _offer_relations_as_columns(
    builder: SourceBuilder, nodes: NodeTableBuilder, relations: Variables
) -> None:
    """Offer relations as labels or features, since ACM.mat has only `PvsC` and `PvsT` for those."""
    for name, matrix in relations.items():
        table_plan = builder.plan.tables[name]
        if table_plan.source_type != nodes.node_type or table_plan.target_type == nodes.node_type:
            continue
        (sources, targets), _ = find_matrix_edges(name, matrix)
        if np.bincount(sources, minlength=1).max() == 1:
            matrix = np.full(nodes.count, np.nan)
            matrix[sources] = targets
        nodes.add_unused(name, "it is read as a relation", matrix)


def read_matlab(request: ReadRequest, file: InputFile) -> DataSource:
    """Read adjacency matrices, `label`, `feature` and `train_idx` and so on from a .mat file.

    Args:
        request: The graph's default name.
        file: The file.

    Returns:
        The source.

    Raises:
        DataError: If the file is malformed or too large, has no adjacency matrix, or its shapes do
            not match.
    """
    variables, unread_classes = read_mat_variables(file)
    builder = SourceBuilder(request.name, ImportPlan(format="MATLAB file"))
    builder.use_file(file)
    all_names = ", ".join([*variables, *unread_classes])[:300]
    labels = _pop_variable(variables, LABEL_NAMES)
    features = _pop_variable(variables, FEATURE_NAMES)
    relations = _add_typed_relations(builder, variables)
    if not relations:
        sizes = [m.shape[0] for m in variables.values() if m.shape == (m.shape[0],) * 2]
        if max(sizes, default=0) < 2:
            raise DataError(
                f"{file.path} has no adjacency matrix: expected a square matrix, or one named "
                f"like PvsA. Its variables are: {all_names}."
            )
        builder.add_node_type("node", max(sizes))
    counts = [nodes.count for nodes in builder.node_tables.values()]
    source_types = [builder.plan.tables[name].source_type or "" for name in relations] or ["node"]
    target_nodes = builder.node_tables[max(source_types, key=source_types.count)]
    if labels:
        matrix = _orient_rows(labels[1], counts)
        target_nodes = _find_node_table(builder, labels[0], matrix)
        target_nodes.add_labels(labels[0], matrix)
    else:
        _offer_relations_as_columns(builder, target_nodes, relations)
    if features:
        matrix = _orient_rows(features[1], counts)
        is_target = matrix.shape[0] == target_nodes.count
        nodes = target_nodes if is_target else _find_node_table(builder, features[0], matrix)
        nodes.add_features(features[0], matrix)
    _add_split(builder, target_nodes, variables)
    # These are the normalized copies in ACM.mat, such as CNormPvsP.
    for variable in [key for key in variables if key.endswith(tuple(relations))]:
        del variables[variable]
        builder.add_unused(variable, "it is a variant of another matrix")
    _add_same_type_relations(builder, target_nodes, variables)
    for variable, matrix in variables.items():
        reason = "its name and shape are not those of labels, features, a split or a relation"
        target_nodes.add_unused(variable, reason, _orient_rows(matrix, [target_nodes.count]))
    for variable, kind in unread_classes.items():
        builder.add_unused(f"{variable} ({kind})", "only numeric arrays are read")
    return builder.build_source()
