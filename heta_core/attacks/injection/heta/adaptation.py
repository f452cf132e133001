"""Reuse of a HeTa attack's trained feature generators, frozen, in another attack (section 4.3)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from heta_core.attacks.injection.heta.trained_generators import (
    GENERATOR_CACHE_KIND,
    make_generator_entry,
)
from heta_core.attacks.run import Run, attack
from heta_core.digests import compute_digest
from heta_core.graph import Graph
from heta_core.progress import Progress, ignore_progress
from heta_core.store.cache import load_or_compute, make_owner_key


def cache_generators(run: Run) -> str:
    """Cache the node feature generators that a HeTa attack trained.

    Args:
        run: A HeTa run that trained generators.

    Returns:
        Their key, for use as the `generators` setting.

    Raises:
        SettingError: If the run trained no generators.
    """
    entry = make_generator_entry(run.graph, run.spec.model_dump(), run.weights, run.description)
    key = compute_digest(entry.meta, *(entry.arrays[name] for name in sorted(entry.arrays)))
    load_or_compute(GENERATOR_CACHE_KIND, make_owner_key(key), lambda: entry, skip_queue=True)
    return key


def compute_generator_digests(weights: Mapping[str, np.ndarray]) -> set[str]:
    """Hash the parameters of each node feature generator.

    Args:
        weights: Parameter name → values, stacked over the generators in the first dimension.

    Returns:
        One digest per distinct generator.
    """
    parts = [weights[name] for name in sorted(weights)]
    return {compute_digest(*generator) for generator in zip(*parts, strict=True)}


def adapt(
    run: Run | str, graph: Graph, *, progress: Progress = ignore_progress, **settings: Any
) -> Run:
    """Run HeTa on `graph` with the frozen node feature generators of an earlier attack.

    Args:
        run: A HeTa run, or the ID of a saved one.
        graph: The graph to attack.
        progress: Callback that receives the completed fraction and a status text.
        **settings: Further arguments of `attack`, such as `rate` and `device`.

    Returns:
        The new run.

    Raises:
        SettingError: If `run` trained no generators, or a setting is invalid.
    """
    generators = run if isinstance(run, str) else cache_generators(run)
    return attack(graph, "heta", generators=generators, progress=progress, **settings)
