"""How an attack changes edge attention: the models' agreement, and the added edges' fraction."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from heta_core.attacks.run import Run
from heta_core.explain.model_attention import ModelEdgeAttention

ALL_RELATIONS = ""


def compute_similarity_matrices(attentions: Sequence[ModelEdgeAttention]) -> dict[str, np.ndarray]:
    """Compute the cosine similarity of every pair of models' edge attention on one graph.

    Args:
        attentions: Each model's attention.

    Returns:
        Relation name, or `ALL_RELATIONS` for all edges together → similarities, [num_models,
        num_models]. An entry is NaN if one of the two models has no attention on those edges.
    """
    gram_matrices = {}
    for relation in attentions[0].by_relation:
        vectors = np.array([attention.by_relation[relation] for attention in attentions], float)
        gram_matrices[relation] = vectors @ vectors.T
    gram_matrices[ALL_RELATIONS] = np.sum(list(gram_matrices.values()), axis=0)
    with np.errstate(invalid="ignore"):
        return {
            relation: (gram / np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))).clip(max=1)
            for relation, gram in gram_matrices.items()
        }


def compute_captured_attention(run: Run, attentions: Sequence[ModelEdgeAttention]) -> pd.DataFrame:
    """Compute the fraction of each model's edge attention that lies on the attacker's edges.

    Args:
        run: The attack's result.
        attentions: Each model's attention on `run.attacked`.

    Returns:
        A row per victim and `relation`, with `ALL_RELATIONS` last. `attention_fraction` and
        `edge_fraction` are the added edges' fractions of the summed attention and of the edges;
        NaN if the sum is 0.
    """
    is_added = {
        relation: ~run.graph.edges[relation].contains_keys(edges.keys)
        for relation, edges in run.attacked.edges.items()
    }
    rows = []
    for attention in attentions:
        sums = {}
        for relation, mask in is_added.items():
            values = attention.by_relation[relation].astype(float)
            sums[relation] = np.array([[values[mask].sum(), mask.sum()], [values.sum(), len(mask)]])
        sums[ALL_RELATIONS] = np.sum(list(sums.values()), axis=0)
        with np.errstate(invalid="ignore"):
            rows += [
                (attention.model, relation, *abs(added / total))
                for relation, (added, total) in sums.items()
            ]
    return pd.DataFrame(rows, columns=["victim", "relation", "attention_fraction", "edge_fraction"])
