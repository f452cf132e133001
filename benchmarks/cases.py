"""Benchmark cases: each user operation as a Python call, a command line and an app page."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import heta_core as heta
from heta_core.attacks.registry import ATTACKS
from heta_core.data.writers import WRITERS
from heta_core.graph import Graph
from heta_core.models.registry import MODELS
from heta_core.studies.registry import STUDIES
from heta_core.view_registry import VIEWS
from heta_ui.state.attack_slots import SLOT_BY_FAMILY
from heta_ui.state.navigation import PAGE_TITLES

CASE_GROUPS = ("model", "attack", "study", "reader", "export", "page")
# These views need a named node or edge, or take no graph.
UNTIMED_VIEWS = ("edge", "switch-off", "attention-pair", "saved", "sweep", "paper", "paper-figures")
# The tabs that are timed in addition to each page's default tab.
TIMED_TABS = {
    "case_study": ("cases", "what-if", "embeddings"),
    "experiments": ("transfer", "papers"),
    "robustness": ("defences", "certificate", "audit"),
    "data": ("import",),
}
UNCACHED_SEED = 7


@dataclass(frozen=True)
class BenchmarkCase:
    """One operation to time, as a Python call, CLI command and app page, where each exists.

    Attributes:
        group: One of `CASE_GROUPS`.
        name: The name of the operation.
        python: The Python call.
        command: The arguments of the `heta` command.
        page: The app page's URL name and query parameters.
        prepare: Setup that runs first and is not timed.
    """

    group: str
    name: str
    python: Callable[[], object] | None = None
    command: list[str] | None = None
    page: tuple[str, dict[str, str]] | None = None
    prepare: Callable[[], object] = lambda: None


def _train_model(graph_key: str, model: str) -> None:
    heta.train(heta.load_graph(graph_key), model, seed=UNCACHED_SEED)


def _run_and_evaluate_attack(graph_key: str, method: str, victims: str) -> None:
    run = heta.attack(heta.load_graph(graph_key), method, seed=UNCACHED_SEED)
    heta.evaluate(run, victims.split(","))


def _run_named_study(graph_key: str, name: str, victims: str) -> None:
    heta.study(heta.load_graph(graph_key), name, victims=victims)


def _export_report(
    graph_key: str, name: str, method: str, output_directory: Path, settings: dict[str, Any]
) -> None:
    heta.view(name, heta.attack(heta.load_graph(graph_key), method), **settings).save(
        output_directory
    )


def _write_graph(graph: Graph, file_format: str, path: Path) -> None:
    path.write_bytes(WRITERS[file_format][1](graph))


def _format_cli_options(settings: dict[str, Any]) -> list[str]:
    return [f"--{name}={value}" for name, value in settings.items()]


def iter_benchmark_cases(
    graph_key: str, graph: Graph, victims: str, output_directory: Path
) -> Iterator[BenchmarkCase]:
    """Enumerate the user operations to time on a graph, each as a `BenchmarkCase`.

    Args:
        graph_key: The name or key under which `graph` can be loaded.
        graph: The graph.
        victims: Comma-separated names of the victim models.
        output_directory: The directory for exported files.

    Yields:
        One case per model, attack, study (experiment), file reader, export and app page.
    """
    query = {"graph": graph_key, "victims": victims}
    victims_option = f"--victims={victims}"
    for name in MODELS:
        command = ["export", "clean-scores", graph_key, f"--victims={name}", "--formats=csv"]
        command += [f"--victim-seed={UNCACHED_SEED}", f"--out={output_directory}"]
        page = "data", query | {"victims": name, "victim_seed": str(UNCACHED_SEED)}
        yield BenchmarkCase("model", name, partial(_train_model, graph_key, name), command, page)
    for name, attack_class in ATTACKS.items():
        command = [
            "attack",
            graph_key,
            f"--method={name}",
            f"--seed={UNCACHED_SEED}",
            victims_option,
        ]
        slot = SLOT_BY_FAMILY[attack_class.threat_model_class.family]
        settings_json = json.dumps({"method": name, "seed": UNCACHED_SEED})
        page = "explorer", query | {slot: settings_json, "latest": slot}
        yield BenchmarkCase(
            "attack",
            name,
            partial(_run_and_evaluate_attack, graph_key, name, victims),
            command,
            page,
        )
    for name in STUDIES:
        yield BenchmarkCase(
            "study",
            name,
            partial(_run_named_study, graph_key, name, victims),
            ["study", name, graph_key, victims_option],
        )
    for name, (suffix, _) in WRITERS.items():
        path = output_directory / f"{name}.{suffix}"
        read = partial(_read_graph, path)
        write = partial(_write_graph, graph, name, path)
        yield BenchmarkCase("reader", name, read, ["add", str(path), "--check"], prepare=write)
    exports: list[tuple[str, str, dict[str, Any]]]
    exports = [(name, name, {}) for name in VIEWS if name not in (*UNTIMED_VIEWS, "data")]
    exports += [
        (f"data-{file_format}", "data", {"layout": file_format})
        for file_format in ("run", *WRITERS)
    ]
    for label, name, settings in exports:
        settings |= {"victims": victims} if "victims" in VIEWS[name].model_fields else {}
        method = "random-flip" if name == "flips" else "heta"
        command = [
            "export",
            name,
            graph_key,
            f"--out={output_directory}",
            *_format_cli_options(settings),
        ]
        if VIEWS[name].subject == "run":
            command.append(f"--method={method}")
        yield BenchmarkCase(
            "export",
            label,
            partial(_export_report, graph_key, name, method, output_directory, settings),
            command,
        )
    for name, title in PAGE_TITLES.items():
        yield BenchmarkCase("page", title, page=(name, query | {"run": "{}"}))
        for tab in TIMED_TABS.get(name, ()):
            tab_query = query | {"run": "{}", "view": json.dumps({"tab": tab})}
            yield BenchmarkCase("page", f"{title}: {tab}", page=(name, tab_query))


def _read_graph(path: Path) -> None:
    heta.load_graph(path)
