"""The entry point for loading a graph from any supported source."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from heta_core.data.catalog import CATALOG, DEFAULT_GRAPH, NAMES_VERSION
from heta_core.data.user_graphs import find_user_graph_key, list_available_graphs, load_user_graph
from heta_core.errors import DataError, SettingError
from heta_core.graph import Graph
from heta_core.progress import Progress, ignore_progress, scale_progress
from heta_core.spec import Seed, Spec
from heta_core.store.cache import load_or_compute
from heta_core.store.codecs import decode_graph, encode_graph

if TYPE_CHECKING:
    from heta_core.data.importing import ImportOutcome
    from heta_core.data.plan.model import ImportPlan

type PlanArgument = ImportPlan | str | os.PathLike[str] | None


class SplitSpec(Spec):
    """Settings that validate the `split_seed` argument of `load_graph`."""

    split_seed: Seed = Field(
        default=0,
        title="Split seed",
        description="Seed for sampling the parts of the split that the data does not fix.",
    )


def _is_graph_name(source: Any) -> bool:
    return isinstance(source, str) and bool(
        source.lower() in CATALOG or find_user_graph_key(source)
    )


def import_graph(
    source: Any,
    plan: PlanArgument = None,
    split_seed: int = 0,
    progress: Progress = ignore_progress,
    **settings: Any,
) -> ImportOutcome:
    """Parse files or an object, and infer and apply its import plan.

    Args:
        source: A path, or an object in memory.
        plan: A plan to follow, or the path of a saved one.
        split_seed: Seed for the parts of the split that the source does not fix.
        progress: Callback that receives the completed fraction and a status text.
        **settings: The fields of `ReadOptions`.

    Returns:
        The plan, with the graph or the reason why it gives none.

    Raises:
        DataError: If the source or the saved plan is missing or cannot be parsed.
        SettingError: If a setting is invalid.
    """
    # These modules import pandas, which the named graphs and `heta --help` do not need.
    from heta_core.data.importing import import_source
    from heta_core.data.plan.model import ImportPlan
    from heta_core.data.read_options import ReadOptions
    from heta_core.data.sources import convert_object_to_source, open_source

    options = ReadOptions(**settings)
    if isinstance(plan, str | os.PathLike):
        plan = ImportPlan.load(plan)
    elif not isinstance(plan, ImportPlan | None):
        raise SettingError(f"plan must be an ImportPlan or a path, not {type(plan).__name__}.")
    if not isinstance(source, str | os.PathLike):
        return import_source(convert_object_to_source(source, plan), options, split_seed, progress)
    path = Path(source).expanduser().absolute()
    if not path.exists():
        raise DataError(
            f"{str(source)!r} is neither a file, a directory, nor one of: "
            f"{', '.join(list_available_graphs())}."
        )
    data_source = open_source(path, options, scale_progress(progress, 0, 0.5), plan)
    return import_source(data_source, options, split_seed, scale_progress(progress, 0.5, 1))


def infer_plan(source: Any, *, progress: Progress = ignore_progress, **settings: Any) -> ImportPlan:
    """Infer how files or an object are to be read, without failing on an open question.

    Args:
        source: A path or an object, as for `load_graph`.
        progress: Callback that receives the completed fraction and a status text.
        **settings: The read settings, which take precedence over what is inferred.

    Returns:
        The plan that `load_graph` would apply. Its `questions` list what remains to be decided.

    Raises:
        DataError: If the source is missing or cannot be parsed.
        SettingError: If a setting is invalid.
    """
    return import_graph(source, progress=progress, **settings).plan


def load_graph(
    source: Any = DEFAULT_GRAPH,
    *,
    plan: PlanArgument = None,
    split_seed: int = 0,
    progress: Progress = ignore_progress,
    **settings: Any,
) -> Graph:
    """Load a graph by name, from files, or from a pandas, PyG or networkx object.

    Args:
        source: A catalog name, the name or key of a saved graph, the path of a file, directory or
            archive, a DataFrame or a dictionary of them by name, a `HeteroData`, or a networkx
            graph.
        plan: The import plan to apply, or the path of a saved one. Default: a heta-plan.json among
            the files, or else the inferred plan.
        split_seed: Seed for the parts of the split that the source does not fix.
        progress: Callback that receives the completed fraction and a status text.
        **settings: The read settings, which correct the plan: the fields of `ReadOptions`.

    Returns:
        The graph. Its `notes` list what was merged, imputed, drawn or left out.

    Raises:
        DataError: If the source is missing, malformed or ambiguous, or a download fails.
        SettingError: If a setting is invalid or does not apply to the source.
    """
    seed = SplitSpec(split_seed=split_seed).split_seed
    if not _is_graph_name(source):
        return import_graph(source, plan, seed, progress, **settings).require_graph()
    if settings or plan:
        name = next(iter(settings), "plan")
        raise SettingError(f"The setting {name} is for reading tables, and this graph has none.")
    return _load_named_graph(source, seed, progress)


def _load_named_graph(name: str, seed: int, progress: Progress) -> Graph:
    """Load a user-saved graph, or a cached built-in dataset, with the split for `seed`."""
    if name.lower() not in CATALOG:
        return load_user_graph(str(find_user_graph_key(name)), seed)
    dataset = CATALOG[name.lower()]
    key = [name.lower(), NAMES_VERSION]
    graph = decode_graph(
        load_or_compute("graphs", key, lambda: encode_graph(dataset.build(progress)), progress)
    )
    return replace(graph, split=dataset.sample_split(graph, seed))
