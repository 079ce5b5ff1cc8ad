"""A stand-in for W&B on loopback, which keeps all that it is sent, and a reader of offline runs."""

import gzip
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

WANDB = [sys.executable, "-m", "wandb"]


class WandbServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []  # (GraphQL operation or path, body)
        self.failing = set()  # operations that get a 503; "*" for all
        self.sweep_text = ""
        self.trials = []  # each run's id and parameters, handed to an idle agent in turn

    def environment(self, home):
        """A login to this server alone, with W&B's own files under `home` and its machine probes off."""
        folders = {f"WANDB_{name}_DIR": str(home / name.lower()) for name in ("CONFIG", "CACHE", "DATA")}
        return folders | {
            "NETRC": str(home / "netrc"),
            "NO_PROXY": "127.0.0.1",
            "WANDB_API_KEY": "0" * 40,
            "WANDB_BASE_URL": self.url,
            "WANDB_ERROR_REPORTING": "false",
            "WANDB_MODE": "online",
            "WANDB__DISABLE_MACHINE_INFO": "true",
            "WANDB__STATS_COREWEAVE_METADATA_BASE_URL": self.url,
        }

    def variables(self, operation):
        return [json.loads(body)["variables"] for name, body in self.requests if name == operation]

    def streamed(self, file, run_id=""):
        """The lines of a run's history or summary, as objects."""
        bodies = [json.loads(body) for name, body in self.requests if name.endswith(f"{run_id}/file_stream")]
        return [json.loads(line) for body in bodies for line in body.get("files", {}).get(file, {}).get("content", [])]

    def answer(self, operation, variables):
        project = {"name": variables.get("project"), "entity": {"name": "team"}}
        files = [{"name": name, "uploadUrl": f"{self.url}/upload/{name}"} for name in variables.get("files", [])]
        return {
            "Viewer": {"viewer": {"id": "1", "entity": "team", "username": "team", "teams": {"edges": []}}},
            "UpsertBucket": {
                "upsertBucket": {"bucket": {"id": "1", "name": variables.get("name"), "project": project}}
            },
            "CreateRunFiles": {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}},
            "SweepWithRuns": {"project": {"sweep": {"config": self.sweep_text, "runs": {"edges": []}}}},
            "CreateAgent": {"createAgent": {"agent": {"id": "1"}}},
            "Heartbeat": {"agentHeartbeat": {"commands": json.dumps(self._commands(variables))}},
        }.get(operation, {})

    def _commands(self, variables):
        if variables.get("runState") != "{}" or not self.trials:
            return []
        run_id, values = self.trials.pop(0)
        arguments = {name: {"value": value} for name, value in values.items()}
        return [{"type": "run", "run_id": run_id, "program": "graftmt", "args": arguments}]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        request = json.loads(body) if self.path == "/graphql" else {}
        name = re.search(r"(?:query|mutation) (\w+)", request["query"])[1] if request else self.path
        self.server.requests.append((name, body))
        reply = json.dumps({"data": self.server.answer(name, request.get("variables") or {})}).encode()
        self.send_response(503 if self.server.failing & {name, "*"} else 200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_PUT = do_GET = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def wandb_server():
    with WandbServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def offline_history(run_folder, key):
    """What `wandb leet` reads back for one key from the folder's latest offline run."""
    command = [*WANDB, "leet", "history", "--keys", key, Path(run_folder, "wandb/latest-run").resolve()]
    environment = {**os.environ, "WANDB_MODE": "offline"}
    output = subprocess.run(command, capture_output=True, check=True, env=environment).stdout
    return [row[key] for row in json.loads(output)["rows"]]
