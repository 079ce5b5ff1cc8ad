"""The text pipeline against `--raw`: what it keeps, what it costs, and how well its confidence ranks lines.

    python scripts/benchmarks/documents.py RUN DATA [--parts faithfulness time growth]

RUN is a Korean to English run, and DATA holds the corpora that docs/benchmarks.md lists.
Each part prints a line of JSON.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from graftmt import Translator
from graftmt.corpus.text import read_lines
from graftmt.decoding.engine import Engine, Hypothesis
from graftmt.evaluation.faithfulness import faithfulness
from graftmt.scoring.metrics import measure_corpus, score_corpus
from graftmt.text.direction import Direction
from graftmt.text.glossary import Glossary
from graftmt.text.items import find_items
from graftmt.text.layout import Sentence, split_line

# Lines that make a careless regular expression or sentence splitter quadratic.
AWKWARD = [
    "비가 와요. ",
    "가",
    "가 ",
    '"가',
    "(가",
    "<b>가",
    "[가",
    "**가 ",
    "{가",
    "`가",
    "가%s",
    "가1,",
    "가a.",
    "<a 가",
    "가. (",
]


class Remembering:
    """An engine that makes no search twice, since most sentences come up in each of three measures."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._known = engine, {}
        self.settings, self.losses, self.states = engine.settings, engine.losses, engine.states

    def search(self, sources: list, *options: object) -> list:
        self._engine.settings = self.settings
        keys = [repr((source, options, self.settings)) for source in sources]
        new = {key: source for key, source in zip(keys, sources, strict=True) if key not in self._known}
        self._known.update(zip(new, self._engine.search(list(new.values()), *options), strict=True))
        return [self._known[key] for key in keys]


def measure_faithfulness(run: str, data: Path) -> dict:
    sources, references = (list(read_lines(data / f"flores200/dev.{lang}")) for lang in ("ko", "en"))
    figures, texts = {}, {}
    for name in ("raw", "pipeline"):
        loaded = Translator.load(run, raw=name == "raw")
        translator = Translator(Remembering(loaded.engine), loaded.tokenizers, raw=name == "raw")
        lines = translator.translate_in_detail(sources, confidence=False)
        texts[name] = [line.text for line in lines]
        scores = score_corpus(texts[name], [references], "en") | faithfulness(sources, lines)
        figures[name] = {key: scores[key] for key in ("bleu", "chrf", "numbers_kept", "spans_kept", "flagged")}
        figures[name]["flags"] = Counter(flag for line in lines for flag in line.flags)

    # The weights of the confidence were fitted on the other lines.
    lines = translator.translate_in_detail(sources[1::2])
    rows = measure_corpus([line.text for line in lines], [references[1::2]], "en", ["chrf"]).sentence_scores("chrf")
    ranks = pd.DataFrame({"chrf": [row["chrf"] for row in rows], "confidence": [line.confidence for line in lines]})
    figures["spearman"] = ranks.rank().corr().iloc[0, 1]

    wanted = [in_fives(references)]
    figures["five_to_a_line"] = {
        "translated_apart": score_corpus(in_fives(texts["pipeline"]), wanted, "en")["bleu"],
        "translated_together": score_corpus(translator.translate(in_fives(sources)), wanted, "en")["bleu"],
    }
    return figures


def in_fives(lines: list[str]) -> list[str]:
    return [" ".join(lines[start : start + 5]) for start in range(0, len(lines), 5)]


def measure_time(run: str, data: Path) -> dict:
    """On lines that are one sentence with nothing to protect. The two take turns, so that drift favours neither."""
    direction = Direction("ko", "en")

    def is_plain(line: str) -> bool:
        first, *others = split_line(line, direction)
        return not others and isinstance(first, Sentence) and not find_items(first, direction, Glossary({}))

    sets = {
        "tatoeba": pd.read_csv(data / "tatoeba-ko-en/dev.csv")["ko"].tolist(),
        "flores200": list(read_lines(data / "flores200/dev.ko"))[:300],
    }
    translators = {name: Translator.load(run, raw=name == "raw") for name in ("raw", "pipeline")}
    figures = {}
    for name, lines in sets.items():
        plain, seconds = list(filter(is_plain, lines)), {key: [] for key in translators}
        for key in [*translators] * 2:
            start = time.perf_counter()
            translators[key].translate_in_detail(plain, confidence=False)
            seconds[key].append(time.perf_counter() - start)
        figures[name] = {"lines": len(plain), **{key: min(times) for key, times in seconds.items()}}
    return figures


class NoModel:
    """Answers at once with one word, which leaves only the pipeline's own time, with every item to put back."""

    def __init__(self, translator: Translator) -> None:
        self.settings, self._answer = translator.engine.settings, translator.tokenizers.encode_targets(["Rain."])[0]

    def search(self, sources: list, *_: object) -> list:
        return [[Hypothesis(self._answer, None)] for _ in sources]

    def losses(self, sources: list, _: list) -> list:
        return [0.0] * len(sources)


def measure_growth(run: str, _: Path) -> dict:
    loaded = Translator.load(run)
    translator = Translator(NoModel(loaded), loaded.tokenizers)
    seconds = {}
    for unit in AWKWARD:
        for chars in (100_000, 1_000_000):
            start = time.process_time()
            translator.translate_in_detail([(unit * chars)[:chars]], confidence=False)
            seconds.setdefault(unit, []).append(round(time.process_time() - start, 2))
    return {"seconds": seconds, "worst_ratio": float(np.max([large / small for small, large in seconds.values()]))}


PARTS = {"faithfulness": measure_faithfulness, "time": measure_time, "growth": measure_growth}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    for part in options.parts:
        print(json.dumps({part: PARTS[part](options.run, options.data)}, ensure_ascii=False), flush=True)
