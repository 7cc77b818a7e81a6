"""Ready tools and puzzles."""

from mullover.tools.arithmetic import calculator
from mullover.tools.clock import now
from mullover.tools.encyclopedia import wikipedia
from mullover.tools.forecast import weather
from mullover.tools.mcp import mcp_tools
from mullover.tools.puzzles import game24, time_travel
from mullover.tools.web import web_search

__all__ = [
    "calculator",
    "game24",
    "mcp_tools",
    "now",
    "time_travel",
    "weather",
    "web_search",
    "wikipedia",
]
