"""Tests that a `Report` looks up figures and tables by key or title, and stores numeric cells."""

import math

import pytest

from heta_core.errors import SettingError
from heta_core.plotting.figure_specs import Bars
from heta_core.plotting.tables import Column, Table
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import Attachment, ReportPart
from heta_core.presentation.result_tables import make_percent_column

MEAN_COLUMN = make_percent_column(
    "Mean",
    [0.12345, math.nan],
    std=[0.004, math.nan],
    white_box=[True, False],
    published=[0.119, math.nan],
)
TABLE = Table("", [Column("Attack", ["A", "B"]), MEAN_COLUMN])
REPORT = Report(
    "demo",
    "Finding.",
    "Note.",
    [
        ReportPart("drops", "F1 drop", TABLE),
        ReportPart("file", "Run", Attachment("json", b"{}".strip)),
    ],
)


@pytest.mark.parametrize("name", ["drops", "F1 drop"])
def test_key_and_title_select_same_report_table(name, tmp_path):
    assert REPORT.get_content(name, Table) is TABLE
    (path,) = REPORT.save(tmp_path, part=name, formats=["csv"])
    assert path.name == "demo-f1-drop.csv"


def test_table_is_numeric_until_rendered():
    assert REPORT.data("drops").iloc[0].to_dict() == {
        "Attack": "A",
        "Mean": pytest.approx(12.345),
        "Mean sd": pytest.approx(0.4),
        "Mean white box": True,
        "Mean published": pytest.approx(11.9),
    }
    assert TABLE.formatted_cells["Mean"].tolist() == ["12.3 ± 0.4* [11.9]", "–"]


def test_unknown_report_key_and_invalid_content_type_are_rejected():
    with pytest.raises(SettingError, match="F1 drop"):
        REPORT.data("missing")
    with pytest.raises(SettingError, match="is a file"):
        REPORT.data("file")
    with pytest.raises(SettingError, match="has type Table, not Bars"):
        REPORT.get_content("drops", Bars)
