"""The edges of one relation, stored as sorted integer keys."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from heta_core.digests import compute_digest
from heta_core.progress import send_heartbeat


def make_readonly_array(values: Any, dtype: type = np.int64) -> np.ndarray:
    """Copy values into a read-only, C-contiguous array.

    Args:
        values: An array-like of any shape.
        dtype: The dtype of the copy.

    Returns:
        The copy.
    """
    array: np.ndarray = np.array(values, dtype=dtype, order="C")
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class EdgeSet:
    """The distinct edges of one relation (edge type), as sorted integer keys.

    Attributes:
        keys: Sorted int64 keys of shape [num_edges], each `head << 32 | tail`.
    """

    keys: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "keys", make_readonly_array(self.keys))

    @classmethod
    def from_endpoints(cls, heads: Any, tails: Any) -> EdgeSet:
        """Build an edge set from node indices in any order, and drop duplicate edges.

        Args:
            heads: Head node indices, shape [num_edges].
            tails: Tail node indices, shape [num_edges].

        Returns:
            The edge set.
        """
        send_heartbeat()
        keys = np.sort(cls.encode_keys(heads, tails))
        return cls(keys[np.diff(keys, prepend=keys[:1] - 1) != 0])

    @staticmethod
    def encode_keys(heads: Any, tails: Any) -> np.ndarray:
        """Pack each (head, tail) pair of node indices into one int64 edge key.

        Args:
            heads: Head node indices.
            tails: Tail node indices, broadcastable with `heads`.

        Returns:
            `heads << 32 | tails` as int64.
        """
        return (np.asarray(heads, dtype=np.int64) << 32) | np.asarray(tails, dtype=np.int64)

    @cached_property
    def pairs(self) -> np.ndarray:
        """The edge index, shape [2, num_edges]: sources, then destinations, ordered as `keys`."""
        return make_readonly_array([self.keys >> 32, self.keys & 0xFFFFFFFF])

    def __len__(self) -> int:
        return len(self.keys)

    def contains_keys(self, keys: np.ndarray) -> np.ndarray:
        """Test which of the edges that `keys` encodes are in this edge set.

        Args:
            keys: Edge keys from `encode_keys`, of any shape.

        Returns:
            A boolean mask with the shape of `keys`.
        """
        send_heartbeat()
        if not len(self):
            return np.zeros(np.shape(keys), bool)
        return self.keys.take(np.searchsorted(self.keys, keys), mode="clip") == keys

    @cached_property
    def reversed(self) -> EdgeSet:
        """The edge set with the source (head) and destination (tail) of each edge swapped."""
        return EdgeSet.from_endpoints(*self.pairs[::-1])

    def get_tail_nodes(self, head: int) -> np.ndarray:
        """Return the destination (tail) nodes of the edges from one source (head) node.

        Args:
            head: The head node's index.

        Returns:
            The sorted tail indices of its edges, shape [degree].
        """
        start, end = np.searchsorted(self.keys, self.encode_keys([head, head + 1], 0))
        return self.pairs[1, start:end]

    @cached_property
    def digest(self) -> str:
        """A hash of `keys`, which is equal for edge sets with the same edges."""
        return compute_digest(self.keys)
