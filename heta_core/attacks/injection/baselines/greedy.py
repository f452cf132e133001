"""The greedy injection loop of FGA and RoHe-attack."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from heta_core.attacks.base import Proposal, split_integer_evenly
from heta_core.attacks.criterion import Criterion
from heta_core.attacks.early_stopping import iter_steps_until_success
from heta_core.attacks.injection.base import FeatureSampler, make_add_edges_edit
from heta_core.attacks.injection.baselines.settings import GreedyInjection, RoheSettings
from heta_core.attacks.injection.injection_state import InjectionState
from heta_core.attacks.injection.neighbor_selection import select_neighbors
from heta_core.attacks.losses import compute_temperature
from heta_core.attacks.pruning import prune_edits_if_targeted
from heta_core.attacks.surrogate_ensemble import SurrogateEnsemble
from heta_core.digests import make_rng
from heta_core.graph import AddEdges, DirectedRelation, Edit, Graph, InjectNodes, Perturbation
from heta_core.models.aggregation import AggregationNetwork, RecordingAggregator
from heta_core.models.layers import skip_dropout
from heta_core.models.model_training import train
from heta_core.models.trained_model import TrainedModel
from heta_core.progress import Progress, iter_with_progress, scale_progress

# One sampled feature row rarely has the class that a target needs, so a targeted attack evaluates
# several per node type.
TARGETED_FEATURE_SAMPLES = 6


def run_fga(spec: GreedyInjection, graph: Graph, device: str, progress: Progress) -> Proposal:
    """Run FGA against a homogeneous GCN surrogate.

    An injected node copies the features of a real node of any type, and can have edges in any
    relation of that type.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        device: The device to compute on.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The injection and the surrogate's digest.
    """
    seed = spec.surrogate_seed
    training_progress = scale_progress(progress, 0, 0.3)
    model = train(graph, "plain-gcn", seed=seed, device=device, progress=training_progress)
    directed_relations = [
        directed_relation
        for directed_relation in graph.schema.directed_relations
        if directed_relation.sender in graph.schema.hop_distances
    ]
    return _run_greedy_injection(
        spec, graph, model, directed_relations, scale_progress(progress, 0.3, 1)
    )


def run_rohe_attack(spec: RoheSettings, graph: Graph, device: str, progress: Progress) -> Proposal:
    """Run RoHe-attack on the relation whose metapath GCN has the best validation macro-F1.

    Injected nodes are of the target type, because a metapath propagates only that type's features.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        device: The device to compute on.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The injection and the surrogate's digest.
    """
    models = {}
    for name, sub_progress in iter_with_progress(
        spec.get_candidate_relations(graph), scale_progress(progress, 0, 0.5)
    ):
        single_relation_graph = graph.copy_without_relations(set(graph.edges) - {name})
        seed = spec.surrogate_seed
        models[name] = train(
            single_relation_graph, "metapath-gcn", seed=seed, device=device, progress=sub_progress
        )
    best_relation = max(models, key=lambda name: models[name].val_macro_f1)
    directed_relations = [
        directed_relation
        for directed_relation in graph.schema.list_outgoing_relations(graph.schema.target)
        if directed_relation.relation == best_relation
    ]
    return _run_greedy_injection(
        spec, graph, models[best_relation], directed_relations, scale_progress(progress, 0.5, 1)
    )


@torch.inference_mode(False)
def _run_greedy_injection(
    spec: GreedyInjection,
    graph: Graph,
    model: TrainedModel,
    directed_relations: list[DirectedRelation],
    progress: Progress,
) -> Proposal:
    """In each step, sample real features for new nodes and select their edges by gradient."""
    threat = spec.threat(graph)
    rng = make_rng(spec.method, spec.seed)
    # In a GCN, both directions of a relation within one node type are the same edge.
    directed_relations = [
        directed_relation
        for directed_relation in directed_relations
        if not (
            directed_relation.reverse and directed_relation.sender == directed_relation.receiver
        )
    ]
    edge_selector = GreedyEdgeSelector(
        spec,
        graph,
        InjectionState.from_graph(model, model.graph),
        directed_relations,
        threat.degree,
    )
    feature_sampler = FeatureSampler(graph, threat)
    node_types = list(
        dict.fromkeys(directed_relation.sender for directed_relation in directed_relations)
    )
    step_sizes = spec.compute_nodes_per_step(threat)
    criterion = edge_selector.criterion
    if criterion.is_targeted:
        node_types *= TARGETED_FEATURE_SAMPLES
    injection_state = edge_selector.clean_state
    edits: list[Edit] = []

    def query_target_logits() -> Tensor:
        """Return the attacked nodes' logits on the graph with all injections so far."""
        return injection_state.query_logits()[criterion.nodes]

    for step, num_nodes, sub_progress in iter_steps_until_success(
        step_sizes, criterion, query_target_logits, progress
    ):
        sub_progress(0, f"{spec.label}, step {step} of {len(step_sizes)}")
        options = [
            InjectNodes(
                step, name, num_nodes, feature_sampler.sample_features(name, num_nodes, rng)
            )
            for name in node_types
        ]
        nodes = edge_selector.select_best_injection(injection_state, options)
        injection_state, edges = edge_selector.connect_nodes(injection_state, nodes, spec.rounds)
        edits += [nodes, *edges]
    perturbation = prune_edits_if_targeted(
        criterion,
        Perturbation(tuple(edits)),
        lambda: SurrogateEnsemble(spec, replace(model.graph, labels=graph.labels), [model]),
    )
    return Proposal(perturbation, (model.digest,))


