"""Tests of the case-study figure: its nodes, numbers, geometry, edits and panels."""

import re
from dataclasses import replace
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import heta_core as heta
from heta_core.errors import SettingError
from heta_core.explain.node_selection import select_nodes
from heta_core.explain.replay import Replay
from heta_core.graph import EdgeSet
from heta_core.graph.identifiers import find_node, format_node_key
from heta_core.plotting.export.style import PRESETS, FigureStyle
from heta_core.plotting.figure_specs import Bars, Diagram, Heatmap, Lines, Panels, list_key_nodes
from heta_core.plotting.node_layout import compute_node_positions
from heta_core.progress import ignore_progress
from heta_core.reports.figure_view import SubgraphPanelsView
from tests.plotting.geometry import find_figure_violations
from tests.plotting.pdf import extract_pdf_text, find_pdf_violations
from tests.plotting.test_hidden_counts import assert_hidden_neighbor_counts

LAYOUTS = ("two", "three", "victims", "attacks")


def build_report(replay, **settings):
    return SubgraphPanelsView(**settings).render_report(replay, ignore_progress)


def build_diagrams(replay, **settings):
    return [panel for _, panel in build_report(replay, **settings).figures["Case study"].panels]


def get_positions(diagram):
    return {node.key: (node.x, node.y) for node in diagram.nodes}


def sample_misclassified_nodes(replay, count):
    nodes = select_nodes(replay, "flipped", "rgcn")
    indices = np.random.default_rng(0).permutation(len(nodes))[:count]
    return [format_node_key(nodes[index]) for index in indices]


def assert_panel_matches_graph(diagram, graph, model):
    """Compare the heading, tags and edges with the model's output and the graph's edge lists."""
    assert_hidden_neighbor_counts(diagram, graph)
    probabilities = model.predict(graph)
    index = find_node(graph, diagram.nodes[0].key)[1]
    labels = graph.labels[index], probabilities[index].argmax()
    for line, label in zip(diagram.heading, labels, strict=True):
        assert line.name == graph.class_names[label]
        percent = int(re.findall(r"(\d+)%", line.value)[-1])
        assert percent == pytest.approx(100 * probabilities[index, label], abs=0.501)
    assert ("✓" in diagram.heading[1].value) == (labels[0] == labels[1])
    keys = {node.key for node in diagram.nodes}
    expected_edges = {
        (relation.name, f"{relation.head}:{head}", f"{relation.tail}:{tail}")
        for relation in graph.schema.relations
        for head, tail in graph.edges[relation.name].pairs.T.tolist()
        if f"{relation.head}:{head}" in keys and f"{relation.tail}:{tail}" in keys
    }
    assert expected_edges == {
        (edge.relation, edge.source_key, edge.destination_key)
        for edge in diagram.edges
        if "Removed" not in edge.tooltip
    }
    assert nx.is_connected(nx.Graph((e.source_key, e.destination_key) for e in diagram.edges))
    assert {key for e in diagram.edges for key in (e.source_key, e.destination_key)} == keys


@pytest.fixture(params=["demo_replay", "flip_replay"])
def replay(request):
    return request.getfixturevalue(request.param)


def test_every_count_and_probability_matches_its_panels_graph(replay):
    run, models = replay.run, replay.models
    for node in sample_misclassified_nodes(replay, 3):
        panels = ["clean", "attacked", "difference", "attacked:han"]
        graphs = [run.graph, *[run.attacked] * 3]
        victims = ["rgcn", "rgcn", "rgcn", "han"]
        diagrams = build_diagrams(replay, node=node, panels=panels)
        for diagram, graph, victim in zip(diagrams, graphs, victims, strict=True):
            assert_panel_matches_graph(diagram, graph, models[victim])
        for first, second in combinations(diagrams, 2):
            shared_keys = get_positions(first).keys() & get_positions(second).keys()
            placements = [
                {(n.key, n.x, n.y, n.symbol) for n in diagram.nodes if n.key in shared_keys}
                for diagram in (first, second)
            ]
            assert placements[0] == placements[1]


