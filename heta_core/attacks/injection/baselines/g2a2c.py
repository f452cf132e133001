"""G²A2C: train an actor-critic agent on trial injections, then inject with its policy."""

import math
from typing import cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from heta_core.attacks import losses
from heta_core.attacks.base import Proposal
from heta_core.attacks.injection.base import make_injection_edits
from heta_core.attacks.injection.baselines.agent import ActorCriticHeads, Agent, AgentEmbeddings
from heta_core.attacks.injection.baselines.settings import G2a2cSettings
from heta_core.attacks.injection.decoder import Decoder
from heta_core.attacks.injection.injection_state import InjectionState
from heta_core.attacks.injection.neighbor_selection import select_neighbors
from heta_core.graph import DirectedRelation, Edit, Graph, Perturbation
from heta_core.models.adam import Adam
from heta_core.models.aggregation import NeighborAggregator
from heta_core.models.base import HIDDEN_CHANNELS
from heta_core.models.gcn import NormalizedAdjacency
from heta_core.models.layers import (
    compute_column_max_abs,
    convert_state_dict_to_arrays,
    load_state_dict_arrays,
    make_torch_generator,
    sample_normal_tensor,
)
from heta_core.models.model_training import train
from heta_core.ops.topology import EmbeddingDict
from heta_core.progress import Progress, iter_with_progress, scale_progress
from heta_core.store.cache import load_or_compute
from heta_core.store.entry import Entry

LEARNING_RATE = 0.01
MAX_BATCH_SIZE = 256
# The standard deviation of the sampled feature codes around the generator's mean.
EXPLORATION_STD = 1.0
MISCLASSIFICATION_BONUS = 1.0


@torch.inference_mode(False)
def run_g2a2c(spec: G2a2cSettings, graph: Graph, device: str, progress: Progress) -> Proposal:
    """Train the queried model and the agent, or load them from the cache, and run the policy.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        device: The device to compute on.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The injection, the queried model's digest, and the mean reward of each training episode.
    """
    seed = spec.surrogate_seed
    training_progress = scale_progress(progress, 0, 0.2)
    model = train(graph, spec.queried, seed=seed, device=device, progress=training_progress)
    runner = G2A2CRunner(spec, graph, InjectionState.from_graph(model, graph))
    policy_progress = scale_progress(progress, 0.2, 0.9)
    # The trained agent does not depend on the node budget.
    key = [
        graph.digest,
        model.weights_digest,
        spec.resolve_settings(graph) | {"rate": None, "steps": None},
    ]
    policy_entry = load_or_compute(
        "agents", key, lambda: runner.train_policy(policy_progress), policy_progress, device=device
    )
    load_state_dict_arrays(runner.agent, policy_entry.arrays)
    edits = runner.run_policy(scale_progress(progress, 0.9, 1))
    return Proposal(Perturbation(tuple(edits)), (model.weights_digest,), policy_entry.meta)


def compute_principal_subspace(
    features: sparse.csr_array, generator: torch.Generator
) -> np.ndarray:
    """Approximate the leading principal subspace of the features by subspace iteration.

    Args:
        features: Shape [num_nodes, num_features]. Columns are scaled by their largest magnitude.
        generator: The random number generator for the initial basis.

    Returns:
        A projection matrix for the unscaled features, shape [num_features, HIDDEN_CHANNELS].
    """
    column_scales = compute_column_max_abs(features)
    scaled = features.multiply(1 / column_scales).tocsr()
    basis = sample_normal_tensor(generator, len(column_scales), HIDDEN_CHANNELS).numpy()
    for _ in range(3):
        scores = scaled @ basis
        basis = np.linalg.qr(scaled.T @ (scores - scores.mean(0)))[0]
    padded = np.pad(basis, ((0, 0), (0, HIDDEN_CHANNELS - basis.shape[1])))
    return (padded / column_scales[:, None]).astype(np.float32)


