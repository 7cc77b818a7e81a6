"""Ready tools and puzzles."""

from mullover.tools.ask_user import ask_user
from mullover.tools.calculator import calculator
from mullover.tools.environment import Environment as Environment
from mullover.tools.environments.sqlite import sqlite
from mullover.tools.environments.workspace import workspace
from mullover.tools.game24 import game24
from mullover.tools.marks import idempotent, read_only, sequential
from mullover.tools.mcp_tools import mcp_tools
from mullover.tools.now import now
from mullover.tools.time_travel import time_travel
from mullover.tools.weather import weather
from mullover.tools.web_search import web_search
from mullover.tools.wikipedia import wikipedia

__all__ = [
    "ask_user",
    "calculator",
    "game24",
    "idempotent",
    "mcp_tools",
    "now",
    "read_only",
    "sequential",
    "sqlite",
    "time_travel",
    "weather",
    "web_search",
    "wikipedia",
    "workspace",
]
