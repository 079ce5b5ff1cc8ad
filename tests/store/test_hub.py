"""Hub behaviour, against a stand-in on the loopback interface."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from graftmt.errors import UserError
from graftmt.store.hub import model_folder

COMMIT = "a" * 40
FILES = {
    "config.json": b"{}",
    "tokenizer.json": b"tokenizer",
    "model.safetensors": b"weights",
    "pytorch_model.bin": b"the same weights",
    "onnx/model.safetensors": b"other weights",
    "modeling.py": b"code",
}
FETCH = """
import sys
from graftmt.errors import UserError
from graftmt.store import hub
for request in sys.argv[1:]:
    function, name = request.split()
    try:
        print(*sorted(path.name for path in getattr(hub, function)(name, "model.encoder").iterdir()))
    except UserError as error:
        print(error)
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        path = self.path.partition("?")[0].replace(COMMIT, "main").removesuffix("/revision/main")
        listing = {"id": "team/model", "sha": COMMIT, "siblings": [{"rfilename": name} for name in FILES]}
        known = {f"/team/model/resolve/main/{name}": content for name, content in FILES.items()}
        tree = [{"type": "file", "path": name, "size": len(FILES[name]), "oid": COMMIT} for name in FILES]
        answers = {"/api/models/team/model": listing, "/api/models/team/model/tree/main": tree}
        body = json.dumps(answers[path]).encode() if path in answers else known.get(path, b"")
        self.send_response(503 if self.server.down else 200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.down = 0, False
        inherited = {key: value for key, value in os.environ.items() if not key.upper().endswith("_PROXY")}
        environment = {key: value for key, value in inherited.items() if not key.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        # The `hf` command would look for a newer release of itself.
        environment |= {"HF_HUB_DISABLE_UPDATE_CHECK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

        def fetch(*requests):
            return python("-c", FETCH, *requests)

        def python(*arguments):
            command = [sys.executable, *arguments]
            return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True).splitlines()

        server.fetch, server.python = fetch, python
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_only_what_is_needed_is_fetched_and_then_the_hub_is_not_asked(hub):
    tokenizer, model, misspelt = hub.fetch(
        "tokenizer_folder team/model", "model_folder team/model", "model_folder team/modle"
    )
    assert (tokenizer, model) == ("config.json tokenizer.json", "config.json model.safetensors tokenizer.json")
    assert misspelt.startswith("model.encoder: team/modle is neither a folder nor a model") and "spelling" in misspelt

    hub.requests, hub.down = 0, True
    assert hub.fetch("tokenizer_folder team/model", "model_folder team/model") == [model, model]
    assert hub.requests == 0
    assert "the hub cannot be reached" in hub.fetch("model_folder team/other")[0]


def test_a_mistyped_path_never_reaches_the_hub(hub, tmp_path):
    assert "there is no folder runs/ko2en" in hub.fetch("model_folder runs/ko2en")[0]
    for run in ("runs/ko2en", "en2ko", "models/big"):
        (tmp_path / run).mkdir(parents=True)
        (tmp_path / run / "run.json").touch()
    meant = dict.fromkeys(["runs/ko2em", "run/ko2en", "ko2en", "./runs/ko2em"], "runs/ko2en") | {"en2kp": "en2ko"}
    *slips, other = hub.fetch(*(f"tokenizer_folder {name}" for name in [*meant, "models/small"]))
    assert all(f"Did you mean {run}?" in message for run, message in zip(meant.values(), slips, strict=True))
    assert "there is no folder models/small" in other and hub.requests == 0


def test_a_hub_model_that_looks_like_a_path_is_used_once_it_is_fetched(hub, tmp_path):
    (tmp_path / "team").mkdir()
    (message,) = hub.fetch("model_folder team/model")
    hub.python("-m", "huggingface_hub.cli.hf", *shlex.split(message.partition(": hf ")[2]))
    assert "model.safetensors" in hub.fetch("model_folder team/model")[0]


def test_a_missing_folder_or_a_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"model\.encoder: there is no folder"):
        model_folder(tmp_path / "absent", "model.encoder")
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(UserError, match="is a file"):
        model_folder(tmp_path / "model.safetensors", "model.encoder")