class GreedyEdgeSelector:
    """A gradient-based selector of the edges of injected nodes.

    The candidate neighbors in all relations of the injected type are ranked together.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        clean_state: The state before any injection.
        directed_relations: The relations that may get edges. Their source types are injected.
        degree: The maximum number of edges per injected node.
    """

    def __init__(
        self,
        spec: GreedyInjection,
        graph: Graph,
        clean_state: InjectionState,
        directed_relations: list[DirectedRelation],
        degree: int,
    ) -> None:
        self.clean_state = clean_state
        self.directed_relations = directed_relations
        self.degree = degree
        logits = clean_state.query_logits()
        self.criterion = Criterion.from_clean_logits(spec, graph, logits)
        self.device = logits.device
        self.temperature = (
            1 if self.criterion.is_targeted else compute_temperature(logits[self.criterion.nodes])
        )

    def compute_attack_loss(self, logits: Tensor) -> Tensor:
        """Compute the attacker's margin loss on the attacked nodes' temperature-scaled logits.

        Args:
            logits: Logits of all nodes of the target type, shape [num_nodes, num_classes].

        Returns:
            The scalar loss.
        """
        return self.criterion.compute_loss(logits[self.criterion.nodes] / self.temperature)

    def select_best_injection(
        self, injection_state: InjectionState, options: list[InjectNodes]
    ) -> InjectNodes:
        """Return the edit in `options` with the lowest loss after one round of edge selection.

        Args:
            injection_state: The graph with the injections so far.
            options: The alternative `InjectNodes` edits for this step.

        Returns:
            The best of `options`.
        """
        if len(options) == 1:
            return options[0]
        return min(
            options,
            key=lambda nodes: float(
                self.compute_attack_loss(
                    self.connect_nodes(injection_state, nodes, 1)[0].query_logits()
                )
            ),
        )

    def connect_nodes(
        self, injection_state: InjectionState, nodes: InjectNodes, num_rounds: int
    ) -> tuple[InjectionState, list[AddEdges]]:
        """Inject nodes and greedily add the edges with the most negative gradient.

        Args:
            injection_state: The graph with the injections so far.
            nodes: The nodes to inject.
            num_rounds: The number of gradient computations among which the edges are divided.

        Returns:
            The new state, and the edits that add the edges.
        """
        directed_relations = [
            directed_relation
            for directed_relation in self.directed_relations
            if directed_relation.sender == nodes.node_type
        ]
        first_injected_index = injection_state.get_num_nodes(nodes.node_type)
        rows = nodes.dense_features
        raw_features = torch.tensor(rows, dtype=torch.float32, device=self.device)
        injection_state = injection_state.copy_with_injected_nodes(nodes.node_type, raw_features)
        offsets = np.cumsum(
            [
                0,
                *(
                    self.clean_state.get_num_nodes(directed_relation.receiver)
                    for directed_relation in directed_relations
                ),
            ]
        )
        degree = min(self.degree, int(offsets[-1]))
        edits = []
        selected = self.criterion.nodes.new_zeros(nodes.count, 0)
        for num_edges in split_integer_evenly(degree, num_rounds):
            factors = self._compute_gradient_factors(
                injection_state,
                directed_relations,
                first_injected_index,
                degree - selected.shape[1],
            )
            round_selection = select_neighbors(
                *factors, num_edges, signed=True, existing_neighbors=selected
            )
            selected = torch.cat([selected, round_selection], 1)
            candidate_indices = round_selection.cpu().numpy()
            round_edits = []
            for directed_relation, start, end in zip(
                directed_relations, offsets, offsets[1:], strict=False
            ):
                injected_rows, columns = np.nonzero(
                    (start <= candidate_indices) & (candidate_indices < end)
                )
                if len(injected_rows):
                    round_edits.append(
                        make_add_edges_edit(
                            nodes.step,
                            directed_relation,
                            first_injected_index + injected_rows,
                            candidate_indices[injected_rows, columns] - start,
                        )
                    )
            injection_state = injection_state.copy_with_edits(round_edits)
            edits += round_edits
        return injection_state, edits

    def _compute_gradient_factors(
        self,
        injection_state: InjectionState,
        directed_relations: list[DirectedRelation],
        first_injected_index: int,
        remaining_degree: int,
    ) -> tuple[Tensor, Tensor]:
        """Return the edge gradient's low-rank factors for the new nodes and for the candidates."""
        node_type = directed_relations[0].sender
        is_injected = (
            torch.arange(injection_state.get_num_nodes(node_type), device=self.device)[:, None]
            >= first_injected_index
        )
        aggregator = RecordingAggregator(
            injection_state.topology, {node_type: remaining_degree * is_injected}
        )
        logits = cast(AggregationNetwork, injection_state.model.network).compute_logits(
            injection_state.embeddings, aggregator, skip_dropout
        )
        src_factors, dst_factors = zip(
            *aggregator.compute_gradient_factors(
                self.compute_attack_loss(logits), directed_relations
            ),
            strict=True,
        )
        original_factors = [
            factor[: self.clean_state.get_num_nodes(directed_relation.receiver)]
            for directed_relation, factor in zip(directed_relations, dst_factors, strict=True)
        ]
        return torch.cat(src_factors, 1)[first_injected_index:], torch.block_diag(*original_factors)
