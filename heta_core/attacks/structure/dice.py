"""DICE (Waniek et al., 2018): disconnect internally, connect externally. It uses no model."""

from typing import ClassVar

import numpy as np

from heta_core.attacks.structure.random_flip import PairSorter, RandomFlip
from heta_core.graph import Graph, Relation
from heta_core.graph.graph import UNKNOWN_LABEL


class Dice(RandomFlip):
    """Removes random edges within a class and adds random edges between classes.

    Edges incident to test nodes come first. An unlabeled node gets its neighbors' majority class.
    """

    method: ClassVar[str] = "dice"
    label: ClassVar[str] = "DICE"

    def make_pair_sorter(self, graph: Graph) -> PairSorter:
        classes = propagate_labels(graph)

        def sort_pairs(relation: Relation, pairs: np.ndarray, is_existing: bool) -> np.ndarray:
            endpoint_types = relation.head, relation.tail
            head_classes = classes[relation.head][pairs[0]]
            tail_classes = classes[relation.tail][pairs[1]]
            matches_rule = (
                (head_classes != UNKNOWN_LABEL)
                & (tail_classes != UNKNOWN_LABEL)
                & ((head_classes == tail_classes) == is_existing)
            )
            target_type_nodes = pairs[
                [node_type == graph.schema.target for node_type in endpoint_types]
            ]
            return pairs[
                :, np.lexsort((~np.isin(target_type_nodes, graph.split.test).any(0), ~matches_rule))
            ]

        return sort_pairs


def propagate_labels(graph: Graph) -> dict[str, np.ndarray]:
    """Assign classes to unlabeled nodes of all types by iterated majority vote of neighbors.

    A node keeps its label, or the first class that it is assigned.

    Args:
        graph: The clean graph.

    Returns:
        Node type → class indices, shape [num_nodes]. `UNKNOWN_LABEL` where no label arrives.
    """
    classes = {
        node_type: np.full(nodes.count, UNKNOWN_LABEL) for node_type, nodes in graph.nodes.items()
    }
    classes[graph.schema.target] = graph.labels
    # Enough iterations to reach the farthest node type in the receptive field and return.
    for _ in range(2 * graph.schema.num_layers):
        class_counts = {
            node_type: np.zeros((len(node_classes), len(graph.class_names)))
            for node_type, node_classes in classes.items()
        }
        for directed_relation in graph.schema.directed_relations:
            src, dst = graph.get_directed_edge_index(directed_relation)
            src_classes = classes[directed_relation.sender][src]
            np.add.at(
                class_counts[directed_relation.receiver],
                (dst[src_classes >= 0], src_classes[src_classes >= 0]),
                1,
            )
        classes = {
            node_type: np.where(
                (node_classes == UNKNOWN_LABEL) & class_counts[node_type].any(1),
                class_counts[node_type].argmax(1),
                node_classes,
            )
            for node_type, node_classes in classes.items()
        }
    return classes
