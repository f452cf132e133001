"""Content digests, and random number generators derived from a seed and a stream label."""

import hashlib
import inspect
import json
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np


def compute_digest(*parts: object) -> str:
    """Hash arrays and JSON values to a digest that is stable across processes.

    Args:
        parts: NumPy arrays and JSON-serializable values. Their order matters.

    Returns:
        The first 32 hexadecimal digits of their SHA-256 hash.
    """
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype.str}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).data)
        else:
            hasher.update(json.dumps([part], sort_keys=True).encode())
    return hasher.hexdigest()[:32]


def compute_source_digest(code: Any, *parts: str) -> str:
    """Hash the source file that defines a user's class or function.

    Equal digests do not imply equal behavior, so this must not be the key of a result that
    outlives a public API call.

    Args:
        code: A class or a function.
        parts: Further settings to include.

    Returns:
        The digest, or a random value for code without a file, as in a notebook.
    """
    try:
        text = Path(inspect.getsourcefile(code) or "").read_text("utf-8")
    except TypeError, OSError:
        return uuid4().hex
    return compute_digest(text, code.__qualname__, *parts)


def derive_seed(purpose: str, seed: int) -> int:
    """Hash the label `purpose` with `seed`, so that each label gets an independent random stream.

    Args:
        purpose: A fixed label of the random draws. Changing it changes every draw.
        seed: The user's seed.

    Returns:
        A non-negative 60-bit integer.
    """
    return int(compute_digest(purpose, seed)[:15], 16)


def make_rng(purpose: str, seed: int) -> np.random.Generator:
    """Create a NumPy generator that is seeded by `derive_seed`.

    Args:
        purpose: A fixed label of the random draws.
        seed: The user's seed.

    Returns:
        A new generator.
    """
    return np.random.default_rng(derive_seed(purpose, seed))
