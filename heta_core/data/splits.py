"""Stratified train/validation/test splits, sampled with a dedicated split seed."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from heta_core.digests import make_rng
from heta_core.errors import DataError
from heta_core.graph import Graph, Split

SPLIT_PARTS = ("train", "val", "test")
VALIDATION_FRACTION = 0.2
TEST_FRACTION = 0.7


def _shuffle_nodes_stratified(labels: np.ndarray, nodes: np.ndarray, seed: int) -> np.ndarray:
    """Permute `nodes` so that every contiguous slice approximately preserves class proportions."""
    nodes = make_rng("split", seed).permutation(np.sort(nodes))
    quantiles = np.empty(len(nodes))
    for label in np.unique(labels[nodes]):
        in_class = labels[nodes] == label
        quantiles[in_class] = np.arange(in_class.sum()) / in_class.sum()
    return nodes[np.argsort(quantiles, kind="stable")]


def sample_fixed_size_split(labels: np.ndarray, num_train: int, num_val: int, seed: int) -> Split:
    """Sample a stratified split with fixed training and validation set sizes.

    Args:
        labels: Class index of each target node, shape [num_nodes]; negative if unlabeled.
        num_train: Number of training nodes.
        num_val: Number of validation nodes.
        seed: Seed of the random permutation.

    Returns:
        The split. All other labeled nodes are test nodes.
    """
    nodes = _shuffle_nodes_stratified(labels, np.flatnonzero(labels >= 0), seed)
    return Split(
        nodes[:num_train], nodes[num_train : num_train + num_val], nodes[num_train + num_val :]
    )


def sample_train_val_split(
    labels: np.ndarray, train_val_nodes: np.ndarray, test_nodes: np.ndarray, seed: int
) -> Split:
    """Divide nodes 80/20 into stratified training and validation sets, with a fixed test set.

    Args:
        labels: Class index of each target node, shape [num_nodes]; negative if unlabeled.
        train_val_nodes: Indices of the nodes to divide, shape [num_train + num_val].
        test_nodes: Indices of the test nodes, shape [num_test].
        seed: Seed of the random permutation.

    Returns:
        The split, with its training and validation parts marked as sampled.
    """
    nodes = _shuffle_nodes_stratified(labels, train_val_nodes, seed)
    num_train = len(nodes) - max(1, round(VALIDATION_FRACTION * len(nodes)))
    return Split(nodes[:num_train], nodes[num_train:], test_nodes, SPLIT_PARTS[:2])


def sample_default_split(labels: np.ndarray, seed: int) -> Split:
    """Sample a stratified split in HGB's proportions: 24% training, 6% validation, 70% test.

    Args:
        labels: Class index of each target node, shape [num_nodes]; negative if unlabeled.
        seed: Seed of the random permutation.

    Returns:
        A split of all labeled nodes, with all parts marked as sampled.
    """
    nodes = _shuffle_nodes_stratified(labels, np.flatnonzero(labels >= 0), seed)
    num_train_val = round((1 - TEST_FRACTION) * len(nodes))
    return replace(
        sample_train_val_split(labels, nodes[:num_train_val], nodes[num_train_val:], seed),
        sampled_parts=SPLIT_PARTS,
    )


def complete_split(labels: np.ndarray, masks: Mapping[str, np.ndarray], seed: int) -> Split:
    """Build a train/validation/test split from a source's masks, deriving any missing set.

    Unlabeled nodes are dropped. A missing training or test set is the unassigned nodes, and a
    missing validation set is sampled from the training set.

    Args:
        labels: Class index of each target node, shape [num_nodes]; negative if unlabeled.
        masks: A boolean mask of shape [num_nodes] for each provided part.
        seed: Seed of the random permutation.

    Returns:
        The split; the default split if `masks` is empty.

    Raises:
        DataError: If only a validation mask is provided.
    """
    provided = {part: np.flatnonzero(mask & (labels >= 0)) for part, mask in masks.items()}
    if not provided:
        return sample_default_split(labels, seed)
    if "train" not in provided and "test" not in provided:
        raise DataError("The split has only a validation set. Add a training set or a test set.")
    unassigned = np.flatnonzero((labels >= 0) & ~np.any(list(masks.values()), axis=0))
    train = provided.get("train", unassigned)
    test = provided.get("test", unassigned)
    if "val" in provided:
        return Split(train, provided["val"], test)
    return sample_train_val_split(labels, train, test, seed)


def resample_split(split: Split, labels: np.ndarray, seed: int) -> Split:
    """Resample the node sets in `split.sampled_parts` with another seed.

    Args:
        split: The split. The parts that its source fixed are preserved.
        labels: Class index of each target node, shape [num_nodes]; negative if unlabeled.
        seed: Seed of the random permutation.

    Returns:
        The new split, or `split` itself if none of its parts was sampled.
    """
    if "test" in split.sampled_parts:
        return sample_default_split(labels, seed)
    train_val_nodes = split.train_val_indices
    return (
        sample_train_val_split(labels, train_val_nodes, split.test, seed)
        if split.sampled_parts
        else split
    )


def subsample_training_set(graph: Graph, fraction: float, seed: int) -> Graph:
    """Reduce the training set to a stratified sample with at least one node per class.

    Args:
        graph: The graph.
        fraction: The fraction of training nodes to retain.
        seed: Seed of the random permutation.

    Returns:
        A copy of `graph` with the smaller training set.
    """
    nodes = _shuffle_nodes_stratified(graph.labels, graph.split.train, seed)
    count = max(round(fraction * len(nodes)), len(np.unique(graph.labels[nodes])))
    return replace(graph, split=replace(graph.split, train=nodes[:count]))
