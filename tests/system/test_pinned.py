"""What seeded runs compute. A change that only moves or tidies code leaves these figures as they are."""

import os

import pytest

from tests.support.jobs import EVERY_WEIGHT, Job, logged, read, train_here
from tests.support.tiny import tiny_seq2seq

# The training loss at steps 1, 6 and 12, then the validation loss at steps 4, 8 and 12.
PINNED = {
    "graft": [5.722, 5.414, 5.373, 5.644, 5.533, 5.449],
    "every weight": [5.908, 5.196, 4.537, 5.338, 4.603, 4.323],
    "t5": [5.556, 4.739, 4.417, 4.51, 4.258, 4.186],
    "two processes": [5.739, 5.406, 5.374, 5.633, 5.525, 5.444],
}


@pytest.mark.parametrize("name", PINNED)
def test_a_seeded_run_has_its_pinned_losses(toy_command, run_folder, tmp_path, name):
    settings = EVERY_WEIGHT | {"restricted_softmax": False, "label_smoothing_factor": 0.1}
    if name == "t5":
        settings = {"model__checkpoint": tiny_seq2seq(tmp_path / "t5", "t5"), "model__prefix": "x"}
        # The figures are of plain fine-tuning, and tests of adapting cover these two.
        settings |= {"anchor_strength": 0, "stand_ins_per_pair": 0}
    # float32, since bf16 rounds differently from one processor to the next.
    command = toy_command(**(settings if name in ("every weight", "t5") else {}), bf16=False, logging_steps=1)
    Job([*command, "--train.use_cpu=true"], processes=2 if name == "two processes" else 1).succeed()
    losses = [*(logged(run_folder, "loss")[step] for step in (1, 6, 12)), *logged(run_folder, "eval_loss").values()]
    assert losses == pytest.approx(PINNED[name], rel=2e-3)


@pytest.mark.skipif(not os.environ.get("GRAFTMT_TEST_DOWNLOADS"), reason="set GRAFTMT_TEST_DOWNLOADS=1 to fetch 800 MB")
def test_on_published_weights_a_fitted_bridge_beats_a_random_one(tmp_path):
    command = ["--config=ko2en.yaml", "--wandb.mode=disabled", "--data.validation_pairs=40", "--generate.num_beams=1"]
    command += ["--train.max_steps=10", f"--train.output_dir={tmp_path}", "--overwrite"]
    scores = []
    for bridge in ("fitted", "random"):
        assert train_here([*command, f"--model.bridge={bridge}"]) == 0
        scores.append(read(tmp_path)["scores"]["validation"])
    fitted, random = scores
    assert fitted["loss"] < random["loss"] - 0.3 and fitted["chrf"] > random["chrf"] + 4
