"""Selection of anchors: original nodes, typical of a class, to which injected nodes connect."""

import torch
from torch import Tensor
from torch.nn import functional

from heta_core.attacks.injection.ensemble.influence import InfluenceOperator
from heta_core.attacks.surrogate_ensemble import SurrogateEnsemble
from heta_core.graph import Graph

# In a featureless graph, the embeddings of training nodes encode their class most strongly.
TRAINING_NODE_WEIGHT = 3.0
# In a featureless graph, each additional edge reduces the weight of an anchor's messages.
MAX_INJECTED_PER_ANCHOR = 4


class AnchorSelector:
    """A ranking of each type's nodes by the class probabilities of nearby target-type nodes.

    Args:
        graph: The attacker's view of the clean graph.
        ensemble: The surrogate ensemble.
        influence: Propagation between each node type and the target type.
    """

    def __init__(
        self, graph: Graph, ensemble: SurrogateEnsemble, influence: InfluenceOperator
    ) -> None:
        target_type = graph.schema.target
        self.is_featureless = not graph.nodes[target_type].num_features
        probabilities = ensemble.mean_clean_logits.softmax(1)
        centered_probabilities = probabilities - probabilities.mean(0)
        if self.is_featureless:
            centered_probabilities[graph.split.train.tolist()] *= TRAINING_NODE_WEIGHT
        scores = {
            node_type: influence.propagate_from_target_type(node_type, centered_probabilities)
            for node_type in influence.relations_toward_target
        }
        if self.is_featureless:
            degrees = centered_probabilities.new_tensor(graph.degrees(target_type))
            scores[target_type] = centered_probabilities * degrees.sqrt()[:, None]
        self.rankings = {
            node_type: score.argsort(dim=0, descending=True, stable=True)
            for node_type, score in scores.items()
        }

    def select_anchors(self, node_type: str, classes: Tensor) -> Tensor:
        """Select for each injected node an anchor: an original neighbor typical of its class.

        Args:
            node_type: The anchors' type.
            classes: The class of each injected node in injection order, shape [num_nodes].

        Returns:
            Anchor indices, shape [num_nodes]. A prefix of `classes` yields a prefix of the result.
        """
        ranking = self.rankings[node_type]
        ranks = torch.zeros_like(classes)
        if self.is_featureless:
            counts = functional.one_hot(classes).cumsum(0).gather(1, classes[:, None])[:, 0]
            ranks = (counts - 1) // MAX_INJECTED_PER_ANCHOR % len(ranking)
        return ranking[ranks, classes]
