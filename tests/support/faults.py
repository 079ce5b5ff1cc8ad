"""Commands in a forked process, which is killed or meets a full disk at a chosen point."""

import io
import multiprocessing
import os
import resource
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from signal import SIGINT, default_int_handler
from signal import signal as set_handler
from typing import NamedTuple

# It sets up the fork server, which has imported torch.
import tests.support.jobs  # noqa: F401
from graftmt.cli.main import main
from graftmt.store.outputs import output_folder

_CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir")


class Outcome(NamedTuple):
    status: int
    log: str = ""
    changes: int = 0
    """How often the command changed a file or a folder."""


def run_with_fault(arguments, signal=None, at=0, file_bytes=None, stdin=os.devnull, command=main):
    """`signal` comes just before the change of number `at`. No file can grow past `file_bytes`."""
    context = multiprocessing.get_context("forkserver")
    reading, writing = context.Pipe(duplex=False)
    settings = (dict(os.environ), Path.cwd(), stdin, signal, at, file_bytes)
    process = context.Process(target=_run, args=(command, list(map(str, arguments)), writing, *settings))
    process.start()
    writing.close()
    try:
        assert reading.poll(120)
        return reading.recv()
    except EOFError:
        process.join()
        return Outcome(process.exitcode)
    finally:
        process.kill()
        process.join()


def _run(command, arguments, answer, environment, folder, stdin, signal, at, file_bytes):
    os.environ.update(environment)
    os.chdir(folder)
    os.dup2(os.open(stdin, os.O_RDONLY), 0)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.dont_write_bytecode = True
    # A shell starts a background job with Ctrl-C ignored.
    set_handler(SIGINT, default_int_handler)
    changes = 0

    def count(event, details):
        nonlocal changes
        if event in _CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
            changes += 1
            if signal and changes == at:
                os.kill(os.getpid(), signal)

    if file_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    sys.addaudithook(count)
    with redirect_stderr(io.StringIO()) as log, redirect_stdout(io.StringIO()):
        status = command(arguments)
    answer.send(Outcome(status, log.getvalue(), changes))


def write_folder(arguments):
    """The least command with an output folder: `FOLDER TEXT NAME...` writes the text under each name."""
    folder, text, *names = arguments
    try:
        with output_folder(Path(folder), "export", overwrite=True) as new:
            for name in names:
                (new / name).parent.mkdir(exist_ok=True)
                (new / name).write_text(text)
    except KeyboardInterrupt:
        return 130
    return 0
