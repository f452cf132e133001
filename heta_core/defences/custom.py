"""Registration of user-defined defences. Importing it does not import torch."""

import inspect
import re
from annotationlib import Format
from collections.abc import Callable
from typing import TYPE_CHECKING

from heta_core.defences.registry import make_lazy_function
from heta_core.digests import compute_source_digest
from heta_core.errors import SettingError
from heta_core.models.defence import DEFENCES, NO_DEFENCE, Defence
from heta_core.models.registry import NAME_PATTERN, get_defence_labels

if TYPE_CHECKING:
    from torch import Tensor

    from heta_core.defences.custom_training import ModelTrainer
    from heta_core.defences.inputs import GraphInputs
    from heta_core.graph import Graph


def register_defence(
    name: str, build_defence: Callable[[Graph, ModelTrainer], Callable[[GraphInputs], Tensor]]
) -> None:
    """Register a graph filter, a model wrapper or a training procedure, for use as "rgcn+name".

    It replaces a user-defined defence of the same name. The defence is built again in each
    top-level call, and nothing that depends on it is cached on disk.

    Args:
        name: The defence's name: up to 40 letters, digits, underscores, periods or hyphens.
        build_defence: A function or class that takes the training graph, without test labels, and
            a `ModelTrainer`. It calls the trainer, and returns a function from `GraphInputs` to
            the target type's logits, [num_nodes, num_classes].

    Raises:
        SettingError: If `name` is invalid or reserved, or `build_defence` does not take two
            arguments.

    Examples:
        >>> def build_defence(graph, train):
        ...     members = [train(copy_index=index) for index in range(3)]
        ...     return lambda inputs: sum(model(inputs) for model in members) / 3
        >>> heta.register_defence("bagging", build_defence)
        >>> heta.evaluate(run, ["rgcn", "rgcn+bagging"])
    """
    if not isinstance(name, str) or not re.fullmatch(NAME_PATTERN, name):
        raise SettingError(
            "A defence's name must be 1 to 40 letters, digits, underscores, periods or hyphens, "
            f"and cannot start with a period or hyphen, got {name!r}."
        )
    reserved_names = {
        text.lower()
        for key, label in get_defence_labels().items()
        if not (key in DEFENCES and DEFENCES[key].version)
        for text in (key, label)
    }
    if name.lower() in {NO_DEFENCE, *reserved_names}:
        raise SettingError(f"The defence name {name!r} is reserved. Choose another name.")
    if not callable(build_defence):
        raise SettingError(
            f"build_defence must be a function or a class, got {type(build_defence).__name__}."
        )
    try:
        inspect.signature(build_defence, annotation_format=Format.STRING).bind(None, None)
    except TypeError:
        raise SettingError(
            "build_defence must accept two arguments: the training graph and a ModelTrainer."
        ) from None
    DEFENCES[name.lower()] = Defence(
        name,
        make_lazy_function("custom_training:train_model_with_custom_defence"),
        build=build_defence,
        version=compute_source_digest(build_defence),
    )
