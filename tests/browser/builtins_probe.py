"""Run models and attacks on the demo graph without test dependencies, and print JSON.

The two command-line arguments are JSON: the model names, and the settings of each attack by method.
"""

import json
import sys

import heta_core as heta

models, attacks = map(json.loads, sys.argv[1:])
graph = heta.load_graph("demo")
runs = {method: heta.attack(graph, method, **settings) for method, settings in attacks.items()}
scores = heta.evaluate(runs["heta"], models).set_index("victim")["clean_micro_f1"]
edit_counts = {method: len(run.perturbation) for method, run in runs.items()}
print(json.dumps({"clean_micro_f1": scores.to_dict(), "edit_counts": edit_counts}))
