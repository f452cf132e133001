"""Reading of serialized attack results (`Run`s), without a cyclic import of attack classes."""

from collections.abc import Callable

import numpy as np

from heta_core.store.collection import SavedCollection
from heta_core.store.entry import Entry

WEIGHTS_KEY_PREFIX = "weights/"


def make_run_collection[Summary](
    summarize_entry: Callable[[str, Entry], Summary], summarize_error: Callable[[str, str], Summary]
) -> SavedCollection[Summary]:
    """Create the on-disk collection of the current user's saved attack runs.

    Args:
        summarize_entry: Builds the summary of a readable file from its ID and its entry.
        summarize_error: Builds the summary of an unreadable file from its ID and the error message.

    Returns:
        The collection.
    """
    return SavedCollection(
        "runs",
        summarize_entry,
        summarize_error,
        missing_message="There is no saved run {id!r} in {directory}.",
    )


def read_saved_run_entry(run_id: str) -> Entry:
    """Read the metadata and arrays of a saved attack result, without constructing a `Run`.

    Args:
        run_id: The ID that `save_run` returned.

    Returns:
        The entry that `save_run` wrote.

    Raises:
        SettingError: If no saved run has this ID.
        StoreError: If the file cannot be read.
    """
    return make_run_collection(lambda *_: None, lambda *_: None).read_entry(run_id)


def decode_weights(entry: Entry) -> dict[str, np.ndarray]:
    """Extract the parameters that an attack learned from its serialized `Run`.

    Args:
        entry: The output of `Run.to_entry`, or a saved run's entry.

    Returns:
        Parameter name → values.
    """
    return {
        name.removeprefix(WEIGHTS_KEY_PREFIX): array
        for name, array in entry.arrays.items()
        if name.startswith(WEIGHTS_KEY_PREFIX)
    }
