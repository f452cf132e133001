"""An error message for PyG's message-passing layers, which cannot be built on Python 3.15."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from heta_core.errors import HetaError

FIRST_UNSUPPORTED_PYTHON = (3, 15)


@contextmanager
def translate_pyg_type_error() -> Iterator[None]:
    """Convert a `TypeError` from PyG's type inspector into an error with its cause and remedy.

    Raises:
        HetaError: If the block builds a message-passing layer on a Python version that PyG does not
            support.
    """
    try:
        yield
    except TypeError as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        is_inspector = frame.f_globals.get("__name__") == "torch_geometric.inspector"
        if not is_inspector or sys.version_info[:2] < FIRST_UNSUPPORTED_PYTHON:
            raise
        python_version = ".".join(map(str, sys.version_info[:2]))
        raise HetaError(
            f"PyG {sys.modules['torch_geometric'].__version__} cannot build its message-passing "
            f"layers, such as SAGEConv, on Python {python_version}: it calls a private "
            "function of the typing module that has changed. Use Python 3.14 for a model with such "
            "layers. The built-in models, and modules of plain torch layers, work on both."
        ) from error
