"""A custom injection: copies of training nodes, linked to the neighbors of other classes' nodes."""

from typing import ClassVar

import numpy as np

import heta_core as heta


@heta.register_attack
class CopyInject(heta.InjectionAttack):
    method: ClassVar[str] = "copy-inject"
    label: ClassVar[str] = "Copy injection"

    def propose(self, graph, device, progress):
        threat = self.threat(graph)
        target_type = graph.schema.target
        rng = np.random.default_rng(self.seed)
        directed_relation = graph.schema.list_outgoing_relations(target_type)[0]
        features = graph.nodes[target_type].features
        originals = rng.choice(graph.split.train, threat.nodes)
        nodes, neighbors = graph.get_directed_edge_index(directed_relation)
        edge_index = []
        for index, original in enumerate(originals, graph.nodes[target_type].count):
            candidates = np.unique(neighbors[graph.labels[nodes] != graph.labels[original]])
            edge_index += [
                (index, neighbor) for neighbor in rng.permutation(candidates)[: threat.degree]
            ]
        # AddEdges takes shape [2, num_edges]: head indices, then tail indices.
        edge_index = (
            np.array(edge_index).T[::-1] if directed_relation.reverse else np.array(edge_index).T
        )
        injected_features = None if features is None else features[originals]
        edits = (
            heta.InjectNodes(1, target_type, threat.nodes, injected_features),
            heta.AddEdges(1, directed_relation.relation, edge_index),
        )
        return heta.Proposal(heta.Perturbation(edits))


if __name__ == "__main__":
    run = heta.attack(heta.load_graph("demo"), "copy-inject", rate=0.2)
    table = heta.evaluate(run, victims=["rgcn", "gtn"])
    print(table[["victim", "clean_micro_f1", "attacked_micro_f1"]])
