"""Errors and warnings whose message is written for the user, and shown without a traceback."""


class HetaError(Exception):
    """The base class of errors that are shown to the user as a message, without a traceback."""


class SettingError(HetaError, ValueError):
    """A setting is unknown, out of range or not applicable to the graph."""


class DataError(HetaError, ValueError):
    """A graph or its files are missing, corrupt or inconsistent."""


class EditError(HetaError, ValueError):
    """A node injection, edge addition or edge removal is invalid, or violates the threat model."""


class StoreError(HetaError):
    """A stored file cannot be read or written."""


class OutOfMemory(HetaError):
    """A computation exceeds the memory of its device."""


class Cancelled(HetaError):
    """Raised by a progress callback to cancel the computation that called it."""


class ChanceWarning(UserWarning):
    """A victim model scores at chance level on the clean graph, so its F1 drop is uninformative."""
