"""Tests that an invalid setting raises a `SettingError` without pydantic's own wording."""

import math
import re
from datetime import date

import pytest
from pydantic import Field

from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import ATTACKS
from heta_core.data.read_options import ReadOptions
from heta_core.errors import SettingError
from heta_core.spec import Spec
from heta_core.studies.registry import STUDIES
from heta_core.sweeps.grid import Grid
from heta_core.view_registry import VIEWS

SPEC_CLASSES = [*ATTACKS.values(), *STUDIES.values(), *VIEWS.values(), Grid, ReadOptions]
REQUIRED_SETTINGS = {
    "edge": "a",
    "runs": "a",
    "sweep": "a",
    "graphs": "demo",
    "attacks": [{"method": "heta"}],
}
BAD_VALUES = [
    *(None, -1, 0, 1.5, 10**12, 10**400, math.nan, math.inf, b"\xff", object()),
    *("", "?", "5%", "nan,1,1", "[[", "1,,2", "\ud800", "9" * 5000),
    *([], [None], [[1]], [-1], [math.nan], [{}], [{"a": 1}], {}, {"a": None}, {1: 2}),
]
PYDANTIC_TEXT = re.compile(
    r"after validation|unable to parse|\bInput\b|(String|Tuple|List|Value|Dictionary) should"
    r"|valid (tuple|dictionary|string|boolean|integer)|fractional part|Field required"
    r"|Extra inputs|Value error|pydantic|does not accept"
)


@pytest.mark.parametrize("spec_class", SPEC_CLASSES, ids=lambda spec_class: spec_class.__name__)
def test_every_field_rejects_bad_values_with_readable_message(spec_class):
    fields = spec_class.model_fields
    valid_settings = {
        name: REQUIRED_SETTINGS[name] for name, field in fields.items() if field.is_required()
    }
    messages = set()
    for name in fields:
        for value in BAD_VALUES:
            try:
                spec_class(**valid_settings | {name: value})
            except SettingError as error:
                messages.add(str(error))
    assert messages or not fields
    assert [message for message in messages if PYDANTIC_TEXT.search(message)] == []
    assert all(message.endswith((".", "?")) for message in messages)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"rate": 0.6}, "(rate) should be less than or equal to 0.5 (50%), not 0.6 (60%)."),
        ({"rate": "5"}, "(rate) should be less than or equal to 0.5 (50%), not 5 (500%)."),
        ({"rate": "5%"}, "(rate) should be a valid number, such as 0.05 for 5%, not '5%'."),
        (
            {"train_share": 2},
            "(train_share) should be less than or equal to 1 (100%), not 2 (200%).",
        ),
        ({"mu": "nan,1,1"}, "(mu) should be a finite number, not nan."),
        ({"mu": {"a": "x"}}, "(mu) should be a valid number, not 'x'."),
        ({"targets": []}, "(targets) cannot be empty."),
        ({"targets": [-1]}, "(targets) should be greater than or equal to 0, not -1."),
        ({"degree": 2.5}, "(degree) should be an integer, not 2.5."),
        ({"order": "x"}, "(order) should be 'schedule', 'fixed' or 'random', not 'x'."),
    ],
)
def test_message_states_requirement_and_value(settings, expected):
    with pytest.raises(SettingError) as error_info:
        Heta(**settings)
    assert str(error_info.value).endswith(expected)


def test_plugin_field_types_have_readable_messages():
    class PluginSettings(Spec):
        start: date | None = None
        pair: tuple[int, int] = (0, 0)
        hops: list[int] = Field(default=[1, 2], min_length=2)

    for settings, expected in (
        ({"start": "x"}, "Start (start) does not accept the value 'x'."),
        ({"pair": [1]}, "Pair (pair) needs item 2 in [1]."),
        ({"hops": [1]}, "Hops (hops) should have at least 2 values, but is [1]."),
    ):
        with pytest.raises(SettingError, match=f"^{re.escape(expected)}$"):
            PluginSettings(**settings)
