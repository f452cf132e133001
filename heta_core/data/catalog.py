"""The catalog of built-in datasets, with the functions that download, build and split each."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from heta_core.data.acm_names import decode_name, extract_paper_titles
from heta_core.data.demo import generate_demo
from heta_core.data.download import DatasetFile, fetch_dataset_file
from heta_core.data.splits import sample_fixed_size_split, sample_train_val_split
from heta_core.graph import Graph, Split
from heta_core.progress import Progress, scale_progress

_DRIVE_URL_TEMPLATE = "https://drive.usercontent.google.com/download?id={}&confirm=t"
_GITHUB_RAW_URL = "https://raw.githubusercontent.com"
_HGB_MIRRORS = (
    f"{_GITHUB_RAW_URL}/Gcjh/HP-HGCL/e477d14d5162e890e0a6901baac36e0ed4cafda6/data",
    f"{_GITHUB_RAW_URL}/YJJGo/PM-HGNN/0f9d341e77cbec0cea73a2690b479807292179c5/data",
)


def _make_hgb_dataset_file(name: str, drive_id: str, checksums: dict[str, str]) -> DatasetFile:
    urls = (_DRIVE_URL_TEMPLATE.format(drive_id), *(f"{mirror}/{name}" for mirror in _HGB_MIRRORS))
    return DatasetFile(name, urls, checksums)


ACM_FILE = _make_hgb_dataset_file(
    "ACM.zip",
    "1xbJ4QE9pcDJOcALv7dYhHDCPITX2Iddz",
    {
        "node.dat": "a68556ff5862e60294074814626dfbb05360cedc3ba849f47fabef1c31d2baad",
        "link.dat": "4744248dc42a722defc8e50db9247117f2f44d7290b6c29f59a6ffe250cf944f",
        "label.dat": "5b833a59cf52bde5e9312eee25f26f9b8ea95a44066bfbfa097a8eed7af3dee0",
        "label.dat.test": "9527d446ad8752005b7a98e323c4866cb78ce2f766bd2cc5a78f8aa3849d5cc7",
    },
)
DBLP_FILE = _make_hgb_dataset_file(
    "DBLP.zip",
    "1fLLoy559V7jJaQ_9mQEsC06VKd6Qd3SC",
    {
        "node.dat": "bf3d9462437f7d4994b09995525665b783454d1cc91b39876ae51f9dfdd0cb47",
        "link.dat": "e6f163bf6d1f8c10fab7ad5ce9cc79629570449be815c28405c255220c95c902",
        "label.dat": "5f5fd3841ef1ad99de706ac3399e1439b0cb81818bd3d951653c11ac0e94d589",
        "label.dat.test": "809c0c5483d14d832f935996015699907b8855f21ef4e9c8eed0300dd19eeedc",
    },
)
IMDB_FILE = DatasetFile(
    "movie_metadata.csv",
    (
        f"{_GITHUB_RAW_URL}/cynricfu/MAGNN/b8557f58ae04a7fe3e7a9fde64ea87c81b331efe"
        "/data/raw/IMDB/movie_metadata.csv",
        f"{_GITHUB_RAW_URL}/Jhy1993/HAN/71bac29a07fb8fab908d50a806a7bc38aa6c6611"
        "/data/imdb/movie_metadata.csv",
    ),
    {"movie_metadata.csv": "74e4a9af314eea255147a6d48a5678ad7d0be3cb8ba3fdb819ef6edddb36e2ca"},
)


def _load_hgb_archive(file: DatasetFile, progress: Progress) -> Graph:
    from heta_core.data.importing import import_source
    from heta_core.data.read_options import ReadOptions
    from heta_core.data.sources import open_source

    path = fetch_dataset_file(file, scale_progress(progress, 0, 0.4))
    data_source = open_source(path, progress=scale_progress(progress, 0.4, 1))
    # The catalog renames and drops relations, so the reader's notes would misdescribe the graph.
    return replace(import_source(data_source, ReadOptions()).require_graph(), notes=())


def _build_acm(progress: Progress) -> Graph:
    """Build HGB's ACM with paper titles, feature names, and author and subject metapaths."""
    graph = _load_hgb_archive(ACM_FILE, progress)
    names = {
        node_type: extract_paper_titles(node_set.names)
        if node_type == "paper"
        else tuple(map(decode_name, node_set.names))
        for node_type, node_set in graph.nodes.items()
    }
    # A paper's feature column j is set exactly where it has an edge to term j.
    nodes = {
        node_type: replace(
            node_set,
            names=names[node_type],
            feature_names=names["term"] if node_set.num_features == len(names["term"]) else (),
        )
        for node_type, node_set in graph.nodes.items()
    }
    citations, *other_relations = graph.schema.relations
    return replace(
        graph,
        name="acm",
        schema=replace(
            graph.schema,
            relations=(replace(citations, name="cites"), *other_relations),
            routes=(("paper-author",), ("paper-subject",)),
        ),
        nodes=nodes,
        edges={**graph.edges, "cites": graph.edges[citations.name]},
        class_names=tuple(name.title() for name in graph.class_names),
    )


