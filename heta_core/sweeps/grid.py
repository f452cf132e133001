"""Parsing of a sweep's TOML parameter grid, and its expansion into attack variants."""

import math
import tomllib
from collections.abc import Iterator, Mapping
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import Field

from heta_core.attacks.base import Attack
from heta_core.attacks.modes import AttackMode, resolve_attack_mode
from heta_core.attacks.registry import ATTACKS
from heta_core.data.catalog import CATALOG
from heta_core.data.load import SplitSpec
from heta_core.data.user_graphs import find_user_graph_key
from heta_core.errors import SettingError
from heta_core.models.defence import DEFENCES
from heta_core.models.model_settings import ModelSettings
from heta_core.models.registry import ModelName, configure_model
from heta_core.models.setting_fields import get_setting_fields
from heta_core.spec import NonEmptyTuple, Seed, StringTuple, get_registry_entry
from heta_core.studies.comparison import Comparison
from heta_core.studies.splits import Splits

MAX_SWEEP_TRIALS = 100_000
MAX_VICTIM_VARIANTS = 1000


class Grid(SplitSpec):
    """The parameter grid of a sweep: the Cartesian product of graphs, splits, attacks and seeds."""

    name: str = Field(default="sweep", min_length=1, max_length=100, title="Name")
    graphs: StringTuple = Field(title="Graphs")
    attacks: tuple[dict[str, Any], ...] = Field(min_length=1, title="Attacks")
    seeds: NonEmptyTuple[Seed] = Field(default=(0,), title="Seeds")
    victims: NonEmptyTuple[ModelName] | None = Field(default=None, title="Victims")
    victim_settings: dict[str, Any] = Field(default={}, title="Victim settings")
    mode: NonEmptyTuple[AttackMode] | None = Field(default=None, title="Mode")
    splits: Splits = 1
    threads: int = Field(default=1, ge=1, le=1024, title="Threads")

    def expand_variants(self) -> dict[str, Attack]:
        """Expand the `[[attacks]]` tables into distinct attacks.

        Returns:
            The attacks, keyed by a display name that lists their explicit settings.

        Raises:
            SettingError: If a table is invalid, or the grid exceeds `MAX_SWEEP_TRIALS` trials.
        """
        tables = [
            table for attack_table in self.attacks for table in _iter_method_axes(attack_table)
        ]
        num_variants = sum(math.prod(map(len, axes.values())) for _, axes in tables)
        num_splits = self.splits if isinstance(self.splits, int) else len(self.splits)
        num_trials = num_variants * len(self.graphs) * num_splits * len(self.seeds)
        num_trials *= len(set(self.mode)) if self.mode else 1
        if num_trials > MAX_SWEEP_TRIALS:
            raise SettingError(
                f"The grid has {num_trials:,} runs, and the limit is {MAX_SWEEP_TRIALS:,}."
            )
        unique_variants: dict[tuple[str, str], tuple[str, Attack]] = {}
        for attack_class, axes in tables:
            for values in product(*axes.values()):
                spec = attack_class(**dict(zip(axes, values, strict=True)))
                unique_variants.setdefault(
                    (spec.method, spec.model_dump_json()), (_format_variant_name(spec, axes), spec)
                )
        return dict(unique_variants.values())

    def list_modes(self, variants: Mapping[str, Attack]) -> list[AttackMode]:
        """List the modes in which every attack is scored.

        Args:
            variants: The result of `expand_variants`.

        Returns:
            The distinct values of `mode`. Default: that of `resolve_attack_mode`.
        """
        if self.mode:
            return list(dict.fromkeys(self.mode))
        return [resolve_attack_mode(None, (spec.default_mode for spec in variants.values()))]

    def get_victim_names(self, variants: Mapping[str, Attack]) -> tuple[str, ...]:
        """Return the names of the victim models to evaluate: `victims`, or else the defaults.

        Args:
            variants: The result of `expand_variants`.

        Returns:
            The distinct names in `victims`, or else the shortest of the attacks' default lists,
            each with every combination of the values in `victim_settings` that apply to it.

        Raises:
            SettingError: If a setting is invalid, or applies to none of the victims.
        """
        names = self.victims or min((spec.victims for spec in variants.values()), key=len)
        return _expand_victim_settings(names, self.victim_settings)


