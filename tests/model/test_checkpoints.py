import json
import shutil

import pytest
import torch
from transformers import AutoTokenizer, EncoderDecoderModel

from graftmt.errors import UserError
from graftmt.model.checkpoints import load_model, mark_complete
from graftmt.store.runs import complete_checkpoints, find_checkpoint, run_folder_of
from graftmt.tokenization.loading import checkpoint_tokenizers
from tests.support.fixtures import toy_config


def write_checkpoint(run, name, best=None, whole=True):
    (run / name).mkdir()
    (run / name / "config.json").write_text("{}")
    (run / name / "trainer_state.json").write_text(json.dumps({"best_model_checkpoint": best and f"/moved/{best}"}))
    if whole:
        mark_complete(run / name)
    return run / name


def test_a_run_means_its_best_whole_model(tmp_path):
    (tmp_path / "run.json").write_text('{"saved_step": 0}')
    torn = write_checkpoint(tmp_path, "checkpoint-300", "checkpoint-300", whole=False)
    with pytest.raises(UserError, match="holds no model"):
        find_checkpoint(tmp_path)
    best, newest = (
        write_checkpoint(tmp_path, "checkpoint-90"),
        write_checkpoint(tmp_path, "checkpoint-100", "checkpoint-90"),
    )
    assert complete_checkpoints(tmp_path) == [best, newest]
    assert (find_checkpoint(tmp_path), find_checkpoint(newest)) == (best, newest)
    final = write_checkpoint(tmp_path, "final")
    assert find_checkpoint(str(tmp_path)) == final
    assert [run_folder_of(folder) for folder in (tmp_path, torn, final, tmp_path / "other")] == [tmp_path] * 3 + [None]


def test_a_run_that_was_trained_into_a_models_folder_means_the_new_model(tmp_path):
    for name in ("run.json", "config.json"):
        (tmp_path / name).write_text("{}")
    final = write_checkpoint(tmp_path, "final")
    assert find_checkpoint(tmp_path) == final


def test_a_plain_transformers_run_needs_no_marks(tmp_path):
    (tmp_path / "config.yaml").touch()
    checkpoint = write_checkpoint(tmp_path, "checkpoint-5", whole=False)
    assert (find_checkpoint(tmp_path), run_folder_of(checkpoint)) == (checkpoint, None)


def test_torn_weights_are_named(toy_checkpoint, tmp_path):
    folder = shutil.copytree(toy_checkpoint, tmp_path / "torn")
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:999])
    with pytest.raises(UserError, match=f"Cannot load the model in {folder}"):
        load_model(folder)


def test_half_a_model_is_not_a_translator(tiny_parts):
    with pytest.raises(UserError, match="not a sequence-to-sequence model"):
        load_model(tiny_parts.decoder)


def test_a_plain_transformers_checkpoint_loads_with_its_tokenizers_named(tiny_parts, tmp_path):
    model = EncoderDecoderModel.from_encoder_decoder_pretrained(*map(str, tiny_parts))
    # As scripts often do, this takes the pad id from the wrong tokenizer.
    model.config.update({"decoder_start_token_id": 0, "pad_token_id": 70})
    model.half().save_pretrained(tmp_path)
    own = AutoTokenizer.from_pretrained(tiny_parts.decoder)
    own.save_pretrained(tmp_path)
    with pytest.raises(UserError, match=r"--model\.source_tokenizer="):
        checkpoint_tokenizers(tmp_path)

    tokenizers = checkpoint_tokenizers(tmp_path, toy_config(source_tokenizer=tiny_parts.encoder))
    assert tokenizers.encode_targets(["cat dog"]) == [[*own("cat dog").input_ids, own.eos_token_id]]
    assert tokenizers.decode([[70]]) == [own.decode([70])]
    loaded = load_model(tmp_path, tokenizers)
    assert (loaded.dtype, loaded.generation_config.eos_token_id) == (torch.float32, own.eos_token_id)


def test_a_loaded_model_will_fetch_no_kernel_from_the_hub(toy_checkpoint):
    assert not load_model(toy_checkpoint).use_kernels
