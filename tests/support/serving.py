"""A real `graftmt serve` process on loopback."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import httpx2


@contextmanager
def serving(*arguments, key=""):
    """Its `process`, `url` and `client`. Afterwards, `log` has all that it wrote once it was ready."""
    command = [sys.executable, "-m", "graftmt", "serve", "--port=0", "--device=cpu", *map(str, arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen(command, env={**os.environ, "GRAFTMT_API_KEY": key}, **options) as process:
        try:
            said = ""
            while not (url := re.search(r"http://127.0.0.1:\d+", said)):
                said += (line := process.stdout.readline())
                assert line, said
            with httpx2.Client(base_url=url[0], timeout=120, trust_env=False) as client:
                yield (server := SimpleNamespace(process=process, url=url[0], client=client))
        finally:
            process.terminate()
        server.log = process.stdout.read()
    assert process.returncode == 0, server.log
