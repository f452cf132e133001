"""Leave-one-out attribution of a node's prediction to the edits of an attack."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heta_core.attacks.injection.injection_state import InjectionState
from heta_core.attacks.losses import compute_label_margins
from heta_core.explain.replay import Replay
from heta_core.graph import EdgeSet, Graph
from heta_core.graph.identifiers import Edge, Node, format_edge_name, format_short_name
from heta_core.models.layers import skip_dropout
from heta_core.ops.topology import Topology
from heta_core.progress import Progress, ignore_progress, iter_with_progress

# In logits. A smaller change is 0.00 at two decimal places.
MIN_MARGIN_CHANGE = 0.005


class EditAblation:
    """Evaluator of one victim model on the attacked graph, with any edge edits reverted.

    Removed edges stay in the graph with weight 0, so reverting an edit toggles one edge weight.

    Attributes:
        model: The victim. Under poisoning it is the poisoned model, which stays fixed.
        edits: A row per edge edit: `relation`, `head`, `tail`, `step`, `added`, and `weight_index`,
            its index into `edge_weight`.
        edge_counts: Number of edges of each edited relation, including the removed edges.
        edge_weight: The edited relations' weights, concatenated: 0 for a removed edge, else 1.
        injection_state: The attacked graph with the removed edges restored, as the model's input.
    """

    def __init__(self, replay: Replay, victim: str) -> None:
        attacked = replay.run.attacked
        self.model = replay.attacked_models[victim]
        edges = dict(attacked.edges)
        tables = []
        presence_masks: list[np.ndarray] = []
        for name, (keys, steps, added) in replay.edit_index.edge_edits.items():
            if len(keys):
                edges[name] = EdgeSet(np.union1d(edges[name].keys, keys))
                edge_ids = edges[name].keys.searchsorted(keys)
                heads, tails = edges[name].pairs[:, edge_ids]
                columns = {"relation": name, "head": heads, "tail": tails, "step": steps}
                offset = sum(map(len, presence_masks))
                tables.append(
                    pd.DataFrame(columns | {"added": added > 0, "weight_index": offset + edge_ids})
                )
                presence_masks.append(attacked.edges[name].contains_keys(edges[name].keys))
        self.edits = pd.concat(tables, ignore_index=True)
        self.edge_counts = {name: len(edges[name]) for name in self.edits["relation"].unique()}
        self.edge_weight = torch.tensor(
            np.concatenate(presence_masks), device=self.model.device
        ).float()
        self.injection_state = InjectionState.from_graph(self.model, replace(attacked, edges=edges))
        self._topology_cache: dict[int, Topology] = {}

    def get_edge(self, row: int) -> Edge:
        """Look up the edge that an edit adds or removes.

        Args:
            row: A row index of `edits`.

        Returns:
            The edge's relation, head node and tail node.
        """
        name, head, tail = (self.edits.at[row, column] for column in ("relation", "head", "tail"))
        relation = self.model.graph.schema.get_relation(name)
        return name, (relation.head, int(head)), (relation.tail, int(tail))

    def get_endpoints(self, endpoint: str) -> pd.MultiIndex:
        """Return the (node type, index) of the head or tail node of every edited edge.

        Args:
            endpoint: "head" or "tail".

        Returns:
            A (node type, index) pair per row of `edits`.
        """
        node_types = {
            relation.name: getattr(relation, endpoint)
            for relation in self.model.graph.schema.relations
        }
        return pd.MultiIndex.from_arrays(
            [self.edits["relation"].map(node_types), self.edits[endpoint]]
        )

    def _compute_log_probabilities(self, node_index: int, edge_weight: Tensor) -> Tensor:
        """Compute one target node's log-probabilities, shape [num_classes], under `edge_weight`."""
        if node_index not in self._topology_cache:
            output_nodes = torch.tensor([node_index], device=self.model.device)
            self._topology_cache = {
                node_index: self.injection_state.topology.restrict_to_output_nodes(output_nodes)
            }
        edge_weights = dict(
            zip(self.edge_counts, edge_weight.split(list(self.edge_counts.values())), strict=True)
        )
        embeddings = self.injection_state.embeddings
        topology = self._topology_cache[node_index]
        return self.model.network.compute_logits_from_embeddings(
            embeddings, topology, edge_weights, skip_dropout
        ).log_softmax(1)[0]

    @torch.no_grad()
    def predict_without_edits(self, node_index: int, rows: Sequence[int]) -> np.ndarray:
        """Predict one target node's class with some edits reverted.

        Args:
            node_index: The target node's index.
            rows: The row indices of `edits` to revert.

        Returns:
            Log-probabilities, shape [num_classes].
        """
        edge_weight = self.edge_weight.clone()
        weight_indices = self.edits["weight_index"][rows].tolist()
        edge_weight[weight_indices] = 1 - edge_weight[weight_indices]
        return self._compute_log_probabilities(node_index, edge_weight).cpu().numpy()

    @torch.inference_mode(False)
    def estimate_first_order_effect(self, node_index: int, label: int) -> np.ndarray:
        """Estimate from the gradient how reverting each edit changes a node's margin.

        Args:
            node_index: The target node's index.
            label: The class whose margin is differentiated.

        Returns:
            The estimated change per row of `edits`, shape [num_edits].
        """
        edge_weight = self.edge_weight.clone().requires_grad_()
        log_probs = self._compute_log_probabilities(node_index, edge_weight)
        if not log_probs.requires_grad:
            return np.zeros(len(self.edits))
        margin = compute_label_margins(log_probs, torch.tensor(label, device=log_probs.device))
        (gradient,) = torch.autograd.grad(margin, edge_weight)
        return (gradient * (1 - 2 * self.edge_weight)).cpu().numpy()[self.edits["weight_index"]]


