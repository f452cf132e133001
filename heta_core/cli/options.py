"""Typer options generated from the fields of `Spec` (pydantic settings) classes.

The options are parsed as strings, which the settings class then validates.
"""

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from heta_core.attacks.modes import ATTACK_MODES, AttackMode
from heta_core.data.catalog import CATALOG
from heta_core.data.load import SplitSpec
from heta_core.spec import Spec

GRAPH_ARGUMENT_HELP = f"{', '.join(CATALOG)}, one that `heta add` saved, or a path."
GraphName = Annotated[str, typer.Argument(help=GRAPH_ARGUMENT_HELP)]
SplitSeed = Annotated[int, typer.Option(help=SplitSpec.model_fields["split_seed"].description)]
Device = Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")]

Command = Callable[..., None]


def _format_help(field: FieldInfo) -> str:
    """Format a field's title, description and default as the help text of its option."""
    default = ",".join(map(str, field.default)) if type(field.default) is tuple else field.default
    text = f"{field.title}. {field.description}"
    return (
        text if field.is_required() or default in (None, "", {}) else f"{text} Default: {default}."
    )


def _infer_metavar(name: str, field: FieldInfo) -> str:
    """Infer the placeholder of an option's value from its name and its field's type."""
    if get_origin(field.annotation) is Literal:
        return "|".join(get_args(field.annotation))
    if field.annotation == AttackMode | None:
        return "|".join(ATTACK_MODES)
    if field.annotation is bool:
        return "true|false"
    annotation_text = str(field.annotation)
    if name in ("rename", "edits", "positions", "columns", "tables", "links"):
        return "JSON"
    if name == "splits":
        return "NUMBER|JSON"
    if name in ("targets", "wanted"):
        return "NODE,..." if name == "targets" else "CLASS"
    item_metavar = (
        "NAME=W"
        if name == "mu"
        else "NUMBER"
        if re.search(r"\b(int|float)\b", annotation_text)
        else "NAME"
    )
    return f"{item_metavar},..." if "tuple" in annotation_text else item_metavar


def make_option(
    name: str, fields: list[FieldInfo], panel: str, is_repeatable: bool = False
) -> inspect.Parameter:
    """Create one Typer option for the same-named fields of several `Spec` classes.

    Args:
        name: The fields' name.
        fields: The fields. Their distinct help texts are concatenated.
        panel: The title of the help panel.
        is_repeatable: Whether the option can be passed several times.

    Returns:
        A keyword-only parameter with a Typer annotation and the default `None`.
    """
    typer_option = typer.Option(
        help="\n\n".join(dict.fromkeys(map(_format_help, fields))),
        metavar=_infer_metavar(name, fields[0]),
        show_default=False,
        rich_help_panel=panel,
    )
    value_type: Any = list[str] if is_repeatable else str
    annotation: Any = Annotated[value_type | None, typer_option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def make_spec_options(spec_class: type[Spec], panel: str) -> list[inspect.Parameter]:
    """Create a Typer option for each field of a `Spec` class.

    Args:
        spec_class: The settings class whose fields become options.
        panel: The title of the help panel.

    Returns:
        Parameters for `add_options`.
    """
    return [make_option(name, [field], panel) for name, field in spec_class.model_fields.items()]


def make_attack_options(
    attacks: Mapping[str, type[Spec]], repeatable: str = ""
) -> list[inspect.Parameter]:
    """Create an option for each setting of any attack, in help panels by the attacks that use it.

    Args:
        attacks: Attack class by method name.
        repeatable: The name of the setting whose option can be passed several times, if any.

    Returns:
        Parameters for `add_options`.
    """
    methods_by_setting = defaultdict(list)
    for method, attack_class in attacks.items():
        for name in attack_class.model_fields:
            methods_by_setting[name].append(method)
    return [
        make_option(
            name,
            [attacks[method].model_fields[name] for method in methods],
            "Attack settings" + ("" if len(methods) == len(attacks) else f": {', '.join(methods)}"),
            is_repeatable=name == repeatable,
        )
        for name, methods in methods_by_setting.items()
    ]


def add_options(options: list[inspect.Parameter]) -> Callable[[Command], Command]:
    """Create a decorator that replaces `**options` in the signature that Typer inspects.

    Args:
        options: The parameters to insert. Several with one name become one option, as happens if a
            user's attack has a setting called `mode`.

    Returns:
        A decorator that modifies the command in place and returns it.
    """

    def extend_signature(command: Command) -> Command:
        *declared_parameters, _ = inspect.signature(command).parameters.values()
        unique_options = {option.name: option for option in options}.values()
        command.__signature__ = inspect.Signature([*declared_parameters, *unique_options])  # type: ignore[attr-defined]
        command.__annotations__ |= {parameter.name: parameter.annotation for parameter in options}
        return command

    return extend_signature


def drop_unset_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Remove the options that the user did not pass.

    Args:
        options: Parsed value by option name.

    Returns:
        The items whose value is not `None`.
    """
    return {name: value for name, value in options.items() if value is not None}
