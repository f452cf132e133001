"""Tests that subgraph diagrams show the correct layout, edits, predictions and edge widths."""

import pytest

import heta_core as heta
from heta_core.explain.node_selection import select_default_node
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import format_node_key
from heta_core.plotting import palette
from heta_core.reports.subgraph_views import SubgraphView
from tests.graphs import make_random_schema_graph


def build_subgraph_diagram(replay, **settings):
    return (
        SubgraphView(neighbours=30, **settings)
        .render_report(replay, lambda *_: None)
        .figures["Subgraph"]
    )


def test_diagram_modes_share_layout_and_clean_mode_omits_injected_nodes(demo_replay):
    clean, attacked, difference = (
        build_subgraph_diagram(demo_replay, show=show)
        for show in ("clean", "attacked", "difference")
    )
    layouts = [
        {(node.key, node.x, node.y, node.shape) for node in diagram.nodes}
        for diagram in (clean, attacked, difference)
    ]
    assert layouts[0] < layouts[1] == layouts[2]
    assert "star" in {entry[3] for entry in layouts[1]} - {entry[3] for entry in layouts[0]}
    assert {(bool(edge.dashes), edge.colour) for edge in attacked.edges} == {
        (False, palette.NEUTRAL),
        (True, palette.ATTACK),
    }
    assert not any(edge.dashes for edge in clean.edges)
    assert [
        diagram.nodes[0].fill == diagram.nodes[0].border_color for diagram in (clean, attacked)
    ] == [
        True,
        False,
    ]
    # The letter and the heading state the same classes without color.
    true_line, predicted_line = attacked.heading
    assert attacked.nodes[0].inner_label == true_line.name[0] != predicted_line.name[0]
    assert [line.name for line in clean.heading] == [true_line.name] * 2


@pytest.mark.parametrize(
    ("seed", "method"), [(0, "pgd"), (0, "fgsm"), (11, "dice"), (0, "dice"), (3, "random-inject")]
)
def test_animation_frames_match_center_degree_and_probabilities(toy, seed, method):
    graph = toy if method in ("pgd", "fgsm") else make_random_schema_graph(seed)
    replay = Replay.from_run(heta.attack(graph, method, rate=0.2), ["rgcn"])
    center = select_default_node(replay, "rgcn")
    center_key = format_node_key(center)
    num_edits = replay.edit_index.edited_edge_graph.degrees(center[0])[center[1]]

    def count_center_endpoints(edges):
        return sum([edge.source_key, edge.destination_key].count(center_key) for edge in edges)

    for frame in SubgraphView(neighbours=30).build_animation(replay).frames:
        assert (
            count_center_endpoints(frame.diagram.edges)
            == replay.run.after(frame.step).degrees(center[0])[center[1]]
        )
        expected = replay.models["rgcn"].predict(replay.run.after(frame.step))[center[1]]
        assert frame.predictions[0].probabilities == pytest.approx(expected, abs=1e-3)
    assert (
        count_center_endpoints(
            edge for edge in build_subgraph_diagram(replay, show="difference").edges if edge.dashes
        )
        == num_edits
    )


def test_edge_widths_and_labels_match_victim_attention(demo_replay, demo):
    diagram = build_subgraph_diagram(demo_replay, show="clean", victim="hgt", numbers=True)
    attention = heta.edge_attention("hgt", demo)
    width_by_attention = {}
    for edge in filter(lambda edge: edge.label, diagram.edges):
        endpoints = [int(key.split(":")[1]) for key in (edge.source_key, edge.destination_key)]
        value = attention[edge.relation][
            demo.edges[edge.relation].pairs.T.tolist().index(endpoints)
        ]
        assert float(edge.label.replace("−", "-")) == pytest.approx(value, rel=0.05, abs=1e-3)
        width_by_attention[value] = edge.width
    widths = [width_by_attention[value] for value in sorted(width_by_attention, reverse=True)]
    assert widths == sorted(widths) and widths[0] < widths[-1]
