"""Plan a weekend from the weather and a search, which run in parallel.

    python examples/weekend_in_beijing.py
    python examples/weekend_in_beijing.py 帮我规划一个北京的周末

Searches the web if SearXNG or Tavily is set up, and Wikipedia if not.
"""

import os
import sys

from mullover import Plan, plan_execute_reflect
from mullover.tools import weather, web_search, wikipedia

task = " ".join(sys.argv[1:]) or "Plan a weekend in Beijing"
has_web = os.environ.get("MULLOVER_SEARXNG_URL") or os.environ.get("TAVILY_API_KEY")
tools = [weather(), web_search() if has_web else wikipedia()[0]]

result = plan_execute_reflect(None, tools).invoke({"task": task})
print(Plan.from_dict(result["plan"]).to_mermaid())
print(f"\n{result['answer']}\n\n{result['status']} {result['reason']}")
