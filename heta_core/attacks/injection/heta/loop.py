"""HeTa's attack loop: each step alternates edge selection and feature updates on a relation."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from heta_core.attacks.base import Proposal
from heta_core.attacks.criterion import Criterion
from heta_core.attacks.early_stopping import iter_steps_until_success
from heta_core.attacks.injection.base import make_injection_edits, sample_random_neighbors
from heta_core.attacks.injection.decoder import Decoder
from heta_core.attacks.injection.heta.edges import EdgeGradient
from heta_core.attacks.injection.heta.generator import NodeGenerator
from heta_core.attacks.injection.heta.incremental_forward import IncrementalForward
from heta_core.attacks.injection.heta.loss import compute_loss_terms
from heta_core.attacks.injection.heta.settings import HetaSettings, InjectionStep
from heta_core.attacks.injection.heta.surrogate_state import SurrogateState
from heta_core.attacks.injection.heta.trained_generators import load_frozen_weights
from heta_core.attacks.injection.neighbor_selection import select_neighbors
from heta_core.attacks.losses import compute_temperature
from heta_core.attacks.pruning import prune_edits_if_targeted
from heta_core.attacks.surrogate_ensemble import SurrogateEnsemble
from heta_core.data.splits import subsample_training_set
from heta_core.digests import make_rng
from heta_core.errors import HetaError
from heta_core.graph import AddEdges, Edit, Graph, InjectNodes, Perturbation
from heta_core.models.adam import Adam
from heta_core.models.base import HIDDEN_CHANNELS
from heta_core.models.layers import compute_column_max_abs, make_torch_generator
from heta_core.models.model_training import train
from heta_core.models.surrogate import Surrogate
from heta_core.models.trained_model import TrainedModel
from heta_core.ops.tensors import GraphTensors
from heta_core.progress import Progress, ignore_progress, scale_progress
from heta_core.store.cache import load_or_compute
from heta_core.store.entry import Entry

# Chosen by the victims' drop on validation nodes, with seeds from 100.
FIRST_ORDER_LEARNING_RATE = 0.03
UPDATES_PER_STEP = 2
LEARNING_RATE = 0.02


def train_surrogate(
    spec: HetaSettings, graph: Graph, device: str, progress: Progress = ignore_progress
) -> TrainedModel:
    """Train the attacker's surrogate on `spec.train_share` of the labels, or load it.

    Args:
        spec: The attack's settings.
        graph: The clean graph.
        device: The device to compute on.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The frozen surrogate.
    """
    seed = spec.surrogate_seed
    training_graph = subsample_training_set(graph, spec.train_share, seed)
    return train(training_graph, "surrogate", seed=seed, device=device, progress=progress)


def load_learned_mu(
    spec: HetaSettings, graph: Graph, device: str, progress: Progress = ignore_progress
) -> list[float]:
    """Return the relation weights μ of the attacker's surrogate, training it if necessary.

    Args:
        spec, graph, device, progress: As for `train_surrogate`.

    Returns:
        One weight per relation, in schema order. They sum to 1.
    """

    def read_mu() -> Entry:
        model = train_surrogate(spec, graph, device, scale_progress(progress, 0, 0.2))
        return Entry({"mu": cast(Surrogate, model.network).mu.tolist()})

    # Every request for a run needs μ for its cache key, and loading the model takes much longer.
    key = [graph.digest, spec.surrogate_seed, spec.train_share]
    return load_or_compute("relation weights", key, read_mu, progress).meta["mu"]


@torch.inference_mode(False)
def run_heta(spec: HetaSettings, graph: Graph, device: str, progress: Progress) -> Proposal:
    """Train the surrogate and run HeTa.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        device: The device to compute on.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The injection, the surrogate's digest, the elapsed seconds after each step, and the
        generators' parameters.

    Raises:
        HetaError: If the generated features are not finite.
    """
    frozen_parameters = load_frozen_weights(spec, graph)
    model = train_surrogate(spec, graph, device, scale_progress(progress, 0, 0.2))
    start = time.perf_counter()
    seconds = []
    steps = spec.plan_steps(graph, cast(Surrogate, model.network).mu.tolist())
    attacker = HetaRunner(spec, graph, model, steps, frozen_parameters)
    edits: list[Edit] = []
    criterion = attacker.criterion
    for _, step, sub_progress in iter_steps_until_success(
        steps,
        criterion,
        lambda: attacker.state.compute_logits(criterion.nodes),
        scale_progress(progress, 0.2, 1),
    ):
        sub_progress(
            0,
            f"HeTa, step {step.number} of {len(steps)}: "
            f"{step.directed_relation.sender} nodes on {step.directed_relation.relation}",
        )
        edits += attacker.inject_nodes(step)
        seconds.append(time.perf_counter() - start)
    perturbation = prune_edits_if_targeted(
        criterion, Perturbation(tuple(edits)), lambda: SurrogateEnsemble(spec, graph, [model])
    )
    return Proposal(
        perturbation, (model.digest,), {"seconds": seconds}, attacker.stack_generator_parameters()
    )


def _convert_dense_rows(rows: np.ndarray) -> sparse.csr_array:
    """Store every entry of nearly dense `rows`, without SciPy's much slower search for zeros."""
    num_rows, num_columns = rows.shape
    columns = np.tile(np.arange(num_columns, dtype=np.int32), num_rows)
    offsets = np.arange(num_rows + 1) * num_columns
    return sparse.csr_array((rows.ravel(), columns, offsets), rows.shape)


