"""Reads W&B's offline run files, and stands in for its server on loopback."""

import gzip
import http.server
import json
import struct
import threading
from dataclasses import dataclass, field

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7


@dataclass
class OfflineRun:
    info: object = None
    exit_code: int | None = None
    config: dict = field(default_factory=dict)
    summary: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    kinds: set = field(default_factory=set)


def _records(content):
    """The file is a LevelDB log: blocks of fragments, after a header of its own."""
    position, pending = HEADER, b""
    while position + HEADER <= len(content):
        if (room := -position % BLOCK) and room < HEADER:
            position += room
            continue
        _, length, kind = struct.unpack_from("<IHB", content, position)
        pending += content[position + HEADER : (position := position + HEADER + length)]
        if kind in (1, 4):  # a whole record, or its last fragment
            yield Record.FromString(pending)
            pending = b""


def _items(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def offline_runs(folder):
    runs = []
    for path in sorted(folder.glob("wandb/offline-run-*/*.wandb")):
        runs.append(run := OfflineRun())
        for record in _records(path.read_bytes()):
            run.kinds.add(kind := record.WhichOneof("record_type"))
            if kind == "run":
                run.info, run.config = record.run, _items(record.run.config.update)
            elif kind == "history":
                run.history.append(_items(record.history.item))
            elif kind == "summary":
                run.summary |= _items(record.summary.update)
            elif kind == "exit":
                run.exit_code = record.exit.exit_code
    return runs


class MockServer(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.failure = lambda: None
        """Gives the HTTP status to answer with, or None to work."""
        self.created, self.streams, self.views = {}, {}, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        pass  # a client that has given up

    def answer(self, query, variables):
        project = {"name": "ablate", "entity": {"name": "team"}}
        if "upsertBucket" in query:
            name = variables.get("name") or variables["id"]
            self.created.setdefault(name, variables)
            return {"upsertBucket": {"bucket": {"id": name, "name": name, "project": project}}}
        if "upsertView" in query:
            self.views.append(variables)
            return {"upsertView": {"view": {"id": "1", "name": variables["name"]}}}
        if "createArtifact(" in query:
            sequence = {"latestArtifact": None}
            artifact = {"id": "1", "state": "COMMITTED", "artifactSequence": sequence}
            return {"createArtifact": {"artifact": artifact}}
        if "createRunFiles" in query:
            files = [
                {"name": name, "uploadUrl": f"{self.url}/upload"} for name in variables["files"]
            ]
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
        if "viewer" in query:
            teams = {"edges": []}
            return {
                "viewer": {
                    "id": "1",
                    "entity": "team",
                    "username": "u",
                    "flags": "{}",
                    "teams": teams,
                }
            }
        return {"model": {"bucket": None}, "project": None, "serverInfo": {"features": []}}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = self.server.failure(), {}
        if status is None and self.command == "POST":
            request = json.loads(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body)
            if self.path.endswith("file_stream"):
                self.server.streams.setdefault(self.path.split("/")[-2], []).append(request)
            else:
                reply = {
                    "data": self.server.answer(request["query"], request.get("variables") or {})
                }
        content = json.dumps(reply).encode()
        self.send_response(status or 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST

    def log_message(self, *_):
        pass
