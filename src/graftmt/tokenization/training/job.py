"""From settings to a saved tokenizer and its report."""

import logging
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from graftmt.config.loading import to_yaml
from graftmt.config.tokenizer import TokenizerConfig, TokenizerJob
from graftmt.cores import usable_cores
from graftmt.corpus.reader import corpus_files
from graftmt.corpus.sources import expand
from graftmt.corpus.text import normalize
from graftmt.store.files import user_path, write_json
from graftmt.store.outputs import output_folder
from graftmt.tokenization.reading import read_side
from graftmt.tokenization.training.learning import Learner, special_tokens
from graftmt.tokenization.training.morphemes import mark_batches
from graftmt.tokenization.training.quality import measure_quality, readable_tokens
from graftmt.tokenization.training.text import TrainingText

logger = logging.getLogger(__name__)


def train_tokenizer(job: TokenizerJob, overwrite: bool = False, config_file: str | None = None) -> dict[str, Any]:
    """Saves the tokenizer, its settings and the returned report in `tokenizer.output_dir`."""
    settings = job.tokenizer
    learner = Learner(settings)
    output = user_path(settings.output_dir)
    texts = [file for pattern in (*settings.text, *settings.held_out) for file in expand(pattern)]
    corpus = corpus_files(job.data.train, job.data) if job.data.train else []
    with output_folder(
        output, "tokenizer", overwrite, [config_file, *texts, *corpus, *settings.compare_with]
    ) as folder:
        others = {name: read_side(name, "tokenizer.compare_with") for name in settings.compare_with}
        text = TrainingText(job)
        logger.info("Learning %s from %s lines", settings.model, f"{text.lines_read:,}")
        workers = usable_cores() if settings.num_workers == "auto" else settings.num_workers
        tokenizer = learner.learn(mark_batches(text.batches(), workers) if settings.morphemes else text.batches())
        if (size := tokenizer.get_vocab_size()) < settings.vocab_size:
            logger.info("The text gave %s tokens, of the %s allowed.", f"{size:,}", f"{settings.vocab_size:,}")
        _save(tokenizer, settings, folder)

        sample = normalize(settings.sample or text.held_out[0])
        # The report is of the saved files, loaded as training will load them.
        judged = [(settings.output_dir, read_side(folder, "tokenizer.output_dir")), *others.items()]
        report = {
            "lines_read": text.lines_read,
            "lines_used": text.lines_used,
            "lines_held_out": len(text.held_out),
            "sample": sample,
            "tokenizers": [
                {
                    "tokenizer": name,
                    **measure_quality(side, text.held_out),
                    "sample_tokens": readable_tokens(side, sample),
                }
                for name, side in judged
            ],
        }
        write_json(folder / "report.json", report)
        (folder / "training.yaml").write_text(to_yaml(job.model_dump(mode="json", exclude_unset=True)), "utf-8")
    return report


def _save(tokenizer: Tokenizer, settings: TokenizerConfig, folder: Path) -> None:
    tokenizer.save(str(folder / "tokenizer.json"))
    roles = special_tokens(settings)
    # BERT-family models know the two ends of a sentence as CLS and SEP.
    roles |= {"cls": roles["bos"], "sep": roles["eos"]}
    write_json(
        folder / "tokenizer_config.json",
        {
            # Any other class would rebuild the pipeline in its own way.
            "tokenizer_class": "PreTrainedTokenizerFast",
            **{f"{role}_token": token for role, token in roles.items()},
            "extra_special_tokens": settings.special_tokens.extra,
            "split_special_tokens": True,
            "clean_up_tokenization_spaces": False,
            "model_input_names": ["input_ids", "attention_mask"],
        },
    )