def _build_acm_small(progress: Progress) -> Graph:
    """Build ACM restricted to the paper-author and paper-subject relations."""
    graph = _build_acm(progress)
    schema = replace(
        graph.schema,
        node_types=("paper", "author", "subject"),
        relations=tuple(map(graph.schema.get_relation, ("paper-author", "paper-subject"))),
    )
    return replace(graph, name="acm-small", schema=schema)


def _build_dblp(progress: Progress) -> Graph:
    graph = _load_hgb_archive(DBLP_FILE, progress)
    half_metapaths = (("author-paper",), ("author-paper", "paper-venue"))
    return replace(graph, name="dblp", schema=replace(graph.schema, routes=half_metapaths))


def _build_imdb(progress: Progress) -> Graph:
    from heta_core.data.importing import import_source
    from heta_core.data.read_options import ReadOptions
    from heta_core.data.sources import open_source

    actors = ("actor_1_name", "actor_2_name", "actor_3_name")
    read_options = ReadOptions(
        labelled="movie",
        columns={"genres": "label", "movie_title": "name", "movie_imdb_link": "id"},
        classes=("Action", "Comedy", "Drama"),
        links={"actor": actors, "director": ("director_name",)},
        features=("plot_keywords",),
        min_count=4,
        required=(*actors, "director_name", "plot_keywords"),
    )
    data_source = open_source(fetch_dataset_file(IMDB_FILE, progress))
    # The catalog draws its own split, so the reader's notes would misdescribe the graph.
    return replace(import_source(data_source, read_options).require_graph(), name="imdb", notes=())


def _resample_train_val(graph: Graph, seed: int) -> Split:
    train_val_nodes = graph.split.train_val_indices
    return sample_train_val_split(graph.labels, train_val_nodes, graph.split.test, seed)


def _make_fixed_size_splitter(num_train: int, num_val: int) -> Callable[[Graph, int], Split]:
    return lambda graph, seed: sample_fixed_size_split(graph.labels, num_train, num_val, seed)


@dataclass(frozen=True)
class Dataset:
    """A built-in dataset: its display text, and the functions that build and split its graph.

    Attributes:
        label: The display name.
        summary: A one-line description.
        build: Builds the graph, downloading its files if necessary.
        sample_split: Returns the split of the built graph for a split seed.
    """

    label: str
    summary: str
    build: Callable[[Progress], Graph]
    sample_split: Callable[[Graph, int], Split]


CATALOG = {
    "demo": Dataset(
        "Demo (synthetic)",
        "Generated papers, labs, journals and tags. Needs no download.",
        lambda _: generate_demo(),
        _make_fixed_size_splitter(300, 200),
    ),
    "acm": Dataset(
        "ACM",
        "Papers by research area, from the Heterogeneous Graph Benchmark (Lv et al., 2021).",
        _build_acm,
        _resample_train_val,
    ),
    "acm-small": Dataset(
        "ACM (small)",
        "ACM with only its authors and subjects. It stands in for OpenHGNN's ohgbn-acm.",
        _build_acm_small,
        _make_fixed_size_splitter(600, 300),
    ),
    "dblp": Dataset(
        "DBLP",
        "Authors by research area, from the Heterogeneous Graph Benchmark (Lv et al., 2021).",
        _build_dblp,
        _resample_train_val,
    ),
    "imdb": Dataset(
        "IMDB",
        "Movies by genre, with actors and directors, from the IMDB 5000 table.",
        _build_imdb,
        _make_fixed_size_splitter(300, 300),
    ),
}
DEFAULT_GRAPH = "demo"
NAMES_VERSION = 2
"""Increment when a graph's display names change. Only cached graphs are rebuilt, not results."""
