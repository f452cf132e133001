"""Names of node types and relations that PyG accepts: identifiers without double underscores."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from keyword import iskeyword
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

TYPE_NAMES_ATTRIBUTE = "_heta_type_names"
TypeNames = Mapping[Any, Any]
"""Node type → its new name, and edge type → its new (source, relation, destination) triple."""


def _make_unique_identifiers(
    names: Iterable[str], prefix: str, is_reserved: Callable[[str], bool]
) -> dict[str, str]:
    """Map each name to a distinct identifier. A name that PyG accepts maps to itself."""
    identifiers = {}
    for name in names:
        characters = (
            character if f"_{character}".isidentifier() else "_"
            for character in normalize("NFKC", name)
        )
        identifier = re.sub("_+", "_", "".join(characters)).strip("_")
        if not identifier.isidentifier() or is_reserved(identifier):
            identifier = f"{prefix}_{identifier}".rstrip("_")
        identifiers[name] = identifier
    used_identifiers = {name for name, identifier in identifiers.items() if name == identifier}
    for name, identifier in identifiers.items():
        if name == identifier:
            continue
        suffix = 2
        while identifiers[name] in used_identifiers:
            identifiers[name] = f"{identifier}_{suffix}"
            suffix += 1
        used_identifiers.add(identifiers[name])
    return identifiers


def make_identifier_names(
    node_types: Iterable[str], edge_types: Collection[tuple[str, str, str]]
) -> TypeNames:
    """Choose type names that `to_hetero` and PyG's heterogeneous layers accept without warnings.

    Args:
        node_types: The graph's node types.
        edge_types: Its edge types, such as ("paper", "paper-author", "author").

    Returns:
        The new name, such as "paper_author", of each node type and edge type that needs one.
    """
    from torch import nn

    # `to_hetero` makes each node type an attribute of a `ModuleDict`.
    module_dict = nn.ModuleDict()
    node_names = _make_unique_identifiers(
        node_types, "node", lambda name: iskeyword(name) or hasattr(module_dict, name)
    )
    relations = _make_unique_identifiers(
        (name for _, name, _ in edge_types), "relation", lambda name: False
    )
    edge_names = {
        (sender, name, receiver): (node_names[sender], relations[name], node_names[receiver])
        for sender, name, receiver in edge_types
    }
    return {old: new for old, new in (*node_names.items(), *edge_names.items()) if old != new}


def rename_types(data: HeteroData, type_names: TypeNames) -> HeteroData:
    """Copy a `HeteroData` with renamed node types and edge types. The copy shares its tensors.

    Args:
        data: The data.
        type_names: The new names. Other types keep their names.

    Returns:
        The copy, with the types in the same order. `restore_type_names` reverts the renaming.
    """
    result = copy(data)
    for key in (*data.edge_types, *data.node_types):
        del result[key]
    for node_type, store in data.node_items():
        result[type_names.get(node_type, node_type)].update(store.to_dict())
    for (sender, name, receiver), store in data.edge_items():
        default = type_names.get(sender, sender), name, type_names.get(receiver, receiver)
        result[type_names.get((sender, name, receiver), default)].update(store.to_dict())
    setattr(result, TYPE_NAMES_ATTRIBUTE, dict(type_names))
    return result


def restore_type_names(data: HeteroData) -> tuple[HeteroData, TypeNames]:
    """Revert `rename_types`, so that a `HeteroData` has the type names of its graph.

    Args:
        data: Any `HeteroData`.

    Returns:
        The data with its original names, and the renaming. For data that was not renamed, the data
        itself and an empty mapping.
    """
    type_names = getattr(data, TYPE_NAMES_ATTRIBUTE, {})
    if type_names:
        data = rename_types(data, {new: old for old, new in type_names.items()})
        delattr(data, TYPE_NAMES_ATTRIBUTE)
    return data, type_names
