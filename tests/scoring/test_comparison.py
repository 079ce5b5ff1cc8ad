import pytest
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.significance import PairedTest

from graftmt.scoring.comparison import compare_systems
from tests.support.outputs import noisy_copies, sentences

REFERENCES = sentences(61)
OUTPUTS = [(f"rate {rate}", noisy_copies(REFERENCES, rate, seed)) for seed, rate in enumerate((0.3, 0.27, 0.1))]


def test_intervals_and_p_values_equal_sacrebleus_paired_bootstrap():
    systems = compare_systems(OUTPUTS, [REFERENCES], "en", ["ter"])
    _, expected = PairedTest(OUTPUTS, {"BLEU": BLEU(), "chrF2": CHRF(), "TER": TER()}, [REFERENCES], "bs")()
    for ours, theirs in {"bleu": "BLEU", "chrf": "chrF2", "ter": "TER"}.items():
        for system, result in zip(systems, expected[theirs], strict=True):
            assert system.scores[ours] == result.score
            # sacrebleu resamples in float32.
            assert system.scores[f"{ours}_ci"] == pytest.approx(result.ci, abs=1e-4)
            assert system.scores.get(f"{ours}_p_value") == result.p_value
    assert systems[2].scores["bleu_p_value"] < 0.01 < systems[1].scores["bleu_p_value"]


def test_a_system_does_not_differ_from_itself():
    first, second = compare_systems([OUTPUTS[0], OUTPUTS[0]], [REFERENCES], "en", ["rouge"], resamples=100)
    assert second.scores["bleu_p_value"] == second.scores["rougeL_p_value"] == 1
    assert first.name != second.name
