"""What the names of files, columns and relations say about node types."""

import re
from collections.abc import Collection

from heta_core.data.tables.cell_values import SPLIT_PART_BY_WORD
from heta_core.data.tables.names import (
    ALL_ALIASES,
    make_alias_key,
    match_node_type,
    normalize_name,
    split_words,
)

_GENERIC_WORD_PATTERN = re.compile(
    r"(?i)(^|[\W_]+)(nodes?|vertices|vertex|edges?|links?|relations?)([\W_]+|$)"
)
_ENDPOINT_COLUMN_PATTERN = re.compile(r"^(source|src|from|target|dst|to)|id\d?$")
_ATTRIBUTE_WORD_PATTERN = re.compile(r"(?i)label|target|class|split|mask|feat|attr|embed")
_FILLER_WORD_PATTERN = re.compile(
    r"(?i)nodes?|edges?|edgelist|links?|relations?|list|ids?|idx|index|indices|set|to|vs?|\d+"
    r"|source|src|from|target|dst"
)
# The words that name a node's counterpart of its own type, as in friend_id or paper_cites.txt.
_SAME_TYPE_WORD_PATTERN = re.compile(
    r"(?i)(cit(e|ing|ation)|ref(s?$|er)|friend|follow|trust|parent|child|neighbo|other|repl"
    r"|related|similar|manager|coauthor|know|send|receiv|recipient|net|graph|adj).*"
)


def strip_generic_words(stem: str) -> str:
    """Return a file stem without generic words such as "nodes" and "edges".

    Args:
        stem: A file stem or sheet name.

    Returns:
        The node type or relation name that the stem suggests; empty if the stem is generic.
    """
    return _GENERIC_WORD_PATTERN.sub("", stem).strip()


def find_split_part(stem: str) -> str | None:
    """Find the part of the split that a name such as "train_labels" mentions.

    Args:
        stem: A file stem or sheet name.

    Returns:
        "train", "val" or "test" if exactly one is mentioned, else None.
    """
    parts = {SPLIT_PART_BY_WORD.get(word.lower()) for word in split_words(stem)} - {None}
    return parts.pop() if len(parts) == 1 else None


def is_attribute_stem(stem: str) -> bool:
    """Return whether a stem names attributes of nodes, as "labels" and "test_ids" do.

    Args:
        stem: A file stem or sheet name.

    Returns:
        True if it has a word for labels, features or a part of the split.
    """
    words = re.findall(r"[^\W_]+", stem)
    return bool(any(map(_ATTRIBUTE_WORD_PATTERN.match, words)) or find_split_part(stem))


def list_subject_words(name: str) -> list[str]:
    """List the words of a name that may be node types: ["user", "item"] for "user_to_item_edges".

    Args:
        name: A file stem, sheet name or column name.

    Returns:
        The words other than those for attributes, parts of the split, ids and edges.
    """
    return [
        word
        for word in split_words(re.sub(r"(?<=[a-z]{2})2(?=[a-z]{2})", " ", name))
        if not (
            _FILLER_WORD_PATTERN.fullmatch(word)
            or _ATTRIBUTE_WORD_PATTERN.match(word)
            or word.lower() in SPLIT_PART_BY_WORD
        )
    ]


def is_key_column_name(column: str) -> bool:
    """Return whether a column is named like a key: "garden_id" or "movieId", but not "valid".

    Args:
        column: The column's name.

    Returns:
        True if its last word is "id", and it has another.
    """
    words = split_words(column)
    return len(words) > 1 and re.fullmatch(r"(?i)ids?\d?|idx", words[-1]) is not None


def extract_type_name(column: str) -> str | None:
    """Derive a new node type's name from a column of its ids: "garden" from "garden_id".

    Args:
        column: The column's name.

    Returns:
        The name, or None if the column has a generic name or none.
    """
    if make_alias_key(column) in ALL_ALIASES or re.fullmatch(r"column \d+", column):
        return None
    return "_".join(list_subject_words(column)) or None


def is_same_type_word(word: str) -> bool:
    """Return whether a word names a relation within one type, as "friend" does, not another type.

    Args:
        word: A word of a file or column name.

    Returns:
        True for the usual words of citation, social and hierarchical relations.
    """
    return _SAME_TYPE_WORD_PATTERN.fullmatch(word) is not None


def find_node_types_in_name(name: str, node_types: Collection[str]) -> list[str]:
    """Find the node type names in a compound name. A type name may span up to three words.

    Args:
        name: A name such as "user_rates_movie" or "citingPaperId".
        node_types: The candidate node type names.

    Returns:
        The mentioned types, in order of appearance.
    """
    mentioned: list[str] = []
    words = split_words(name)
    while words:
        matches = (
            (word_count, match_node_type("".join(words[:word_count]), node_types))
            for word_count in (3, 2, 1)
        )
        length, node_type = next((match for match in matches if match[1]), (1, None))
        if node_type:
            mentioned.append(node_type)
        words = words[length:]
    return mentioned


def find_column_node_type(column: str, node_types: Collection[str]) -> str | None:
    """Find the node type whose ids a column holds, from the column's name.

    Args:
        column: A column name such as "paper", "paper_id" or "src_paper".
        node_types: The candidate node type names.

    Returns:
        The node type, or None if the name mentions none.
    """
    key = normalize_name(column)
    is_endpoint = _ENDPOINT_COLUMN_PATTERN.search(key)
    mentioned = find_node_types_in_name(column, node_types) if is_endpoint else []
    return (
        match_node_type(column, node_types)
        or match_node_type(key.removesuffix("id"), node_types)
        or next(reversed(mentioned), None)
    )
