"""Tests that exported names have complete docstrings and are listed in the API reference."""

import inspect
import re
import sys
from annotationlib import Format
from functools import cached_property
from pathlib import Path

import pytest

import heta_core as heta

ROOT = Path(__file__).parents[1]
EXPORTS = {name: getattr(heta, name) for name in heta.__all__}
CLASSES = {name: value for name, value in EXPORTS.items() if inspect.isclass(value)}
FUNCTIONS = {name: value for name, value in EXPORTS.items() if inspect.isfunction(value)}


def list_public_members(public_class):
    """List the names of the public methods and properties that a class defines."""
    member_types = (classmethod, staticmethod, property, cached_property)
    return [
        name
        for name, member in vars(public_class).items()
        if not name.startswith("_")
        and (inspect.isfunction(member) or isinstance(member, member_types))
    ]


def parse_section(docstring, title):
    """Return the body of a section of a Google-style docstring, or an empty string."""
    match = re.search(rf"^{title}:\n((?: {{4}}.*\n?)+)", docstring, re.MULTILINE)
    return match[1] if match else ""


def list_docstring_errors(name, value):
    """List the missing or mismatched docstring sections of a class, property or function."""
    docstring = inspect.getdoc(value)
    if not docstring or (inspect.isclass(value) and docstring.startswith(f"{name}(")):
        return [f"{name} has no docstring"]
    if not (inspect.isfunction(value) or inspect.ismethod(value)):
        return []
    signature = inspect.signature(value, annotation_format=Format.STRING)
    parameters = [parameter for parameter in signature.parameters if parameter != "self"]
    documented = re.findall(r"^ {4}\**(\w+):", parse_section(docstring, "Args"), re.MULTILINE)
    errors = []
    if documented != parameters:
        errors.append(f"{name} documents {documented}, but takes {parameters}")
    if signature.return_annotation != "None" and not parse_section(docstring, "(?:Returns|Yields)"):
        errors.append(f"{name} has no Returns section")
    return errors


@pytest.mark.parametrize("name", [*FUNCTIONS, *CLASSES])
def test_docstrings_describe_the_arguments_and_the_return_value(name):
    value = EXPORTS[name]
    errors = list_docstring_errors(name, value)
    if name in CLASSES:
        for member in list_public_members(value):
            errors += list_docstring_errors(f"{name}.{member}", getattr(value, member))
    assert errors == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_classes_in_function_signatures_are_exported(name):
    function = inspect.unwrap(FUNCTIONS[name])
    signature = inspect.signature(function, annotation_format=Format.STRING)
    namespace = vars(sys.modules[function.__module__])
    internal_classes = [
        word
        for word in re.findall(r"\w+", str(signature))
        if inspect.isclass(namespace.get(word))
        and namespace[word].__module__.startswith("heta_core.")
        and word not in EXPORTS
    ]
    assert internal_classes == []


def test_api_reference_lists_every_export_once():
    page = (ROOT / "docs" / "api" / "index.md").read_text("utf-8")
    assert sorted(re.findall(r"^::: heta_core\.(\w+)$", page, re.MULTILINE)) == heta.__all__


def test_version_option_prints_the_package_version(run):
    assert run("--version") == (0, f"heta {heta.__version__}\n", "")