class G2A2CRunner:
    """G²A2C's actor-critic agent and environment, with query-only access to the model's logits.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        injection_state: The clean state, with the queried model.
    """

    def __init__(self, spec: G2a2cSettings, graph: Graph, injection_state: InjectionState) -> None:
        self.spec = spec
        self.graph = graph
        self.injection_state = injection_state
        self.threat = spec.threat(graph)
        self.device = injection_state.model.device
        self.generator = make_torch_generator("g2a2c", spec.seed)
        self.target_type = graph.schema.target
        self.num_target_type_nodes = len(graph.labels)
        self.degree = min(self.threat.degree, self.num_target_type_nodes)
        directed_relations = [
            directed_relation.reversed
            for directed_relation in graph.schema.list_outgoing_relations(self.target_type)
        ]
        self.directed_relations = [
            directed_relation
            for directed_relation in directed_relations
            if graph.nodes[directed_relation.sender].num_features
        ] or directed_relations
        self.codes: EmbeddingDict = {}
        self.decoders: dict[str, Decoder] = {}
        for node_type, nodes in graph.nodes.items():
            self.codes[node_type] = torch.zeros(nodes.count, 0, device=self.device)
            if nodes.features is not None and (
                constraint := self.threat.make_feature_constraint(graph, node_type)
            ):
                basis = compute_principal_subspace(nodes.features, self.generator)
                codes = torch.tensor(nodes.features @ basis, device=self.device)
                projection = torch.tensor(basis, device=self.device)
                self.codes[node_type] = functional.normalize(codes - codes.mean(0))
                decoder = Decoder(projection, constraint, compute_column_max_abs(nodes.features))
                self.decoders[node_type] = decoder.requires_grad_(False)
        self.test_nodes = torch.tensor(graph.split.test, device=self.device)
        self.labels = losses.get_attack_labels(
            graph, graph.split.test, injection_state.query_logits()[self.test_nodes]
        )
        self.normalized_adjacency = NormalizedAdjacency(
            NeighborAggregator(injection_state.topology, {}), self.codes[self.target_type]
        )
        in_channels = [
            values.shape[1]
            for values in self._build_observation(
                self._query_test_probabilities(injection_state)
            ).values()
        ]
        self.agent = Agent(in_channels, len(self.directed_relations), self.generator).to(
            self.device
        )

    def train_policy(self, progress: Progress) -> Entry:
        """Train the agent by advantage actor-critic.

        Each episode injects one batch of nodes into the clean graph and queries the model once.

        Args:
            progress: Callback that receives the completed fraction and a status text.

        Returns:
            A cache entry with the agent's parameters and each episode's mean reward.
        """
        clean_probabilities = self._query_test_probabilities(self.injection_state)
        reward_history = []
        observation = self._build_observation(clean_probabilities)
        targets = self._rank_target_nodes(clean_probabilities)
        # A small batch, so that most test nodes have at most one injected neighbor and each reward
        # has one cause.
        num_nodes = min(max(2, len(self.test_nodes) // self.degree), MAX_BATCH_SIZE)
        optimizer = Adam(self.agent.parameters(), LEARNING_RATE)
        for episode in range(self.spec.episodes):
            progress(episode / self.spec.episodes, f"Training G²A2C: episode {episode + 1}")
            sampled_indices = torch.randint(
                math.ceil(len(targets) / 2), (num_nodes,), generator=self.generator
            )
            agent_embeddings = self.agent(observation, self.normalized_adjacency, self.target_type)
            loss, reward = self._run_episode(
                episode % len(self.directed_relations),
                targets[sampled_indices],
                agent_embeddings,
                clean_probabilities,
            )
            optimizer.step(loss)
            reward_history.append(reward)
        return Entry(
            {"reward": reward_history}, convert_state_dict_to_arrays(self.agent.state_dict())
        )

    def _run_episode(
        self,
        relation_index: int,
        targets: Tensor,
        agent_embeddings: AgentEmbeddings,
        clean_probabilities: Tensor,
    ) -> tuple[Tensor, float]:
        """Sample nodes to inject as neighbors of `targets`. Return the loss and the mean reward."""
        heads = cast(ActorCriticHeads, self.agent.heads[relation_index])
        means = heads.mean(agent_embeddings.generator[targets])
        codes = means.detach() + EXPLORATION_STD * sample_normal_tensor(
            self.generator, *means.shape
        ).to(means)
        logits = (
            heads.compute_edge_queries(agent_embeddings.sampler[targets], codes)
            @ agent_embeddings.sampler.T
        )
        log_probabilities = logits.scatter(1, targets[:, None], torch.finfo().min).log_softmax(1)
        # Gumbel top-k: the largest values of log p + Gumbel noise are a sample without replacement.
        noise = (
            torch.empty(log_probabilities.shape)
            .exponential_(generator=self.generator)
            .log()
            .to(log_probabilities)
        )
        other_neighbors = (log_probabilities.detach() - noise).topk(self.degree - 1).indices
        neighbors = torch.cat([targets[:, None], other_neighbors], 1)

        injection_state, _ = self._inject_nodes(
            self.injection_state, 1, self.directed_relations[relation_index], codes, neighbors
        )
        rewards = self._compute_rewards(
            clean_probabilities, self._query_test_probabilities(injection_state)
        )
        # Injected nodes with a common neighbor split its reward. Otherwise all would connect to the
        # node with the smallest margin.
        rewards = (rewards / neighbors.flatten().bincount(minlength=self.num_target_type_nodes))[
            neighbors
        ]
        node_values, episode_values = heads.value(agent_embeddings.critic).unbind(1)
        node_errors = rewards - node_values[neighbors]
        edge_errors = rewards - episode_values[targets, None]
        code_log_probabilities = -((codes - means) / EXPLORATION_STD).square().sum(1) / 2
        actor_objective = (_compute_advantages(node_errors.mean(1)) * code_log_probabilities).mean()
        actor_objective += (
            _compute_advantages(edge_errors)[:, 1:] * log_probabilities.gather(1, other_neighbors)
        ).sum() / rewards.numel()
        critic_loss = node_errors.square().mean() + edge_errors.square().mean()
        return critic_loss - actor_objective, float(rewards.mean())

    @torch.no_grad()
    def run_policy(self, progress: Progress) -> list[Edit]:
        """Inject nodes with the policy's most probable actions, querying the model at each step.

        Args:
            progress: Callback that receives the completed fraction and a status text.

        Returns:
            The edits of all steps.
        """
        injection_state = self.injection_state
        step_sizes = self.spec.compute_nodes_per_step(self.threat)
        edits: list[Edit] = []
        for step, (num_nodes, sub_progress) in enumerate(
            iter_with_progress(step_sizes, progress), 1
        ):
            sub_progress(0, f"G²A2C, step {step} of {len(step_sizes)}")
            probabilities = self._query_test_probabilities(injection_state)
            relation_index = step % len(self.directed_relations)
            targets = self._rank_target_nodes(probabilities)
            heads = cast(ActorCriticHeads, self.agent.heads[relation_index])
            targets = targets[torch.arange(num_nodes) % len(targets)]
            agent_embeddings = self.agent(
                self._build_observation(probabilities), self.normalized_adjacency, self.target_type
            )
            codes = heads.mean(agent_embeddings.generator[targets])
            queries = heads.compute_edge_queries(agent_embeddings.sampler[targets], codes)
            first_neighbors = targets[:, None]
            other_neighbors = select_neighbors(
                -queries, agent_embeddings.sampler, self.degree - 1, True, first_neighbors
            )
            neighbors = torch.cat([first_neighbors, other_neighbors], 1)
            injection_state, new_edits = self._inject_nodes(
                injection_state, step, self.directed_relations[relation_index], codes, neighbors
            )
            edits += new_edits
        return edits

    def _inject_nodes(
        self,
        injection_state: InjectionState,
        step: int,
        directed_relation: DirectedRelation,
        codes: Tensor,
        neighbors: Tensor,
    ) -> tuple[InjectionState, tuple[Edit, Edit]]:
        """Inject nodes with features decoded from latent `codes`. Return the state and edits."""
        raw_features = codes[:, :0]
        features = None
        if directed_relation.sender in self.decoders:
            raw_features = self.decoders[directed_relation.sender](
                functional.rms_norm(codes, [HIDDEN_CHANNELS])
            )
            features = sparse.csr_array(raw_features.cpu().numpy())
        edits = make_injection_edits(
            step,
            directed_relation,
            injection_state.get_num_nodes(directed_relation.sender),
            neighbors.cpu().numpy(),
            features,
        )
        return injection_state.copy_with_injected_nodes(
            directed_relation.sender, raw_features
        ).copy_with_edits(edits[1:]), edits

    def _query_test_probabilities(self, injection_state: InjectionState) -> Tensor:
        return injection_state.query_logits()[self.test_nodes].softmax(1)

    def _compute_margins(self, probabilities: Tensor) -> Tensor:
        return losses.compute_label_margins(probabilities, self.labels)

    def _rank_target_nodes(self, probabilities: Tensor) -> Tensor:
        """Sort the correctly classified test nodes, or all if there are none, by margin."""
        margins, order = self._compute_margins(probabilities).sort(stable=True)
        return self.test_nodes[order[margins > 0] if margins[-1] > 0 else order]

    def _compute_rewards(
        self, clean_probabilities: Tensor, perturbed_probabilities: Tensor
    ) -> Tensor:
        """Compute each node's increase in cross-entropy, plus a bonus if it is misclassified.

        The reward is zero except at test nodes that were classified correctly before.
        """
        # Clamp the probability: once a node is certainly misclassified, more loss earns no reward.
        min_probability = 1 / (2 * clean_probabilities.shape[1])
        label_index = self.labels[:, None]
        label_probability_before = (
            clean_probabilities.gather(1, label_index).squeeze(1).clamp(min=min_probability)
        )
        label_probability_after = (
            perturbed_probabilities.gather(1, label_index).squeeze(1).clamp(min=min_probability)
        )
        gains = (
            label_probability_before / label_probability_after
        ).log() + MISCLASSIFICATION_BONUS * (self._compute_margins(perturbed_probabilities) < 0)
        return gains.new_zeros(self.num_target_type_nodes).index_put(
            (self.test_nodes,), gains * (self._compute_margins(clean_probabilities) > 0)
        )

    def _build_observation(self, probabilities: Tensor) -> EmbeddingDict:
        """Append test nodes' probabilities, labels and margins to the compressed features."""
        margins = self._compute_margins(probabilities)[:, None]
        one_hot_labels = functional.one_hot(self.labels, probabilities.shape[1])
        test_inputs = torch.cat([probabilities, one_hot_labels, margins, margins > 0], 1)
        padded = test_inputs.new_zeros(self.num_target_type_nodes, test_inputs.shape[1]).index_put(
            (self.test_nodes,), test_inputs
        )
        return self.codes | {self.target_type: torch.cat([self.codes[self.target_type], padded], 1)}


def _compute_advantages(errors: Tensor) -> Tensor:
    """Compute actor-critic advantages: detached `errors` with zero mean and unit variance."""
    errors = errors.detach()
    return (errors - errors.mean()) / (errors.std() + 1e-8)