def _expand_victim_settings(names: tuple[str, ...], settings: Mapping[str, Any]) -> tuple[str, ...]:
    """Configure each model with every combination of the values of the settings that it has."""
    setting_names = {name: get_setting_fields(name) for name in names}
    known_fields = dict(ModelSettings.model_fields)
    for defence in DEFENCES.values():
        known_fields |= defence.settings_class.model_fields
    for setting in settings:
        get_registry_entry("victim setting", setting, known_fields)
        if not any(setting in accepted for accepted in setting_names.values()):
            raise SettingError(f"None of the victims {', '.join(names)} has the setting {setting}.")
    configured_names = []
    for name, accepted in setting_names.items():
        axes = {key: _list_axis_values(settings[key], key) for key in accepted if key in settings}
        if (count := math.prod(map(len, axes.values()))) > MAX_VICTIM_VARIANTS:
            raise SettingError(
                f"victim_settings gives {count:,} variants of {name}, and the limit is "
                f"{MAX_VICTIM_VARIANTS:,}."
            )
        configured_names += [
            configure_model(name, **dict(zip(axes, values, strict=True)))
            for values in product(*axes.values())
        ]
    return tuple(dict.fromkeys(configured_names))


def _iter_method_axes(
    table: Mapping[str, Any],
) -> Iterator[tuple[type[Attack], dict[str, list[Any]]]]:
    """Yield each attack class of one `[[attacks]]` table, with the values of its settings."""
    if "method" not in table:
        raise SettingError(f"Each [[attacks]] needs a method. Choose from: {', '.join(ATTACKS)}.")
    methods = _list_axis_values(table["method"], "method")
    attack_classes = [
        get_registry_entry("attack", str(name).strip().lower(), ATTACKS) for name in methods
    ]
    known_names = {
        "method",
        *(name for attack_class in attack_classes for name in attack_class.model_fields),
    }
    for name in table:
        if name in Comparison.unsupported_settings:
            raise SettingError(f"A sweep scores the whole test set, so it does not take {name}.")
        if name not in known_names and name in Grid.model_fields:
            raise SettingError(f"The setting {name} belongs above the first [[attacks]].")
    for attack_class in attack_classes:
        # A setting that no method defines is passed to all, whose validation rejects it.
        names = [
            name for name in table if name in attack_class.model_fields or name not in known_names
        ]
        yield (
            attack_class,
            {name: _list_axis_values(table[name], name, attack_class) for name in names},
        )


def _list_axis_values(value: Any, name: str, attack_class: type[Attack] | None = None) -> list[Any]:
    """Convert a grid setting to the list of values on its parameter axis.

    Each element of a list is one axis value. A setting whose value is itself a list has several
    axis values only if `value` is a list of lists.
    """
    if value == []:
        raise SettingError(f"The setting {name} has an empty list.")
    field = attack_class.model_fields.get(name) if attack_class else None
    is_list_setting = field is not None and "tuple" in str(field.annotation)
    is_axis = isinstance(value, list | tuple) and (
        not is_list_setting or all(isinstance(item, list | tuple | dict) for item in value)
    )
    return list(value) if is_axis else [value]


def _format_variant_name(spec: Attack, axes: Mapping[str, Any]) -> str:
    def format_value(value: Any) -> str:
        if isinstance(value, dict):
            return " + ".join(f"{name}={format_value(item)}" for name, item in value.items())
        if isinstance(value, tuple):
            return " + ".join(map(format_value, value))
        return f"{value:.12g}" if isinstance(value, float) else str(value)

    setting_labels = [
        f"{name} {format_value(getattr(spec, name))}" for name in axes if name != "rate"
    ]
    return ", ".join([f"{spec.label} at {100 * spec.rate:.10g}%", *setting_labels])


def read_grid(path: str | PathLike[str]) -> Grid:
    """Read a grid from a TOML file.

    Args:
        path: The file. Its stem is the grid's default name, and relative graph paths are resolved
            against its directory.

    Returns:
        The validated grid.

    Raises:
        SettingError: If the file is unreadable, is not UTF-8 TOML, or has an invalid setting.
    """
    path = Path(path).expanduser()
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingError(f"{path} is not valid TOML: {error}.") from None
    if isinstance(settings.get("attacks"), dict):
        settings["attacks"] = [settings["attacks"]]
    if isinstance(settings.get("seeds"), int):
        raise SettingError(f"Write seeds as a list, such as [0, 1, 2], not {settings['seeds']}.")
    settings.setdefault("name", path.stem[:100])
    grid = Grid(**settings)
    return grid.replace_settings(
        graphs=[_resolve_graph_path(name, path.parent) for name in grid.graphs]
    )


def _resolve_graph_path(name: str, directory: Path) -> str:
    """Return `name` as a path in `directory` if that exists and `name` is no registered graph."""
    is_registered = name.lower() in CATALOG or find_user_graph_key(name)
    path = directory / Path(name).expanduser()
    return name if is_registered or not path.exists() else str(path)
