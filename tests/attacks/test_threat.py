import numpy as np
import pytest
from scipy import sparse

from heta_core.attacks.injection.base import InjectionAttack
from heta_core.attacks.injection.feature_constraints import FeatureConstraint
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.structure.base import FlipAttack
from heta_core.attacks.threat_model import FlipThreatModel, InjectionThreatModel
from heta_core.errors import EditError
from heta_core.graph import AddEdges, InjectNodes, Perturbation, RemoveEdges

THREAT = InjectionThreatModel(nodes=2, degree=2, features="range", labels="true")
PAPER = InjectNodes(1, "paper", 1, np.ones((1, 12)))
VENUE = InjectNodes(1, "venue", 1)


def test_injection_within_budget_is_accepted_and_excess_edge_is_rejected(toy):
    edits = (
        PAPER,
        VENUE,
        AddEdges(1, "appears", [[30, 0, 1], [0, 4, 4]]),
        AddEdges(2, "cites", [[3], [30]]),
    )
    THREAT.validate_perturbation(toy, Perturbation(edits))
    with pytest.raises(EditError, match="has 3 edges; the limit is 2"):
        THREAT.validate_perturbation(
            toy, Perturbation((*edits, AddEdges(2, "writes", [[0], [30]])))
        )


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ([PAPER, VENUE, VENUE], "exceed the budget of 2"),
        ([PAPER, VENUE, AddEdges(1, "appears", [[30], [4]])], "to an original one"),
        ([PAPER, AddEdges(1, "cites", [[30], [30]])], "to an original one"),
        ([AddEdges(1, "cites", [[0], [0]])], "to an original one"),
        ([PAPER, AddEdges(1, "appears", [[0], [30]])], "does not exist"),
        ([RemoveEdges(1, "cites", [[0], [1]])], "may not remove"),
        ([InjectNodes(1, "paper", 1, np.full((1, 12), 1.001))], "range constraint"),
        ([InjectNodes(1, "venue", 1, np.ones((1, 4)))], "no features"),
    ],
)
def test_injection_threat_model_rejects_invalid_edits(toy, edits, message):
    with pytest.raises(EditError, match=message):
        THREAT.validate_perturbation(toy, Perturbation(tuple(edits)))


def test_flip_threat_model_rejects_invalid_edits(toy):
    threat = FlipThreatModel(flips=2, relations=("cites", "appears"), labels="true")
    cites, writes = (toy.edges[name].pairs for name in ("cites", "writes"))
    existing_edges = set(map(tuple, cites.T.tolist()))
    non_edges = [
        (i, j) for i in range(30) for j in range(i) if not {(i, j), (j, i)} & existing_edges
    ]
    one_way = next((i, j) for i, j in sorted(existing_edges) if (j, i) not in existing_edges)
    self_loop = next((i, i) for i in range(30) if (i, i) not in existing_edges)

    def make_citation_addition_edit(*pairs):
        return AddEdges(2, "cites", np.array(pairs).T)

    threat.validate_perturbation(
        toy,
        Perturbation(
            (RemoveEdges(1, "cites", cites[:, :1]), make_citation_addition_edit(non_edges[0]))
        ),
    )
    for edits, message in (
        ([make_citation_addition_edit(*non_edges[:3])], "exceed the budget of 2"),
        ([VENUE], "may not inject"),
        ([RemoveEdges(1, "writes", writes[:, :1])], "not let writes edges change"),
        (
            [RemoveEdges(1, "cites", cites[:, :1]), make_citation_addition_edit(cites[:, 0])],
            "more than once",
        ),
        (
            [make_citation_addition_edit(non_edges[0], non_edges[0][::-1])],
            "reverse of another edge",
        ),
        (
            [make_citation_addition_edit(one_way[::-1])],
            rf"\({one_way[1]}, {one_way[0]}\) is the reverse",
        ),
        ([make_citation_addition_edit(self_loop)], f"is a self-loop on node {self_loop[0]}"),
    ):
        with pytest.raises(EditError, match=message):
            threat.validate_perturbation(toy, Perturbation(tuple(edits)))


@pytest.mark.parametrize("base_class", [FlipAttack, InjectionAttack])
def test_attack_family_attributes_match_base_class_and_registry(base_class, toy):
    threat_model_class = base_class.threat_model_class
    assert set(threat_model_class.setting_names) == set(base_class.model_fields)
    assert threat_model_class.limits_features == ("features" in base_class.model_fields)
    baseline = ATTACKS[threat_model_class.random_baseline_method](rate=0.1)
    assert type(baseline.threat(toy)) is threat_model_class
    for method in threat_model_class.white_box_methods:
        assert isinstance(ATTACKS[method]().make_white_box_spec("rgcn", 0), base_class)


def test_threat_models_count_flips_or_injected_nodes_and_edges():
    addition = AddEdges(1, "cites", [[0, 1, 2], [3, 4, 5]])
    flips = Perturbation((addition, RemoveEdges(1, "cites", [[6], [7]])))
    assert FlipThreatModel.count_edits(flips) == {"added_edges": 3, "removed_edges": 1}
    assert FlipThreatModel.count_used_budget(flips) == {"flips": 4}
    injection = Perturbation((PAPER, VENUE, addition))
    assert THREAT.count_edits(injection) == {"injected_nodes": 2, "injected_edges": 3}
    assert THREAT.count_used_budget(injection) == {"injected_nodes": 2}


# Columns: a positive count, two binary values and a float. The "realistic" constraint allows 3
# non-zeros and an L2 norm of 3.2.
REAL_FEATURES = sparse.csr_array(
    np.array([[1, 1, 0, -0.5], [3, 0, 1, 0.5], [2, 0, 0, 3.0]] + [[3, 1, 0, 0.5]] * 40)
)


@pytest.mark.parametrize(
    ("row", "allowed_by"),
    [
        ([2, 1, 0, 0.25], {"unbounded", "range", "realistic"}),
        ([2, 0.5, 0, 0], {"unbounded", "range"}),
        ([1, 1, 1, 0.1], {"unbounded", "range"}),
        ([3, 0, 0, 3], {"unbounded", "range"}),
        ([0, 1, 0, 0], {"unbounded"}),
        ([1, 0, 0, -0.6], {"unbounded"}),
        ([400, 0, 0, 0], {"unbounded"}),
        ([1, 0, 0, np.nan], set()),
        ([1, 0, 0, np.inf], set()),
    ],
)
def test_feature_constraints_accept_only_feasible_rows(row, allowed_by):
    rows = sparse.csr_array(np.array([row], dtype=np.float32))
    names = ("unbounded", "range", "realistic")
    assert {
        name
        for name in names
        if FeatureConstraint.from_features(name, REAL_FEATURES).compute_feasible_mask(rows)[0]
    } == allowed_by