def compute_log_probability_margin(log_probs: np.ndarray, label: int) -> float:
    """Compute ln p(label) − max ln p(other class).

    Args:
        log_probs: Shape [num_classes].
        label: The class index.

    Returns:
        The margin, which is positive if `label` is the predicted class.
    """
    return float(compute_label_margins(torch.tensor(log_probs), torch.tensor(label)))


@dataclass(frozen=True, eq=False)
class EditAttribution:
    """The effect on one node's prediction of reverting each edit separately.

    Attributes:
        label: The victim's predicted class on the clean graph.
        attacked_probabilities: Class probabilities on the attacked graph, shape [num_classes].
        table: A row per evaluated edit, in descending order of `regained`, the increase in the
            margin of `label` when the edit is reverted. `edges` lists the edit's edges, in
            descending order of their first-order effect.
        num_edits: Number of edits in the run, evaluated or not.
        num_edits_to_restore: Length of the shortest prefix of `table` that restores `label` when
            reverted jointly. None if there is no such prefix, or the prediction is unchanged.
    """

    label: int
    attacked_probabilities: np.ndarray
    table: pd.DataFrame
    num_edits: int
    num_edits_to_restore: int | None

    def select_influential_edits(self) -> pd.DataFrame:
        """Select the edits that restore `label` or reach `MIN_MARGIN_CHANGE` in magnitude.

        Returns:
            Those rows of `table`, or its first row if there is none.
        """
        mask = (self.table["regained"].abs() >= MIN_MARGIN_CHANGE) | self.table["restores"]
        return self.table[mask] if mask.any() else self.table.head(1)


def _format_flip_name(graph: Graph, edge: Edge, is_added: bool, node: Node) -> str:
    """Format an edge flip's name; an edge incident to `node` is named by its other endpoint."""
    relation, head, tail = edge
    endpoint_names = (
        format_short_name(graph, head if tail == node else tail)
        if node in edge
        else format_edge_name(graph, edge)
    )
    return f"{'added' if is_added else 'removed'}: {endpoint_names} ({relation})"


def compute_edit_attribution(
    replay: Replay,
    victim: str,
    node: Node,
    max_edits: int = 20,
    progress: Progress = ignore_progress,
) -> EditAttribution:
    """Attribute a node's prediction to an attack's edits, by reverting one edit at a time.

    An edit is one flipped edge, or one injected node with all its edges. Edits incident to `node`
    are evaluated first, then the others in order of their first-order effect.

    Args:
        replay: The run and its victims.
        victim: The victim's model name.
        node: A target node of the clean graph.
        max_edits: Maximum number of edits to evaluate, at one forward pass each.
        progress: Called with the completed fraction and a status text.

    Returns:
        The effect of each evaluated edit.
    """
    progress(0, "Finding the edits that affect this node")
    ablation = EditAblation(replay, victim)
    graph = replay.run.attacked
    node_index = node[1]
    label = int(replay.clean_probabilities[victim][node_index].argmax())
    heads = ablation.get_endpoints("head")
    tails = ablation.get_endpoints("tail")
    injected_nodes = list(replay.edit_index.injection_steps)
    edit_ids = np.arange(len(heads))
    if injected_nodes:
        injected_index = pd.MultiIndex.from_tuples(injected_nodes)
        edit_ids = np.maximum(injected_index.get_indexer(heads), injected_index.get_indexer(tails))
    effects = ablation.estimate_first_order_effect(node_index, label)
    edits = pd.DataFrame(
        {"own": heads.isin([node]) | tails.isin([node]), "first_order_effect": effects}
    ).groupby(edit_ids)
    ranked = edits.agg({"own": "any", "first_order_effect": "sum"}).sort_values(
        ["own", "first_order_effect"], ascending=False, kind="stable"
    )
    attacked_log_probs = ablation.predict_without_edits(node_index, [])
    records = []
    for edit_id, sub_progress in iter_with_progress(ranked.index[:max_edits], progress):
        sub_progress(0, "Reverting each edit")
        rows = np.flatnonzero(edit_ids == edit_id).tolist()
        first_row = ablation.edits.loc[rows[0]]
        log_probs = ablation.predict_without_edits(node_index, rows)
        name = _format_flip_name(graph, ablation.get_edge(rows[0]), first_row["added"], node)
        records.append(
            {
                "edit": graph.get_node_name(*injected_nodes[edit_id]) if injected_nodes else name,
                "step": int(first_row["step"]),
                "own": bool(ranked["own"][edit_id]),
                "regained": compute_log_probability_margin(log_probs, label)
                - compute_log_probability_margin(attacked_log_probs, label),
                "probability": float(np.exp(log_probs[label])),
                "restores": attacked_log_probs.argmax() != label and log_probs.argmax() == label,
                "edges": [
                    ablation.get_edge(row) for row in sorted(rows, key=lambda row: -effects[row])
                ],
                "rows": rows,
            }
        )
    table = pd.DataFrame(records).sort_values("regained", ascending=False, kind="stable")
    positive_rows = table["rows"][table["regained"] > 0]
    num_edits_to_restore = None
    if attacked_log_probs.argmax() != label:
        for count, rows in enumerate(positive_rows.cumsum(), 1):
            progress(1, "Reverting the edits together")
            if ablation.predict_without_edits(node_index, rows).argmax() == label:
                num_edits_to_restore = count
                break
    table = table.drop(columns="rows").reset_index(drop=True)
    return EditAttribution(
        label, np.exp(attacked_log_probs), table, len(ranked), num_edits_to_restore
    )
