"""A gradient injection attack: it optimizes the new nodes' features, and selects their edges."""

import numpy as np
import torch
from pydantic import Field

import heta_core as heta


@heta.register_attack
class GradientInject(heta.InjectionAttack, heta.EnsembleAttack):
    method = "gradient-inject"
    iterations: int = Field(default=30, ge=1, title="Iterations", description="Steps of Adam.")

    def propose(self, graph, device, progress):
        threat = self.threat(graph)
        ensemble = heta.train_surrogate_ensemble(self, graph, device, progress)
        outgoing = graph.schema.list_outgoing_relations(graph.schema.target)
        relation = max(outgoing, key=lambda item: graph.nodes[item.receiver].num_features).reversed
        nodes = graph.nodes[relation.sender]
        # Each injected node chooses its neighbors from a random pool of attacked nodes.
        targets = np.tile(self.get_target_nodes(graph), (threat.nodes, 1))
        pool = np.random.default_rng(self.seed).permuted(targets, axis=1)[:, : 4 * threat.degree]
        edits = heta.make_injection_edits(1, relation, nodes.count, pool, None)
        candidates = heta.CandidateEdges.from_perturbation(graph, heta.Perturbation(edits), device)
        indices = candidates.find_edge_indices(edits[1]).view(pool.shape)
        project = heta.FeatureProjection.from_threat_model(threat, graph, relation.sender, device)
        values = torch.zeros(threat.nodes, nodes.num_features, device=device, requires_grad=True)
        scores = torch.zeros(pool.shape, device=device, requires_grad=True)
        optimizer = torch.optim.Adam([values, scores], lr=0.2)
        for iteration in range(self.iterations):
            progress(iteration / self.iterations, "Optimizing features and edges")
            weights = (threat.degree * scores.softmax(1)).clamp(max=1)
            flips = candidates.flips.index_put((indices,), weights)
            logits = ensemble.compute_logits(candidates, flips, {relation.sender: project(values)})
            optimizer.zero_grad()
            heta.compute_node_losses(ensemble.criterion, logits).sum().backward()
            optimizer.step()
        best = scores.argsort(1, descending=True)[:, : threat.degree].cpu().numpy()
        neighbors = np.take_along_axis(pool, best, 1)
        features = project(values).numpy(force=True)
        edits = heta.make_injection_edits(1, relation, nodes.count, neighbors, features)
        return heta.Proposal(heta.Perturbation(edits), ensemble.model_digests)


if __name__ == "__main__":
    run = heta.attack(heta.load_graph("demo"), "gradient-inject", rate=0.02, surrogates=["rgcn"])
    print(heta.evaluate(run, ["rgcn", "gtn"])[["victim", "clean_micro_f1", "attacked_micro_f1"]])
