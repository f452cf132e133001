"""The registry of model classes, and validation and display of model names.

A name is a key of `MODELS`, then any settings, then any defences: "rgcn:num_layers=3+purify".
Classes are imported lazily, to avoid loading torch.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from heta_core.errors import SettingError
from heta_core.models.defence import (
    DEFENCES,
    get_defence_key,
    list_user_defences,
    parse_defence_settings,
)
from heta_core.models.model_settings import (
    HIDDEN_CHANNELS,
    SETTING_SEPARATOR,
    TRAINING_SETTINGS,
    ModelSettings,
    parse_model_settings,
)
from heta_core.spec import get_registry_entry

# The name of a user's model or defence.
NAME_PATTERN = r"\w[\w.-]{0,39}"


@dataclass(frozen=True)
class ModelEntry:
    """A value of `MODELS`: one model's display name, implementation and metadata.

    Attributes:
        label: The display name.
        implementation: A "module:name" import path, or a user's network class or trained model.
        version: An identifier of a user's model. Empty for a built-in one.
        ignores_edges: Whether its logits are independent of the edges. For a registered model,
            training sets it.
        defended_architecture: For a robust variant of another model, that model's name.
        setting_names: The fields of `ModelSettings` that the model accepts.
        default_num_heads: The default of `num_heads`. 1 for a model without that setting.
        fit: A registered model's own training loop, or `None`.
    """

    label: str
    implementation: Any
    version: str = ""
    ignores_edges: bool = False
    defended_architecture: str = ""
    setting_names: tuple[str, ...] = (*TRAINING_SETTINGS, "protocol")
    default_num_heads: int = 1
    fit: Callable[[Any, Any], object] | None = None

    def load_implementation(self) -> Any:
        """Import the implementation if it is an import path.

        Returns:
            The network class, or the trained model.
        """
        return (
            resolve_name(self.implementation)
            if isinstance(self.implementation, str)
            else self.implementation
        )


def _make_built_in_entry(
    label: str, class_path: str, num_heads: int | None = None, **metadata: Any
) -> ModelEntry:
    """Create the entry of a class in this package. Without `num_heads`, it has no such setting."""
    setting_names = tuple(
        name for name in ModelSettings.model_fields if num_heads or name != "num_heads"
    )
    return ModelEntry(
        label,
        f"{__package__}.{class_path}",
        setting_names=setting_names,
        default_num_heads=num_heads or 1,
        **metadata,
    )


MODELS = {
    "han": _make_built_in_entry("HAN", "han:HAN", num_heads=8),
    "hgt": _make_built_in_entry("HGT", "hgt:HGT", num_heads=8),
    "simplehgn": _make_built_in_entry("SimpleHGN", "simplehgn:SimpleHGN", num_heads=4),
    "rgcn": _make_built_in_entry("RGCN", "rgcn:RGCN"),
    "gtn": _make_built_in_entry("GTN", "gtn:GTN", num_heads=2),
    "mhnf": _make_built_in_entry("MHNF", "mhnf:MHNF", num_heads=2),
    "han-rohe": _make_built_in_entry(
        "HAN-RoHe", "han_rohe:HANRoHe", num_heads=8, defended_architecture="han"
    ),
    "plain-gcn": _make_built_in_entry("GCN", "gcn:HomogeneousGCN"),
    "metapath-gcn": _make_built_in_entry("Metapath GCN", "metapath_gcn:MetapathGCN"),
    "surrogate": _make_built_in_entry("Surrogate", "surrogate:Surrogate"),
    "sehgnn": _make_built_in_entry("SeHGNN", "sehgnn:SeHGNN", num_heads=1),
    "mlp": _make_built_in_entry("MLP", "mlp:MLP", ignores_edges=True),
}
SURROGATE_MODELS = ("plain-gcn", "metapath-gcn", "surrogate")
VICTIMS = ("han", "hgt", "simplehgn", "rgcn", "gtn", "mhnf")
"""The names of the six models that Shang et al. (CIKM 2023) evaluate their attacks on."""
HETA_VICTIMS = VICTIMS[:4]
"""The names of the four models that the HeTa paper evaluates its attack on."""
BUILT_IN_MODELS = tuple(MODELS)
REPLACEABLE_MODELS = ("sehgnn", "mlp")
"""The built-in models that nothing uses by default, whose names a user's own model may take."""
REPLACED_MODEL_PREFIX = "built-in-"


