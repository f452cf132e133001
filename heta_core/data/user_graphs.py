"""Persistence of user-added graphs, stored outside the cache and loaded by name or key."""

from dataclasses import dataclass, replace

from heta_core.data.catalog import CATALOG
from heta_core.data.splits import resample_split
from heta_core.digests import compute_digest
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.graph.graph import require_graph
from heta_core.slugs import make_slug
from heta_core.store.codecs import decode_graph, encode_graph
from heta_core.store.collection import SavedCollection
from heta_core.store.entry import Entry


@dataclass(frozen=True)
class GraphListing:
    """The display name and description of a built-in or saved graph, for lists of graphs.

    Attributes:
        label: The display name.
        summary: A one-line description, or the error message if the graph's file is unreadable.
    """

    label: str
    summary: str


def _summarize_graph(key: str, entry: Entry) -> GraphListing:
    graph = decode_graph(entry)
    return GraphListing(
        graph.name, f"Your own: {graph.num_nodes:,} nodes and {graph.num_edges:,} edges."
    )


USER_GRAPHS = SavedCollection(
    "graphs", _summarize_graph, GraphListing, missing_message="You have no graph called {id!r}."
)


def list_user_graphs() -> dict[str, GraphListing]:
    """List the graphs that `add_graph` saved.

    Returns:
        The listing of each graph by its key, sorted by key.
    """
    return USER_GRAPHS.list_summaries()


def list_available_graphs() -> dict[str, GraphListing]:
    """List all graphs that can be loaded by name.

    Returns:
        The listing of each graph by its key: the catalog first, then the user's graphs.
    """
    return {
        name: GraphListing(dataset.label, dataset.summary) for name, dataset in CATALOG.items()
    } | list_user_graphs()


def find_user_graph_key(name: str) -> str | None:
    """Find the key of a graph that `add_graph` saved.

    Args:
        name: The graph's name or key.

    Returns:
        The key, or None if no saved graph has this name or key.
    """
    return next(
        (key for key, listing in list_user_graphs().items() if name in (key, listing.label)), None
    )


def add_graph(graph: Graph, name: str) -> str:
    """Save a graph, so that `load_graph`, the command line and the app can load it by name.

    Args:
        graph: The graph to save.
        name: A name of 1 to 100 characters. Surrounding whitespace is removed.

    Returns:
        The graph's key, which is derived from its name and content.

    Raises:
        SettingError: If `name` has an invalid length, or a different graph has this name.
        StoreError: If the file cannot be written.
    """
    entry = encode_graph(replace(require_graph(graph), name=name.strip()))
    key = f"{make_slug(name) or 'graph'}-{compute_digest(graph.digest, entry.meta)[:6]}"
    if not 0 < len(name.strip()) <= 100:
        raise SettingError(
            f"A graph's name must have 1 to 100 characters, got {len(name.strip())}."
        )
    if name.strip().lower() in CATALOG or find_user_graph_key(name.strip()) not in (None, key):
        raise SettingError(
            f"There is a graph called {name!r} already. Choose another name, or delete it."
        )
    USER_GRAPHS.write_entry(key, entry)
    return key


def load_user_graph(key: str, split_seed: int) -> Graph:
    """Load a graph that `add_graph` saved, by its key.

    Args:
        key: The graph's key.
        split_seed: Seed for resampling the sampled parts of the split. 0 keeps the saved split.

    Returns:
        The graph.

    Raises:
        SettingError: If no saved graph has this key.
        StoreError: If its file is corrupt.
    """
    graph = decode_graph(USER_GRAPHS.read_entry(key))
    return (
        replace(graph, split=resample_split(graph.split, graph.labels, split_seed))
        if split_seed
        else graph
    )


def delete_graph(name: str) -> None:
    """Delete a graph that `add_graph` saved.

    Saved attack results are unaffected, because each stores a copy of its graph.

    Args:
        name: The graph's name or key.

    Raises:
        SettingError: If no saved graph has this name or key.
    """
    USER_GRAPHS.delete_entry(find_user_graph_key(name) or name)
