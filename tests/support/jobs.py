"""Real `graftmt train` processes that start in a moment, by forking from one that has already imported torch."""

import json
import multiprocessing
import os
import shlex
import signal
import socket
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from transformers import TrainerCallback

from graftmt import api
from graftmt.cli.main import main
from graftmt.model.checkpoints import load_model
from graftmt.store.model_files import model_files

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "graftmt.training.run",
        "graftmt.decoding.ctranslate.conversion",
        "graftmt.decoding.transformers_engine",
        "transformers.models.bert.modeling_bert",
        "transformers.models.gpt2.modeling_gpt2",
    ]
)


TRAINED_SHARD = "model-00002-of-00002.safetensors"
TERMINATED = 128 + signal.SIGTERM
EVERY_WEIGHT = {"model__freeze_embeddings": False, "model__frozen_encoder_layers": 0, "model__frozen_decoder_layers": 0}
# For runs that are compared though their sums go in another order: bf16's rounding would hide a real difference.
EXACT = {"model__dropout": 0, "bf16": False}


def toy_arguments(parts, corpus, folder, **settings):
    """A run of a second or two, on the real defaults but for its size and its rates.

    `settings` are `train` keys, or `section__key`; None leaves one out.
    """
    defaults = {
        "model__encoder": parts.encoder,
        "model__decoder": parts.decoder,
        # A run this short gets none by default, and resuming must restore its random numbers.
        "model__dropout": 0.1,
        "data__source_lang": "ko",
        "data__target_lang": "en",
        "data__train": corpus,
        "data__max_train_pairs": 240,
        "data__validation_pairs": 13,
        "generate__max_new_tokens": 8,
        "wandb__mode": "disabled",
        "output_dir": folder,
        "learning_rate": 3e-3,
        "bridge_learning_rate": 3e-3,
        "tokens_per_update": 512,
        "max_steps": 12,
        "eval_steps": 4,
        "save_steps": 4,
    }
    return [
        f"--{key.replace('__', '.') if '__' in key else f'train.{key}'}={value}"
        for key, value in (defaults | settings).items()
        if value is not None
    ]


class At(TrainerCallback):
    """Calls `action(**what the Trainer passes)` at one event of one step."""

    def __init__(self, step, action, event="on_step_end"):
        self.step, self.action, self.event = step, action, event

    def _happen(self, event, args, state, control, **passed):
        if (event, state.global_step) == (self.event, self.step):
            self.action(args=args, **passed)

    def on_step_end(self, *args, **passed):
        self._happen("on_step_end", *args, **passed)

    def on_evaluate(self, *args, **passed):
        self._happen("on_evaluate", *args, **passed)

    def on_train_end(self, *args, **passed):
        self._happen("on_train_end", *args, **passed)


def send(number, **_):
    """A signal to this process."""
    os.kill(os.getpid(), number)


def stop_at(step, event="on_step_end"):
    return At(step, partial(send, signal.SIGTERM), event)


def suggested_flag(message):
    """The flag with which a message ends, as a shell would pass it on."""
    (flag,) = shlex.split(message[message.rindex(" --") :])
    return flag


def train_here(arguments, *callbacks):
    """The command's exit status, in this process."""
    with patch.object(api, "train", partial(api.train, callbacks=callbacks)):
        return main(["train", *arguments])


class Job:
    """One process for each rank. `callbacks` go to the rank `target`, and every rank first calls `before`."""

    def __init__(self, arguments, *callbacks, processes=1, target=0, before=None):
        self._logs = tempfile.TemporaryDirectory()
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": processes}
        self.processes = []
        for rank in range(processes):
            ranks = {**shared, "RANK": rank, "LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": processes}
            environment = {**os.environ, **(ranks if processes > 1 else {})}
            own = callbacks if rank == target else ()
            log = Path(self._logs.name, str(rank))
            process = _CONTEXT.Process(target=_run, args=(arguments, own, before, environment, log))
            process.start()
            self.processes.append(process)

    def wait(self):
        """The exit status of each rank."""
        try:
            for process in self.processes:
                process.join(300)
        finally:
            for process in self.processes:
                process.kill()
        return [process.exitcode for process in self.processes]

    def log(self, rank=0):
        return Path(self._logs.name, str(rank)).read_text(encoding="utf-8")

    def succeed(self):
        assert set(self.wait()) == {0}, [self.log(rank) for rank in range(len(self.processes))]
        return self


def _run(arguments, callbacks, before, environment, log):
    os.environ.clear()
    os.environ.update({key: str(value) for key, value in environment.items()})
    with log.open("wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if before:
        before()
    sys.exit(train_here(arguments, *callbacks))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def read(folder, name="results.json"):
    return json.loads(Path(folder, name).read_bytes())


def logged(folder, key):
    """A logged figure, by step."""
    return {log["step"]: log[key] for log in read(folder, "trainer_state.json")["log_history"] if key in log}


def saved_steps(folder):
    steps = [path.name.removeprefix("checkpoint-") for path in Path(folder).glob("checkpoint-*")]
    return sorted(int(step) for step in steps if step.isdecimal())


def snapshot(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def weights_in(model):
    files = [file for file in model_files(model) if file.suffix == ".safetensors"]
    assert files
    return [file.read_bytes() for file in files]


def assert_same_weights(one, other, tolerance=0.0):
    """Of the last checkpoints and of the best models of two runs."""
    for name in (f"checkpoint-{saved_steps(one)[-1]}", "final"):
        weights = [load_model(Path(folder, name)).state_dict() for folder in (one, other)]
        torch.testing.assert_close(*weights, rtol=0, atol=tolerance)