def normalize_model_name(name: str) -> str:
    """Validate a model name and convert it to its canonical lowercase form.

    Args:
        name: A model's name with any settings and defences, such as "RGCN + purify".

    Returns:
        The canonical name, such as "rgcn+purify". Its settings are in field order.

    Raises:
        SettingError: If the model or a defence is unknown, a setting is invalid for the model, or
            defences are repeated or misordered.
    """
    base_name, *defences = (part.strip() for part in name.lower().split("+"))
    key = get_model_key(base_name).strip()
    entry = get_registry_entry("model", key, MODELS)
    settings = parse_model_settings(base_name)
    _validate_model_settings(entry, settings)
    base_name = key + settings.format_name_suffix()
    defences = [_normalize_defence(defence, name) for defence in defences]
    # A wrapper needs a trained model, so the defences that change training come first.
    order = sorted(
        {get_defence_key(defence): defence for defence in defences}.values(),
        key=lambda defence: not DEFENCES[get_defence_key(defence)].changes_training,
    )
    if defences != order:
        raise SettingError(
            f"These defences must be written {'+'.join([base_name, *order])}, got {name!r}."
        )
    return "+".join([base_name, *defences])


def _normalize_defence(defence: str, model_name: str) -> str:
    """Validate one defence of `model_name`, and return its key with its canonical settings."""
    key = get_defence_key(defence).strip()
    settings_class = get_registry_entry("defence", key, DEFENCES).settings_class
    if SETTING_SEPARATOR in defence and not settings_class.model_fields:
        raise SettingError(
            "A model's settings must precede its defences, as in 'rgcn:num_layers=3+purify', "
            f"got {model_name!r}."
        )
    return key + settings_class.from_name_part(defence).format_name_suffix()


def _validate_model_settings(entry: ModelEntry, settings: ModelSettings) -> None:
    for setting_name in settings.get_non_default_values():
        if setting_name not in entry.setting_names:
            raise SettingError(
                f"{entry.label} has no setting {setting_name}. Its settings are: "
                f"{', '.join(entry.setting_names) or 'none'}."
            )
    hidden_channels = settings.hidden_channels or HIDDEN_CHANNELS
    num_heads = settings.num_heads or entry.default_num_heads
    if hidden_channels % num_heads:
        raise SettingError(
            f"{entry.label}'s hidden_channels={hidden_channels} must be a multiple of its "
            f"num_heads={num_heads}."
        )


def configure_model(name: str, **settings: Any) -> str:
    """Return the name of a model with other hyperparameters or another protocol.

    Args:
        name: A model's name, with any settings and defences.
        **settings: Fields of `ModelSettings` or settings of the model's defences, which replace
            those in `name`. `None` restores the default of a hyperparameter.

    Returns:
        The canonical name, such as "rgcn:num_layers=3+purify", which is accepted wherever a
        victim, a source model or a surrogate is named.

    Raises:
        SettingError: If `name` is invalid, or a setting is unknown or invalid for the model.
    """
    base_name, *defences = normalize_model_name(name).split("+")
    for index, defence in enumerate(defences):
        current = parse_defence_settings(defence)
        values = {key: settings.pop(key) for key in type(current).model_fields if key in settings}
        suffix = current.replace_settings(**values).format_name_suffix()
        defences[index] = get_defence_key(defence) + suffix
    suffix = parse_model_settings(base_name).replace_settings(**settings).format_name_suffix()
    return normalize_model_name("+".join([get_model_key(base_name) + suffix, *defences]))


def _get_defence_suffix(name: str) -> str:
    return name.removeprefix(strip_defences(name))


