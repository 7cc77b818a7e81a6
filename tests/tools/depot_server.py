"""An MCP server made with the official SDK, for stdio."""

from typing import Annotated

from mcp.server.mcpserver import Audio, Image, MCPServer
from mcp.types import CallToolResult, ResourceLink, TextContent
from pydantic import Field

server = MCPServer("depot", log_level="CRITICAL")


@server.tool(name="depot.counts")
def counts(first: int) -> list[int]:
    return [12, 34, 5][:first]


@server.tool()
def untyped():
    return [12, 34, 5]


@server.tool()
def structured(text: str = ""):
    content = [TextContent(type="text", text=text)] if text else []
    return CallToolResult(content=content, structured_content={"crates": 7})


@server.tool()
def mixed():
    link = ResourceLink(type="resource_link", uri="file:///stock.csv", name="Stock")
    image = Image(data=b"\x89PNG\r\n\x1a\n\0", format="png")
    return ["Here", link, image, Audio(data=b"RIFF\0\0", format="wav")]


@server.tool()
def greet(name: Annotated[str, Field(pattern=r"^\p{L}+$")], config: str) -> str:
    return f"{name} {config}"


if __name__ == "__main__":
    server.run()
