"""Tests that device selection skips a GPU that torch detects but cannot launch kernels on."""

import pytest
import torch
from streamlit.testing.v1 import AppTest

from heta_core.errors import SettingError
from heta_core.ops import device
from heta_core.sweeps.workers import assign_worker_devices

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040)"


@pytest.fixture
def mock_gpus(monkeypatch):
    """Return a function that mocks one GPU per error message (None if usable).

    The function returns a list that records the device of each kernel launch.
    """

    def install_mocks(*errors):
        launches = []
        ones = torch.ones

        def launch_kernel(*shape, device=None, **options):
            if str(device).startswith("cuda"):
                launches.append(str(device))
                if message := errors[torch.device(device).index]:
                    raise RuntimeError(f"{message}\nCompile with `TORCH_USE_CUDA_DSA`.")
            return ones(*shape, **options)

        monkeypatch.setattr(torch, "ones", launch_kernel)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(errors))
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Mock GPU")
        return launches

    monkeypatch.delenv("HETA_DEVICE")
    device._probe_gpu.cache_clear()
    yield install_mocks
    device._probe_gpu.cache_clear()


@pytest.mark.parametrize("message", [NO_KERNEL, OLD_DRIVER])
@pytest.mark.parametrize("name", ["cuda", "cuda:0"])
def test_unusable_gpu_is_skipped_by_auto_and_rejected_by_name(mock_gpus, message, name):
    mock_gpus(message)
    assert str(device.resolve_device()) == "cpu"
    with pytest.raises(SettingError) as error_info:
        device.resolve_device(name)
    assert str(error_info.value) == (
        f"The device {name!r} is not available here. torch {torch.__version__} cannot run a "
        f"kernel on cuda:0: {message}. Choose from: auto, cpu."
    )


def test_usable_gpus_are_selected_among_unusable_ones(mock_gpus):
    mock_gpus(NO_KERNEL, None, None)
    assert [str(device.resolve_device(name)) for name in ("auto", "cuda")] == ["cuda:1"] * 2
    assert assign_worker_devices(None, 1, None) == ["cuda:1", "cuda:2"]


def test_gpu_probe_is_lazy_and_cached(mock_gpus):
    launches = mock_gpus(None, None)
    device.resolve_device("cpu")
    assert launches == []
    device.resolve_device()
    device.resolve_device()
    assert launches == ["cuda:0"]


def test_device_error_reports_torch_build_without_cuda(mock_gpus, monkeypatch):
    mock_gpus()
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    with pytest.raises(SettingError, match="was built without CUDA"):
        device.resolve_device("cuda")


def test_sidebar_lists_only_usable_gpus(mock_gpus):
    mock_gpus(NO_KERNEL, None)
    app = AppTest.from_string(
        "from heta_ui.components.sidebar import render_sidebar; render_sidebar()"
    ).run(timeout=120)
    assert app.selectbox("bench.device").options == ["auto", "cuda:1", "cpu"]
    captions = " ".join(caption.value for caption in app.caption).replace("\\", "")
    assert "Computing on Mock GPU (cuda:1)" in captions
    assert f"cannot run a kernel on cuda:0: {NO_KERNEL}" in captions
