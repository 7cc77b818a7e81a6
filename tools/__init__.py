"""Ready tools and puzzles."""

from mullover.tools.ask_user import ask_user
from mullover.tools.calculator import calculator
from mullover.tools.game24 import game24
from mullover.tools.mcp_tools import mcp_tools
from mullover.tools.now import now
from mullover.tools.sequential import sequential
from mullover.tools.time_travel import time_travel
from mullover.tools.weather import weather
from mullover.tools.web_search import web_search
from mullover.tools.wikipedia import wikipedia

__all__ = [
    "ask_user",
    "calculator",
    "game24",
    "mcp_tools",
    "now",
    "sequential",
    "time_travel",
    "weather",
    "web_search",
    "wikipedia",
]
