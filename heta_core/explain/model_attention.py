"""Edge attention of trained models: the gradient saliency min(∂loss/∂w, 0) · w per edge.

Here w is the edge weight. The values are unrelated to GAT attention coefficients.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from heta_core.graph import Graph
from heta_core.models.edge_attention import edge_attention
from heta_core.models.trained_model import TrainedModel
from heta_core.progress import Progress, ignore_progress, iter_with_progress


@dataclass(frozen=True, eq=False)
class ModelEdgeAttention:
    """One model's edge attention, min(∂loss/∂w, 0) · w, for each edge weight w of a graph.

    Attributes:
        model: The model's name.
        by_relation: Per relation, shape [num_edges]. Values are at most 0, and lower for edges that
            the model depends on more.
    """

    model: str
    by_relation: dict[str, np.ndarray]

    @classmethod
    def from_model(cls, graph: Graph, model: TrainedModel) -> ModelEdgeAttention:
        """Compute a model's edge attention, min(∂loss/∂w, 0) · w per edge weight w.

        Args:
            graph: The clean graph.
            model: A model trained on `graph`.

        Returns:
            The attention; all zero for a user-defined model without edge-weight support.
        """
        if not model.network.supports_edge_weight:
            return cls(
                model.spec.model,
                {name: np.zeros(len(edge_set)) for name, edge_set in graph.edges.items()},
            )
        return cls(model.spec.model, edge_attention(model, graph))

    @property
    def saliency_vector(self) -> np.ndarray:
        """The edge saliencies in `by_relation` as one vector, shape [total number of edges]."""
        return np.concatenate(list(self.by_relation.values()))


def compute_model_attentions(
    graph: Graph, models: Sequence[TrainedModel], progress: Progress = ignore_progress
) -> dict[str, ModelEdgeAttention]:
    """Compute each model's edge attention, min(∂loss/∂w, 0) · w per edge weight w.

    Args:
        graph: The clean graph.
        models: Models trained on `graph`.
        progress: Called with the completed fraction and a status text.

    Returns:
        Each model's attention, keyed by model name.
    """
    attention_by_model = {}
    for model, sub_progress in iter_with_progress(models, progress):
        sub_progress(0, "Computing edge attention")
        attention_by_model[model.spec.model] = ModelEdgeAttention.from_model(graph, model)
    return attention_by_model
