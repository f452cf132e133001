"""The settings that correct the inference of an import plan."""

import codecs
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from heta_core.spec import Spec, StringTuple, parse_json_setting

ColumnRole = Literal[
    "id", "type", "name", "label", "split", "link", "source", "target", "relation", "source_type",
    "target_type", "edge_mask", "number", "category", "text", "list", "vector", "ignore",
]  # fmt: skip
TableRole = Literal["nodes", "edges", "attributes", "wide", "ignore"]
SplitPart = Literal["train", "val", "test"]


def _check_encoding(name: str) -> str:
    try:
        "".encode(codecs.lookup(name).name)
    except LookupError, ValueError:
        raise ValueError(
            f"There is no text encoding {name!r}. Common ones are utf-8, cp1252 and utf-16."
        ) from None
    return name


Encoding = Annotated[str, AfterValidator(_check_encoding)]
PARSE_FIELDS = {"delimiter", "header_row", "quoted", "encoding"}
"""The fields of `TableOptions` that apply while a file is parsed."""


class TableOptions(BaseModel):
    """The user's corrections to one table's entry in the plan. None leaves a field to inference.

    Attributes:
        role: "nodes", "edges", "attributes" (more columns for nodes that another table lists),
            "wide" (nodes, with columns that name their neighbors) or "ignore".
        node_type: The type of the nodes in a table without a type column.
        split_part: The part of the split to which all the table's nodes belong.
        relation: The relation of an edge table without a relation column.
        source_type: The node type of every edge's source.
        target_type: The node type of every edge's target.
        directed: Whether an edge and its reverse are two edges.
        delimiter: The field delimiter of a text file. A space stands for any run of spaces.
        header_row: The number of the header's row, from 1; or 0 if there is no header.
        quoted: Whether quotation marks enclose cells in a text file.
        encoding: The encoding of a text file, if it differs from that of the others.
    """

    model_config = ConfigDict(extra="forbid")

    role: TableRole | None = None
    node_type: str | None = None
    split_part: SplitPart | None = None
    relation: str | None = None
    source_type: str | None = None
    target_type: str | None = None
    directed: bool | None = None
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    header_row: Annotated[int, Field(ge=0)] | None = None
    quoted: bool | None = None
    encoding: Encoding | None = None


class ReadOptions(Spec):
    """Options for reading node and edge tables or, if `links` is set, one wide table.

    A wide table has one row per target node, and columns that name its neighbors.
    """

    columns: Annotated[dict[str, ColumnRole], BeforeValidator(parse_json_setting)] = Field(
        default={},
        title="Columns",
        description='Column roles that override the inferred ones: {"zip": "category", '
        '"paper.csv:area": "label"}.',
    )
    tables: Annotated[dict[str, TableOptions], BeforeValidator(parse_json_setting)] = Field(
        default={},
        title="Tables",
        description='Table entries that override the inferred ones: {"old.csv": {"role": '
        '"ignore"}, "e.csv": {"source_type": "user", "target_type": "film"}}.',
    )
    labelled: str | None = Field(
        default=None,
        title="Labelled type",
        description="The node type to classify. For a wide table: the type name of its rows.",
    )
    classes: StringTuple | None = Field(
        default=None,
        title="Classes",
        description="A node is labelled if it has exactly one of these. Default: every value.",
    )
    decimal: Literal[".", ","] | None = Field(
        default=None,
        title="Decimal mark",
        description="Needed only where a number such as 1,234 is ambiguous.",
    )
    separator: str = Field(
        default="|",
        min_length=1,
        title="List separator",
        description="The separator between the list items in one cell.",
    )
    min_count: int = Field(
        default=2,
        ge=1,
        title="Minimum word count",
        description="A word or list item that occurs in fewer nodes than this is dropped.",
    )
    links: Annotated[dict[str, StringTuple], BeforeValidator(parse_json_setting)] = Field(
        default={},
        title="Linked types",
        description='Node types from columns of a wide table: {"actor": ["actor_1", "actor_2"]}.',
    )
    features: StringTuple | None = Field(
        default=None,
        title="Features",
        description="The feature columns of a wide table. Default: all other columns.",
    )
    required: StringTuple | None = Field(
        default=None,
        title="Required",
        description="A wide table's rows with an empty cell in one of these columns are dropped.",
    )
    encoding: Encoding | None = Field(
        default=None,
        title="Encoding",
        description="The encoding of the text files, such as cp1252 or utf-16. Default: UTF-8.",
    )
    dangling: Literal["reject", "drop"] = Field(
        default="reject",
        title="Unknown ids",
        description="Whether a row that names a node which no table lists is rejected or dropped.",
    )
    implicit_types: StringTuple | None = Field(
        default=None,
        title="Implicit types",
        description="Node types that get a node for each id that an edge names.",
    )
    directed: StringTuple | None = Field(
        default=None,
        title="Directed relations",
        description="The relations in which an edge and its reverse are two edges.",
    )
    keep_leaks: bool = Field(
        default=False,
        title="Keep label leaks",
        description="Keep the features and relations that determine the label.",
    )

    def merge_settings(self, settings: Mapping[str, Any]) -> Self:
        """Return a copy with further settings, such as the answer to a question.

        Args:
            settings: Values by field name. Those of `columns` and `tables` are added to the
                present entries.

        Returns:
            The validated options.

        Raises:
            SettingError: If a name is unknown or a value is invalid.
        """
        present = self.model_dump(exclude_unset=True)
        merged = present | dict(settings)
        if "columns" in settings:
            merged["columns"] = self.columns | settings["columns"]
        if "tables" in settings:
            tables = present.get("tables", {})
            merged["tables"] = tables | {
                name: tables.get(name, {}) | entry for name, entry in settings["tables"].items()
            }
        return type(self)(**merged)
