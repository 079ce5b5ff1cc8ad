"""The decoding baseline: `generate` on length-sorted batches, with no graftmt code.

python scripts/benchmarks/stock_translate.py CHECKPOINT < input.txt > output.txt
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer


class StockTranslator:
    def __init__(self, checkpoint: Path, device: str = "cpu", batch_size: int = 32, **settings: Any) -> None:
        # cuDNN's attention is planned anew for each shape, which would slow the baseline for no good reason.
        torch.backends.cuda.enable_cudnn_sdp(False)
        # A Llama or Qwen decoder comes with its modelling file.
        self.model = AutoModelForSeq2SeqLM.from_pretrained(checkpoint, use_kernels=False, trust_remote_code=True).to(
            device
        )
        self.source = AutoTokenizer.from_pretrained(checkpoint / "source_tokenizer")
        self.target = AutoTokenizer.from_pretrained(checkpoint)
        self.batch_size = batch_size
        self.settings = settings

    def translate(self, sentences: list[str]) -> list[str]:
        ids = self.source(sentences)["input_ids"]
        order = sorted(range(len(ids)), key=lambda index: len(ids[index]))
        translations = {}
        for start in range(0, len(order), self.batch_size):
            indices = order[start : start + self.batch_size]
            batch = self.source.pad({"input_ids": [ids[index] for index in indices]}, return_tensors="pt")
            output = self.model.generate(**batch.to(self.model.device), **self.settings)
            translations.update(zip(indices, self.target.batch_decode(output, skip_special_tokens=True), strict=True))
        return [" ".join(translations[index].splitlines()) for index in range(len(ids))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch-size", type=int, default=32)
    options = parser.parse_args()
    translator = StockTranslator(options.checkpoint, options.device, options.batch_size, num_beams=4)
    print(*translator.translate([line.strip() for line in sys.stdin]), sep="\n")
