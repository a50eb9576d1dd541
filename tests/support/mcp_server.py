"""A small MCP server that misbehaves on request. As a script it speaks stdio; `over_http` serves it on loopback.

It is written out by hand, since a server on the SDK takes seconds to start and refuses to misbehave.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

NAMES = ["look", "order", "die", "stall", "freeze", "big", "env", "raw", "refuse", "files.read"]


def note(line):
    with Path("heard").open("a") as heard:
        print(line, file=heard)


def tools_page(cursor):
    names = NAMES + (Path("more").read_text().split() if Path("more").exists() else [])
    start = int(cursor or 0)
    tools = [
        {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": name == "look"}}
        for name in names[start : start + 4]
    ]
    return {"tools": tools} | ({"nextCursor": str(start + 4)} if start + 4 < len(names) else {})


def call(name, arguments):
    print("called with", arguments, file=sys.stderr)
    if name == "die":
        os._exit(3)
    if name == "freeze":
        time.sleep(600)
    for _ in range(arguments.get("chatter", 0)):
        print("Still working")
    if name == "stall":
        return None
    if name == "refuse":
        return {"error": {"code": arguments.get("code", -32602), "message": f"No, {os.environ.get('TOKEN')}."}}
    said = {"big": "x" * 3_000_000, "env": json.dumps({"cwd": str(Path.cwd()), **os.environ})}.get(name, f"did {name}")
    return {"result": arguments if name == "raw" else {"content": [{"type": "text", "text": said}]}}


def answer(request, note=note):
    method, params = request["method"], request.get("params") or {}
    if method == "notifications/cancelled":
        note("cancelled")
    if "id" not in request:
        return None
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "test", "version": "1"}}
        reply = {"result": {"protocolVersion": "2025-11-25"} | about}
    elif method == "tools/list":
        reply = {"result": tools_page(params.get("cursor"))}
    elif method == "tools/call":
        note(params["name"])
        reply = call(params["name"], params.get("arguments", {}))
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    return reply and {"jsonrpc": "2.0", "id": request["id"]} | reply


@contextmanager
def over_http():
    """A call's argument `http` is the status to answer it with, or "drop", and `json` asks for a plain body.

    Only the token `right-token` is let in.
    """
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = answer(request, server.heard.append)
            arguments = (request.get("params") or {}).get("arguments", {})
            status, is_plain = arguments.get("http", 200 if reply else 202), arguments.get("json")
            if status == "drop":
                return
            self.send_response(status if self.headers["Authorization"] == "Bearer right-token" else 401)
            self.send_header("Content-Type", "application/json" if is_plain else "text/event-stream")
            self.end_headers()
            if reply:
                with suppress(ConnectionError):
                    self.wfile.write(f"{'' if is_plain else 'data: '}{json.dumps(reply)}\n\n".encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.url = [], f"http://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def table(*args, **settings):
    return {"command": sys.executable, "args": ["-IS", __file__, *args], **settings}


if __name__ == "__main__":
    if "stubborn" in sys.argv:
        Path("pids").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid}")
        time.sleep(600)
    for line in sys.stdin:
        if reply := answer(json.loads(line)):
            print(json.dumps(reply), flush=True)
