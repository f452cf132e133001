import pytest

import heta_core as heta
from heta_core.data.acm_names import decode_name, extract_paper_titles

CORPUS = "'Notes  Filler text. Mining is hard. Errors are rare for Markov chains in Bayesian use. '"


@pytest.mark.parametrize(
    ("raw_name", "expected"),
    [
        ("'Harnessing Partial Packets  Current protocols fail. '", "Harnessing Partial Packets"),
        ("'Criteria for clustering We propose a test. '", "Criteria for clustering"),
        ("'Hidden Markov models Mining them is hard. '", "Hidden Markov models"),
        ("'Fast hidden Markov models Errors abound. '", "Fast hidden Markov models"),
        ("'Inspector joins The idea of  Inspector Joins  is new. '", "Inspector joins"),
        ("'On  k -anonymity In recent years. '", "On k -anonymity"),
        ("'A system for querying XML XML is common. '", "A system for querying XML"),
        ("'Rows vs. columns: which wins? There is no answer. '", "Rows vs. columns: which wins?"),
        ("'DB2&#174; paths  Several systems. '", "DB2® paths"),
        ("'  We study the  capacity  of networks. '", "We study the capacity of networks…"),
    ],
)
def test_title_ends_before_abstract(raw_name, expected):
    assert extract_paper_titles([raw_name, CORPUS])[0] == expected


def test_name_without_title_is_truncated_and_marked():
    (name,) = extract_paper_titles([f"' {'words, ' * 40}'"])
    assert len(name) <= 90
    assert name.endswith("words…")


def test_character_references_are_decoded():
    assert decode_name("Ricard  Gavald&#224;") == "Ricard Gavaldà"


def test_acm_names_are_titles_and_decoded(datasets):
    graph = heta.load_graph("acm")
    assert graph.get_node_name("paper", 2971) == "An objective evaluation criterion for clustering"
    assert graph.get_node_name("paper", 312) == "Broadcast capacity in multihop wireless networks"
    assert "Ricard Gavaldà" in graph.nodes["author"].names
    # The digest under which 0.1.0 exported its runs.
    assert graph.digest == "e987593e45c855d591795e7a135c8724"
