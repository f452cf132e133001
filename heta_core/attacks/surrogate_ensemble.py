"""Evaluation of several frozen surrogate models on perturbed copies of one graph."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from heta_core.attacks.criterion import Criterion
from heta_core.attacks.frozen_model import FrozenModel
from heta_core.attacks.losses import compute_logit_rms
from heta_core.attacks.structure.candidates.candidate_edges import (
    CandidateEdges,
    remove_injected_features,
)
from heta_core.attacks.targeted import TargetedAttackMixin
from heta_core.errors import SettingError
from heta_core.graph import Graph, Perturbation
from heta_core.models.trained_model import TrainedModel
from heta_core.ops.tensors import GraphTensors
from heta_core.ops.topology import EdgeWeightDict, Topology

# If the attacked nodes are a smaller fraction of the target type than this, it is faster to compute
# only their receptive field.
MAX_RESTRICTED_OUTPUT_FRACTION = 0.05

InjectedFeatures = Mapping[str, Tensor]
"""Node type → raw features of its injected nodes, shape [num_injected_nodes, num_features]."""


class SurrogateEnsemble:
    """Frozen surrogate models evaluated together on perturbed copies of one graph.

    Normalized logits are a model's logits divided by the RMS of its centered logits on the clean
    graph.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        models: The trained surrogates.
        num_active_models: Number of leading models that score a candidate perturbation. The others
            contribute gradients and clean logits only. 0 selects all.
        criterion: The criterion of another ensemble, to share its attacked nodes. Default: that of
            `spec`. An untargeted attack then omits the nodes that every model certifies.

    Attributes:
        models: The trained surrogates.
        device: Their device.
        frozen_models: Each of `models`, with the projected features of the clean graph.
        criterion: The success criterion, in normalized logits.
        mean_clean_logits: Normalized clean logits of the whole target type, averaged over all
            models. Shape [num_nodes, num_classes].
        clean_logits: Normalized clean logits of the attacked nodes, shape [num_active_models,
            num_target_nodes, num_classes].
    """

    def __init__(
        self,
        spec: TargetedAttackMixin,
        graph: Graph,
        models: Sequence[TrainedModel],
        num_active_models: int = 0,
        criterion: Criterion | None = None,
    ) -> None:
        self.models = models
        self.num_active_models = num_active_models or len(models)
        self.device = models[0].device
        self.featureless_graph = graph.copy_without_features()
        tensors = GraphTensors.from_graph(graph, self.device)
        self.topology = tensors.topology
        self.frozen_models = [
            FrozenModel(model, model.network.projection(tensors)) for model in models
        ]
        with torch.no_grad():
            logits = [model.compute_logits(self.topology) for model in self.frozen_models]
        self.logit_scales = [1 / compute_logit_rms(model_logits) for model_logits in logits]
        normalized_logits = (
            torch.stack(logits) * logits[0].new_tensor(self.logit_scales)[:, None, None]
        )
        self.mean_clean_logits = normalized_logits.mean(0)
        self.criterion = criterion or _remove_certified_nodes(
            Criterion.from_clean_logits(spec, graph, self.mean_clean_logits), graph, models
        )
        self.clean_logits = normalized_logits[: self.num_active_models, self.criterion.nodes]

    @property
    def model_digests(self) -> tuple[str, ...]:
        """The digests of `models`, for `Proposal.models`. They identify a white-box attack."""
        return tuple(model.weights_digest for model in self.models)

    def compute_logits(
        self,
        candidates: CandidateEdges,
        flips: Tensor | None = None,
        injected_features: InjectedFeatures | None = None,
        *,
        model_indices: Sequence[int] | None = None,
    ) -> Tensor:
        """Compute every model's normalized logits as a differentiable function of a perturbation.

        With flips of 0 and 1, they equal the logits on the graph that has those edits.

        Args:
            candidates: The edges that may change, including those of any injected nodes.
            flips: Values from 0 (unchanged) to 1 (added or removed), shape [num_candidates].
                Default: `candidates.flips`.
            injected_features: Node type → raw features of the nodes that `candidates` injects,
                shape [num_injected_nodes, num_features]. A type without features may be omitted.
            model_indices: The indices in `models` of the models to run. Default: all. A backward
                pass per model needs less memory than one for all.

        Returns:
            The logits of `criterion.nodes`, shape [num_models, num_target_nodes, num_classes].

        Raises:
            SettingError: If `flips` or the features have another shape, or a model takes no edge
                weights while `flips` requires a gradient.
        """
        flips = candidates.flips if flips is None else flips
        if flips.shape != candidates.flips.shape:
            raise SettingError(
                f"flips must have shape {list(candidates.flips.shape)}, got {list(flips.shape)}."
            )
        model_indices = range(len(self.models)) if model_indices is None else model_indices
        if flips.requires_grad:
            for model_index in model_indices:
                self.models[model_index].require_edge_weights()
        features = self._complete_injected_features(candidates.topology, injected_features or {})
        topology = self.restrict_topology(candidates.topology)
        edge_weights = candidates.split_by_relation(candidates.compute_edge_weights(flips))
        return torch.stack(
            [
                self.compute_model_logits(model_index, topology, features, edge_weights)
                for model_index in model_indices
            ]
        )

    def _complete_injected_features(
        self, topology: Topology, injected_features: InjectedFeatures
    ) -> InjectedFeatures:
        """Validate the features of the nodes that `topology` injects, and add the empty ones."""
        nodes_by_type = self.models[0].graph.nodes
        if unknown_types := injected_features.keys() - nodes_by_type.keys():
            raise SettingError(
                f"injected_features has the unknown node type {min(unknown_types)!r}."
            )
        completed = {}
        for node_type, nodes in nodes_by_type.items():
            count = topology.node_counts[node_type] - nodes.count
            features = injected_features.get(node_type, self.clean_logits.new_zeros(count, 0))
            if not count and node_type not in injected_features:
                continue
            if features.shape != (count, nodes.num_features):
                actual = list(features.shape) if node_type in injected_features else "none"
                raise SettingError(
                    f"injected_features[{node_type!r}] must have shape "
                    f"{[count, nodes.num_features]}, got {actual}."
                )
            completed[node_type] = features
        return completed

    def restrict_topology(self, topology: Topology) -> Topology:
        """Restrict the output rows of `topology` to the attacked nodes, if they are a small subset.

        Args:
            topology: The graph structure.

        Returns:
            The restricted topology, or `topology` itself.
        """
        should_restrict = len(self.criterion.nodes) < MAX_RESTRICTED_OUTPUT_FRACTION * len(
            self.mean_clean_logits
        )
        return (
            topology.restrict_to_output_nodes(self.criterion.nodes) if should_restrict else topology
        )

    def compute_model_logits(
        self,
        model_index: int,
        topology: Topology,
        injected_features: InjectedFeatures | None = None,
        edge_weights: EdgeWeightDict | None = None,
    ) -> Tensor:
        """Compute one model's normalized logits for the attacked nodes, differentiably.

        Args:
            model_index: The index in `models`.
            topology: The graph structure, optionally from `restrict_topology`.
            injected_features: The raw features of the injected nodes.
            edge_weights: Relation name → weights, shape [num_edges].

        Returns:
            Normalized logits, shape [num_target_nodes, num_classes].
        """
        model = self.frozen_models[model_index]
        for node_type, raw_features in (injected_features or {}).items():
            model = model.copy_with_injected_features(node_type, raw_features)
        logits = model.compute_logits(topology, edge_weights) * self.logit_scales[model_index]
        return logits[self.criterion.nodes] if topology.output_nodes is None else logits

    @torch.no_grad()
    def compute_normalized_logits(
        self, topology: Topology, injected_features: InjectedFeatures | None = None
    ) -> Tensor:
        """Compute all active models' normalized logits for the attacked nodes, without gradients.

        Args:
            topology: The graph structure, including any injected nodes.
            injected_features: The raw features of the injected nodes.

        Returns:
            Normalized logits, shape [num_active_models, num_target_nodes, num_classes].
        """
        topology = self.restrict_topology(topology)
        return torch.stack(
            [
                self.compute_model_logits(model_index, topology, injected_features)
                for model_index in range(self.num_active_models)
            ]
        )

    def build_perturbed_topology(self, perturbation: Perturbation) -> Topology:
        """Apply a perturbation to the clean graph's structure.

        Args:
            perturbation: The edits. Features of injected nodes are ignored.

        Returns:
            The perturbed topology, on the models' device.
        """
        graph = remove_injected_features(perturbation).apply_to_graph(self.featureless_graph)
        return Topology.from_graph(graph, self.device)

    def compute_perturbed_logits(self, perturbation: Perturbation) -> Tensor:
        """Evaluate the active models on the graph that results from a perturbation.

        Args:
            perturbation: The edits, including the features of injected nodes.

        Returns:
            Normalized logits, shape [num_active_models, num_target_nodes, num_classes].
        """
        rows: dict[str, list[np.ndarray]] = {}
        for edit in perturbation.injections:
            raw_features = edit.dense_features
            rows.setdefault(edit.node_type, []).append(raw_features)
        injected_features = {
            name: self.mean_clean_logits.new_tensor(np.vstack(feature_blocks))
            for name, feature_blocks in rows.items()
        }
        return self.compute_normalized_logits(
            self.build_perturbed_topology(perturbation), injected_features
        )


def _remove_certified_nodes(
    criterion: Criterion, graph: Graph, models: Sequence[TrainedModel]
) -> Criterion:
    """Drop from an untargeted criterion the nodes that all models certify, unless none remains."""
    if criterion.is_targeted:
        return criterion
    is_certified = np.all([model.network.compute_certified_mask(graph) for model in models], 0)
    keep_mask = ~torch.tensor(is_certified, device=criterion.nodes.device)[criterion.nodes]
    if not keep_mask.any():
        return criterion
    return replace(criterion, nodes=criterion.nodes[keep_mask], labels=criterion.labels[keep_mask])
