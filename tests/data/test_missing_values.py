import numpy as np
import pytest

import heta_core as heta


def load_paper_features(directory, marker):
    directory.mkdir()
    rows = [f"p{i},{'ab'[i % 2]},{marker if i == 3 else i + 0.5}" for i in range(30)]
    (directory / "paper.csv").write_text("\n".join(["id,label,pages", *rows]), "utf-8")
    edges = [f"p{i},p{i + 1}" for i in range(29)]
    (directory / "cites.csv").write_text("\n".join(["source,target", *edges]), "utf-8")
    return heta.load_graph(directory).nodes["paper"].features.toarray()


@pytest.mark.parametrize("marker", ["NULL", "<NA>", "\\N"])
def test_missing_value_marker_is_parsed_as_empty_cell(tmp_path, marker):
    expected = load_paper_features(tmp_path / "empty", "")
    assert expected.shape == (30, 1)
    np.testing.assert_array_equal(load_paper_features(tmp_path / "marked", marker), expected)
