"""An entry point that registers a minimal paper reproduction for tests, and runs the `heta` CLI."""

from heta_core.cli import main
from heta_core.reproduction.claims import Claim, compute_drops_by_seed
from heta_core.reproduction.paper import Experiment, Paper
from heta_core.reproduction.registry import PAPERS
from heta_core.studies.attack_comparison import AttackComparison
from heta_core.studies.paired_tests import check_mean_greater
from heta_core.studies.sensitivity import BetaSensitivity

FAST_SETTINGS = {"victims": "rgcn", "steps": 3}
PAPERS["tiny"] = Paper(
    "tiny",
    "Tiny",
    "A test",
    (
        Experiment(
            "both",
            "Both",
            AttackComparison,
            ("demo",),
            2,
            FAST_SETTINGS | {"methods": "heta,random-inject"},
        ),
        Experiment("beta", "β", BetaSensitivity, ("demo",), 2, FAST_SETTINGS | {"values": [1, 9]}),
    ),
    (
        Claim(
            "Chance is stronger than HeTa.",
            "Nowhere",
            "It beats it.",
            ("both",),
            lambda table: [
                check_mean_greater(
                    "demo",
                    compute_drops_by_seed(table, attack="random-inject"),
                    compute_drops_by_seed(table, attack="heta"),
                )
            ],
        ),
    ),
    (),
    lambda tables: [],
)
main()
