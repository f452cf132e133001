"""The baseline node injection attack, which uses sampled real features and random edges."""

from typing import ClassVar

from heta_core.attacks.base import Proposal
from heta_core.attacks.injection.base import (
    FeatureSampler,
    InjectionAttack,
    list_injectable_directions,
    make_injection_edits,
    sample_random_neighbors,
)
from heta_core.digests import make_rng
from heta_core.graph import Edit, Graph, Perturbation
from heta_core.progress import Progress


class RandomInject(InjectionAttack):
    """Injects nodes with copied real features and random edges, on a random relation per step."""

    method: ClassVar[str] = "random-inject"
    label: ClassVar[str] = "Random injection"

    def propose(self, graph: Graph, device: str, progress: Progress) -> Proposal:
        threat = self.threat(graph)
        node_counts = graph.node_counts
        feature_sampler = FeatureSampler(graph, threat)
        edits: list[Edit] = []
        for step, num_nodes in enumerate(self.compute_nodes_per_step(threat), 1):
            # Separate streams, so that K, ρ and the feature constraint change no other draw.
            rng, neighbor_rng, feature_rng = make_rng(f"{self.method} {step}", self.seed).spawn(3)
            relation = graph.schema.relations[rng.integers(len(graph.schema.relations))]
            directions = list_injectable_directions(graph, relation)
            directed_relation = directions[rng.integers(len(directions))]
            num_candidates = graph.nodes[directed_relation.receiver].count
            degree = min(threat.degree, num_candidates)
            neighbors = sample_random_neighbors(num_nodes, num_candidates, degree, neighbor_rng)
            features = feature_sampler.sample_features(
                directed_relation.sender, num_nodes, feature_rng
            )
            edits += make_injection_edits(
                step, directed_relation, node_counts[directed_relation.sender], neighbors, features
            )
            node_counts[directed_relation.sender] += num_nodes
        return Proposal(Perturbation(tuple(edits)))