def test_two_attack_layout_shows_each_attacks_own_prediction(flip_replay, demo):
    diagrams = build_diagrams(flip_replay, layout="attacks")
    for diagram, method in zip(diagrams, ("fgsm", "ea-fgsm"), strict=True):
        attacked = heta.attack(demo, method).attacked
        assert_panel_matches_graph(diagram, attacked, flip_replay.models["rgcn"])


def test_reverting_edits_named_in_caption_restores_prediction(replay):
    run, checked_count = replay.run, 0
    for key in sample_misclassified_nodes(replay, 6):
        report = build_report(replay, node=key)
        match = re.search(r"(?:Removing|Reverting) (\D+?) restores", report.note)
        if not match:
            continue
        diagram = report.figures["Case study"].panels[1][1]
        symbols = {node.key: node.symbol for node in diagram.nodes}
        named_edits = [set(name.split("–")) for name in re.split(", | and ", match[1])]
        edges = {}
        for relation in run.graph.schema.relations:
            clean, attacked = (
                set(map(tuple, graph.edges[relation.name].pairs.T.tolist()))
                for graph in (run.graph, run.attacked)
            )
            for head, tail in clean ^ attacked:
                ends = {
                    symbols.get(f"{relation.head}:{head}"),
                    symbols.get(f"{relation.tail}:{tail}"),
                }
                if any(edit <= ends for edit in named_edits):
                    attacked ^= {(head, tail)}
            edges[relation.name] = EdgeSet(
                np.unique(EdgeSet.encode_keys(*np.array(list(attacked)).T))
            )
        index = find_node(run.graph, key)[1]
        probabilities = replay.models["rgcn"].predict(replace(run.attacked, edges=edges))
        assert probabilities[index].argmax() == run.graph.labels[index]
        assert len(diagram.nodes) <= 12
        checked_count += 1
    assert checked_count >= 3


@pytest.mark.parametrize("layout", LAYOUTS)
def test_figure_has_no_geometric_violation(replay, layout):
    node = sample_misclassified_nodes(replay, len(LAYOUTS))[LAYOUTS.index(layout)]
    report = build_report(replay, node=node, layout=layout, numbers=layout == "attacks")
    for index, preset in enumerate(PRESETS):
        mpl_figure = report.to_matplotlib(preset=preset, font=("sans", "serif")[index % 2])
        figure = report.figures["Case study"]
        assert find_figure_violations(figure, mpl_figure, preset == "slide") == [], preset


def test_long_names_in_six_panels_fit_one_column(demo_replay):
    report = build_report(demo_replay, panels=["attacked"] * 6)
    figure = report.figures["Case study"]
    renamed_labels = {
        node.label: f"{node.label} and a subtitle that continues " * 4
        for node in list_key_nodes(figure)
    }
    mpl_figure = report.to_matplotlib(rename=renamed_labels)
    assert find_figure_violations(figure, mpl_figure) == []


def test_geometric_check_reports_overlap_and_missing_text(demo_replay):
    report = build_report(demo_replay)
    mpl_figure = report.to_matplotlib()
    axes = mpl_figure.axes[0]
    axes.text(*axes.lines[0].get_xydata().mean(0), "stray", ha="center", va="center")
    for text in mpl_figure.texts:
        text.set_text(text.get_text()[:5])
    message = " ".join(find_figure_violations(report.figures["Case study"], mpl_figure))
    assert all(part in message for part in ("'stray' overlaps an edge", "key cuts", "is missing"))


@given(st.lists(st.integers(0, 100), min_size=1, max_size=10))
def test_tree_layout_keeps_nodes_apart_and_in_bounds(parent_choices):
    edges = tuple((choice % child, child) for child, choice in enumerate(parent_choices, 1))
    positions = np.array(compute_node_positions(len(edges) + 1, edges, False))
    assert abs(positions).max() <= 1
    assert min(np.linalg.norm(first - second) for first, second in combinations(positions, 2)) > 0.4


