import pytest

import heta_core as heta


@pytest.fixture
def read(tmp_path_factory):
    def load_tables(files, **read_options):
        directory = tmp_path_factory.mktemp("tables")
        for name, text in files.items():
            (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return heta.load_graph(directory, **read_options)

    return load_tables
