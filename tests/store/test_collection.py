import pytest

from heta_core.errors import SettingError, StoreError
from heta_core.store import collection
from heta_core.store.collection import SavedCollection
from heta_core.store.entry import Entry, read_entry


@pytest.fixture
def note_collection(home):
    return SavedCollection(
        "notes",
        lambda note_id, entry: entry.meta["text"],
        lambda note_id, message: f"{note_id} is unreadable",
        missing_message="No {id!r} among {ids} in {directory}.",
    )


def test_cached_summary_is_reloaded_only_after_file_modification(note_collection, monkeypatch):
    read_ids = []

    def record_read(path):
        read_ids.append(path.stem)
        return read_entry(path)

    monkeypatch.setattr(collection, "read_entry", record_read)
    note_collection.write_entry("b", Entry({"text": "first"}))
    note_collection.write_entry("a", Entry({"text": ""}))
    assert list(note_collection.list_summaries().items()) == [("a", ""), ("b", "first")]
    note_collection.write_entry("b", Entry({"text": "second"}))
    assert note_collection.list_summaries() == {"a": "", "b": "second"}
    assert read_ids == ["a", "b", "b"]


def test_corrupt_file_is_listed_and_can_be_deleted(note_collection, home):
    note_collection.write_entry("a", Entry({"text": "first"}))
    (home / "notes" / "a.safetensors").write_bytes(b"")
    assert note_collection.list_summaries() == {"a": "a is unreadable"}
    with pytest.raises(StoreError, match="damaged"):
        note_collection.read_entry("a")
    note_collection.delete_entry("a")
    assert note_collection.list_summaries() == {}


@pytest.mark.parametrize("note_id", ["b", "*", "../notes/a", "{ids}"])
def test_collection_rejects_unknown_id(note_collection, home, note_id):
    note_collection.write_entry("a", Entry({"text": "first"}))
    for operation in (note_collection.read_entry, note_collection.delete_entry):
        with pytest.raises(SettingError) as error_info:
            operation(note_id)
        assert str(error_info.value) == f"No {note_id!r} among a in {home / 'notes'}."
    assert note_collection.list_ids() == ["a"]
