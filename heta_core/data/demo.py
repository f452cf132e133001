"""Generation of the synthetic demo graph: papers labeled with one of three research fields.

Homophily is high for labs, moderate for journals and low for tags, so the three relations differ in
importance. Label noise puts an upper bound on the score of any model.
"""

from itertools import product

import numpy as np
from scipy import sparse

from heta_core.data.splits import sample_default_split
from heta_core.digests import make_rng
from heta_core.graph import EdgeSet, Graph, NodeSet, Relation, Schema

FIELD_WORDS = {
    "Astronomy": "comets quasars pulsars galaxies nebulae exoplanets asteroids supernovae moons "
    "sunspots meteors auroras eclipses orbits starlight telescopes redshift parallax dust rings",
    "Biology": "enzymes genomes neurons proteins corals beetles ferns fungi microbes pollen "
    "antibodies embryos algae spores larvae hormones mosses plankton seeds cells",
    "Geology": "glaciers volcanoes faults minerals basalt aquifers sediments crystals magma "
    "canyons geysers dunes quartz granite earthquakes caves deltas ores clay lava",
}
GENERIC_WORDS = (
    "survey model theory method data sample trend pattern scale error signal growth origin "
    "structure cycle limit history motion change measure estimate record survival decay "
    "formation balance variation spread density colour heat age shape size depth light flow "
    "pressure chemistry timing"
)
TITLE_PREFIXES = (
    "Mapping Dating Modelling Counting Tracing Imaging Sampling Comparing Rethinking Sorting"
)
LOCATION_NAMES = (
    "Harbour Ridge Meadow Summit Valley Lakeside Island Forest Prairie Coastal Northern Southern "
    "Eastern Western Central Highland Riverside Desert Polar Tropical"
)
JOURNAL_SUFFIXES = ("Letters", "Review", "Bulletin")

NUM_PAPERS = 1500
NUM_LABS = 480
NUM_TAGS = 480
LABEL_NOISE_RATE = 0.07
# Per node type: edges per paper, and the probability that an edge is forced into the paper's field.
EDGE_PARAMETERS = {"lab": (2, 0.82), "journal": (1, 0.72), "tag": (2, 0.1)}


def _sample_edges(
    rng: np.random.Generator,
    fields: np.ndarray,
    num_tail_nodes: int,
    edges_per_paper: int,
    homophily: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Sample (paper, tail node) index pairs. Tail node i belongs to research field i mod 3.

    With probability `homophily` the tail node is from the paper's field, else a random field.
    """
    num_fields = len(FIELD_WORDS)
    papers = np.repeat(np.arange(len(fields)), edges_per_paper)
    is_same_field = rng.random(len(papers)) < homophily
    field = np.where(is_same_field, fields[papers], rng.integers(num_fields, size=len(papers)))
    # The exponent skews the distribution toward low indices, which creates hubs.
    rank = (rng.random(len(papers)) ** 1.5 * (num_tail_nodes // num_fields)).astype(np.int64)
    return papers, rank * num_fields + field


def _build_paper_incidence(
    pairs: tuple[np.ndarray, np.ndarray], num_columns: int
) -> sparse.csr_array:
    return sparse.csr_array(
        (np.ones(len(pairs[0]), dtype=bool), pairs), shape=(NUM_PAPERS, num_columns)
    )


def generate_demo() -> Graph:
    """Generate the synthetic demo graph from a fixed seed.

    Returns:
        A graph of papers, labs, journals and tags, with papers as the target type.
    """
    rng = make_rng("demo", 0)
    num_fields = len(FIELD_WORDS)
    labels = rng.integers(num_fields, size=NUM_PAPERS)
    is_mislabeled = rng.random(NUM_PAPERS) < LABEL_NOISE_RATE
    fields = np.where(
        is_mislabeled, (labels + rng.integers(1, num_fields, NUM_PAPERS)) % num_fields, labels
    )

    words_by_field = [words.split() for words in FIELD_WORDS.values()]
    field_words = [word for row in zip(*words_by_field, strict=True) for word in row]
    generic_words = GENERIC_WORDS.split()
    locations = LOCATION_NAMES.split()
    vocabulary = (*field_words, *generic_words)
    words = sparse.hstack(
        [
            _build_paper_incidence(
                _sample_edges(rng, fields, len(field_words), 5, 0.45), len(field_words)
            ),
            _build_paper_incidence(
                _sample_edges(rng, fields, len(generic_words), 6, 0.0), len(generic_words)
            ),
        ],
        format="csr",
    )
    titles = tuple(
        f"{rng.choice(TITLE_PREFIXES.split())} {rng.choice(words_by_field[field])}: "
        f"{rng.choice(generic_words)}"
        for field in fields
    )
    names = {
        "lab": [
            f"{locations[n % len(locations)]} Lab {n // len(locations) + 1}"
            for n in range(NUM_LABS)
        ],
        "journal": [
            f"{location} {suffix}" for location, suffix in product(locations, JOURNAL_SUFFIXES)
        ],
        "tag": [
            f"{word}-{n}"
            for n, word in product(range(1, NUM_TAGS // len(generic_words) + 1), generic_words)
        ],
    }

    nodes = {"paper": NodeSet(NUM_PAPERS, words, titles, vocabulary)}
    edges = {}
    for node_type, (edges_per_paper, homophily) in EDGE_PARAMETERS.items():
        count = len(names[node_type])
        pairs = _sample_edges(rng, fields, count, edges_per_paper, homophily)
        edges[f"paper-{node_type}"] = EdgeSet.from_endpoints(*pairs)
        if node_type == "tag":
            nodes[node_type] = NodeSet(count, names=tuple(names[node_type]))
            continue
        # A lab or journal is described by the words of at least a quarter of its papers.
        links = _build_paper_incidence(pairs, count).T.astype(np.float32)
        usage = (links @ words).toarray() / np.maximum(links.sum(axis=1), 1)[:, None]
        nodes[node_type] = NodeSet(count, usage >= 0.25, tuple(names[node_type]), vocabulary)

    relations = tuple(
        Relation(f"paper-{node_type}", "paper", node_type) for node_type in EDGE_PARAMETERS
    )
    schema = Schema(tuple(nodes), relations, "paper")
    split = sample_default_split(labels, 0)
    return Graph("demo", schema, nodes, edges, labels, tuple(FIELD_WORDS), split, synthetic=True)
