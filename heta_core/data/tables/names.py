"""The usual names of each column role, and the comparison of column and type names."""

import re
from collections.abc import Collection
from functools import lru_cache
from unicodedata import normalize

ROLE_ALIASES = {
    role: tuple(aliases.split())
    for role, aliases in {
        "id": "id nodeid node key vertex vertexid uid nid",
        "type": "type nodetype ntype kind",
        "name": "name nodename displayname title",
        "label": "label class labels y target",
        "split": "split set partition subset",
        "source": "source src from sourceid srcid fromid head start startid node1 u fromnodeid "
        "sourcenode fromnode",
        "target": "target dst to targetid dstid toid tail dest destination end endid node2 v "
        "tonodeid targetnode tonode",
        "relation": "relation type edgetype relationtype etype rel relationship predicate label "
        "kind",
        "source_type": "sourcetype srctype fromtype headtype",
        "target_type": "targettype dsttype totype tailtype",
    }.items()
}
"""The normalized column names of each role, in order of precedence."""

ALL_ALIASES = frozenset(alias for aliases in ROLE_ALIASES.values() for alias in aliases)


def normalize_name(name: str) -> str:
    """Normalize a name for a comparison that ignores case and punctuation.

    Args:
        name: A column, file or type name.

    Returns:
        The case-folded name without spaces or punctuation.
    """
    return re.sub(r"[\W_]+", "", name.casefold())


def normalize_spelling(value: str) -> str:
    """Normalize a class, type or relation for a comparison that ignores case and a final period.

    Args:
        value: The text of a cell.

    Returns:
        The NFKC-normalized, case-folded text without trailing periods.
    """
    return normalize("NFKC", value).casefold().rstrip(".")


@lru_cache(maxsize=4096)
def make_alias_key(column: str) -> str:
    """Return the key under which a column is looked up in `ROLE_ALIASES`.

    A Neo4j marker such as `:ID` takes precedence. Neo4j's `:LABEL` is the node type.

    Args:
        column: Name of the column.

    Returns:
        The normalized marker or column name.
    """
    marker = re.search(r":(ID|START_ID|END_ID|TYPE|LABEL)\b|^_labels$", column)
    key = normalize_name(marker[0] if marker else column)
    return "type" if marker and key.startswith("label") else key


def split_words(name: str) -> list[str]:
    """Split a name at punctuation and at camelCase boundaries.

    Args:
        name: A name such as "user_rates_movie" or "citingPaperId".

    Returns:
        The words, in their original case.
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


@lru_cache(maxsize=4096)
def _strip_plural_suffix(name: str) -> str:
    """Normalize a name so that singular and plural are equal: "cit" for "City" and "cities"."""
    return re.sub(r"(ie|y|e)?s?$", "", normalize_name(name))


def match_node_type(name: str, node_types: Collection[str]) -> str | None:
    """Find the node type that equals `name`, ignoring case, punctuation and plural endings.

    Args:
        name: The name to look up.
        node_types: The candidate node type names.

    Returns:
        The exact match if there is one, else the first normalized match, else None.
    """
    if name in node_types:
        return name
    singular = _strip_plural_suffix(name)
    return next((other for other in node_types if _strip_plural_suffix(other) == singular), None)
