"""An MCP server whose one tool hangs so that the end of its input does not end it."""

import json
import os
import sys
import time
from pathlib import Path

for line in sys.stdin:
    request = json.loads(line)
    reply = {"error": {"code": -32601, "message": "Method not found"}}
    if request["method"] == "initialize":
        version, info = request["params"]["protocolVersion"], {"name": "stuck", "version": "1"}
        result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
        reply = {"result": result}
    elif request["method"] == "tools/list":
        tool = {"name": "hang", "description": "Hang.", "inputSchema": {"type": "object"}}
        reply = {"result": {"tools": [tool]}}
    elif request["method"] == "tools/call":
        Path(f"server-{os.getpid()}").touch()
        time.sleep(0 if Path("go").exists() else 120)
        reply = {"result": {"content": [{"type": "text", "text": "unstuck"}]}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
