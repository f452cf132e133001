"""Detection of gradient masking: a defence's gradients are compared with finite differences."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from heta_core.defences.defended_network import DefendedFunction, DefendedNetwork, GradientMasking
from heta_core.defences.inputs import GraphInputs, remove_absent_edges
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.models.layers import make_torch_generator

# The share of a type's feature rows, or of a relation's edges, that a probe changes.
PROBE_FRACTION = 0.3
# A gradient is masked if it predicts less than this share of the change. An exact one predicts 1.
MIN_PREDICTED_SHARE = 1e-3
# Logits that differ by less than this share of their largest magnitude count as equal.
LOGIT_TOLERANCE = 1e-4


def _are_logits_equal(first: Tensor, second: Tensor) -> bool:
    return bool((first - second).abs().max() <= LOGIT_TOLERANCE * first.abs().max())


class _Probe:
    """A finite change of one input tensor: a type's features or a relation's edge weights.

    Args:
        make_inputs: Returns the clean inputs with that tensor replaced.
        clean: The tensor's clean value.
        changed: Its changed value.
    """

    def __init__(
        self, make_inputs: Callable[[Tensor], GraphInputs], clean: Tensor, changed: Tensor
    ) -> None:
        self.make_inputs = make_inputs
        self.clean = clean
        self.changed = changed

    def measure_predicted_share(
        self, function: DefendedFunction, clean_logits: Tensor
    ) -> float | None:
        """Compute the share of the change in logits that the gradient predicts.

        Args:
            function: The model.
            clean_logits: Its logits on the clean inputs.

        Returns:
            |⟨Δ, Jδ⟩| / ‖Δ‖² for the input change δ, the logit change Δ and the Jacobian J. It is 0
            without a finite gradient, and `None` if the logits do not change.
        """
        with torch.no_grad():
            changed_logits = function(self.make_inputs(self.changed))
        if _are_logits_equal(clean_logits, changed_logits):
            return None
        logit_change = changed_logits - clean_logits
        variable = self.clean.detach().requires_grad_()
        try:
            logits = function(self.make_inputs(variable))
            (gradient,) = torch.autograd.grad(logits, variable, logit_change)
        except RuntimeError, SettingError:
            # The logits are detached, or an operation such as `Tensor.numpy` rejects autograd.
            return 0
        share = (gradient * (self.changed - self.clean)).sum() / logit_change.square().sum()
        return float(share.abs().nan_to_num(0, 0))


def _sample_probe_mask(count: int, generator: torch.Generator) -> Tensor:
    """Select `PROBE_FRACTION` of `count` items, rounded up."""
    return torch.randperm(count, generator=generator) < PROBE_FRACTION * count


def _make_feature_probe(inputs: GraphInputs, node_type: str, generator: torch.Generator) -> _Probe:
    """Give some nodes the features of the preceding node."""
    x = inputs.x_dict[node_type]
    mask = _sample_probe_mask(len(x), generator).to(x.device)
    return _Probe(
        lambda value: inputs.replace_features({node_type: value}),
        x,
        torch.where(mask[:, None], x.roll(1, 0), x),
    )


def _make_edge_probe(inputs: GraphInputs, relation: str, generator: torch.Generator) -> _Probe:
    """Delete some edges. Without a gradient they are removed, in case the weights are ignored."""

    def make_inputs(value: Tensor) -> GraphInputs:
        weighted = replace(inputs, edge_weight_dict={**inputs.edge_weight_dict, relation: value})
        return weighted if value.requires_grad else remove_absent_edges(weighted)

    edge_weight = inputs.edge_weight_dict[relation]
    mask = _sample_probe_mask(len(edge_weight), generator).to(edge_weight.device)
    return _Probe(make_inputs, edge_weight, edge_weight * ~mask)


@torch.no_grad()
def _reads_absent_edges(
    network: DefendedNetwork, inputs: GraphInputs, edge_probes: dict[str, _Probe]
) -> bool:
    """Return whether weight 0 gives other logits than deletion."""
    weighted = inputs.scale_edges({name: probe.changed for name, probe in edge_probes.items()})
    return not _are_logits_equal(
        network.call_defence(remove_absent_edges(weighted)), network.call_defence(weighted)
    )


@torch.no_grad()
def _compute_validated_logits(network: DefendedNetwork, inputs: GraphInputs) -> Tensor:
    """Call the defence, and check that it is a pure function with finite logits."""
    subject = f"The defence of {network.spec.model!r}"
    tensors = [*inputs.x_dict.values(), *inputs.edge_weight_dict.values()]
    versions = [tensor._version for tensor in tensors]
    logits = network.call_defence(inputs)
    if versions != [tensor._version for tensor in tensors]:
        raise SettingError(
            f"{subject} modifies a tensor of its GraphInputs in place. Use scale_edges or "
            "replace_features."
        )
    if not logits.isfinite().all():
        raise SettingError(f"{subject} returns logits that are not finite on the training graph.")
    if not _are_logits_equal(logits, network.call_defence(inputs)):
        raise SettingError(
            f"{subject} returns different logits in two calls on one graph. Keep no state between "
            "calls, and draw random numbers from the global generators."
        )
    return logits


def find_gradient_masking(
    network: DefendedNetwork, graph: Graph, device: torch.device
) -> GradientMasking:
    """Find the inputs that change a defence's logits, but for which it has no usable gradient.

    An input for which the undefended model has none either is not counted.

    Args:
        network: The defended model.
        graph: The training graph.
        device: The model's device.

    Returns:
        Those node types and relations.

    Raises:
        SettingError: If the defence fails on `graph` or modifies its inputs in place, or its
            logits are not finite, differ between two calls, or depend on none of the inputs that
            the undefended model reads.
    """
    name = network.spec.model
    inputs = GraphInputs.from_graph(graph, device)
    undefended_model = network.models[0]
    clean_logits = _compute_validated_logits(network, inputs)
    generator = make_torch_generator("gradient check", 0)
    feature_probes = {
        node_type: _make_feature_probe(inputs, node_type, generator)
        for node_type, nodes in graph.nodes.items()
        if nodes.num_features
    }
    edge_probes = {
        relation: _make_edge_probe(inputs, relation, generator)
        for relation, edges in graph.edges.items()
        if len(edges)
    }
    shares = {
        probe: probe.measure_predicted_share(network.call_defence, clean_logits)
        for probe in (*feature_probes.values(), *edge_probes.values())
    }

    def has_undefended_gradient(probe: _Probe) -> bool:
        share = probe.measure_predicted_share(undefended_model, undefended_model(inputs))
        return share is not None and share >= MIN_PREDICTED_SHARE

    def list_masked_inputs(probes: dict[str, _Probe]) -> tuple[str, ...]:
        return tuple(
            input_name
            for input_name, probe in probes.items()
            if (share := shares[probe]) is not None
            and share < MIN_PREDICTED_SHARE
            and has_undefended_gradient(probe)
        )

    if set(shares.values()) == {None} and any(map(has_undefended_gradient, shares)):
        raise SettingError(
            f"The defence of {name!r} returns the same logits for other features and edges, so no "
            "attack can reach it. Compute them from its argument, not from the training graph."
        )
    node_types = list_masked_inputs(feature_probes)
    if not network.supports_edge_weight:
        return GradientMasking(node_types)
    if _reads_absent_edges(network, inputs, edge_probes):
        return GradientMasking(node_types, graph.schema.relation_names, reads_absent_edges=True)
    return GradientMasking(node_types, list_masked_inputs(edge_probes))
