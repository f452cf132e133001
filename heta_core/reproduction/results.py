"""The result tables of a paper's reproduction, their run metadata and their JSON encoding."""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

import pandas as pd

from heta_core.reproduction.claims import ClaimResult, TablesByExperiment
from heta_core.reproduction.paper import Paper
from heta_core.store.provenance import Provenance, decode_provenance, encode_provenance

DECIMALS = 5
OUTDATED_NOTICE = (
    "Outdated: another result version computed this, so the code now gives other numbers."
)


@dataclass(frozen=True)
class ReproductionMetadata:
    """The command, seed count, code versions and hardware of one reproduction of a paper.

    Attributes:
        command: The command that repeats it.
        seeds: The number of seeds.
        quick: Whether it used the reduced settings.
        provenance: The provenance records of every experiment, model and attack run. They may
            differ if it was resumed.
    """

    command: str
    seeds: int
    quick: bool
    provenance: frozenset[Provenance]

    def format_provenance_field(self, field: str) -> str:
        """Format the distinct values of one `Provenance` field, such as the commit or the device.

        Args:
            field: The name of a field of `Provenance`.

        Returns:
            The values, sorted and joined with "and".
        """
        return " and ".join(sorted({str(getattr(record, field)) for record in self.provenance}))

    def prepend_outdated_notice(self, text: str) -> str:
        """Prepend `OUTDATED_NOTICE` if any result was computed with another `RESULT_VERSION`.

        Args:
            text: A summary or caption of the results.

        Returns:
            `text`, with the notice if it applies.
        """
        is_outdated = any(record.is_outdated for record in self.provenance)
        return f"{OUTDATED_NOTICE} {text}" if is_outdated else text

    def __str__(self) -> str:
        seeds = ", ".join(map(str, range(self.seeds)))
        return self.prepend_outdated_notice(
            f"Made on {self.format_provenance_field('date')} by “{self.command}” at commit "
            f"{self.format_provenance_field('commit')}, result version "
            f"{self.format_provenance_field('result_version')}. "
            f"Seeds: {seeds} (each sets the split, the victims and the attacker). Hardware: "
            f"{self.format_provenance_field('hardware')}, torch "
            f"{self.format_provenance_field('torch_version')}."
        )


def encode_table(table: pd.DataFrame) -> dict[str, Any]:
    """Encode a table column by column for JSON, rounded to `DECIMALS` decimal places.

    Args:
        table: The table to encode.

    Returns:
        The row count under "rows" and the values under "columns". A constant column is stored as a
        scalar.
    """
    columns = {
        name: json.loads(values.to_json(orient="values", double_precision=DECIMALS))
        for name, values in table.items()
    }
    compressed = {
        name: column if len(set(column)) != 1 else column[0] for name, column in columns.items()
    }
    return {"rows": len(table), "columns": compressed}


def decode_table(encoded: dict[str, Any]) -> pd.DataFrame:
    """Decode the column-wise JSON output of `encode_table` to a DataFrame.

    Args:
        encoded: The output of `encode_table`.

    Returns:
        The table, with a range index.
    """
    return pd.DataFrame(encoded["columns"], index=range(encoded["rows"]))


@dataclass(frozen=True, eq=False)
class ReproductionResults:
    """The result tables of a paper's experiments, and their metadata.

    Attributes:
        paper: The paper.
        run_metadata: The command, the seed count and the provenance.
        tables: Result table by experiment name.
    """

    paper: Paper
    run_metadata: ReproductionMetadata
    tables: TablesByExperiment

    @cached_property
    def claim_results(self) -> list[ClaimResult]:
        """The statistical test results for each published finding in `paper.claims`."""
        return [claim.evaluate_checks(self.tables) for claim in self.paper.claims]

    def to_json(self) -> str:
        """Serialize the reproduction's `metadata` and result `tables` to JSON.

        Returns:
            Compact JSON, with a line break after each list so that diffs are readable.
        """
        tables = {name: encode_table(table) for name, table in self.tables.items()}
        metadata = vars(self.run_metadata) | {
            "provenance": encode_provenance(self.run_metadata.provenance)
        }
        text = json.dumps({"origin": metadata, "tables": tables}, separators=(",", ":"))
        return text.replace('],"', '],\n"') + "\n"

    @classmethod
    def from_json(cls, paper: Paper, text: str) -> ReproductionResults:
        """Deserialize a reproduction's metadata and result tables from the output of `to_json`.

        Args:
            paper: The paper that was reproduced.
            text: The output of `to_json`.

        Returns:
            The metadata and the result tables that `text` encodes.
        """
        stored = json.loads(text)
        tables = {name: decode_table(table) for name, table in stored["tables"].items()}
        provenance = decode_provenance(stored["origin"].pop("provenance"))
        return cls(paper, ReproductionMetadata(**stored["origin"], provenance=provenance), tables)


@cache
def load_bundled_results(paper: Paper) -> ReproductionResults:
    """Load the results of the full `heta reproduce` run that is bundled with the package.

    Args:
        paper: The paper whose results to load.

    Returns:
        The contents of `measured/<paper.name>.json`.
    """
    file = files(__package__).joinpath("measured", f"{paper.name}.json")
    return ReproductionResults.from_json(paper, file.read_text("utf-8"))
