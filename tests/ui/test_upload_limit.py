"""Tests that a shared server limits the size of uploads, however it was started."""

import pytest
from streamlit import config

from heta_ui.state.user_identity import limit_shared_upload_size

OPTION = "server.maxUploadSize"


@pytest.mark.parametrize(
    ("shared", "configured_megabytes", "expected_megabytes"),
    [("1", 2048, 200), ("1", 50, 50), ("0", 2048, 2048)],
)
def test_upload_limit_depends_on_shared_mode(
    monkeypatch, shared, configured_megabytes, expected_megabytes
):
    monkeypatch.setenv("HETA_SHARED", shared)
    original_megabytes = config.get_option(OPTION)
    try:
        config.set_option(OPTION, configured_megabytes)
        limit_shared_upload_size()
        assert config.get_option(OPTION) == expected_megabytes
    finally:
        config.set_option(OPTION, original_megabytes)
