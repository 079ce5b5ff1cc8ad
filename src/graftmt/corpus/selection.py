"""What becomes of each training pair: trained on, held out, left out of a sample, or dropped by a rule."""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from graftmt.config import DataConfig
from graftmt.config.data import CorpusSetting
from graftmt.corpus.cleaning import RULES, is_enabled, match_rules, shares_sentence
from graftmt.corpus.reader import held_out_test_corpus, read_pairs, validation_corpora, weighted_corpora
from graftmt.corpus.splits import automatic_validation_size, choose_validation
from graftmt.corpus.table import SCHEMA, spool, take_rows, to_batches
from graftmt.errors import UserError

FATES = ("not_sampled", "train", "validation", *RULES)
SPREADSHEET_CELL_CHARACTERS = 32_000


class Selection:
    """Reads every corpus, applies the rules that need only text, and splits off a validation set if none is given.

    Rules that need a tokenizer or a model are the caller's: it takes rows from `rounds` and calls `drop`.
    """

    def __init__(self, data: DataConfig, scratch_file: Path) -> None:
        self.data = data
        validation, test = validation_corpora(data), held_out_test_corpus(data)
        if validation or not data.validation_pairs:
            _refuse_split_settings(data)
        faults: list[str] = []

        def read(corpora: list[CorpusSetting], split: str) -> Iterator[pa.RecordBatch]:
            for index, corpus in enumerate(corpora):
                try:
                    yield from to_batches(read_pairs(corpus, data, split), data.split_seed, index)
                except UserError as error:
                    faults.append(str(error))

        self.pairs = spool(read([corpus for corpus, _ in weighted_corpora(data)], "train"), scratch_file)
        self.validation = {
            name: pa.Table.from_batches(read([corpus], "validation"), SCHEMA) for name, corpus in validation.items()
        }
        self.test = pa.Table.from_batches(read([test], "test"), SCHEMA) if test else None
        if faults:
            raise UserError("\n".join(dict.fromkeys(faults)))

        self.matches = match_rules(self.pairs, self.held_out().values(), data)
        self._fates = np.zeros(len(self.pairs), np.uint8)
        for rule, matched in self.matches.items():
            if is_enabled(rule, data):
                self._drop_matched(matched, rule)
        if not self.validation and data.validation_pairs and len(self.rows("not_sampled")):
            self._split_off_validation()

    def held_out(self) -> dict[str, pa.Table]:
        return self.validation | ({} if self.test is None else {"test": self.test})

    def rows(self, fate: str) -> np.ndarray:
        return np.flatnonzero(self._fates == FATES.index(fate))

    def drop(self, rows: np.ndarray, rule: str) -> None:
        self._fates[rows] = FATES.index(rule)

    def rounds(self) -> Iterator[np.ndarray]:
        """Rows to train on, ascending. Under `data.max_train_pairs`, later rounds replace those that were dropped."""
        waiting = self.rows("not_sampled")
        if wanted := self.data.max_train_pairs:
            # The hashes are seeded, so this is a shuffle in which a larger sample holds every smaller one.
            waiting = waiting[np.argsort(self.pairs["pair_key"].to_numpy()[waiting], kind="stable")]
        while len(waiting) and (missing := (wanted or len(self.pairs)) - len(self.rows("train"))):
            rows, waiting = np.sort(waiting[:missing]), waiting[missing:]
            self._fates[rows] = FATES.index("train")
            yield rows

    def counts(self) -> dict[str, Any]:
        totals = dict(zip(FATES, np.bincount(self._fates, minlength=len(FATES)).tolist(), strict=True))
        return {
            "read": len(self.pairs),
            "dropped": {rule: totals[rule] for rule in RULES},
            "not_sampled": totals["not_sampled"],
            "train": totals["train"],
            "validation": {name: len(pairs) for name, pairs in self.validation.items()},
            "test": 0 if self.test is None else len(self.test),
        }

    def write_dropped(self, path: Path) -> None:
        rows = np.flatnonzero(self._fates > FATES.index("validation"))
        reasons = (FATES[fate] for fate in self._fates[rows])
        # Excel reads UTF-8 only after a byte order mark.
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(["file", "line", "reason", "source", "target"])
            for batch in take_rows(self.pairs.select(["file", "line", "source", "target"]), rows).to_batches():
                for name, line, source, target in zip(*batch.to_pydict().values(), strict=True):
                    writer.writerow([_as_text(name), line, next(reasons), _as_text(source), _as_text(target)])

    def _drop_matched(self, matched: np.ndarray, rule: str) -> None:
        self.drop(np.flatnonzero(matched & (self._fates == FATES.index("not_sampled"))), rule)

    def _split_off_validation(self) -> None:
        data, rows = self.data, self.rows("not_sampled")
        # The heaviest corpora are what the run is for. A lighter one may hold pairs that an earlier stage has seen.
        weights = np.array([weight for _, weight in weighted_corpora(data)])[self.pairs["corpus"].to_numpy()[rows]]
        rows = rows[weights == weights.max(initial=0)]
        size = automatic_validation_size(len(rows)) if data.validation_pairs == "auto" else data.validation_pairs
        if size >= len(rows) > 1:
            raise UserError(
                f"data.validation_pairs is {size:,}, but only {len(rows):,} pairs are left after cleaning. Lower it."
            )
        units, targets = (self.pairs[key].to_numpy()[rows] for key in ("unit_key", "target_key"))
        # Holding out a target that several sources share would cost the other pairs. Most documents have such a
        # sentence, though, and avoiding them would leave only the shortest.
        costly = np.zeros(len(rows), bool) if data.split_by else _in_several_units(targets, units)
        chosen = rows[choose_validation(units, size, costly)]
        if not len(chosen):
            what = f"{data.split_by} (data.split_by)" if data.split_by else "source sentence"
            raise UserError(
                f"Every pair in data.train has the same {what}, so no validation set can be split off. "
                "Add more pairs, or set data.validation."
            )
        self._fates[chosen] = FATES.index("validation")
        self.validation = {"validation": take_rows(self.pairs, chosen)}
        leaks = shares_sentence(self.pairs, self.validation.values())
        leaks[chosen] = False
        self._drop_matched(leaks, "overlap")
        self.matches["overlap"] |= leaks


