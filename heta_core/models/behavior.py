"""Checks that a user's PyG module is deterministic and reads the edges passed to `forward`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from heta_core.digests import make_rng
from heta_core.errors import SettingError
from heta_core.graph import EdgeSet, Graph
from heta_core.models.pyg_network import Behavior, PygNetwork
from heta_core.models.pyg_runner import (
    STALE_GRAPH_REMEDY,
    ForwardRunner,
    filter_edges,
    sample_edge_masks,
)
from heta_core.models.pyg_verification import verify_edge_weights
from heta_core.models.stored_tensors import (
    find_stored_tensors,
    is_aggregated_tensor,
    is_degree_vector,
    is_edge_list,
    iter_node_matrices,
)
from heta_core.ops.tensors import GraphTensors


def check_module_behavior(
    network: PygNetwork,
    graph: Graph,
    name: str,
    build: Callable[[Graph], PygNetwork] | None = None,
) -> Behavior:
    """Check that a user's module reads its input edges, by running it on edited graphs.

    Args:
        network: The wrapped module, on any device. Its `behavior` must still be the default.
        graph: The graph that it was built or trained on.
        name: The model's name, for error messages.
        build: Builds the same module, with the same seed, from another graph. Pass it only if it
            has just built `network` from `graph`.

    Returns:
        Whether the module ignores the edges, and whether edge weight 0 equals edge deletion.

    Raises:
        SettingError: If its logits are not finite or not deterministic in eval mode, or if it uses
            stored edges instead of its input.
    """
    with torch.inference_mode(False), torch.no_grad():
        runner = ForwardRunner(network, graph, name)
        clean_logits = runner.compute_logits(graph)
        if not clean_logits.isfinite().all():
            raise SettingError(f"The model {name!r} returns logits that are not finite.")
        if runner.are_logits_different(clean_logits, runner.compute_logits(graph)):
            raise SettingError(
                f"In eval mode the model {name!r} returns different outputs for the same input. "
                "Under to_hetero, F.dropout(training=self.training) stays active: use "
                "torch.nn.Dropout. Sample nodes, edges or noise only while self.training is true."
            )
        shuffled_graph = _shuffle_edges(graph)
        keep_masks = sample_edge_masks(graph)
        edited_logits = [
            runner.compute_edited_logits(edited_graph)
            for edited_graph in (shuffled_graph, filter_edges(graph, keep_masks))
        ]
        ignores_edges = not any(
            runner.are_logits_different(clean_logits, logits) for logits in edited_logits
        )
        cause = (
            _describe_stored_graph(runner, shuffled_graph, ignores_edges)
            or (build and _describe_build_dependence(runner, shuffled_graph, ignores_edges, build))
            or _describe_call_dependence(runner, clean_logits)
        )
        if cause:
            raise SettingError(
                f"The model {name!r} kept its first graph: {cause}. {STALE_GRAPH_REMEDY}"
            )
        if ignores_edges:
            return Behavior(ignores_edges=True, edge_weight_error_message="it ignores the edges")
        return verify_edge_weights(runner, keep_masks, clean_logits, edited_logits[1])


def _shuffle_edges(graph: Graph) -> Graph:
    """Permute the node indices in all edges, leaving features and labels unchanged.

    The structure is isomorphic, so statistics such as PNA's degree histogram are preserved.
    """
    generator = make_rng("behavior permutation", 0)
    permutations = {
        node_type: generator.permutation(count) for node_type, count in graph.node_counts.items()
    }
    edges = {}
    for relation in graph.schema.relations:
        heads, tails = graph.edges[relation.name].pairs
        edges[relation.name] = EdgeSet.from_endpoints(
            permutations[relation.head][heads], permutations[relation.tail][tails]
        )
    return replace(graph, edges=edges)


def _describe_stored_graph(
    runner: ForwardRunner, shuffled_graph: Graph, ignores_edges: bool
) -> str | None:
    """Describe the stored graph data that `forward` reads, or return `None` if there is none."""
    graph = runner.graph
    network = runner.network
    projection_parameter_ids = {id(tensor) for tensor in network.projection.parameters()}
    inputs = [
        GraphTensors.from_graph(input_graph, runner.device)
        for input_graph in (graph, shuffled_graph)
    ]
    stored_tensors = find_stored_tensors([partial(network, tensors) for tensors in inputs])
    stored_tensors = [
        tensor for tensor in stored_tensors if id(tensor) not in projection_parameter_ids
    ]
    for tensor in stored_tensors:
        # In a module that reads the edges, a parameter with a row per node is a learned embedding.
        if isinstance(tensor, nn.Parameter) and not ignores_edges:
            continue
        if is_edge_list(tensor, graph):
            return f"forward() reads stored edges, of shape {list(tensor.shape)}"
        if is_degree_vector(tensor, graph):
            return f"forward() reads stored node degrees, of shape {list(tensor.shape)}"
        if is_aggregated_tensor(tensor, graph):
            return (
                f"forward() reads a stored tensor of shape {list(tensor.shape)} whose rows follow "
                "the edges, as precomputed aggregations do (if it holds node features, pass them "
                "in x; if embeddings, make it an nn.Parameter)"
            )
    tables = [
        tensor
        for tensor in stored_tensors
        if tensor.dim() > 1 and any(iter_node_matrices(tensor, graph))
    ]
    is_precomputed = ignores_edges and any(
        not isinstance(tensor, nn.Parameter) for tensor in tables
    )
    if is_precomputed and not _depends_on_features(runner):
        return "forward() reads neither edge_index_dict nor x_dict, only stored per-node values"
    # With per-node embeddings, permuting the features also changes graph-wide statistics.
    has_embeddings = any(isinstance(module, nn.Embedding) for module in network.modules()) or any(
        len(tensor) in graph.node_counts.values() for tensor in tables
    )
    if not has_embeddings and _passes_messages_without_edges(runner):
        return "given no edges, a node's logits still depend on the features of particular others"
    return None


def _reorder_features(graph: Graph, permutations: dict[str, np.ndarray]) -> Graph:
    nodes = {
        node_type: nodes
        if nodes.features is None
        else replace(nodes, features=nodes.features[permutations[node_type]])
        for node_type, nodes in graph.nodes.items()
    }
    return replace(graph, nodes=nodes)


def _depends_on_features(runner: ForwardRunner) -> bool:
    """Return whether the logits change when the feature rows are reversed."""
    graph = runner.graph
    permutations = {
        node_type: np.arange(count)[::-1] for node_type, count in graph.node_counts.items()
    }
    return runner.are_logits_different(
        runner.compute_logits(graph), runner.compute_logits(_reorder_features(graph, permutations))
    )


def _passes_messages_without_edges(runner: ForwardRunner) -> bool:
    """Detect edges that are stored outside tensors, as in a NumPy array or a SciPy matrix.

    On the graph without edges, the features of the odd-indexed nodes are permuted. That changes no
    graph-wide statistic, so normalization layers and global attention leave the logits of the
    even-indexed nodes unchanged.
    """
    edgeless_graph = runner.graph.copy_without_relations(runner.graph.edges)
    permutations = {
        node_type: np.arange(count) for node_type, count in edgeless_graph.node_counts.items()
    }
    for permutation in permutations.values():
        permutation[1::2] = np.roll(permutation[1::2], 1)
    # A module need not run without edges.
    with suppress(SettingError):
        original_logits = runner.compute_logits(edgeless_graph)
        permuted_logits = runner.compute_logits(_reorder_features(edgeless_graph, permutations))
        return bool(original_logits.isfinite().all()) and runner.are_logits_different(
            original_logits[::2], permuted_logits[::2]
        )
    return False


def _describe_build_dependence(
    runner: ForwardRunner,
    shuffled_graph: Graph,
    ignores_edges: bool,
    build: Callable[[Graph], PygNetwork],
) -> str | None:
    """Describe a dependence of the logits on the graph passed to `build`, or return `None`.

    Two copies with equal parameters must agree on a graph, whichever graph each was built from.
    """
    parameters = dict(runner.network.named_parameters())

    def compute_rebuilt_logits(build_graph: Graph) -> Tensor:
        rebuilt_network = build(build_graph)
        for key, parameter in rebuilt_network.named_parameters():
            is_learned = parameter.requires_grad or not ignores_edges
            if is_learned and key in parameters and parameters[key].shape == parameter.shape:
                parameter.copy_(parameters[key])
        return replace(runner, network=rebuilt_network).compute_edited_logits(runner.graph)

    expected = runner.compute_logits(runner.graph)
    # The second comparison excludes a `build` that uses its own unseeded random generator.
    if runner.are_logits_different(
        expected, compute_rebuilt_logits(shuffled_graph)
    ) and not runner.are_logits_different(expected, compute_rebuilt_logits(runner.graph)):
        return "its logits depend on the edges that it was built with or first called on"
    return None


def _describe_call_dependence(runner: ForwardRunner, clean_logits: Tensor) -> str | None:
    """Describe how the logits depend on earlier `forward` calls, or return `None` if they don't."""
    if runner.are_logits_different(clean_logits, runner.compute_logits(runner.graph)):
        return "its logits depend on the edges of earlier calls"
    return None
