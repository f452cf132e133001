"""Provenance: which code computed a result, when, and on which hardware."""

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

RESULT_VERSION = 3
"""The version of computed results. Increment it when any value changes, to invalidate the cache."""

ATTACK_REVISIONS = {"heta": 3, "random-inject": 2}
"""Method name → revision, by default 1. Increment one when only that attack's edits change.

That invalidates its runs and every result computed from them, and no other cache entry.
"""

COMMIT_LENGTH = 12


def read_commit(package_directory: Path) -> str:
    """Read the commit of the checkout that contains a package.

    Args:
        package_directory: The package's directory, directly under the checkout's root.

    Returns:
        The abbreviated hash, with "-dirty" if a Python file of the package differs from it, or a
        text that starts with "unknown".
    """
    if not (package_directory.parent / ".git").exists():
        return "unknown (not a checkout)"
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno", "*.py"]
    try:
        lines = subprocess.check_output(
            command, cwd=package_directory, stderr=subprocess.DEVNULL, encoding="utf-8"
        ).splitlines()
    except OSError, subprocess.CalledProcessError:
        return "unknown (git failed)"
    commit = lines[0].removeprefix("# branch.oid ")[:COMMIT_LENGTH]
    return commit if all(line.startswith("#") for line in lines) else f"{commit}-dirty"


# Read on import: the checkout can move to another commit while this process runs.
IMPORTED_COMMIT = read_commit(Path(__file__).parents[1])

_COLLECTORS: ContextVar[tuple[set[Provenance], ...]] = ContextVar("collectors", default=())


@cache
def get_torch_release() -> str:
    """Return torch's major and minor version, such as "2.15", without importing torch."""
    return ".".join(metadata.version("torch").split(".")[:2])


@dataclass(frozen=True, order=True)
class Provenance:
    """The code version, date and hardware of one computation.

    Attributes:
        result_version: The `RESULT_VERSION` of the code that computed it.
        commit: The commit of that code; see `read_commit`.
        date: The UTC date, as YYYY-MM-DD.
        device: The torch device, such as "cpu" or "cuda:0".
        hardware: The GPU's name or the CPU's thread count, and the processor's name.
        torch_version: The full version, such as "2.15.0+cu130".
        attack: The method name if the computation is an attack, otherwise empty.
        attack_revision: That method's value in `ATTACK_REVISIONS`.
    """

    result_version: int
    commit: str
    date: str
    device: str
    hardware: str
    torch_version: str
    attack: str = ""
    attack_revision: int = 1

    @classmethod
    def from_current_process(cls, device: torch.device | str, attack: str = "") -> Provenance:
        """Create a provenance record with the current commit, date and hardware.

        Args:
            device: The device that computes.
            attack: The method name of the attack that is computed, if any.

        Returns:
            The record of the imported code, today's date and that device.
        """
        import torch

        from heta_core.ops.device import describe_device

        processor = torch.cpu.get_capabilities().get("cpu_name", "unnamed processor")
        return cls(
            result_version=RESULT_VERSION,
            commit=IMPORTED_COMMIT,
            date=f"{datetime.now(UTC):%Y-%m-%d}",
            device=str(device),
            hardware=f"{describe_device(torch.device(device))}, {processor}",
            torch_version=str(torch.__version__),
            attack=attack,
            attack_revision=ATTACK_REVISIONS.get(attack, 1),
        )

    @property
    def has_outdated_attack(self) -> bool:
        """Whether `attack_revision` differs from the installed revision of `attack`."""
        return self.attack_revision != ATTACK_REVISIONS.get(self.attack, 1)

    @property
    def is_outdated(self) -> bool:
        """Whether the installed `RESULT_VERSION` or attack revision differs, and so may results."""
        return self.result_version != RESULT_VERSION or self.has_outdated_attack

    def __str__(self) -> str:
        return (
            f"{self.date}, commit {self.commit}, result version {self.result_version}, "
            f"{self.hardware}, torch {self.torch_version}"
        )


def encode_provenance(records: Iterable[Provenance]) -> list[dict[str, Any]]:
    """Serialize `Provenance` records (code version, date, hardware) to JSON-compatible dicts.

    Args:
        records: The records, in any order.

    Returns:
        One dictionary per distinct record, sorted.
    """
    return [asdict(record) for record in sorted(set(records))]


def decode_provenance(encoded: Iterable[dict[str, Any]]) -> frozenset[Provenance]:
    """Deserialize `Provenance` records (code version, date, hardware) from JSON-compatible dicts.

    Args:
        encoded: The result of `encode_provenance`. Keys that a later release added are ignored.

    Returns:
        The records.
    """
    names = [field.name for field in fields(Provenance)]
    return frozenset(
        Provenance(**{name: record[name] for name in names if name in record}) for record in encoded
    )


@contextmanager
def collect_provenance() -> Iterator[set[Provenance]]:
    """Collect the code version and hardware of each cache entry read or computed in the block.

    An entry contributes its own record and those of the entries that it was computed from. Blocks
    can be nested: the outer one receives the inner one's records too.

    Yields:
        The set of records, which grows as the block runs.
    """
    records: set[Provenance] = set()
    token = _COLLECTORS.set((*_COLLECTORS.get(), records))
    try:
        yield records
    finally:
        _COLLECTORS.reset(token)


def iter_with_provenance[Item](items: Iterator[Item]) -> Iterator[tuple[Item, set[Provenance]]]:
    """Pair each item of a generator with the `Provenance` records of the results that it used.

    No `collect_provenance` block stays open across a yield.

    Args:
        items: The generator.

    Yields:
        Each item, with the records that were reported while it was produced.
    """
    while True:
        with collect_provenance() as records:
            try:
                item = next(items)
            except StopIteration:
                return
        yield item, records


def report_provenance(records: Iterable[Provenance]) -> None:
    """Add a result's `Provenance` records to every enclosing `collect_provenance` block.

    Args:
        records: The provenance of a result that the current computation uses.
    """
    records = frozenset(records)
    for collector in _COLLECTORS.get():
        collector.update(records)


def get_collected_provenance() -> frozenset[Provenance]:
    """Return the `Provenance` records of the innermost `collect_provenance` block, if any."""
    collectors = _COLLECTORS.get()
    return frozenset(collectors[-1] if collectors else ())