def get_model_key(name: str) -> str:
    """Remove the settings and the defences from a model name.

    Args:
        name: A canonical name, such as "rgcn:num_layers=3+purify".

    Returns:
        The key in `MODELS`, such as "rgcn".
    """
    return strip_defences(name).partition(SETTING_SEPARATOR)[0]


def strip_settings(name: str) -> str:
    """Remove the settings from a model name.

    Args:
        name: A canonical name, such as "rgcn:num_layers=3+purify".

    Returns:
        The model's key with its defences, such as "rgcn+purify".
    """
    return get_model_key(name) + _get_defence_suffix(name)


def strip_defences(name: str) -> str:
    """Remove the defence suffixes from a model name: "rgcn+purify" becomes "rgcn".

    Args:
        name: A canonical name, such as "rgcn+purify".

    Returns:
        The undefended model's name, which keeps any settings.
    """
    return name.partition("+")[0]


def get_architecture(name: str) -> str:
    """Return the name of the undefended architecture, which is "han" for HAN-RoHe.

    Args:
        name: A canonical model name, with any defences.

    Returns:
        The architecture's key in `MODELS`.
    """
    key = get_model_key(name)
    entry = MODELS.get(key)
    return entry.defended_architecture if entry and entry.defended_architecture else key


def get_defence_labels() -> dict[str, str]:
    """Return the display names of the registered defences and the robust model variants.

    Returns:
        The display name by name: `DEFENCES`, then the robust variants of models, such as HAN-RoHe.
    """
    labels = {name: defence.label for name, defence in DEFENCES.items()}
    return labels | {
        name: entry.label for name, entry in MODELS.items() if entry.defended_architecture
    }


def get_defended_model_name(name: str, defence: str) -> str | None:
    """Return the name of the model that results from applying `defence` to model `name`.

    Args:
        name: The undefended model's name.
        defence: A key of `get_defence_labels`.

    Returns:
        A name such as "rgcn+purify" or "han-rohe", or `None` if `defence` is a robust variant of
        another architecture.
    """
    if defence in DEFENCES:
        return normalize_model_name(f"{name}+{defence}")
    key = get_model_key(name)
    is_variant = MODELS[defence].defended_architecture == key
    return defence + name.removeprefix(key) if is_variant else None


def get_option_label(name: str) -> str:
    """Return a model's label for a selection widget, which resets if an option's label changes.

    Args:
        name: A model's name, with any defences. It need not be registered.

    Returns:
        The label without the "(ignores edges)" suffix that `get_model_label` adds after training.
    """
    key = get_model_key(name)
    label = strip_defences(name)
    if key in MODELS:
        settings_label = parse_model_settings(name).format_label()
        label = MODELS[key].label + (f" ({settings_label})" if settings_label else "")
    return " + ".join([label, *map(_format_defence_label, name.split("+")[1:])])


def _format_defence_label(defence: str) -> str:
    key = get_defence_key(defence)
    if key == defence or key not in DEFENCES:
        return defence
    return f"{key} ({parse_defence_settings(defence).format_label()})"


def get_model_label(name: str) -> str:
    """Return a model's label for tables and figures.

    Args:
        name: A model's name, with any defences. It need not be registered.

    Returns:
        The label, with "(ignores edges)" for a user's model that does so.
    """
    base_label, separator, defences = get_option_label(name).partition(" + ")
    entry = MODELS.get(get_model_key(name))
    note = " (ignores edges)" if entry and entry.version and entry.ignores_edges else ""
    return f"{base_label}{note}{separator}{defences}"


def set_ignores_edges(name: str, ignores_edges: bool) -> None:
    """Record whether a user's model ignores the edges, for `get_model_label`.

    Args:
        name: The model's key in `MODELS`.
        ignores_edges: Whether the model's logits are independent of the edges.
    """
    MODELS[name] = replace(MODELS[name], ignores_edges=ignores_edges)


def is_pretrained_model(name: str) -> bool:
    """Check whether a name refers to a module from `victim`, whose weights no seed changes.

    Args:
        name: A model's name, with any defences. It need not be registered.

    Returns:
        Whether the registered implementation is a trained model instead of a network class.
    """
    entry = MODELS.get(get_model_key(name))
    return entry is not None and not isinstance(entry.implementation, str | type)