def test_edits_apply_to_every_panel_and_move_no_other_node(demo_replay, demo):
    _, original = build_diagrams(demo_replay)
    center, *_, moved, hidden = (node.key for node in original.nodes)
    added = next(
        f"paper:{index}" for index in range(9) if f"paper:{index}" not in get_positions(original)
    )
    diagrams = build_diagrams(
        demo_replay, add=[added], hide=[hidden], positions={moved: [0.25, -1]}
    )
    for diagram, graph in zip(diagrams, (demo, demo_replay.run.attacked), strict=True):
        assert_panel_matches_graph(diagram, graph, demo_replay.models["rgcn"])
        assert get_positions(diagram)[moved] == (0.25, -1)
        assert hidden not in get_positions(diagram)
    expected = get_positions(original) | {moved: (0.25, -1)}
    del expected[hidden]
    assert expected.items() < get_positions(diagrams[1]).items()
    assert added in get_positions(diagrams[1])
    with pytest.raises(SettingError, match="hide contains the center"):
        build_report(demo_replay, hide=[center])


def test_rename_changes_center_and_class_in_every_panel(demo_replay):
    report = build_report(demo_replay, layout="three")
    center = list_key_nodes(report.figures["Case study"])[0]
    style = FigureStyle(latex=True, rename={center.label: "Mine", center.category: "Renamed"})
    text = extract_pdf_text(report.render_file("panels", "pdf", style))
    assert center.label not in text and center.category not in text
    assert text.count("Mine") == 1 and text.count("True: Renamed") == 3


def test_chart_panels_are_lettered_and_match_their_views(demo_replay, demo_run):
    names = ["attacked", "scores", "relation-drop", "attention", "response:beta", "steps"]
    report = build_report(demo_replay, panels=names)
    figure = report.get_content("panels", Panels)
    panels = [panel for _, panel in figure.panels]
    assert list(map(type, panels)) == [Diagram, Bars, Bars, Heatmap, Lines, Lines]
    scores = heta.evaluate(demo_run)
    drops = 100 * (scores["clean_micro_f1"] - scores["attacked_micro_f1"])
    response_drops = [series.y[series.x.index("1.8")] for series in panels[4].series]
    assert response_drops == pytest.approx(list(drops))
    content = report.render_file("panels", "pdf", FigureStyle(preset="wide", font="serif"))
    assert find_pdf_violations(content, 7) == []
    # The two line charts share a legend.
    assert all(part in extract_pdf_text(content) for part in ("(c) Relation drop", "(e, f)"))
    assert b"STIXGeneral" in content
    plotly_figure = report.to_plotly()
    assert {trace.type for trace in plotly_figure.data} == {"scatter", "bar", "heatmap"}
    assert "Predicted: " in plotly_figure.layout.annotations[0].text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"panels": "clean,chart"}, "no panel 'chart'"),
        ({"panels": "scores:han"}, "takes no argument"),
        ({"panels": "attacked:gtn"}, "no victim 'gtn'"),
        ({"panels": "guided"}, "needs FGSM"),
        ({"panels": "response:features"}, "no numeric setting"),
        ({"positions": {"paper:0": [2, 0]}}, "Positions"),
        ({"add": "paper:999999"}, "no node paper:999999"),
    ],
)
def test_invalid_setting_is_rejected(demo_replay, settings, message):
    with pytest.raises(SettingError, match=message):
        build_report(demo_replay, **settings)


@pytest.mark.parametrize("category", ["injected", "other type"])
def test_center_without_prediction_has_figure_without_heading(demo_replay, category):
    node = (
        select_nodes(demo_replay, "injected", "rgcn")[0] if category == "injected" else ("lab", 0)
    )
    report = build_report(demo_replay, node=format_node_key(node))
    assert [panel.heading for _, panel in report.figures["Case study"].panels] == [[], []]
    assert find_pdf_violations(report.render_file("panels", "pdf", FigureStyle()), 3.33) == []


def test_latex_style_moves_caption_from_picture_to_figure_block(toy, tmp_path):
    replay = Replay.from_run(heta.attack(toy, "dice", rate=0.3), ["rgcn"])
    for expected_stem, caption in (("", "50% & more"), ("-2", "Another caption")):
        pdf_path, tex_path = build_report(replay).save(
            tmp_path, part="panels", formats="pdf,tex", latex=True, caption=caption
        )
        assert tex_path.name == f"panels-case-study{expected_stem}.tex"
        assert f"{{{pdf_path.name}}}" in tex_path.read_text()
        assert not re.search("Case study|more|caption", extract_pdf_text(pdf_path.read_bytes()))
    assert r"\caption{50\% \& more}" in (tmp_path / "panels-case-study.tex").read_text()
