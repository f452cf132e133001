"""Tests that exports are idempotent, and never overwrite a file that has different content."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import heta_core as heta
from heta_core.errors import StoreError
from heta_core.plotting.export.directory import write_export
from tests.graphs import make_toy_graph


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def export_scores(directory, seed=0, method="dice", rate=0.2, metric="micro_f1", **options):
    run = heta.attack(make_toy_graph(seed), method, rate=rate)
    report = heta.view("scores", run, victims="rgcn", metric=metric)
    return report.save(directory, formats="svg,csv,tex", **options)


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"method": "random-flip"}, {"rate": 0.3}, {"metric": "macro_f1"}, {"title": "x"}],
    ids=lambda change: next(iter(change)),
)
def test_export_with_different_content_adds_file_name_suffix(tmp_path, change):
    first_paths = export_scores(tmp_path)
    first_files = read_directory(tmp_path)
    second_paths = export_scores(tmp_path, **change)
    assert [path.name for path in second_paths] == [
        f"{path.stem}-2{path.suffix}" for path in first_paths
    ]
    assert export_scores(tmp_path) == first_paths
    assert export_scores(tmp_path, **change) == second_paths
    files = read_directory(tmp_path)
    assert len(files) == 2 * len(first_files) and first_files.items() <= files.items()
    labels = [
        re.search(r"\\label\{tab:(.*?)\}", path.read_text("utf-8"))
        for path in tmp_path.glob("*.tex")
    ]
    assert {label[1] for label in labels} == {path.stem for path in tmp_path.glob("*.tex")}


def test_export_command_preserves_earlier_run_unless_overwrite_is_set(run, tmp_path, caplog, demo):
    command = f"export data demo --method random-flip --out {tmp_path} --seed"
    for seed in (0, 0, 0, 1, 1, 1):
        assert run(f"{command} {seed}")[0] == 0
    seeds = {path.name: heta.import_run(path, demo).spec.seed for path in tmp_path.iterdir()}
    assert seeds == {"data-run.heta": 0, "data-run-2.heta": 1}
    assert "the new names end in -2" in caplog.text
    assert run(f"{command} 2 --overwrite true")[0] == 0
    assert heta.import_run(tmp_path / "data-run.heta", demo).spec.seed == 2


def test_audit_overwrites_only_audit_with_same_graph_and_settings(tmp_path):
    def save_audit(seed):
        settings = {"methods": "dice", "flip_rates": 0.2, "repeats": 1}
        return heta.audit(make_toy_graph(seed), "rgcn", **settings).save(tmp_path)

    html_path, json_path = save_audit(0)
    html_path.write_text("An earlier result")
    assert (
        save_audit(0)
        == [html_path, json_path]
        == [tmp_path / "audit.html", tmp_path / "audit.json"]
    )
    first_files = read_directory(tmp_path)
    assert first_files["audit.html"] != b"An earlier result"
    assert [path.name for path in save_audit(1)] == ["audit-2.html", "audit-2.json"]
    assert first_files.items() <= read_directory(tmp_path).items()


def test_one_name_conflict_adds_suffix_to_all_files(tmp_path):
    (tmp_path / "b.csv").write_bytes(b"edited by hand")
    (tmp_path / "a-2.pdf").mkdir()
    paths = write_export(tmp_path, {"a.pdf": b"1", "b.csv": b"2"})
    assert {path.name: path.read_bytes() for path in paths} == {"a-3.pdf": b"1", "b-3.csv": b"2"}
    assert {path.name for path in tmp_path.iterdir()} == {"b.csv", "a-2.pdf", "a-3.pdf", "b-3.csv"}
    assert (tmp_path / "b.csv").read_bytes() == b"edited by hand"


def test_concurrent_exports_write_distinct_files(tmp_path):
    contents = [str(index).encode() for index in range(16)]
    with ThreadPoolExecutor(8) as pool:
        exports = list(
            pool.map(
                lambda content: write_export(tmp_path, {"a.csv": content, "a.svg": content}),
                contents,
            )
        )
    assert [[path.read_bytes() for path in paths] for paths in exports] == [
        [content, content] for content in contents
    ]


def test_failed_export_removes_empty_output_files(tmp_path):
    with pytest.raises(StoreError, match="Cannot write"):
        write_export(tmp_path, {"a.csv": b"1", "b" * 300 + ".csv": b"2"})
    assert read_directory(tmp_path) == {}
