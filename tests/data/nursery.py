"""Small tables of 24 plants in 4 gardens, and a summary of the graph that they give."""

import numpy as np

PLANTS = range(24)
GARDENS = range(4)


def get_habit(plant):
    return ["herb", "tree"][plant % 2]


def get_garden(plant):
    return plant // 2 % 4


def get_part(plant):
    return "train" if plant < 12 else "val" if plant < 16 else "test"


def make_table(header, template, indices=PLANTS):
    """Format a row per index from its `n`, `odd`, `third`, `habit`, `garden`, `part` and `next`."""
    rows = [
        template.format(
            n=n,
            odd=n % 2,
            third=n % 3,
            habit=get_habit(n),
            garden=get_garden(n),
            part=get_part(n),
            next=(n + 2) % 24,
        )
        for n in indices
    ]
    return "".join(f"{line}\n" for line in filter(None, [header, *rows]))


def list_part(part):
    return [plant for plant in PLANTS if get_part(plant) == part]


NURSERY = {
    "plant.csv": make_table("id,label,height", "p{n},{habit},{n}.5"),
    "garden.csv": make_table("id,area", "g{n},1{n}", GARDENS),
    "grows_in.csv": make_table("source,target", "p{n},g{garden}"),
}


def summarize_graph(graph):
    """Return the graph's counts. `split` is "drawn" if all of it was."""
    class_sizes = np.bincount(graph.labels[graph.labels >= 0]).tolist()
    split_sizes = tuple(map(len, graph.split.indices_by_subset.values()))
    return {
        "nodes": graph.node_counts,
        "edges": {name: len(edges) for name, edges in graph.edges.items()},
        "classes": dict(zip(graph.class_names, class_sizes, strict=True)),
        "features": graph.nodes[graph.schema.target].num_features,
        "split": "drawn" if "test" in graph.split.sampled_parts else split_sizes,
    }


NURSERY_SUMMARY = {
    "nodes": {"plant": 24, "garden": 4},
    "edges": {"grows_in": 24},
    "classes": {"herb": 12, "tree": 12},
    "features": 1,
    "split": "drawn",
}


def has_note(graph, *fragments):
    return any(all(fragment in note for fragment in fragments) for note in graph.notes)
