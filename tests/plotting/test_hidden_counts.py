"""Tests that a subgraph diagram's counts of omitted neighbors match the graph that it displays."""

import re

import networkx as nx
import pytest

import heta_core as heta
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import find_node, format_node_key
from heta_core.progress import ignore_progress
from heta_core.reports.figure_view import SubgraphPanelsView
from heta_core.reports.subgraph_views import SubgraphView, WhatIfView

SUBGRAPH_LIMITS = {"neighbours": 3, "beyond": 2}


def assert_hidden_neighbor_counts(diagram, graph):
    """Assert that the displayed counts of omitted neighbors match networkx, and return them."""
    nx_graph = nx.Graph()
    for relation in graph.schema.relations:
        nx_graph.add_edges_from(
            ((relation.head, head), (relation.tail, tail))
            for head, tail in graph.edges[relation.name].pairs.T.tolist()
        )
    glyphs = {find_node(graph, glyph.key): glyph for glyph in diagram.nodes}
    nx_graph.add_nodes_from(glyphs)
    counts = [len(nx_graph[node].keys() - glyphs.keys()) for node in glyphs]
    for glyph, expected in zip(glyphs.values(), counts, strict=True):
        tooltip_counts = re.findall(r"(\d+) more neighbours", glyph.tooltip)
        assert tooltip_counts == ([str(expected)] if expected else []), glyph.key
        assert re.findall(r"\+(\d+)", glyph.tag) == tooltip_counts
    return counts


def find_most_edited_paper(replay):
    return format_node_key(
        ("paper", int(replay.edit_index.edited_edge_graph.degrees("paper").argmax()))
    )


@pytest.mark.parametrize("method", ["heta", "fgsm", "dice"])
def test_hidden_neighbor_counts_match_clean_and_attacked_graphs(toy, method):
    replay = Replay.from_run(heta.attack(toy, method, rate=0.3), ["rgcn"])
    view = SubgraphPanelsView(
        node=find_most_edited_paper(replay), layout="three", **SUBGRAPH_LIMITS
    )
    panels = dict(view.render_report(replay, ignore_progress).figures["Case study"].panels)
    clean_counts = assert_hidden_neighbor_counts(panels["Clean"], toy)
    assert assert_hidden_neighbor_counts(panels["Attacked"], replay.run.attacked) != clean_counts
    assert_hidden_neighbor_counts(panels["Difference"], replay.run.attacked)


def test_hidden_neighbor_counts_match_each_attack_in_two_attack_layout(toy):
    replay = Replay.from_run(heta.attack(toy, "ea-fgsm", rate=0.3), ["rgcn"])
    view = SubgraphPanelsView(
        node=find_most_edited_paper(replay), layout="attacks", **SUBGRAPH_LIMITS
    )
    panels = view.render_report(replay, ignore_progress).figures["Case study"].panels
    for (_, diagram), panel_replay in zip(
        panels, replay.replay_unguided_and_guided_attacks(ignore_progress), strict=True
    ):
        assert_hidden_neighbor_counts(diagram, panel_replay.run.attacked)


@pytest.mark.parametrize("method", ["heta", "fgsm"])
def test_hidden_neighbor_counts_match_graph_at_each_animation_step(toy, method):
    replay = Replay.from_run(heta.attack(toy, method, rate=0.3), ["rgcn"])
    frames = (
        SubgraphView(node=find_most_edited_paper(replay), **SUBGRAPH_LIMITS)
        .build_animation(replay)
        .frames
    )
    assert len(frames) > 2
    for frame in frames:
        assert_hidden_neighbor_counts(
            frame.diagram, replay.run.perturbation.truncate_to_step(frame.step).apply_to_graph(toy)
        )


def test_hidden_neighbor_counts_include_manual_edits(toy):
    replay = Replay.from_run(heta.attack(toy, "dice", rate=0.3), ["rgcn"])
    authors, papers = toy.edges["writes"].pairs.tolist()
    edits = [
        ("remove", "writes", f"author:{author}", f"paper:{paper}")
        for author, paper in zip(authors, papers, strict=True)
    ]
    trial = WhatIfView(
        node=f"paper:{papers[0]}", on_attack=False, edits=edits, **SUBGRAPH_LIMITS
    ).evaluate_edits(replay)
    assert_hidden_neighbor_counts(trial.report.figures["What if"], trial.edit_index.edited)
