"""Tests that a workbook's error cells are read as they are in a CSV file."""

import pandas as pd
import pytest

import heta_core as heta
from heta_core.data.tables.files import HEADER_SEARCH_ROWS
from heta_core.errors import DataError


@pytest.mark.parametrize("row_index", [0, HEADER_SEARCH_ROWS + 5])
def test_error_cell_is_rejected_unless_it_marks_missing_value(tmp_path, row_index):
    def load_workbook(cell):
        scores = [2] * 40
        scores[row_index] = cell
        rows = pd.DataFrame({"label": ["a", "b"] * 20, "score": scores, "tag": ["x", "y"] * 20})
        # openpyxl stores the text of an error code as an error cell.
        rows.to_excel(tmp_path / "items.xlsx", index=False, startrow=1)
        return heta.load_graph(tmp_path / "items.xlsx", labelled="item", links={"tag": ["tag"]})

    assert load_workbook("#N/A").nodes["item"].features[row_index, 0] == 2
    with pytest.raises(DataError, match=f"row {row_index + 3}: '#DIV/0!' in 'score'"):
        load_workbook("#DIV/0!")
