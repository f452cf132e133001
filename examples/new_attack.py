"""A custom edge attack: remove the edges of test nodes, starting with the lowest-degree nodes."""

from typing import ClassVar

import numpy as np

import heta_core as heta


@heta.register_attack
class Isolate(heta.FlipAttack):
    method: ClassVar[str] = "isolate"
    label: ClassVar[str] = "Isolate"

    def propose(self, graph, device, progress):
        threat = self.threat(graph)
        target_type = graph.schema.target
        blocks = []
        cost = np.full(graph.nodes[target_type].count, np.inf)
        cost[graph.split.test] = graph.degrees(target_type)[graph.split.test]
        for relation_index, relation in enumerate(graph.schema.relations):
            if relation.name in threat.relations and target_type in (relation.head, relation.tail):
                heads, tails = graph.edges[relation.name].pairs
                target_nodes = heads if relation.head == target_type else tails
                blocks.append(
                    [np.full(len(target_nodes), relation_index), heads, tails, target_nodes]
                )
        *flips, target_nodes = np.hstack(blocks)
        selected = np.lexsort((target_nodes, cost[target_nodes]))[: threat.flips]
        # flip_log takes shape [3, num_flips]: relation index, head index and tail index.
        return heta.Proposal(heta.flip_log(graph, np.stack(flips)[:, selected]))


if __name__ == "__main__":
    run = heta.attack(heta.load_graph("demo"), "isolate", rate=0.2)
    table = heta.evaluate(run, victims=["rgcn", "gtn"])
    print(table[["victim", "clean_micro_f1", "attacked_micro_f1"]])
