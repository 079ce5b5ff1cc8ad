"""32 clients that each send one sentence at a time, beside `graftmt translate` on a file of the same sentences.

    python scripts/benchmarks/serving.py CHECKPOINT FILE [--lines N] [--clients N]

Only the server measures confidence, and neither's time includes loading the model. Prints one JSON object.
"""

import argparse
import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from libretranslatepy import LibreTranslateAPI
from measuring import GRAFTMT


def on_a_file(checkpoint: str, lines: list[str]) -> tuple[list[str], float]:
    command = [*GRAFTMT, "translate", checkpoint]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, encoding="utf-8", check=True)
    return done.stdout.splitlines(), float(re.findall(r"lines in ([\d.]+) s", done.stderr)[0])


def served(checkpoint: str, lines: list[str], clients: int) -> tuple[list[str], list[float], float]:
    with subprocess.Popen([*GRAFTMT, "serve", checkpoint, "--port=0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            source, target, url = next(
                filter(None, (re.search(r"(\S+) to (\S+) at (\S+)\.", line) for line in server.stderr))
            ).groups()
            client = LibreTranslateAPI(url)

            def ask(line: str) -> tuple[str, float]:
                start = time.perf_counter()
                return client.translate(line, source, target), time.perf_counter() - start

            client.languages()
            start = time.perf_counter()
            with ThreadPoolExecutor(clients) as pool:
                texts, waits = zip(*pool.map(ask, lines), strict=True)
            return list(texts), list(waits), time.perf_counter() - start
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("file", type=Path)
    parser.add_argument("--lines", type=int)
    parser.add_argument("--clients", type=int, default=32)
    options = parser.parse_args()
    lines = options.file.read_text(encoding="utf-8").splitlines()[: options.lines]
    wanted, file_seconds = on_a_file(options.checkpoint, lines)
    texts, waits, seconds = served(options.checkpoint, lines, options.clients)
    figures = {"lines": len(lines), "same": sum(map(str.__eq__, texts, wanted)), "file_seconds": file_seconds}
    figures |= {"served_seconds": seconds, "throughput": file_seconds / seconds}
    print(json.dumps(figures | {"median_wait": np.median(waits), "wait_99": np.percentile(waits, 99)}))
