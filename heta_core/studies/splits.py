"""The setting `splits` of a study or a sweep: a number of random splits, or the user's own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from heta_core.data.splits import SPLIT_PARTS, sample_fixed_size_split
from heta_core.errors import DataError, SettingError
from heta_core.graph import Graph, Split
from heta_core.graph.graph import UNKNOWN_LABEL
from heta_core.spec import parse_json_setting

MAX_SPLITS = 100


def _parse_splits(value: object) -> object:
    """Convert a list of splits to dictionaries of plain lists, and leave a count unchanged."""
    value = parse_json_setting(value)
    if isinstance(value, Mapping | Split):
        value = [value]
    if not isinstance(value, list | tuple):
        return value
    splits = [split.indices_by_subset if isinstance(split, Split) else split for split in value]
    for index, split in enumerate(splits):
        if not isinstance(split, Mapping) or set(split) != set(SPLIT_PARTS):
            actual = list(split) if isinstance(split, Mapping) else type(split).__name__
            raise SettingError(
                f"splits[{index}] must be a mapping with the keys train, val and test, got "
                f"{actual}."
            )
    return [
        {part: nodes.tolist() if hasattr(nodes, "tolist") else nodes for part, nodes in items}
        for items in (split.items() for split in splits)
    ]


Splits = Annotated[
    Annotated[int, Field(ge=1, le=MAX_SPLITS)]
    | Annotated[tuple[dict[str, tuple[Any, ...]], ...], Field(min_length=1, max_length=MAX_SPLITS)],
    BeforeValidator(_parse_splits),
    Field(
        title="Splits",
        description="A number N: the graph's own split, and N − 1 random ones of the same nodes "
        'and sizes. Or a list of {"train": [...], "val": [...], "test": [...]}.',
    ),
]


def build_split_graphs(graph: Graph, splits: Splits) -> list[Graph]:
    """Build a copy of a graph for each split.

    Args:
        graph: The clean graph.
        splits: A number of splits, or the arguments of `Graph.with_split` for each.

    Returns:
        The copies, which share their nodes and edges. For a number, the first is `graph`, and the
        others divide the nodes of its split again, stratified by class.

    Raises:
        SettingError: If a split is invalid for `graph`.
    """
    if isinstance(splits, int):
        return [graph, *(_resample_graph_split(graph, seed) for seed in range(1, splits))]
    graphs = []
    for index, split in enumerate(splits):
        try:
            graphs.append(graph.with_split(**split))
        except DataError as error:
            raise SettingError(f"splits[{index}] on {graph.title}: {error}") from None
    return graphs


def _resample_graph_split(graph: Graph, seed: int) -> Graph:
    split = graph.split
    nodes = np.concatenate(list(split.indices_by_subset.values()))
    labels = np.full_like(graph.labels, UNKNOWN_LABEL)
    labels[nodes] = graph.labels[nodes]
    # `load_graph` shuffles with small seeds too, and could give `graph` the same split.
    new_split = sample_fixed_size_split(labels, len(split.train), len(split.val), 2**32 + seed)
    return replace(graph, split=new_split)


def describe_splits(table: pd.DataFrame) -> str:
    """State over how many splits the seeds of a result are distributed.

    Args:
        table: A result's rows. They have the column `split` only if there are several splits.

    Returns:
        One sentence, or "" for a single split.
    """
    split_count = table["split"].nunique() if "split" in table else 1
    if split_count == 1:
        return ""
    return f"The seeds are divided among {split_count} train/validation/test splits."
