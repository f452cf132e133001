"""The public API of HeTa Lab: load a graph, train models, attack them and evaluate the result."""

import ast
import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any

from heta_core.defences.registry import register_built_in_defences

__version__ = "0.2.0.dev0"

# On Linux, torch then keeps large tensors in huge pages. On a large graph, page faults otherwise
# take up to half of a step.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

register_built_in_defences()

# Public name → module, from the imports in `__init__.pyi`. They are imported lazily, so that
# `heta --help` and the app's first render do not wait for torch.
_EXPORT_MODULES = {
    alias.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}
__all__ = sorted(_EXPORT_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(import_module(_EXPORT_MODULES[name]), name)
    if not isinstance(value, FunctionType):
        return value
    exported = _export_function(value)
    if name == "attack":
        from heta_core.attacks.settings_help import format_settings_help

        # Set on each access, so that it includes the attacks that were registered since.
        exported.__doc__ = f"{value.__doc__}\n{format_settings_help()}\n"
    return exported


@cache
def _export_function(function: FunctionType) -> Callable[..., Any]:
    """Give a public function a notebook's progress bar, heartbeats and one `CallScope` per call.

    Within the scope, a user's model is trained once.
    """
    from heta_core.notebook_progress import wrap_with_progress_bar
    from heta_core.progress import wrap_with_heartbeat
    from heta_core.store.scope import wrap_in_call_scope

    exported = wrap_in_call_scope(wrap_with_progress_bar(wrap_with_heartbeat(function)))
    # So that multiprocessing resolves it by its public name.
    exported.__module__ = __name__
    return exported


def __dir__() -> list[str]:
    return __all__
