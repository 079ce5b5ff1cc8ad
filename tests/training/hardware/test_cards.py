"""`nvidia-smi` is a stand-in, and torch is made to find no GPU."""

import os

import pytest
import torch

from graftmt.config import TrainConfig
from graftmt.errors import UserError
from graftmt.training.hardware.cards import check_kernels
from graftmt.training.hardware.devices import detect_hardware


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def set_up(output, status=0, cuda="13.0"):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{output}'\nexit {status}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)
        monkeypatch.setattr(torch.version, "cuda", cuda)

    return set_up


@pytest.mark.parametrize(
    ("output", "status", "cuda", "message"),
    [
        ("NVIDIA GeForce RTX 4090, 581.15", 0, None, "RTX 4090 cannot be used: torch .* built without CUDA. Install"),
        ("NVIDIA A100, 535.104.05", 0, "13.0", "needs driver 580 or later, and the driver is 535.104.05. Install"),
        ("NVIDIA A100, 580.65", 0, "13.0", "does not start on driver 580.65"),
        ("Failed to initialize NVML: Driver/library version mismatch", 18, "13.0", "Restart the machine"),
    ],
)
def test_a_card_that_torch_cannot_use_is_refused_with_its_cause(machine, output, status, cuda, message):
    machine(output, status, cuda)
    with pytest.raises(UserError, match=f"{message}.*--train.use_cpu=true"):
        detect_hardware(TrainConfig())
    assert detect_hardware(TrainConfig(use_cpu=True)).device.type == "cpu"


def test_a_hidden_card_or_a_driver_with_no_card_means_the_cpu(machine, monkeypatch):
    machine("No devices were found", 6)
    assert detect_hardware(TrainConfig()).device.type == "cpu"
    machine("NVIDIA A100, 535.104.05")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert detect_hardware(TrainConfig()).device.type == "cpu"


def test_a_card_that_the_build_has_no_kernels_for_is_refused(monkeypatch):
    def launch(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch, "ones", launch)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))
    with pytest.raises(UserError, match=r"Tesla V100 cannot be used: .* compute capability, 7\.0\. Install a build"):
        check_kernels(torch.device("cuda"))
