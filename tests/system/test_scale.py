"""Several processes and machines, the launchers, and the options that save memory or time."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from accelerate import DistributedType, PartialState
from accelerate.commands.config.config_args import load_config_from_file
from accelerate.commands.launch import _validate_launch_command, launch_command_parser
from accelerate.state import AcceleratorState
from accelerate.utils import prepare_multi_gpu_env
from torch.distributed.tensor import DTensor
from transformers import AutoModelForSeq2SeqLM

from graftmt.cli.main import main
from graftmt.store.runs import complete_checkpoints
from tests.support.jobs import (
    EVERY_WEIGHT,
    EXACT,
    At,
    Job,
    assert_same_weights,
    free_port,
    logged,
    read,
    send,
    toy_arguments,
    train_here,
)
from tests.support.tiny import tiny_decoder, tiny_encoder
from tests.support.toy import toy_pairs
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
CONFIGS = ROOT / "configs/accelerate"
ACCELERATE = [sys.executable, "-m", "accelerate.commands.launch"]
# Long enough for a BLEU that would show a row out of place. Rounding cannot change a score this early.
COMPARABLE = EXACT | EVERY_WEIGHT | {"max_steps": 60, "eval_steps": 30, "save_steps": 30, "use_cpu": True}


@pytest.fixture(scope="module")
def alone(tiny_parts, toy_csv, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    assert train_here(toy_arguments(tiny_parts, toy_csv, folder, **COMPARABLE)) == 0
    assert read(folder)["data"]["validation"] == {"validation": 13} and logged(folder, "eval_bleu")[60] > 5
    return folder


def assert_same_run(one, other):
    # Rounding grows from step to step, twenty times as much in the gradient's norm as in the loss.
    for key, tolerance in {"loss": 1e-3, "grad_norm": 1e-2, "eval_loss": 1e-3}.items():
        assert logged(other, key) == pytest.approx(logged(one, key), rel=tolerance)
    assert logged(other, "eval_bleu") == logged(one, "eval_bleu")
    assert (other / "samples.jsonl").read_bytes() == (one / "samples.jsonl").read_bytes()
    assert_same_weights(one, other, tolerance=1e-3)


def report_writes():
    def report(event, arguments):
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and "/pytest-" in str(arguments[0]):
            print("wrote", arguments[0], flush=True)

    sys.addaudithook(report)


def test_two_processes_match_one_and_only_the_main_one_writes(toy_command, run_folder, alone, tmp_path):
    job = Job(
        toy_command(**COMPARABLE, data__cache_dir=tmp_path / "cache"), processes=2, before=report_writes
    ).succeed()
    assert_same_run(alone, run_folder)
    assert len((run_folder / "translations/validation.txt").read_text().splitlines()) == 13
    assert "manifest.json" in job.log(0) and "Fitted the bridge" in job.log(0)
    assert not job.log(1)


def test_two_launchers_on_loopback_stand_in_for_two_machines(toy_command, run_folder, alone):
    options = [f"--config_file={CONFIGS / 'multi-node.yaml'}", "--num_processes=2"]
    options += ["--main_process_ip=127.0.0.1", f"--main_process_port={free_port()}"]
    launchers = [
        subprocess.Popen(
            [*ACCELERATE, *options, f"--machine_rank={rank}", "train.py", *toy_command(**COMPARABLE)], cwd=ROOT
        )
        for rank in (0, 1)
    ]
    assert [launcher.wait() for launcher in launchers] == [0, 0]
    assert (run_folder / "checkpoint-60/rng_state_1.pth").exists()
    assert_same_run(alone, run_folder)


def test_torchrun_resumes_two_processes_in_the_second_epoch(toy_command, run_folder, tmp_path):
    Job(toy_command(output_dir=tmp_path / "unbroken"), processes=2).succeed()
    assert Job(toy_command(), At(9, partial(send, signal.SIGTERM)), processes=2).wait() == [143, 143]
    assert 1 < read(run_folder / "checkpoint-9", "trainer_state.json")["epoch"] < 2
    options = ["--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *options, ROOT / "train.py", *toy_command()], check=True
    )
    assert_same_weights(tmp_path / "unbroken", run_folder)


def test_the_default_recipe_matches_across_processes_and_a_resume(toy_command, run_folder, tmp_path):
    """With dropped, frozen and silenced layers, joined pairs and monolingual text."""
    (text := tmp_path / "text.en").write_text("".join(f"{target}\n" for _, target in toy_pairs(200, seed=1)))
    command = partial(
        toy_command,
        **EXACT,
        model__encoder=tiny_encoder(tmp_path / "encoder", num_hidden_layers=4),
        model__decoder=tiny_decoder(tmp_path / "decoder", n_layer=3),
        data__monolingual=text,
        use_cpu=True,
    )
    assert train_here(command(output_dir=tmp_path / "alone")) == 0
    assert Job(command(), At(9, partial(send, signal.SIGTERM)), processes=2).wait() == [143, 143]
    Job(command(activation_checkpointing=True), processes=2).succeed()
    assert_same_weights(tmp_path / "alone", run_folder, tolerance=1e-3)
    text.write_text("cat dog bird water house book\n")
    assert train_here(command()) == 2


@pytest.mark.parametrize("trained", [{}, EVERY_WEIGHT], ids=["defaults", "every weight"])
def test_two_processes_in_bf16_train_through_evaluations_are_killed_and_resume(
    toy_command, run_folder, tmp_path, trained
):
    command = partial(toy_command, **trained, bf16=True, use_cpu=True, max_steps=20)
    Job(command(output_dir=tmp_path / "unbroken"), processes=2).succeed()
    job = Job(command(), At(10, partial(send, signal.SIGKILL)), processes=2, target=1)
    assert job.wait()[1] == -signal.SIGKILL and "Step 8, on the validation sample" in job.log()
    assert "checkpoint-8, at step 8" in Job(command(), processes=2).succeed().log()
    assert list(logged(run_folder, "eval_bleu")) == [4, 8, 12, 16, 20]
    assert_same_weights(tmp_path / "unbroken", run_folder)


def own_working_folder(parent):
    (folder := parent / os.environ["RANK"]).mkdir()
    os.chdir(folder)


def test_machines_that_share_no_folder_are_told_so(toy_command, tmp_path):
    job = Job(toy_command(output_dir="run"), processes=2, before=partial(own_working_folder, tmp_path))
    assert job.wait() == [2, 2]
    assert "Put both on a file system that they share" in job.log()


def test_a_refusal_in_the_main_process_ends_the_others(toy_command, finished):
    job = Job(toy_command(seed=1), processes=2)
    assert job.wait() == [2, 2]
    assert "train.seed was 42" in job.log() and "Traceback" not in job.log(1)


def test_under_accelerate_a_run_has_its_threads_and_saves_on_sigterm(toy_command, run_folder, tmp_path):
    environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    command = [*ACCELERATE, f"--config_file={CONFIGS / 'one-gpu.yaml'}", ROOT / "train.py"]
    arguments = toy_command(max_steps=10**6, eval_steps=10**6, save_steps=3, use_cpu=True)
    with (tmp_path / "log").open("wb") as log:
        launcher = subprocess.Popen([*command, *arguments], env=environment, stderr=log)
    try:
        wait_until(lambda: complete_checkpoints(run_folder), launcher)
    finally:
        launcher.terminate()
    assert launcher.wait() == 143
    output = (tmp_path / "log").read_text()
    step = complete_checkpoints(run_folder)[-1].name.removeprefix("checkpoint-")
    assert f"saved at step {step}. The run is not finished" in output and not (run_folder / "results.json").exists()
    probe = [sys.executable, "-c", "import torch; print(torch.get_num_threads(), end='')"]
    assert f"CPU ({subprocess.check_output(probe, env=environment, text=True)} threads)" in output


@pytest.mark.parametrize("name", ["one-gpu", "multi-gpu", "multi-node", "fsdp"])
def test_accelerate_reads_every_shipped_config(name):
    config = load_config_from_file(str(CONFIGS / f"{name}.yaml"))
    assert (config.num_processes > 1) == (config.distributed_type != DistributedType.NO) == (name != "one-gpu")


def ask_for_fsdp(*, pretend_gpus=True):
    """The launcher's environment for the shipped config. accelerate declines to shard on a CPU, though torch can."""
    options = launch_command_parser().parse_args([f"--config_file={CONFIGS / 'fsdp.yaml'}", "train.py"])
    environment = prepare_multi_gpu_env(_validate_launch_command(options)[0])
    os.environ.update({key: value for key, value in environment.items() if "FSDP" in key})
    plain = AcceleratorState.__init__

    def initialise(self, *args, fsdp_plugin=None, **kwargs):
        plain(self, *args, fsdp_plugin=fsdp_plugin, **kwargs)
        if fsdp_plugin:
            self.distributed_type, self.fsdp_plugin = DistributedType.FSDP, fsdp_plugin
            PartialState().distributed_type = DistributedType.FSDP

    if pretend_gpus:
        AcceleratorState.__init__ = initialise


