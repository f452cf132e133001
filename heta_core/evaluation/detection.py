"""The ROC AUC with which anomaly detectors separate an attack's edits from the clean graph."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heta_core.attacks.run import Run
from heta_core.attacks.structure.random_flip import sample_non_edges
from heta_core.digests import make_rng
from heta_core.evaluation.held_out_detector import compute_held_out_scores
from heta_core.graph import Relation
from heta_core.models.detectors import compute_quantile_ranks, load_or_fit_detectors
from heta_core.ops.device import DeviceChoice, resolve_device
from heta_core.ops.tensors import GraphTensors

FITTED_DETECTORS = ("features", "degree", "agreement")
"""The detectors that an attack may be fitted to."""
DETECTORS = (*FITTED_DETECTORS, "held_out")
NUM_SAMPLED_NON_EDGES = 10_000


def compute_auc(edit_scores: np.ndarray, other_scores: np.ndarray) -> float:
    """Compute the ROC AUC of the anomaly scores of edits against those of unedited elements.

    Args:
        edit_scores: Anomaly scores of the edits, shape [num_edits].
        other_scores: Anomaly scores of the unedited items, shape [num_others].

    Returns:
        The ROC AUC, or NaN if `other_scores` is empty.
    """
    if not len(other_scores):
        return np.nan
    return float(compute_quantile_ranks(edit_scores, other_scores).mean())


def detection(run: Run, *, device: DeviceChoice = None) -> pd.DataFrame:
    """Measure how well each anomaly detector separates an attack's edits from unedited items.

    The items are nodes or node pairs.

    Args:
        run: The attack's result.
        device: The compute device. None selects the default.

    Returns:
        A row per edit type (`edits`) and node type or relation (`of`): the `count` of edits, the
        AUC of each detector in `DETECTORS`, and the threat model's `mode` and `labels`.
    """
    rows = [
        (
            edit_type,
            type_name,
            len(edit_scores),
            *map(
                compute_auc, edit_scores.T.cpu().numpy(), other_scores.T.cpu().numpy(), strict=True
            ),
        )
        for edit_type, type_name, edit_scores, other_scores in _AnomalyScorer(
            run, resolve_device(device)
        ).iter_score_groups()
        if len(edit_scores)
    ]
    table = pd.DataFrame(rows, columns=["edits", "of", "count", *DETECTORS])
    return table.assign(mode=run.spec.default_mode, labels=run.threat.labels)


def compute_overall_auc(table: pd.DataFrame) -> pd.Series:
    """Average each detector's AUC over all edits, weighted by the edit counts.

    Args:
        table: The AUC per detector and group of edits, from `detection`.

    Returns:
        The AUC, indexed by detector. The maximum is the run's detectability.
    """
    scored = table.dropna()
    return scored[list(DETECTORS)].mul(scored["count"], axis=0).sum() / scored["count"].sum()


class _AnomalyScorer:
    """Anomaly scores of an attacked graph, shape [num_nodes or num_pairs, num_detectors]."""

    def __init__(self, run: Run, device: torch.device) -> None:
        self.run = run
        self.detectors = load_or_fit_detectors(run.graph, device)
        tensors = GraphTensors.from_graph(run.attacked, device)
        self.topology = tensors.topology
        self.detector_features = self.detectors.clues(tensors)
        self.compute_held_out_scores = cache(
            partial(compute_held_out_scores, run.graph, run.attacked)
        )

    def iter_score_groups(self) -> Iterator[tuple[str, str, Tensor, Tensor]]:
        """Yield the anomaly scores of edited and of unedited items, per node type or relation.

        Yields:
            The edit type, the node type or relation, the edits' scores and the reference scores.
            Higher scores are more anomalous.
        """
        clean = self.run.graph
        attacked = self.run.attacked
        for name in dict.fromkeys(edit.node_type for edit in self.run.perturbation.injections):
            scores = self._score_nodes(name)
            num_clean_nodes = clean.nodes[name].count
            yield "injected nodes", name, scores[num_clean_nodes:], scores[:num_clean_nodes]
        if self.run.perturbation.injections:
            return
        for relation in clean.schema.relations:
            clean_edges = clean.edges[relation.name]
            attacked_edges = attacked.edges[relation.name]
            is_original = clean_edges.contains_keys(attacked_edges.keys)
            scores = self._score_pairs(relation, attacked_edges.pairs)
            yield "added edges", relation.name, scores[~is_original], scores[is_original]
            # A non-edge is anomalous if its endpoints agree, so the disagreement is negated.
            non_edges = sample_non_edges(
                clean, relation, NUM_SAMPLED_NON_EDGES, make_rng("absent", 0)
            )
            removed = clean_edges.pairs[:, ~attacked_edges.contains_keys(clean_edges.keys)]
            sign = scores.new_tensor([1, 1, -1, 1])
            removed_scores, non_edge_scores = (
                sign * self._score_pairs(relation, pairs) for pairs in (removed, non_edges)
            )
            yield "removed edges", relation.name, removed_scores, non_edge_scores

    def _score_nodes(self, node_type: str) -> Tensor:
        """Compute each detector's anomaly score per node, shape [num_nodes, num_detectors]."""
        scores = self.detectors.compute_node_scores(
            self.topology, self.detector_features, node_type
        )
        held_out_scores = scores.new_tensor(self.compute_held_out_scores(node_type))
        return torch.column_stack([scores, held_out_scores])

    def _score_pairs(self, relation: Relation, pairs: np.ndarray) -> Tensor:
        """Compute each detector's anomaly score per node pair, shape [num_pairs, num_detectors]."""
        detectors = self.detectors
        edge_index = torch.tensor(pairs, device=self.topology.device)
        endpoints = list(zip(reversed(relation.directed_relations), edge_index, strict=True))
        outlier_scores = [
            detectors.compute_outlier_score(
                directed_relation.receiver, self.detector_features[directed_relation.receiver]
            )[nodes]
            for directed_relation, nodes in endpoints
        ]
        surprisals = [
            detectors.compute_degree_surprisal(self.topology, directed_relation)[nodes]
            for directed_relation, nodes in endpoints
        ]
        disagreement = detectors.compute_disagreement(
            self.detector_features, relation.name, edge_index
        )
        held_out_scores = disagreement.new_tensor(
            self.compute_held_out_scores(relation.head)[pairs[0]]
            + self.compute_held_out_scores(relation.tail)[pairs[1]]
        )
        return torch.stack(
            [torch.maximum(*outlier_scores), torch.add(*surprisals), disagreement, held_out_scores],
            1,
        )
