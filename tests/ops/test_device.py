import pytest
import torch

from heta_core.errors import SettingError
from heta_core.ops.device import resolve_device


@pytest.fixture
def two_mock_gpus(monkeypatch):
    monkeypatch.delenv("HETA_DEVICE")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("heta_core.ops.device._probe_gpu", lambda name: None)


def test_device_defaults_to_cuda_and_can_be_overridden(two_mock_gpus, monkeypatch):
    assert str(resolve_device()) == "cuda:0"
    assert str(resolve_device("CPU")) == "cpu"
    monkeypatch.setenv("HETA_DEVICE", "cuda:1")
    assert str(resolve_device()) == "cuda:1"
    assert str(resolve_device("cpu")) == "cpu"


def test_missing_device_raises_setting_error(two_mock_gpus):
    with pytest.raises(SettingError, match=r"'cuda:2' is not available.*cuda:1, cpu"):
        resolve_device("cuda:2")