def assert_sharded(model, **_):
    assert all(isinstance(weights, DTensor) for weights in model.parameters())


def test_fsdp_matches_one_process_and_resumes(toy_command, run_folder, alone, capsys):
    fsdp = partial(Job, toy_command(**COMPARABLE), processes=2, before=ask_for_fsdp)
    job = fsdp(At(40, partial(send, signal.SIGTERM)), At(1, assert_sharded))
    assert job.wait() == [143, 143], job.log()
    assert train_here(toy_command(**COMPARABLE)) == 2
    assert "It was started with FSDP" in capsys.readouterr().err
    fsdp().succeed()
    assert_same_run(alone, run_folder)
    stock, report = AutoModelForSeq2SeqLM.from_pretrained(run_folder / "final", output_loading_info=True)
    assert not any(report.values())
    assert stock.decoder.lm_head.weight is stock.decoder.transformer.wte.weight


def assert_gathered_in_bf16(model, **_):
    def check(layer, _):
        assert layer.mlp.c_fc.weight.dtype == torch.bfloat16 and not isinstance(layer.mlp.c_fc.weight, DTensor)
        print("gathered in bf16", flush=True)

    model.decoder.transformer.h[-1].register_forward_pre_hook(check)


def test_fsdp_gathers_bf16_and_saves_float32(toy_command, run_folder, alone):
    arguments = toy_command(**COMPARABLE | {"bf16": True})
    job = Job(arguments, At(1, assert_gathered_in_bf16), processes=2, before=ask_for_fsdp).succeed()
    assert "gathered in bf16" in job.log()
    assert logged(run_folder, "eval_loss") == pytest.approx(logged(alone, "eval_loss"), rel=0.1)
    assert AutoModelForSeq2SeqLM.from_pretrained(run_folder / "final").dtype == torch.float32


