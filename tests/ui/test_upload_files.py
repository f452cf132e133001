"""Tests of the paths of uploaded files, and of their layout on disk."""

from pathlib import PurePosixPath

import pytest

from heta_core.data.limits import LIMITS, Limit
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.writers import create_zip_archive
from heta_core.errors import DataError
from heta_ui.data.upload_files import merge_uploads, sanitize_path, write_temporary_files


def read_layout(files):
    """Return the name of the directory that is read, and its files' contents by relative path."""
    with write_temporary_files(merge_uploads({}, files.items())) as root:
        paths = (path for path in root.rglob("*") if path.is_file())
        return root.name, {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mag/raw/edge.csv.gz", "mag/raw/edge.csv.gz"),
        ("../../a.csv", "a.csv"),
        ("/data//a.csv", "data/a.csv"),
        ("C:\\data\\..\\a.csv", "C_/data/a.csv"),
        ("mag/.git/config", None),
        ("mag/~$book.xlsx", None),
        ("..", None),
    ],
)
def test_sanitized_path_is_relative_and_not_hidden(name, expected):
    assert sanitize_path(name) == (expected and PurePosixPath(expected))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.csv": b"1", "b.csv": b"2"}, ("upload", {"a.csv": b"1", "b.csv": b"2"})),
        ({"g/x/a.csv": b"1", "g/y/a.csv": b"2"}, ("g", {"x/a.csv": b"1", "y/a.csv": b"2"})),
        ({"g/a.csv": b"1", "a.csv": b"2", "b.csv": b"3"}, ("g", {"a.csv": b"2", "b.csv": b"3"})),
        ({"raw/a": b"1", "split/a": b"2"}, ("upload", {"raw/a": b"1", "split/a": b"2"})),
        (
            {"mag.zip": create_zip_archive({"g/a.csv.gz": b"1"}), "heta-plan (2).json": b"2"},
            ("mag", {"g/a.csv.gz": b"1", "g/heta-plan.json": b"2"}),
        ),
    ],
)
def test_layout_keeps_relative_paths_and_adds_single_files_to_the_directory(files, expected):
    assert read_layout(files) == expected


def test_later_upload_replaces_file_but_one_batch_cannot_repeat_a_path():
    uploads = merge_uploads(merge_uploads({}, [("a.csv", b"old")]), [("a.csv", b"new")])
    assert [upload.content for upload in uploads.values()] == [b"new"]
    with pytest.raises(DataError, match=r"2 of the files are called edge\.csv"):
        merge_uploads(uploads, [("edge.csv", b"1"), ("edge.csv", b"2")])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({name: create_zip_archive({"a.csv": b""}) for name in ("1.zip", "2.zip")}, "both in 2"),
        ({"1.zip": b"text", "a.csv": b""}, r"^1\.zip is not an intact archive"),
        ({"a" * 300: b"", "b.csv": b""}, "cannot be stored"),
    ],
)
def test_unusable_uploads_raise_data_error(files, message):
    with pytest.raises(DataError, match=message):
        read_layout(files)


def test_shared_limit_applies_to_the_sum_of_uploads_and_of_archives(monkeypatch):
    monkeypatch.setenv("HETA_SHARED", "1")
    monkeypatch.setitem(LIMITS, "unpacked_bytes", Limit(10**6, 1000, "unpacks to more than {}"))
    uploads = merge_uploads({}, [("a.csv", b"0" * 600)])
    with pytest.raises(DataError, match="limit on a shared server"):
        merge_uploads(uploads, [("b.csv", b"0" * 600)])
    with pytest.raises(DataError, match="limit on a shared server"):
        read_layout({f"{name}.zip": create_zip_archive({name: b"0" * 600}) for name in "ab"})


def test_error_keeps_its_location_and_loses_the_temporary_path():
    uploads = merge_uploads({}, [("a.csv", b"")])
    with pytest.raises(ReadError, match=r"^a\.csv is empty") as error_info:  # noqa: SIM117
        with write_temporary_files(uploads) as path:
            raise ReadError(f"{path} is empty.", Location("encoding"))
    assert error_info.value.location == Location("encoding")
    assert not path.exists()