def list_model_options() -> list[str]:
    """List the model names that are the options of a selection widget.

    Returns:
        Every key of `MODELS`, then each defence on every model but the surrogates and the robust
        variants.
    """
    base_names = [
        name
        for name, entry in MODELS.items()
        if name not in SURROGATE_MODELS and not entry.defended_architecture
    ]
    return [*MODELS, *(f"{name}+{defence}" for defence in DEFENCES for name in base_names)]


def validate_user_model_name(name: str) -> str:
    """Validate the name of a user's model, which may replace another user model.

    Args:
        name: The requested name.

    Returns:
        The lowercase key for `MODELS`.

    Raises:
        SettingError: If `name` is malformed, or is reserved for a built-in model or for "mu".
    """
    if not re.fullmatch(NAME_PATTERN, name):
        raise SettingError(
            "A model's name must be 1 to 40 letters, digits, underscores, periods or hyphens, "
            f"and cannot start with a period or hyphen, got {name!r}."
        )
    key = name.lower()
    reserved_keys = {*BUILT_IN_MODELS, "mu"} - set(REPLACEABLE_MODELS)
    if key in reserved_keys or key.startswith(REPLACED_MODEL_PREFIX):
        raise SettingError(f"The model name {name!r} is reserved. Choose another name.")
    return key


def add_user_model(key: str, entry: ModelEntry) -> None:
    """Add a user's model to `MODELS`. A built-in model of that name becomes "built-in-NAME".

    Args:
        key: The result of `validate_user_model_name`.
        entry: The model's entry.
    """
    if key in MODELS and not MODELS[key].version:
        MODELS[REPLACED_MODEL_PREFIX + key] = MODELS[key]
    MODELS[key] = entry


def get_built_in_name(key: str) -> str:
    """Return the present name of a built-in model, which `add_user_model` may have changed.

    Args:
        key: One of `BUILT_IN_MODELS`.

    Returns:
        Its key in `MODELS`.
    """
    return REPLACED_MODEL_PREFIX + key if MODELS[key].version else key


def list_user_models(values: Iterable[object]) -> list[str]:
    """Find the models that are user-defined or have a user's defence, among setting values.

    Args:
        values: Model names, tuples of them, and values of other settings, which are skipped.

    Returns:
        Those names, with any defences.
    """
    flat_values = [
        name for value in values for name in (value if isinstance(value, tuple) else [value])
    ]
    names = [
        name for name in flat_values if isinstance(name, str) and get_model_key(name) in MODELS
    ]
    return [
        name for name in names if MODELS[get_model_key(name)].version or list_user_defences(name)
    ]


def list_user_model_versions(values: Iterable[object]) -> list[str]:
    """List the versions of the user-defined models and defences among setting values.

    Args:
        values: As for `list_user_models`.

    Returns:
        For each such model, the concatenated versions of the model and of its defences.
    """
    return [
        MODELS[get_model_key(name)].version
        + "".join(DEFENCES[defence].version for defence in list_user_defences(name))
        for name in list_user_models(values)
    ]


def _resolve_model_name(model: object) -> object:
    """Return a name unchanged, or the registered name of a model that `victim` returned."""
    resolved_name = next(
        (name for name, entry in MODELS.items() if entry.implementation is model and entry.version),
        model,
    )
    if not isinstance(resolved_name, str):
        raise SettingError(
            "A model setting must be a model's name or the result of heta.victim, got "
            f"{type(model).__name__}."
        )
    return resolved_name


ModelName = Annotated[
    str, BeforeValidator(_resolve_model_name), AfterValidator(normalize_model_name)
]


def _validate_defence_name(name: str) -> str:
    get_registry_entry("defence", name, get_defence_labels())
    return name


DefenceName = Annotated[str, AfterValidator(_validate_defence_name)]
"""A string validated as a key of `get_defence_labels`, such as "purify"."""
