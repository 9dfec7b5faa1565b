"""An MCP server on stdio. It uses no library, so that it starts in a moment.

It puts a file named after its pid in the folder that it is given. With `--mute`, it reads its
input and never answers.
"""

import json
import os
import sys
from pathlib import Path

Path(sys.argv[1], str(os.getpid())).touch()


def result_of(method, params):
    """None for a request that gets no answer."""
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "pids", "version": "1"},
        }
    if method == "tools/list":
        schema = {"type": "object"}
        return {"tools": [{"name": name, "inputSchema": schema} for name in ("pid", "hang")]}
    if method == "tools/call" and params["name"] == "pid":
        return {"content": [{"type": "text", "text": str(os.getpid())}]}
    return {} if method == "ping" else None


for line in sys.stdin:
    request = json.loads(line)
    result = result_of(request["method"], request.get("params"))
    if result is not None and "--mute" not in sys.argv:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