class HetaRunner:
    """The state of one HeTa run: the partially perturbed graph and the feature generators.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        model: The trained surrogate.
        steps: The steps that will be run, whose nodes get reserved rows in `state`.
        frozen_parameters: The stacked parameters of pretrained generators, if any.
    """

    def __init__(
        self,
        spec: HetaSettings,
        graph: Graph,
        model: TrainedModel,
        steps: Sequence[InjectionStep],
        frozen_parameters: dict[str, np.ndarray] | None = None,
    ) -> None:
        self.spec = spec
        self.graph = graph
        self.threat = spec.threat(graph)
        self.surrogate = cast(Surrogate, model.network)
        self.device = model.device
        self.feature_modules: dict[str, tuple[NodeGenerator, Decoder]] = {}
        self.frozen_parameters = frozen_parameters
        num_injected_nodes: Counter[str] = Counter()
        for step in steps:
            num_injected_nodes[step.directed_relation.sender] += step.num_nodes
        tensors = GraphTensors.from_graph(graph, self.device)
        self.state = SurrogateState(
            self.surrogate, self.surrogate.projection(tensors), tensors.topology, num_injected_nodes
        )
        logits = self.state.compute_logits(torch.arange(len(graph.labels), device=self.device))
        self._real_embeddings: dict[str, Tensor] = {}
        self.criterion = Criterion.from_clean_logits(spec, graph, logits)
        self.temperature = spec.temperature or compute_temperature(logits[self.criterion.nodes])
        self.num_clean_correct = self._count_correct_nodes(logits[self.criterion.nodes])
        if frozen_parameters:
            # Sample without replacement if there are at least as many generators as node types.
            node_types = [name for name, nodes in graph.nodes.items() if nodes.num_features]
            num_generators = len(next(iter(frozen_parameters.values())))
            generator_indices = make_rng("heta draws", spec.seed).choice(
                num_generators, len(node_types), replace=len(node_types) > num_generators
            )
            self.generator_indices = dict(zip(node_types, generator_indices, strict=True))

    def stack_generator_parameters(self) -> dict[str, np.ndarray]:
        """Export the parameters of the generators that were used.

        Returns:
            Parameter name → values, stacked over the generators in the first dimension.
        """
        state_dicts = [generator.state_dict() for generator, _ in self.feature_modules.values()]
        names = state_dicts[0] if state_dicts else ()
        return {
            name: torch.stack([state_dict[name] for state_dict in state_dicts]).cpu().numpy()
            for name in names
        }

    def inject_nodes(self, step: InjectionStep) -> tuple[InjectNodes, AddEdges]:
        """Generate and connect one step's nodes, and update `state`.

        Args:
            step: The step's number, directed relation and node count.

        Returns:
            The `InjectNodes` edit and the `AddEdges` edit.

        Raises:
            HetaError: If the generated features are not finite.
        """
        directed_relation = step.directed_relation
        node_type = directed_relation.sender
        edge_gradient = None
        if self.spec.ranking != "random":
            edge_gradient = EdgeGradient(
                self.state, directed_relation, self.criterion.nodes, self._compute_edge_loss
            )
        first_injected_index = self.state.num_nodes[node_type]
        if self.graph.nodes[node_type].num_features:
            neighbors, raw_features = self._generate_nodes(step, edge_gradient)
            features = _convert_dense_rows(raw_features.cpu().numpy())
            if not np.isfinite(features.data).all():
                raise HetaError(
                    f"HeTa diverged at step {step.number}: its features are no longer finite. Try "
                    "a higher temperature, or a feature constraint."
                )
        else:
            features = None
            no_features = self.surrogate.mu.new_zeros(step.num_nodes, 0)
            embeddings = self.surrogate.project_features(node_type, no_features)
            neighbors = self.select_node_neighbors(step, edge_gradient, embeddings)
            self.state = self.state.copy_with_injected_nodes(
                directed_relation, neighbors, embeddings
            )
        return make_injection_edits(
            step.number, directed_relation, first_injected_index, neighbors.cpu().numpy(), features
        )

    def get_real_embeddings(self, node_type: str) -> Tensor:
        """Return the original nodes' embeddings at an overall RMS of 1, as the generators expect.

        Args:
            node_type: The type whose embeddings are returned.

        Returns:
            Embeddings of shape [num_original_nodes, hidden_channels].
        """
        if node_type not in self._real_embeddings:
            x = self.state.activations[0][node_type][: self.graph.nodes[node_type].count]
            self._real_embeddings[node_type] = x / x.square().mean().sqrt().clamp(min=1e-12)
        return self._real_embeddings[node_type]

    def select_node_neighbors(
        self, step: InjectionStep, edge_gradient: EdgeGradient | None, embeddings: Tensor
    ) -> Tensor:
        """Select the neighbors of a step's nodes by the `ranking` setting.

        Args:
            step: The step.
            edge_gradient: The gradient of Eq. 12, or `None` for random neighbors, which are the
                same in every call for a step.
            embeddings: The new nodes' projected features, [num_nodes, hidden_channels].

        Returns:
            Indices of original nodes, [num_nodes, degree].
        """
        neighbor_type = step.directed_relation.receiver
        num_candidates = self.graph.nodes[neighbor_type].count
        degree = min(self.threat.degree, num_candidates)
        if edge_gradient is None:
            rng = make_rng(f"heta neighbors {step.number}", self.spec.seed)
            neighbors = sample_random_neighbors(step.num_nodes, num_candidates, degree, rng)
            return torch.tensor(neighbors, device=self.device)
        dst_factors = edge_gradient.dst_factors
        if self.spec.ranking == "reach":
            dst_factors = edge_gradient.degree_weighted_dst_factors
        src_factors = edge_gradient.compute_src_factors(embeddings, degree)
        return select_neighbors(
            src_factors, dst_factors[:num_candidates], degree, self.spec.ranking != "absolute"
        )

    def _generate_nodes(
        self, step: InjectionStep, edge_gradient: EdgeGradient | None
    ) -> tuple[Tensor, Tensor]:
        """Alternate edge selection and training, update `state`, and return edges and features."""
        node_type = step.directed_relation.sender
        generator, decoder = self._get_feature_modules(node_type)
        all_parameters = [*generator.parameters(), *decoder.parameters()]
        parameters = [parameter for parameter in all_parameters if parameter.requires_grad]
        weight, bias = self.surrogate.projection.get_weight_and_bias(node_type)
        real_embeddings = self.get_real_embeddings(step.directed_relation.receiver)

        def embed_latents(latents: Tensor) -> Tensor:
            return torch.addmm(bias, decoder(latents), weight)

        def connect_latents(latents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            with torch.no_grad():
                embeddings = embed_latents(latents)
            neighbors = self.select_node_neighbors(step, edge_gradient, embeddings)
            return embeddings, neighbors, functional.embedding_bag(neighbors, real_embeddings)

        # Initialize each node near the prototype, as if connected to all candidate neighbors.
        prototype = real_embeddings.mean(0)
        rng = make_rng(f"heta noise {step.number}", self.spec.seed)
        noise = torch.from_numpy(rng.standard_normal((step.num_nodes, HIDDEN_CHANNELS)))
        with torch.no_grad():
            latents = generator(prototype + noise.to(prototype), prototype)
        embeddings, neighbors, neighbor_mean = connect_latents(latents)
        if edge_gradient is not None:
            # The first neighbors are provisional, so they get one update without a forward pass.
            embeddings = embed_latents(generator(latents, neighbor_mean))
            loss_change = edge_gradient.estimate_loss_change(embeddings, neighbors)
            # The estimate is constant if no path leads from the receiver type to the target type.
            if loss_change.requires_grad:
                Adam(parameters, FIRST_ORDER_LEARNING_RATE).step(loss_change)
            with torch.no_grad():
                latents = generator(latents, neighbor_mean)
            embeddings, neighbors, neighbor_mean = connect_latents(latents)
        logits = (
            edge_gradient.logits
            if edge_gradient
            else self.state.compute_logits(self.criterion.nodes)
        )
        state = self.state.copy_with_injected_nodes(step.directed_relation, neighbors, embeddings)
        incremental_forward = IncrementalForward(
            state, node_type, step.num_nodes, self.criterion.nodes
        )
        compute_loss = self._make_feature_loss(logits, incremental_forward.affected_outputs)
        optimizer = Adam(parameters, LEARNING_RATE)
        for _ in range(UPDATES_PER_STEP):
            embeddings = embed_latents(generator(latents, neighbor_mean))
            optimizer.step(compute_loss(incremental_forward.compute_affected_logits(embeddings)))
        with torch.no_grad():
            raw_features = decoder(generator(latents, neighbor_mean))
        embeddings = torch.addmm(bias, raw_features, weight)
        self.state = state.copy_with_embeddings(step.directed_relation, embeddings)
        return neighbors, raw_features

    def _get_feature_modules(self, node_type: str) -> tuple[NodeGenerator, Decoder]:
        """Return the generator and decoder of `node_type`, creating them on first use."""
        if node_type not in self.feature_modules:
            constraint = self.threat.make_feature_constraint(self.graph, node_type)
            nodes = self.graph.nodes[node_type]
            real_features = nodes.features
            assert constraint is not None and real_features is not None
            projection, _ = self.surrogate.projection.get_weight_and_bias(node_type)
            decoder = Decoder(
                projection,
                constraint,
                nodes.get_or_compute_statistic(
                    "max abs", lambda: compute_column_max_abs(real_features)
                ),
                self.spec.unbounded_scale,
            )
            type_index = self.graph.schema.node_types.index(node_type)
            torch_generator = make_torch_generator(f"heta generator {type_index}", self.spec.seed)
            generator = NodeGenerator(torch_generator).requires_grad_(not self.spec.generators)
            if self.frozen_parameters:
                generator_index = self.generator_indices[node_type]
                generator.load_state_dict(
                    {
                        name: torch.tensor(stacked_values[generator_index])
                        for name, stacked_values in self.frozen_parameters.items()
                    }
                )
            self.feature_modules[node_type] = generator.to(projection), decoder
        return self.feature_modules[node_type]

    def _compute_edge_loss(self, logits: Tensor) -> Tensor:
        """Compute the loss that ranks edges (Eq. 8), from the logits of `criterion.nodes`."""
        if self.criterion.is_targeted:
            return self.criterion.compute_loss(logits)
        return compute_loss_terms(logits / self.temperature, self.criterion.labels)[0]

    def _make_feature_loss(
        self, previous_logits: Tensor, indices: Tensor
    ) -> Callable[[Tensor], Tensor]:
        """Return Eq. 7 as a function of the logits of `criterion.nodes[indices]`.

        The CW loss is flat at misclassified nodes. Once `previous_logits` show that these are many,
        the KL loss gets more weight, because it pushes them further and so transfers better.
        """
        criterion = self.criterion
        labels = criterion.labels[indices]
        if criterion.is_targeted:
            return replace(criterion, labels=labels).compute_loss
        num_correct = self._count_correct_nodes(previous_logits)
        is_saturated = num_correct < self.spec.saturation * self.num_clean_correct
        kl_weight = 1 if is_saturated else 1 / len(criterion.nodes)

        def compute_loss(logits: Tensor) -> Tensor:
            cw_loss, kl_sum = compute_loss_terms(logits / self.temperature, labels)
            return torch.add(cw_loss, kl_sum, alpha=kl_weight)

        return compute_loss

    def _count_correct_nodes(self, logits: Tensor) -> int:
        """Count the nodes of `criterion` whose `logits` are highest for their label."""
        return int((logits.argmax(1) == self.criterion.labels).sum())
