import pytest
import torch

from graftmt.config import TrainConfig
from graftmt.errors import UserError
from graftmt.training.arguments import training_arguments
from graftmt.training.hardware.devices import detect_hardware

RESOLVED = {"num_train_epochs": 1, "gradient_accumulation_steps": 1, "learning_rate": 1e-4, "use_cpu": True}


@pytest.mark.parametrize(
    ("launcher", "keys", "expected"),
    [
        ("bf16", {}, "bf16"),
        ("no", {"bf16": True}, "bf16"),
        ("fp16", {"bf16": True}, "bf16"),
        ("bf16", {"bf16": False}, "no"),
    ],
)
def test_the_settings_come_before_the_launchers_precision(monkeypatch, launcher, keys, expected):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", launcher)
    train = TrainConfig(**RESOLVED, **keys)
    hardware = detect_hardware(train)
    assert hardware.dtype == {"bf16": torch.bfloat16, "no": torch.float32}[expected]
    assert training_arguments(train, hardware).mixed_precision == expected


def test_a_precision_that_is_not_supported_is_refused(monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "fp8")
    with pytest.raises(UserError, match="mixed_precision is fp8"):
        detect_hardware(TrainConfig())


def test_several_gpus_and_no_launcher_never_mean_data_parallel():
    train = TrainConfig(**RESOLVED)
    arguments = training_arguments(train, detect_hardware(train))
    # What the Trainer records on finding four.
    arguments._n_gpu = 4
    assert arguments.n_gpu == 1 and arguments.train_batch_size == 1
    assert arguments.optim == "adamw_torch_fused"
