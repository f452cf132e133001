"""Size limits of input data, which readers check from headers and sizes before they allocate."""

import os
from dataclasses import dataclass
from typing import Literal

from heta_core.errors import DataError
from heta_core.store.directories import SHARED_ENV_VAR
from heta_core.store.owner import is_multi_user_mode

LimitName = Literal[
    "files", "unpacked_bytes", "file_bytes", "metadata_bytes", "columns", "rows", "cells",
    "array_values", "nodes", "node_types", "relations",
]  # fmt: skip

MEGABYTE = 2**20
GIGABYTE = 2**30


@dataclass(frozen=True)
class Limit:
    """The maximum of one quantity.

    Attributes:
        local: The maximum on a user's own machine.
        shared: The maximum on a shared server.
        template: The predicate of the error message, with a placeholder for the maximum.
    """

    local: int
    shared: int
    template: str


LIMITS: dict[LimitName, Limit] = {
    "files": Limit(10_000, 10_000, "has more than {} files"),
    "unpacked_bytes": Limit(16 * GIGABYTE, 200 * MEGABYTE, "unpacks to more than {}"),
    "file_bytes": Limit(2 * GIGABYTE, 200 * MEGABYTE, "is larger than {}"),
    "metadata_bytes": Limit(MEGABYTE, MEGABYTE, "is larger than {}"),
    "columns": Limit(100_000, 100_000, "has more than {} columns"),
    "rows": Limit(200_000_000, 3_000_000, "has more than {} rows"),
    "cells": Limit(1_000_000_000, 20_000_000, "has more than {} cells"),
    "array_values": Limit(1_000_000_000, 70_000_000, "has more than {} values"),
    "nodes": Limit(50_000_000, 1_000_000, "has more than {} nodes"),
    "node_types": Limit(100, 100, "has more than {} node types"),
    "relations": Limit(200, 200, "has more than {} relations"),
}
"""`cells` counts table cells, which are held as text, and `array_values` entries of arrays."""


def get_limit(name: LimitName) -> int:
    """Return the maximum of a quantity in this process.

    Args:
        name: A key of `LIMITS`.

    Returns:
        The shared maximum if the process is a shared server or `HETA_SHARED` is on, else the local.
    """
    is_shared = is_multi_user_mode() or os.environ.get(SHARED_ENV_VAR, "") not in ("", "0")
    return LIMITS[name].shared if is_shared else LIMITS[name].local


def format_limit(name: LimitName, maximum: int) -> str:
    """Format a maximum as a size such as "2 GB", or as a count such as "10,000".

    Args:
        name: A key of `LIMITS`.
        maximum: The maximum.

    Returns:
        The formatted value.
    """
    if not name.endswith("_bytes"):
        return f"{maximum:,}"
    return f"{maximum / GIGABYTE:g} GB" if maximum >= GIGABYTE else f"{maximum / MEGABYTE:g} MB"


def check_limit(name: LimitName, value: float, subject: object, hint: str = "") -> None:
    """Check a size, taken from a header or counted so far, against its limit.

    Args:
        name: A key of `LIMITS`.
        value: The size.
        subject: What was measured, such as a file name. It starts the error message.
        hint: A sentence to append to the error message.

    Raises:
        DataError: If `value` exceeds the limit.
    """
    maximum = get_limit(name)
    if value <= maximum:
        return
    message = f"{subject} {LIMITS[name].template.format(format_limit(name, maximum))}, "
    if maximum < LIMITS[name].local:
        message += (
            "the limit on a shared server. On your own machine the limit is "
            f"{format_limit(name, LIMITS[name].local)}."
        )
    else:
        message += "which is the limit."
    raise DataError(f"{message} {hint}".strip())
