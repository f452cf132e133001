"""Export and import of an attack result (`Run`) as one small file, without its graph."""

import tempfile
from dataclasses import replace
from os import PathLike
from pathlib import Path

from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.run import Run
from heta_core.errors import DataError
from heta_core.graph import Graph
from heta_core.graph.graph import require_graph
from heta_core.spec import get_registry_entry
from heta_core.store.entry import read_entry, write_entry

SUFFIX = "heta"
MAX_NAME_LENGTH = 200


def export_run(run: Run, path: str | PathLike[str], name: str = "") -> None:
    """Write an attack result's settings and edits to a `.heta` file.

    The file holds the graph's digest instead of the graph, so `import_run` needs the same graph.

    Args:
        run: The run to export.
        path: The output file.
        name: The name under which the app and `heta import` save the run. Default: the file name.

    Raises:
        StoreError: If the file cannot be written.
    """
    metadata = {"graph_digest": run.graph.digest, "graph_name": run.graph.title}
    metadata |= {"method": run.spec.method} | ({"name": name} if name else {})
    entry = run.to_entry()
    meta = entry.meta | metadata | {"settings": run.spec.model_dump()}
    write_entry(Path(path).expanduser(), replace(entry, meta=meta), "choose another folder")


def export_run_to_bytes(run: Run, name: str = "") -> bytes:
    """Serialize an attack result in the `.heta` format of `export_run`.

    Args:
        run: The run to export.
        name: The run's display name, if it has one.

    Returns:
        The contents of the `.heta` file.
    """
    with tempfile.TemporaryDirectory() as directory:
        export_run(run, path := Path(directory, "run"), name)
        return path.read_bytes()


def import_run(path: str | PathLike[str], graph: Graph) -> Run:
    """Read a file from `export_run`, and validate its edits against its threat model.

    Args:
        path: The `.heta` file.
        graph: The clean graph that the run was computed on.

    Returns:
        The run on `graph`.

    Raises:
        StoreError: If the file cannot be read.
        DataError: If it is not an exported run, or was exported from another graph.
        SettingError: If its attack is not registered, or its settings are invalid.
        EditError: If its edits violate the threat model.
    """
    entry = read_entry(Path(path).expanduser())
    name = Path(path).name
    meta = entry.meta
    graph = require_graph(graph)
    if "graph_digest" not in meta:
        raise DataError(f"{name} is not an exported run.")
    if meta["graph_digest"] != graph.digest:
        raise DataError(
            f"{name} was made on {meta['graph_name']}, and this {graph.title} differs from that in "
            "its nodes, edges, features, labels or split. Choose the same graph and split seed."
        )
    spec = get_registry_entry("attack", meta["method"], ATTACKS)(**meta["settings"])
    run = Run.from_entry(graph, spec, entry)
    run.threat.validate_perturbation(graph, run.perturbation)
    return run


def read_exported_name(path: Path) -> str:
    """Read the display name of the run in a file from `export_run`.

    Args:
        path: The `.heta` file.

    Returns:
        The name that was exported with the run or, without one, the file name without its suffix.

    Raises:
        StoreError: If the file cannot be read.
    """
    return str(read_entry(path.expanduser()).meta.get("name") or path.stem)[:MAX_NAME_LENGTH]
