"""The baseline: a stock `Seq2SeqTrainer` on the same two checkpoints, with no graftmt code.

    python scripts/benchmarks/stock.py --train train.csv --score dev.csv test.csv --epochs 3

Prints one JSON object. A corpus is a CSV file whose header names the two languages, or a stem such as kftt/train.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
from plain import bleu_and_chrf, has_bf16, read_pairs
from timed_steps import TimedSteps
from transformers import (
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    EncoderDecoderModel,
    GenerationConfig,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    TrainerCallback,
    set_seed,
)

# Batches of longer pairs run a machine of 23 GB out of memory.
MAX_TOKENS = 128
WARMUP_SHARE = 0.1


class TimedTrainer(Seq2SeqTrainer):
    """The stock schedule, with the clock in place of the count of steps."""

    minutes: float

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        start = time.perf_counter()

        def spent() -> float:
            return (time.perf_counter() - start) / 60 / self.minutes

        class Deadline(TrainerCallback):
            def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
                control.should_training_stop = spent() >= 1

        self.add_callback(Deadline())
        self.lr_scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer or self.optimizer,
            lambda _: max(0, min(spent() / WARMUP_SHARE, (1 - spent()) / (1 - WARMUP_SHARE))),
        )
        return self.lr_scheduler


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--score", type=Path, nargs="*", default=[])
    parser.add_argument("--languages", nargs=2, default=["ko", "en"])
    parser.add_argument("--encoder", default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    parser.add_argument("--decoder", default="distilbert/distilgpt2")
    parser.add_argument("--epochs", type=float, default=1)
    parser.add_argument("--minutes", type=float, help="train for this long, in place of --epochs")
    parser.add_argument("--timed-steps", type=int, nargs=2, help="time only from the first to the second, then stop")
    parser.add_argument("--save", type=Path, help="a folder for the trained model")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--learning-rate", type=float, default=3e-4)
    parser.add_argument("--float32", action="store_true", help="train in float32 even where bf16 is available")
    parser.add_argument("--seed", type=int, default=42)
    return parser.parse_args()


def translate(model: Any, source_tokenizer: Any, target_tokenizer: Any, sentences: list[str]) -> list[str]:
    order = sorted(range(len(sentences)), key=lambda index: len(sentences[index]))
    translations = [""] * len(sentences)
    for start in range(0, len(order), 32):
        indices = order[start : start + 32]
        batch = source_tokenizer(
            [sentences[index] for index in indices], padding=True, return_tensors="pt", return_token_type_ids=False
        ).to(model.device)
        output = model.generate(**batch, max_length=2 * batch["input_ids"].shape[1] + 10)
        for index, text in zip(indices, target_tokenizer.batch_decode(output, skip_special_tokens=True), strict=True):
            translations[index] = text.strip()
    return translations


def run(options: argparse.Namespace) -> dict[str, Any]:
    set_seed(options.seed)
    # cuDNN's attention is planned anew for each shape of batch, which would slow the baseline for no good reason.
    torch.backends.cuda.enable_cudnn_sdp(False)
    source_tokenizer = AutoTokenizer.from_pretrained(options.encoder)
    target_tokenizer = AutoTokenizer.from_pretrained(options.decoder)
    eos = target_tokenizer.eos_token_id
    model = EncoderDecoderModel.from_encoder_decoder_pretrained(options.encoder, options.decoder)
    special_ids = {"decoder_start_token_id": eos, "eos_token_id": eos, "pad_token_id": eos}
    model.config.update(special_ids)

    sources, targets = read_pairs(options.train, options.languages)
    source_ids = source_tokenizer(sources)["input_ids"]
    target_ids = target_tokenizer([" " + target for target in targets])["input_ids"]
    rows = [{"input_ids": ids, "labels": [*labels, eos]} for ids, labels in zip(source_ids, target_ids, strict=True)]
    rows = [row for row in rows if max(map(len, row.values())) <= MAX_TOKENS]

    with tempfile.TemporaryDirectory() as output_dir:
        arguments = Seq2SeqTrainingArguments(
            output_dir=output_dir,
            num_train_epochs=1000 if options.minutes or options.timed_steps else options.epochs,
            per_device_train_batch_size=options.batch_size,
            learning_rate=options.learning_rate,
            warmup_steps=WARMUP_SHARE,
            train_sampling_strategy="group_by_length",
            bf16=has_bf16() and not options.float32,
            use_cpu=not torch.cuda.is_available(),
            save_strategy="no",
            seed=options.seed,
        )
        # With `model=`, the collator builds decoder inputs, so GPT-2's start token is not masked as padding.
        collator = DataCollatorForSeq2Seq(source_tokenizer, model=model)
        trainer_class = TimedTrainer if options.minutes else Seq2SeqTrainer
        trainer = trainer_class(model=model, args=arguments, train_dataset=rows, data_collator=collator)
        trainer.minutes = options.minutes
        if options.timed_steps:
            trainer.add_callback(timed := TimedSteps(*options.timed_steps, lambda *_: options.batch_size))
            return timed.measure(trainer.train)
        seconds = trainer.train().metrics["train_runtime"]

    result = {
        "train_seconds": seconds,
        "steps": trainer.state.global_step,
        "epoch_seconds": seconds / trainer.state.epoch,
        "pairs_per_second": len(rows) * trainer.state.epoch / seconds,
        "peak_memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "bf16": arguments.bf16,
        "scores": {},
    }
    model.eval()
    model.generation_config = GenerationConfig(num_beams=4, early_stopping=True, **special_ids)
    if options.save:
        model.save_pretrained(options.save)
    for path in options.score:
        sources, references = read_pairs(path, options.languages)
        translations = translate(model, source_tokenizer, target_tokenizer, sources)
        result["scores"][path.stem] = bleu_and_chrf(translations, references)
    return result


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):  # The Trainer prints its logs.
        measured = run(parse_arguments())
    print(json.dumps(measured))