def test_fsdp_is_refused_where_it_would_be_ignored(toy_command):
    job = Job(toy_command(use_cpu=True), processes=2, before=partial(ask_for_fsdp, pretend_gpus=False))
    assert job.wait() == [2, 2]
    assert "FSDP needs GPUs and a launcher" in job.log()


FROZEN = {"model__frozen_encoder_layers": 1, "model__frozen_decoder_layers": 1, "model__freeze_embeddings": True}


@pytest.mark.filterwarnings("ignore:`gradient_checkpointing` is deprecated")
@pytest.mark.parametrize("key", ["activation_checkpointing", "gradient_checkpointing"])
def test_activation_checkpointing_changes_nothing_over_frozen_layers(toy_command, run_folder, tmp_path, key):
    def assert_enabled(model, **_):
        assert model.is_activation_checkpointing

    assert train_here(toy_command(**FROZEN, output_dir=tmp_path / "plain")) == 0
    assert train_here(toy_command(**FROZEN, **{key: True}), At(1, assert_enabled)) == 0
    assert_same_weights(tmp_path / "plain", run_folder, tolerance=1e-6)


def test_a_compiled_model_trains_alike(toy_command, run_folder, tmp_path):
    settings = {**FROZEN, **EXACT, "max_steps": 6}
    assert train_here(toy_command(**settings, output_dir=tmp_path / "plain")) == 0
    # This backend traces as the default one does, and needs no C++ compiler.
    Job(toy_command(**settings, torch_compile_backend="eager"), At(6, assert_compiled)).succeed()
    assert_same_weights(tmp_path / "plain", run_folder, tolerance=1e-3)


def assert_compiled(**_):
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"]


def test_prepare_leaves_training_nothing_to_build(toy_command, run_folder, tmp_path, capsys):
    arguments = toy_command(data__cache_dir=tmp_path / "cache", max_steps=1)
    assert main(["prepare", *arguments, "--train.warmup_ratio=0.1"]) == 2
    assert main(["prepare", *arguments]) == 0
    assert str(tmp_path / "cache") in capsys.readouterr().out and not run_folder.exists()
    assert train_here(arguments) == 0
    assert "Using the corpus prepared in" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("warned", "status", "requeued"), [(0, 0, 0), (0, 2, 0), (0, 143, 0), (1, 143, 1), (1, 0, 0), (1, 2, 0)]
)
def test_the_slurm_script_requeues_only_a_run_that_ran_out_of_time(tmp_path, warned, status, requeued):
    """Unwarned, 143 is what srun reports when it has ended the other tasks after one of them failed."""
    stopped = tmp_path / "stopped"
    time_limit = f"sleep 0.2; kill -USR1 $PPID; until [ -e {stopped} ]; do sleep 0.02; done; sleep 0.1; " * warned
    stand_ins = {
        "scontrol": 'if [ "$1" = show ]; then printf "node1\\nnode2\\n"; else echo "scontrol $*"; fi',
        "scancel": f'echo "$*" > {stopped}',
        "srun": 'while [ "$1" != bash ]; do shift; done; SLURM_PROCID=5 SLURM_LOCALID=1 SLURM_NTASKS=8 exec "$@"',
        "graftmt": f'printf "%s|" "$RANK $LOCAL_RANK $WORLD_SIZE $MASTER_ADDR" "$@"; {time_limit}exit {status}',
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "node[1-2]"}
    command = ["bash", ROOT / "scripts/slurm.sbatch", "--data.train=my $pairs.csv"]
    job = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert job.returncode == status
    assert job.stdout == "5 1 8 node1|train|--data.train=my $pairs.csv|" + "scontrol requeue 7\n" * requeued
    assert not warned or stopped.read_text() == "--signal=TERM 7\n"
