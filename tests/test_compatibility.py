"""Tests that the names, signatures, settings and commands of release 0.1.0 still exist."""

import inspect
import tomllib
from annotationlib import Format, get_annotations
from operator import attrgetter
from pathlib import Path

import pytest
from typer.main import get_command

import heta_core as heta
from heta_core.attacks.registry import ATTACKS
from heta_core.cli import cli
from heta_core.cli.attack_command import attack_cli
from heta_core.cli.audit_command import audit_cli
from heta_core.cli.export_command import export_cli
from heta_core.cli.study_command import study_cli
from heta_core.data.read_options import ReadOptions
from heta_core.presentation.report_parts import ExportOptions
from heta_core.studies.registry import STUDIES
from heta_core.sweeps.grid import Grid
from heta_core.view_registry import VIEWS

RELEASED_API = tomllib.loads(Path(__file__).with_name("api-0.1.0.toml").read_text("utf-8"))
SPEC_CLASSES = {
    "attack": ATTACKS,
    "study": STUDIES,
    "view": VIEWS,
    "other": {"export": ExportOptions, "grid": Grid, "read": ReadOptions},
}
FORWARDED_COMMANDS = {
    "attack": attack_cli,
    "audit": audit_cli,
    "export": export_cli,
    "study": study_cli,
}


@pytest.mark.parametrize("name", RELEASED_API["signatures"])
def test_released_arguments_bind_to_the_same_parameters(name):
    signature = inspect.signature(attrgetter(name)(heta), annotation_format=Format.STRING)
    positional, _, keyword_only = RELEASED_API["signatures"][name].partition("*")
    bound = signature.bind(*positional.split(), **{key: key for key in keyword_only.split()})
    assert bound.arguments == {key: key for key in [*positional.split(), *keyword_only.split()]}


@pytest.mark.parametrize("name", RELEASED_API["attributes"])
def test_released_attributes_exist(name):
    public_class = getattr(heta, name)
    attributes = set(dir(public_class))
    for base in public_class.__mro__:
        attributes.update(get_annotations(base, format=Format.STRING))
    assert set(RELEASED_API["attributes"][name].split()) - attributes == set()


@pytest.mark.parametrize("group", RELEASED_API["settings"])
def test_released_settings_exist(group):
    for name, settings in RELEASED_API["settings"][group].items():
        assert set(settings.split()) - set(SPEC_CLASSES[group][name].model_fields) == set(), name


def test_released_commands_retain_their_options():
    commands = get_command(cli).commands | {
        name: get_command(application) for name, application in FORWARDED_COMMANDS.items()
    }
    for command_line, released_options in RELEASED_API["commands"].items():
        name, _, subcommand = command_line.partition(" ")
        command = commands[name].commands[subcommand] if subcommand else commands[name]
        options = {option for p in command.params for option in [*p.opts, *p.secondary_opts]}
        assert set(released_options.split()) - options == set(), command_line