def _refuse_split_settings(data: DataConfig) -> None:
    for key, value in {"split_by": data.split_by, "validation_pairs": data.validation_pairs}.items():
        if value and value != "auto":
            raise UserError(
                f"data.{key} shapes a validation set that is split from data.train, but none is: the corpus comes "
                f"with one, or data.validation_pairs is 0. Remove data.{key}."
            )


def _in_several_units(keys: np.ndarray, units: np.ndarray) -> np.ndarray:
    _, first_row, key_of_row = np.unique(keys, return_index=True, return_inverse=True)
    return np.bincount(key_of_row, weights=units != units[first_row][key_of_row])[key_of_row] > 0


def copy_dropped(source: Path, copy: Path, moved: Mapping[str, str]) -> None:
    """With the new name of each file that has moved. A row is one line, and begins with its file's name in quotes."""
    names = {_as_text(old).replace('"', '""'): _as_text(new).replace('"', '""') for old, new in moved.items()}
    with source.open(encoding="utf-8", newline="") as rows, copy.open("w", encoding="utf-8", newline="") as file:
        for row in rows:
            name, rest, more = row[1:].partition('",')
            file.write(f'"{names[name]}{rest}{more}' if name in names else row)


def _as_text(cell: str) -> str:
    """A cell that no spreadsheet takes for a formula, or spills into the next."""
    return ("'" if cell.startswith(("=", "+", "-", "@")) else "") + cell[:SPREADSHEET_CELL_CHARACTERS]
