"""An MCP server that keeps a cart, and logs payments to the file that its first argument names.

With a port as the second argument it serves HTTP, else stdio.
"""

import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="CRITICAL")
cart: list[str] = []


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def pid() -> int:
    return os.getpid()


@server.tool(annotations=ToolAnnotations(read_only_hint=False, idempotent_hint=True))
def put(item: str) -> str:
    cart.append(item)
    return "put"


@server.tool()
def checkout() -> str:
    return f"bought {cart}"


@server.tool()
async def pay(then: str) -> str:
    with Path(sys.argv[1]).open("a") as log:
        log.write("paid\n")
    if then == "die":
        os._exit(1)
    if then == "fail":
        raise ValueError("declined")
    await anyio.sleep(60 if then == "hang" else 0)
    return "paid"


if __name__ == "__main__":
    if sys.argv[2:]:
        server.run("streamable-http", port=int(sys.argv[2]))
    else:
        server.run()
