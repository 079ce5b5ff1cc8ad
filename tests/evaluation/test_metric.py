import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from graftmt.scoring.metrics import score_corpus
from tests.support.outputs import KOREAN_OUTPUTS, KOREAN_REFERENCES, noisy_copies, sentences

OFFLINE_SCRIPT = """
import json, sys
from graftmt.evaluation.metric import compute_scores

def refuse(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), arguments

sys.addaudithook(refuse)
print(json.dumps(compute_scores(*json.load(sys.stdin), "ko", ["bleu", "chrf", "rouge"])))
"""


def test_it_scores_offline_with_an_empty_cache_and_leaves_it_empty(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, "-c", OFFLINE_SCRIPT],
        input=json.dumps([KOREAN_OUTPUTS, KOREAN_REFERENCES]).encode(),
        env={**os.environ, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"},
    )
    assert json.loads(printed) == score_corpus(KOREAN_OUTPUTS, [KOREAN_REFERENCES], "ko", ["bleu", "chrf", "rouge"])
    assert list(tmp_path.iterdir()) == []


def test_jobs_that_score_at_once_each_get_their_own_scores():
    from graftmt.evaluation.metric import compute_scores

    references = sentences(30)
    outputs = [noisy_copies(references, rate / 10) for rate in range(8)]
    with ThreadPoolExecutor(len(outputs)) as pool:
        scores = list(pool.map(lambda lines: compute_scores(lines, references, "en", ["bleu"]), outputs))
    assert scores == [score_corpus(lines, [references], "en", ["bleu"]) for lines in outputs]
