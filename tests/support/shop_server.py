"""An MCP server over Streamable HTTP that notes each call as it arrives. It runs on threads of the test's process."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.chaos.evidence import Effect

CONNECTED = "an MCP server is ready"  # in a worker's log. It takes turns before that, and may offer them no tools
PARAMETERS = {
    "type": "object",
    "properties": {"item": {"type": "string"}, "seconds": {"type": "number"}},
    "required": ["item"],
}
TOOLS = [
    {"name": name, "description": name, "inputSchema": PARAMETERS, "annotations": {"readOnlyHint": name == "look"}}
    for name in ("look", "order", "pay")
]


class ShopServer(ThreadingHTTPServer):
    """`look` is read-only, `order` is a write, and `pay` is a write that asks. Each answers after its `seconds`."""

    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.table = f'[mcp.shop]\nurl = "http://127.0.0.1:{self.server_port}/mcp"\nask = ["pay"]\n'
        self.effects, self.answered = [], []
        self._holds = {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for hold in self._holds.values():
            hold.set()
        self.shutdown()
        self.server_close()

    def hold(self, item):
        """A call for this item has its effect, and is answered only once the returned event is set."""
        return self._holds.setdefault(item, threading.Event())

    def call(self, tool, item, seconds=0):
        if tool != "look":
            self.effects.append(Effect(tool, item, time.monotonic()))
        if item in self._holds:
            self._holds[item].wait()
        time.sleep(seconds)
        return {"content": [{"type": "text", "text": f"did {item}"}]}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # its caller was killed
            super().handle()

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionError
        request = json.loads(body)
        if "id" not in request:
            self._send(202)
            return
        params = request.get("params") or {}
        answer = {"jsonrpc": "2.0", "id": request["id"]} | self._answer(request["method"], params)
        self._send(200, json.dumps(answer).encode())
        if request["method"] == "tools/call":
            self.server.answered.append(params["arguments"]["item"])

    def do_GET(self):
        self._send(405)

    def log_message(self, *_):
        pass

    def _answer(self, method, params):
        match method:
            case "initialize":
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
                return {"result": {"protocolVersion": "2025-06-18"} | about}
            case "ping":
                return {"result": {}}
            case "tools/list":
                return {"result": {"tools": TOOLS}}
            case "tools/call":
                return {"result": self.server.call(params["name"], **params["arguments"])}
        return {"error": {"code": -32601, "message": "Method not found"}}

    def _send(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
