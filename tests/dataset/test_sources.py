"""What holds of every kind of example."""

import numpy as np
import pytest

from graftmt.config import load_config
from graftmt.training.hardware.devices import detect_hardware
from graftmt.training.inputs import prepare_inputs
from graftmt.training.planning.plan import plan_run
from tests.support.toy import toy_pairs, write_csv


@pytest.mark.parametrize("seed", range(3))
def test_only_real_pairs_reach_validation_and_no_held_out_sentence_reaches_training(toy_command, tmp_path, seed):
    # Few sentences and few numbers, so that renumbering and the monolingual text both hit held-out sentences.
    pairs = [(f"{ko} {number}", f"{en} {number}") for ko, en in toy_pairs(30, seed) for number in range(2, 10)]
    (tmp_path / "text.en").write_text("\n".join(target for _, target in pairs))
    data = {"data__train": write_csv(tmp_path / "pairs.csv", pairs), "data__monolingual": tmp_path / "text.en"}
    shares = {"renumbered_per_pair": 2, "copies_per_pair": 1, "joined_share": 0.3}
    config = load_config(None, toy_command(**data, **shares, data__validation_pairs=60, data__split_seed=seed))
    tokenizers, corpus = prepare_inputs(config)
    mixture = plan_run(config, corpus, tokenizers, detect_hardware(config.train)).batches.mixture

    validation = corpus.validation["validation"]
    assert set(zip(validation.sources, validation.references, strict=True)) < set(pairs)
    assert len(mixture.sources) >= 3 and all(source.per_epoch for source in mixture.sources)
    for epoch in range(5):
        draw = mixture.draw(seed, epoch)
        examples = mixture.examples(draw, np.arange(len(draw)))
        assert [len(example["labels"]) for example in examples] == draw.target_lengths.tolist()
        targets = {text.strip() for text in tokenizers.decode([example["labels"] for example in examples])}
        assert targets.isdisjoint(validation.references) and targets & {target for _, target in pairs}
