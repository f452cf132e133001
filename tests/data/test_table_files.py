"""Tests that text files, workbooks and Parquet files lose no row or column without a note."""

import io
import tracemalloc

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import heta_core as heta
from tests.data.nursery import (
    NURSERY,
    NURSERY_SUMMARY,
    PLANTS,
    has_note,
    make_table,
    summarize_graph,
)

OTHER_TABLES = {name: text for name, text in NURSERY.items() if name != "plant.csv"}


@pytest.mark.parametrize(("name", "delimiter"), [("plant.tsv", "\t"), ("plant.csv", ",")])
@pytest.mark.parametrize("last_name", ['The end"', "The end"])
def test_stray_quotation_mark_swallows_no_rows(read, name, delimiter, last_name):
    text = make_table("id,label,name", "p{n},{habit},N{n}.").replace(",", delimiter)
    graph = read(OTHER_TABLES | {name: text.replace("N3.", '"Big one').replace("N20.", last_name)})
    assert graph.nodes["plant"].count == 24 and graph.get_node_name("plant", 3) == '"Big one'


def test_quoted_line_break_is_kept_and_stray_quote_among_quoted_cells_is_rejected(read):
    text = make_table("id,label,name", "p{n},{habit},N{n}.").replace("N1.", '"One,\ntwo"')
    assert read(OTHER_TABLES | {"plant.csv": text}).get_node_name("plant", 1) == "One,\ntwo"
    with pytest.raises(
        heta.DataError, match=r"row 5: a quotation mark in 'name' is closed only 17"
    ):
        read(OTHER_TABLES | {"plant.csv": text.replace("N3.", '"Big').replace("N20.", 'end"')})


def test_encoding_can_differ_by_table_and_must_exist(read):
    files = NURSERY | {
        "plant.csv": make_table("id,label,name", "p{n},{habit},É{n}").encode("cp1252"),
        "garden.csv": "id,name\ng0,Köln\ng1,\ng2,\ng3,\n",
    }
    graph = read(files, tables={"plant.csv": {"encoding": "cp1252"}})
    assert (graph.get_node_name("plant", 0), graph.get_node_name("garden", 0)) == ("É0", "Köln")
    with pytest.raises(heta.SettingError, match="no text encoding 'zip'"):
        read(files, encoding="zip")


@pytest.mark.parametrize("name", ["plant.csv", "grows_in.csv"])
def test_error_names_table_that_has_only_header(read, name):
    with pytest.raises(heta.DataError, match=f"{name} is not used: it has no rows"):
        read(NURSERY | {name: NURSERY[name].split("\n")[0]})


def make_workbook():
    workbook = openpyxl.Workbook()
    for name, text in NURSERY.items():
        sheet = workbook.create_sheet(name.removesuffix(".csv"))
        for line in text.splitlines():
            sheet.append(line.split(","))
    return workbook


def serialize_workbook(workbook):
    content = io.BytesIO()
    workbook.save(content)
    return {"book.xlsx": content.getvalue()}


def test_hidden_sheet_is_left_out_unless_it_gets_role(read):
    workbook = make_workbook()
    draft = workbook.copy_worksheet(workbook["grows_in"])
    draft.title = "draft"
    draft.sheet_state = "hidden"
    graph = read(files := serialize_workbook(workbook))
    assert summarize_graph(graph) == NURSERY_SUMMARY
    assert has_note(graph, "book.xlsx (draft) is not used: the sheet is hidden")
    assert "draft" in read(files, tables={"book.xlsx (draft)": {"role": "edges"}}).edges


def test_formula_column_without_stored_results_is_named(read):
    workbook = make_workbook()
    workbook["plant"]["D1"] = "twice"
    for plant in PLANTS:
        workbook["plant"][f"D{plant + 2}"] = f"=2*C{plant + 2}"
    graph = read(serialize_workbook(workbook))
    assert has_note(graph, "'twice' is not used: its formulas have no stored results")


def test_sheet_extent_costs_no_memory(read):
    workbook = make_workbook()
    workbook["plant"]["XFD1"] = " "
    workbook["garden"]["XFD100000"] = "x"
    files = serialize_workbook(workbook)
    read(NURSERY)
    tracemalloc.start()
    graph = read(files)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert summarize_graph(graph) == NURSERY_SUMMARY and peak_bytes < 20e6
    assert has_note(graph, "(garden): 'column 16384' is not used: it has no header")


def test_notes_sheet_does_not_rename_type_of_single_sheet_workbook(read):
    workbook = make_workbook()
    del workbook["garden"], workbook["grows_in"]
    workbook["plant"].title = "Sheet1"
    workbook.create_sheet("Read me").append(["Counted in spring"])
    graph = read(OTHER_TABLES | {"plant.xlsx": serialize_workbook(workbook)["book.xlsx"]})
    assert summarize_graph(graph) == NURSERY_SUMMARY


def test_parquet_key_with_null_keeps_19_digit_ids(read):
    garden_ids = [10**18 + 1, 10**18 + 2, 10**18 + 3]
    plants = {
        "id": list(PLANTS),
        "label": ["a", "b"] * 12,
        "garden_id": [None, *(garden_ids * 8)[1:]],
    }
    files = {}
    for name, columns in {"plant": plants, "garden": {"id": garden_ids}}.items():
        parquet.write_table(pa.table(columns), content := io.BytesIO())
        files[f"{name}.parquet"] = content.getvalue()
    pairs = read(files).edges["plant-garden"].pairs
    assert pairs.T.tolist() == [[plant, plant % 3] for plant in PLANTS[1:]]


def test_tables_of_same_name_in_two_directories_are_told_apart(tmp_path):
    for path, text in (NURSERY | {"old/plant.csv": NURSERY["plant.csv"]}).items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text, "utf-8")
    graph = heta.load_graph(tmp_path, tables={"old/plant.csv": {"role": "ignore"}})
    assert summarize_graph(graph) == NURSERY_SUMMARY


def test_dataframes_load_like_their_files(read):
    frames = {name[:-4]: pd.read_csv(io.StringIO(NURSERY[name])) for name in sorted(NURSERY)}
    frames["garden"] = frames["garden"].set_index("id")
    assert heta.load_graph(frames).digest == read(NURSERY).digest


WIDE_TABLE = make_table("label,code,garden,height", "{habit},c{odd},g{garden},{n}")


@pytest.mark.parametrize("column", ["label", "code"])
def test_wide_table_link_that_gives_label_away_is_left_out(read, column):
    graph = read({"plants.csv": WIDE_TABLE}, links={"kind": column, "garden": "garden"})
    assert graph.node_counts == {"row": 24, "garden": 4}
    assert graph.nodes["row"].feature_names == ("height",)
    assert has_note(graph, repr(column), "label")


def test_wide_table_notes_repeated_rows_without_id(read):
    graph = read({"plants.csv": WIDE_TABLE + "herb,c0,g0,0\n" * 2}, links={"garden": "garden"})
    assert graph.nodes["row"].count == 26 and has_note(graph, "2 rows repeat an earlier row")


def test_too_many_columns_or_relations_are_rejected(read):
    with pytest.raises(heta.DataError, match="more than 100,000 columns"):
        read(NURSERY | {"wide.csv": "id" + ",x" * 100_000})
    for relation_count in (201, 400, 401):
        edges = make_table("source,target,relation", "p0,g0,r{n}", range(relation_count))
        with pytest.raises(heta.DataError, match="more than 200 relations"):
            read(NURSERY | {"grows_in.csv": edges})
