"""Tests that captions name non-default attack settings, and that `injected_type` is forwarded."""

import pytest
from pydantic import Field

import heta_core as heta
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.structure.random_flip import RandomFlip
from heta_core.presentation.captions import describe_changed_settings
from heta_core.studies.misclassification_by_degree import MisclassificationByDegree
from heta_core.sweeps.grid import Grid
from heta_core.view_registry import VIEWS

SETTINGS = {"beta": 3, "ranking": "signed", "steps": 2}
PHRASES = ("β = 3", "edge ranking: signed", "M = 2")


def get_leaf_relation(graph):
    """Return a relation of the target type, and its other node type."""
    directed_relation = graph.schema.list_outgoing_relations(graph.schema.target)[0]
    return directed_relation.relation, directed_relation.receiver


@pytest.mark.parametrize("method", ATTACKS)
def test_default_settings_have_no_phrase(demo, method):
    assert describe_changed_settings(ATTACKS[method](), demo) == []


def test_each_changed_setting_has_one_phrase(demo):
    names = demo.schema.relation_names
    mu = [0.5] * len(names)
    spec = Heta(rate=0.05, degree=20, beta=3, mu=mu, injected_type=demo.schema.target)
    assert describe_changed_settings(spec, demo) == [
        "ρ = 5%",
        "K = 20",
        "β = 3",
        "μ: " + ", ".join(f"{name} 0.5" for name in names),
        f"injected type: {demo.schema.target}",
    ]
    assert describe_changed_settings(Heta(degree=demo.average_degree), demo) == []
    assert describe_changed_settings(ATTACKS["ea-fgsm"](source="han"), demo) == [
        "source model: HAN"
    ]


def test_plugin_settings_are_described(demo):
    class PluginAttack(RandomFlip):
        noise_scale: float = 1
        is_greedy: bool = Field(default=False, title="GPU search")
        hops: list[int] = Field(default_factory=list)
        limit: int | None = 3

    assert describe_changed_settings(PluginAttack(), demo) == []
    spec = PluginAttack(noise_scale=2, is_greedy=True, hops=[1, 2], limit=None)
    expected = ["noise scale: 2", "GPU search: yes", "hops: 1, 2", "limit: none"]
    assert describe_changed_settings(spec, demo) == expected


@pytest.mark.parametrize("name", [name for name, view in VIEWS.items() if view.subject == "run"])
def test_run_views_name_changed_settings(demo, name):
    run = heta.attack(demo, **SETTINGS)
    settings = {"victims": "rgcn"} if "victims" in VIEWS[name].model_fields else {}
    if name == "edge":
        relation = demo.schema.relations[0]
        head, tail = demo.edges[relation.name].pairs[:, 0]
        settings["edge"] = f"{relation.name},{relation.head}:{head},{relation.tail}:{tail}"
    report = heta.view(name, run, **settings)
    for text in (report.note, *map(report.get_caption, report.figure_keys + report.table_keys)):
        assert all(phrase in text for phrase in PHRASES), text


def test_saved_runs_and_commands_name_changed_settings(demo, run):
    options = " ".join(f"--{name} {value}" for name, value in SETTINGS.items())
    outputs = [
        run(f"attack demo --victims rgcn --save changed {options}")[1],
        run(f"study degree demo --victims rgcn --values 2 {options}")[1],
    ]
    (saved,) = [saved for saved in heta.saved_runs() if saved.name == "changed"]
    heta.delete_run(saved.id)
    for text in (*outputs, saved.description):
        assert all(phrase in " ".join(text.split()) for phrase in PHRASES)


@pytest.mark.parametrize("order", ["schedule", "fixed", "random"])
def test_schedule_caption_credits_beta_only_for_schedule_order(demo, order):
    note = heta.view("schedule", demo, order=order).note
    assert ("β" in note) == ("largest weight" in note) == (order == "schedule")


def test_injected_type_is_forwarded(demo, run):
    relation, node_type = get_leaf_relation(demo)
    report = heta.view("schedule", demo, injected_type=node_type)
    assert relation in report.finding
    assert f"injected type: {node_type}" in report.note
    output = run(f"attack demo --victims rgcn --steps 2 --injected-type {node_type}")[1]
    assert f"injected type: {node_type}" in " ".join(output.split())
    study = MisclassificationByDegree(injected_type=node_type)
    study.check_settings(demo)
    assert list(study.build_attack_variants(demo)) == [relation]
    types = [node_type, demo.schema.target]
    grid = Grid(graphs="demo", attacks=[{"method": "heta", "injected_type": types}])
    assert [spec.injected_type for spec in grid.expand_variants().values()] == types


def test_target_table_names_changed_settings(demo):
    run = heta.attack(demo, targets=[int(demo.split.test[0])], beta=3)
    assert "β = 3" in heta.view("scores", run, victims="rgcn").get_caption("targets")
