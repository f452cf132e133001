from concurrent.futures import ThreadPoolExecutor

import pytest

import heta_core as heta
from heta_core.data.user_graphs import list_user_graphs
from heta_core.errors import SettingError, StoreError
from heta_core.store.cache import make_owner_key
from heta_core.store.owner import get_current_owner, set_multi_user_mode, use_owner


@pytest.fixture
def enable_multi_user_mode():
    yield lambda: set_multi_user_mode(True)
    set_multi_user_mode(False)


def test_owners_have_separate_files_and_cache_keys(toy, home):
    with use_owner("first"):
        key = heta.add_graph(toy, "mine")
        first_cache_key = make_owner_key("key")
        with use_owner("second"):
            assert list_user_graphs() == {}
            assert make_owner_key("key") != first_cache_key
            with pytest.raises(SettingError, match="no graph called"):
                heta.delete_graph(key)
        assert list(list_user_graphs()) == [key]
    assert list_user_graphs() == {}
    assert (home / "visitors" / "first" / "graphs" / f"{key}.safetensors").exists()


def test_saved_file_access_requires_owner_in_multi_user_mode(toy, home, enable_multi_user_mode):
    run = heta.attack(toy, "random-flip")
    heta.add_graph(toy, "the operator's")
    enable_multi_user_mode()
    with use_owner("first"):
        heta.add_graph(toy, "mine")
    assert list_user_graphs() == {}
    with use_owner(None):
        assert list_user_graphs() == {}
    with pytest.raises(StoreError, match="no owner"):
        heta.add_graph(toy, "anonymous")
    with pytest.raises(StoreError, match="no owner"):
        heta.save_run(run)
    assert [path.name for path in (home / "visitors").iterdir()] == ["first"]


def test_owner_context_does_not_propagate_to_existing_thread():
    with ThreadPoolExecutor(1) as executor:
        executor.submit(int).result()
        with use_owner("first"):
            assert executor.submit(get_current_owner).result() is None
        assert executor.submit(use_owner("second")(get_current_owner)).result() == "second"


@pytest.mark.parametrize("owner_id", ["", "..", "first/runs", "first\n"])
def test_owner_id_that_is_not_a_directory_name_is_rejected(owner_id):
    with pytest.raises(ValueError, match="owner_id"), use_owner(owner_id):
        pass
