"""`graftmt serve`: checkpoints behind LibreTranslate's API, with a page."""

import argparse
import logging
import os
import signal
import socket
from contextlib import suppress
from ipaddress import ip_address

from graftmt.cli.checkpoint_options import PLAIN_CHECKPOINT_SETTINGS, add_engine_arguments, add_pipeline_arguments
from graftmt.config import load_config
from graftmt.errors import UserError

logger = logging.getLogger(__name__)

SETTINGS = ("generate", "data.encoding", *PLAIN_CHECKPOINT_SETTINGS)
# Other users of a machine can read a command's arguments.
KEY_VARIABLE = "GRAFTMT_API_KEY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoints", nargs="+", metavar="CHECKPOINT", help="one for each pair of languages")
    parser.add_argument("--host", default="127.0.0.1", help=f"any but a loopback address needs a key in {KEY_VARIABLE}")
    parser.add_argument("--port", type=int, default=5000, help="0 takes a free one (default: %(default)s)")
    parser.add_argument(
        "--max-chars", type=int, default=100_000, metavar="N", help="in a request (default: %(default)s)"
    )
    parser.add_argument(
        "--max-requests", type=int, default=256, metavar="N", help="that wait for a model (default: %(default)s)"
    )
    add_pipeline_arguments(parser)
    add_engine_arguments(parser)


def run(arguments: argparse.Namespace, overrides: list[str]) -> None:
    import uvicorn

    from graftmt.decoding.translator import Translator
    from graftmt.server.app import create_app
    from graftmt.server.models import Models

    config, api_key = load_config(None, overrides), os.environ.get(KEY_VARIABLE)
    if min(arguments.max_chars, arguments.max_requests) < 1:
        raise UserError("--max-chars and --max-requests must be at least 1.")
    if arguments.glossary and (arguments.raw or len(arguments.checkpoints) > 1):
        raise UserError("--glossary takes one checkpoint, and no --raw. A model's own glossary is always used.")
    options = {key: getattr(arguments, key) for key in ("raw", "glossary", "device", "engine", "quantization")}
    with _listen(arguments.host, arguments.port, has_key=bool(api_key)) as listener:
        translators = {name: Translator.load(name, config, **options) for name in arguments.checkpoints}
        models = Models(translators, arguments.max_requests)
        host = f"[{arguments.host}]" if ":" in arguments.host else arguments.host
        app = create_app(models, host, api_key, arguments.max_chars)
        # uvicorn finishes its requests on a signal, and then raises that signal again.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        pairs = ", ".join(map(" to ".join, models.batchers))
        logger.info("Serving %s at http://%s:%d. Ctrl-C ends.", pairs, host, listener.getsockname()[1])
        # Each batch would show its progress.
        logging.getLogger("graftmt").setLevel(logging.WARNING)
        with suppress(KeyboardInterrupt):
            # An access log would hold any text that is sent in an address.
            uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([listener])


def _listen(host: str, port: int, *, has_key: bool) -> socket.socket:
    """Before the models load, so that a port in use is refused at once."""
    try:
        family, *_, address = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0]
        if not (has_key or ip_address(address[0]).is_loopback):
            raise UserError(f"Other machines could reach {host}. Put a key for their requests in {KEY_VARIABLE}.")
        return socket.create_server((address[0], port), family=family, backlog=1024)
    except (OSError, OverflowError, UnicodeError) as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error}. Change --host or --port.") from None
