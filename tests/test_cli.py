import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import heta_core as heta
from heta_core import cli
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.structure.edge_gradient.spec import EaFgsm
from heta_core.studies.registry import STUDIES


def test_attack_json_output_matches_python_api(run, demo_run):
    status, out, _ = run("attack demo --method heta --json")
    report = json.loads(out)
    expected = heta.evaluate(demo_run)
    assert (status, report["synthetic"], report["device"]) == (0, True, "cpu")
    assert report["runs"][0]["injected_nodes"] == 25
    assert [row["attacked_micro_f1"] for row in report["results"]] == expected[
        "attacked_micro_f1"
    ].tolist()


def test_attack_table_shows_threat_model_and_scores(run, demo_run):
    _, out, _ = run("attack demo --victims rgcn,surrogate")
    text = " ".join(out.split())
    assert "demo (synthetic)" in text
    assert "features: range; labels: true" in text
    assert "(white-box)" in text
    (row,) = heta.evaluate(demo_run, "rgcn").itertuples()
    assert f"drop: {100 * (row.clean_micro_f1 - row.attacked_micro_f1):.1f} points" in text
    assert f"{100 * heta.evaluate(demo_run, 'rgcn')['attacked_micro_f1'][0]:.1f}" in text


@pytest.mark.parametrize(
    ("mu", "parsed"), [("0,1,0.5", [0, 1, 0.5]), ("paper-tag=2", {"paper-tag": 2})]
)
def test_options_are_parsed_into_attack_settings(run, mu, parsed):
    _, out, _ = run(
        f"attack demo --rate 0.002 --rate 0.004 --mu {mu} --degree 2 --steps 1 "
        "--victims rgcn --json"
    )
    settings = [record["settings"] for record in json.loads(out)["runs"]]
    assert [(s["rate"], s["mu"], s["degree"]) for s in settings] == [
        (0.002, parsed, 2),
        (0.004, parsed, 2),
    ]


def test_runs_command_lists_saved_run(run, home):
    run("attack demo --method random-inject --victims rgcn --save [bold]mine")
    assert "[bold]mine" in run("runs")[1]


@pytest.mark.parametrize(
    ("line", "expected_status", "message"),
    [
        ("demo --beta -1", 2, "β (beta) should be greater than 0"),
        ("demo --mu 0,0,0", 2, "all zero"),
        ("demo --mu a=1,2", 2, "μ (mu)"),
        ("demo --rate 0.00001", 2, "gives no node"),
        ("demo --method random-inject --beta 2", 2, "no setting 'beta'"),
        ("demo --victims gcn", 2, "no model 'gcn'"),
        ("demo --device tpu", 2, "'tpu' is not available"),
        ("nowhere", 1, "neither a file"),
    ],
)
def test_invalid_attack_argument_prints_one_line_to_stderr(run, line, expected_status, message):
    status, out, err = run(f"attack {line} --json")
    assert (status, out) == (expected_status, "")
    (error_line,) = err.splitlines()
    assert error_line.startswith("Error: ") and message in error_line


def test_edge_attack_reports_six_victims_and_random_baseline(run):
    _, out, _ = run("attack demo --method fgsm --source GTN --relations paper-lab --json")
    report = json.loads(out)
    (record,) = report["runs"]
    assert record["added_edges"] + record["removed_edges"] == 374
    assert (record["settings"]["source"], record["settings"]["relations"]) == ("gtn", ["paper-lab"])
    assert len(report["results"]) == 6
    assert all(row["attacked_micro_f1"] < row["random_micro_f1"] for row in report["results"])


@pytest.mark.parametrize("name", STUDIES)
def test_every_study_prints_tables_and_strict_json(run, demo, toy, name):
    settings = {"victims": "rgcn,gtn"}
    first_attack_class = next(iter(getattr(STUDIES[name], "attack_classes", [None])))
    settings |= {EaFgsm: {"per_round": 200}, Heta: {"steps": 2}}.get(first_attack_class, {})
    settings |= {
        "attacks": {"methods": "heta,fga", "rates": "0.01,0.02", "rounds": 1},
        "results-table": {"methods": "heta,fgsm", "rates": 0.01, "repeats": 1, "per_round": 200},
        "left-out": {"surrogates": "rgcn,gtn", "copies": 1, "steps": 2},
        "mu": {"values": "0,1"},
        "response": {"x_values": "1,3", "y_values": "2,5"},
        "stealth": {"methods": "heta,dice", "limits": "range"},
        "defences": {"methods": "heta", "defences": "purify"},
        "audit": {"methods": "heta", "injection_rates": 0.01, "repeats": 1},
        "adaptation": {"generators": heta.save_run(heta.attack(toy, rate=0.2))},
    }.get(name, {})
    if "sources" in STUDIES[name].model_fields:
        settings |= {"sources": "rgcn,gtn"}
    options = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in settings.items())
    status, out, _ = run(f"study {name} demo {options} --json")
    report = json.loads(out, parse_constant=pytest.fail)
    expected = heta.study(demo, name, **settings)
    assert status == 0
    assert_frame_equal(pd.DataFrame(report["results"]), expected.table.infer_objects())
    assert len(report["summary"]) == len(expected.summary) > 0
    text = " ".join(run(f"study {name} demo {options}")[1].split())
    assert "demo (synthetic)" in text
    assert "GTN" in text
    assert "nan" not in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("transfer demo --method dice", "Choose from: ea-fgsm"),
        ("transfer demo --sources rgcn,gcn", "no model 'gcn'"),
        ("ablation demo --only cites", "no relation 'cites'"),
        ("ablation demo --iterations 3", "no setting 'iterations'"),
        ("samples demo --values 1,0", "Samples K"),
        ("attacks demo --methods heta,dice", "Compare one kind"),
        ("attacks demo --methods fga --beta 2", "no setting 'beta'"),
        ("attacks demo --rates 0.01,0.00001", "gives no node"),
        ("adaptation demo --origin demo", "trained on demo (synthetic) itself"),
        ("adaptation demo --generators untrained", "control"),
        ("similarity demo --repeats 0", "Repeats"),
    ],
)
def test_invalid_study_option_prints_error_and_exits_with_2(run, line, message):
    status, out, err = run(f"study {line}")
    assert (status, out) == (2, "")
    assert message in err


def test_help_does_not_import_torch_pyg_pandas_or_streamlit():
    script = (
        "import sys; from heta_core.cli import cli;"
        "import atexit; heavy = {'torch', 'torch_geometric', 'pandas', 'streamlit'};"
        "atexit.register(lambda: print(heavy & set(sys.modules)));"
        "cli(['attack', '--help'])"
    )
    out = subprocess.check_output(
        [sys.executable, "-X", "utf8", "-c", script],
        cwd=Path(cli.__file__).parents[2],
        encoding="utf-8",
    )
    assert "--beta" in out
    assert out.endswith("set()\n")
