"""Property columns whose header has a type, as in Neo4j's `age:int` and Neptune's `age:Int[]`."""

import re
from dataclasses import replace

from heta_core.data.formats.property_graphs import LIST_SEPARATOR
from heta_core.data.plan.model import ColumnPlan, TablePlan
from heta_core.data.tables.names import ALL_ALIASES, make_alias_key
from heta_core.data.tables.table import Table

ARRAY_DELIMITER = ";"
NUMERIC_TYPES = ("byte", "short", "int", "integer", "long", "float", "double", "vector")
OTHER_TYPES = (
    "string", "char", "bool", "boolean", "point", "date", "time", "localtime", "datetime",
    "localdatetime", "duration",
)  # fmt: skip
# Neptune has a cardinality in parentheses, and Neo4j has options in braces.
_PROPERTY_PATTERN = re.compile(
    rf"(?i)(?P<name>.+?)\s*:\s*(?P<type>{'|'.join(NUMERIC_TYPES + OTHER_TYPES)})"
    r"(?:\((?:single|set)\))?(?P<array>\[\])?(?:\{.*\})?"
)


def declare_typed_properties(table: Table, table_plan: TablePlan) -> Table:
    """Remove the type from each property's name, and declare the roles of array properties.

    Args:
        table: The table.
        table_plan: Its entry, which has the format's own columns so far, and is extended.

    Returns:
        The table with the new names, and with its arrays of text in the form a|b.
    """
    rows = table.rows.copy(deep=False)
    names = {column: column for column in rows}
    used_names = set(names)
    for column in table.rows:
        if column in table_plan.columns or not (match := _PROPERTY_PATTERN.fullmatch(column)):
            continue
        if (name := match["name"].replace("\\:", ":")) not in used_names:
            names[column] = name
            used_names.add(name)
        if not (match["array"] or match["type"].lower() == "vector") or rows[column].dtype != "str":
            continue
        cells = rows[column]
        lengths = cells[cells != ""].str.count("[;|,]")
        is_vector = match["type"].lower() in NUMERIC_TYPES and lengths.nunique() == 1
        if not is_vector:
            rows[column] = cells.str.replace(ARRAY_DELIMITER, LIST_SEPARATOR, regex=False)
        is_feature = table_plan.role == "nodes" and make_alias_key(name) not in ALL_ALIASES
        if is_feature and lengths.any():
            table_plan.columns[names[column]] = ColumnPlan(role="vector" if is_vector else "list")
    return replace(table, rows=rows.rename(columns=names))
