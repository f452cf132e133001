import pytest

import heta_core as heta
from tests.data.format_samples import Nursery, write_files


@pytest.fixture
def nursery():
    return Nursery()


@pytest.fixture
def load_files(tmp_path_factory):
    return lambda files, **settings: heta.load_graph(
        write_files(tmp_path_factory.mktemp("input"), files), **settings
    )
