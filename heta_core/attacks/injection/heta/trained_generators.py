"""Serialization and loading of the node feature generators that a HeTa attack trained."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from heta_core.attacks.injection.heta.settings import HetaSettings
from heta_core.attacks.run_entries import decode_weights, read_saved_run_entry
from heta_core.digests import compute_digest
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.store.cache import load_or_compute, make_owner_key
from heta_core.store.codecs import decode_graph
from heta_core.store.entry import Entry
from heta_core.store.provenance import report_provenance

GENERATOR_CACHE_KIND = "trained generators"


@dataclass(frozen=True, eq=False)
class TrainedGenerators:
    """The parameters of HeTa's node feature generators, and the data they were trained on.

    Attributes:
        weights: Parameter name → values, stacked over the generators in the first dimension.
        title: The title of the training graph.
        structure: A digest of the training graph's nodes and edges.
        labels: The `labels` setting of the training run.
    """

    weights: dict[str, np.ndarray]
    title: str
    structure: str
    labels: str

    def was_trained_on(self, graph: Graph) -> bool:
        """Check whether the generators were trained on `graph`, under any split.

        Args:
            graph: The graph to compare with the training graph.

        Returns:
            Whether the nodes and edges are identical.
        """
        return self.structure == _compute_structure_digest(graph)


def _compute_structure_digest(graph: Graph) -> str:
    """Hash the nodes and edges, so that all splits of a graph have the same digest."""
    return compute_digest(
        [nodes.digest for nodes in graph.nodes.values()],
        [edges.digest for edges in graph.edges.values()],
    )


def make_generator_entry(
    graph: Graph, settings: Mapping[str, Any], weights: Mapping[str, np.ndarray], description: str
) -> Entry:
    """Serialize the node feature generators that a HeTa attack trained.

    Args:
        graph: The run's clean graph.
        settings: The run's attack settings, by field name.
        weights: The run's learned parameters.
        description: The run's description, for the error message.

    Returns:
        An entry with the fields of `TrainedGenerators`.

    Raises:
        SettingError: If the run trained no generators.
    """
    # Only HeTa has the setting `generators`, and it trains them if the value is `None`.
    if not (weights and "generators" in settings and settings["generators"] is None):
        raise SettingError(
            f"This run trained no generators: {description}. They come from a HeTa run that "
            "injected nodes with features. One saved by release 0.1 must be run again."
        )
    meta = {
        "title": graph.title,
        "structure": _compute_structure_digest(graph),
        "labels": settings["labels"],
    }
    return Entry(meta, dict(weights))


def _read_saved_generator_entry(run_id: str) -> Entry:
    """Read the feature generators in a saved `Run`'s file, without constructing its attack."""
    entry = read_saved_run_entry(run_id)
    report_provenance(entry.provenance)
    graph = decode_graph(Entry(entry.meta["graph"], entry.arrays))
    return make_generator_entry(
        graph, entry.meta["settings"], decode_weights(entry), entry.meta["description"]
    )


def load_generators(key: str) -> TrainedGenerators:
    """Load HeTa's node feature generators from the cache or from a saved attack result.

    Args:
        key: A key from `cache_generators`, or the ID of a saved run.

    Returns:
        The generators and their training context.

    Raises:
        SettingError: If `key` is unknown, or its run trained no generators.
    """
    entry = load_or_compute(
        GENERATOR_CACHE_KIND,
        make_owner_key(key),
        lambda: _read_saved_generator_entry(key),
        skip_queue=True,
    )
    return TrainedGenerators(entry.arrays, **entry.meta)


def load_frozen_weights(spec: HetaSettings, graph: Graph) -> dict[str, np.ndarray] | None:
    """Load the generator parameters that `spec.generators` refers to.

    Args:
        spec: The attack's settings.
        graph: The graph to attack.

    Returns:
        The stacked parameters, or `None` if the attack uses no pretrained generators.

    Raises:
        SettingError: If they cannot be loaded, or were trained on this graph's true test labels
            while `spec.labels` is "predicted".
    """
    if spec.trained_generators is None:
        return None
    generators = load_generators(spec.trained_generators)
    if generators.was_trained_on(graph) and (generators.labels, spec.labels) == (
        "true",
        "predicted",
    ):
        raise SettingError(
            "These generators learned from this graph's true test labels, so an attack with "
            "predicted labels cannot use them."
        )
    return generators.weights
