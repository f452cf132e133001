"""Hashing of the globals reachable from user code, to compare the state of two processes."""

import sys
import sysconfig
from collections.abc import Mapping
from functools import partial
from pathlib import Path, PurePath
from types import FunctionType, MethodType, ModuleType, SimpleNamespace

import numpy as np
import torch

from heta_core.digests import compute_digest

MAX_DEPTH = 12
LIBRARY_DIRECTORIES = (
    Path(__file__).parents[1],
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
)


def digest_reachable_state(code: object) -> str:
    """Hash the values that are reachable from a user-defined class or function.

    These are its closure, defaults and attributes, the globals of its module, and those of the
    modules that this imports, other than installed libraries.

    Args:
        code: A class or a function.

    Returns:
        A digest that is equal in two processes whose reachable values are equal.
    """
    defining_module = getattr(code, "__module__", None)
    visited = {}

    def is_user_module(name: object) -> bool:
        file = getattr(sys.modules.get(str(name)), "__file__", None)
        is_library = not file or any(map(Path(file).is_relative_to, LIBRARY_DIRECTORIES))
        return name == defining_module or not is_library

    def serialize_value(value: object, depth: int) -> object:
        if value is None or isinstance(value, int | float | str | bytes | PurePath | np.generic):
            return repr(value)
        if isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value):
            return compute_digest(value.detach().cpu().to_dense().double().numpy())
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return compute_digest(value.shape, np.frombuffer(value.tobytes(), np.uint8))
        name = getattr(value, "__name__", None) if callable(value) else None
        if id(value) in visited or depth > MAX_DEPTH:
            return str(name)
        # The reference keeps the id from being reused.
        visited[id(value)] = value
        return [
            type(value).__name__,
            str(name),
            *(
                serialize_value(referenced_object, depth + 1)
                for referenced_object in list_referenced_objects(value)
            ),
        ]

    def list_referenced_objects(value: object) -> list[object]:
        if isinstance(value, Mapping):
            return list(value.items())
        if isinstance(value, list | tuple):
            return list(value)
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, MethodType | staticmethod | classmethod):
            return [value.__func__, getattr(value, "__self__", None)]
        if isinstance(value, ModuleType):
            return list_attributes(value) if is_user_module(value.__name__) else [value.__name__]
        if isinstance(value, FunctionType | type):
            if not is_user_module(value.__module__):
                return []
            referenced_objects = [sys.modules.get(value.__module__), *list_attributes(value)]
            if isinstance(value, type):
                return [*referenced_objects, value.__bases__]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [*referenced_objects, cells, value.__defaults__, value.__kwdefaults__]
        is_settings = isinstance(value, SimpleNamespace | torch.nn.Module) or (
            type(value).__module__ == "argparse" or is_user_module(type(value).__module__)
        )
        return [type(value), *list_attributes(value)] if is_settings else []

    def list_attributes(value: object) -> list[object]:
        attributes = getattr(value, "__dict__", {})
        return [item for item in sorted(attributes.items()) if not item[0].startswith("__")]

    return compute_digest(serialize_value(code, 0))
