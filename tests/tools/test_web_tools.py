"""Wikipedia, weather and web search, against a server on loopback."""

import json
import os
import socket
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import psutil
import pytest
from langchain_core.messages import AIMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from mullover import react
from mullover.tools import weather, web_search, wikipedia
from mullover.tools.languages import sentences
from mullover.tools.service import MAX_BYTES, ServiceError

KEY = "test-key-0123"


@dataclass
class Request:
    path: str
    args: dict[str, Any]
    headers: dict[str, str]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "Server"

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        args = json.loads(sent) if sent else dict(parse_qsl(url.query))
        request = Request(url.path, args, dict(self.headers))
        self.server.requests.append(request)
        reply = self.server.reply
        reply = reply(request) if callable(reply) else reply
        body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(self.server.status)
        for name, value in {"Content-Length": len(body), "Retry-After": 7, "Location": "/"}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def handle(self) -> None:
        with suppress(ConnectionError):  # The client hangs up on a reply that is too large.
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self.status = 200
        self.reply: Any = {}


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in list(os.environ):
        if name.startswith(("MULLOVER_", "TAVILY_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server() -> Iterator[Server]:
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


# What all the tools share

TOOLS: dict[str, Callable[..., Callable[[str], str]]] = {
    "Wikipedia": lambda url, **options: wikipedia(base_url=url, **options)[0],
    "Open-Meteo": lambda url, **options: weather(base_url=url, **options),
    "SearXNG": lambda url, **options: web_search(searxng_url=url, **options),
    "Tavily": lambda url, **options: web_search(tavily_url=url, tavily_key=KEY, **options),
}


@pytest.mark.parametrize("name", TOOLS)
@pytest.mark.parametrize(
    ("status", "reply", "message"),
    [
        (503, b"<html>Down</html>", r"is unavailable \(HTTP 503\)\.$"),
        (429, b"Slow down", "is limiting requests.*Retry after 7 seconds"),
        (400, {"reason": "bad name"}, "refused the request.*bad name"),
        (302, b"", "redirected"),
        (200, b"<html>Log in</html>", "sent a reply that is not"),
        (200, [1], "sent a reply that is not"),
        pytest.param(200, b" " * (MAX_BYTES + 1), "sent a reply of more than", id="huge"),
    ],
)
def test_a_failure_raises(server: Server, name: str, status: int, reply: Any, message: str) -> None:
    server.status, server.reply = status, reply
    with pytest.raises(ServiceError, match=f"{name} {message}"):
        TOOLS[name](server.url)("Oslo")
    assert len(server.requests) == 1
    peers = [link.raddr.port for link in psutil.Process().net_connections() if link.raddr]
    assert server.server_port not in peers


@pytest.mark.parametrize("name", TOOLS)
def test_a_closed_or_silent_port_raises(name: str) -> None:
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{port.getsockname()[1]}"
        with pytest.raises(ServiceError, match="could not be reached"):
            TOOLS[name](url)("Oslo")
        port.listen()
        with pytest.raises(ServiceError, match="did not answer within"):
            TOOLS[name](url, timeout=0.05)("Oslo")


@pytest.mark.parametrize("name", TOOLS)
def test_bad_input_is_refused_before_any_request(server: Server, name: str) -> None:
    with pytest.raises(ValueError, match="base URL"):
        TOOLS[name]("127.0.0.1:80")
    with pytest.raises(ValueError, match="Give "):
        TOOLS[name](server.url)(" ")
    assert not server.requests


# Wikipedia

PAGES = {
    "Red Fox": "A fox. It is red.\n\n== Red ==\nIt digs. Cubs turn red. It hunts. It is Red too.",
    "Kite": "A red bird.",
    "Mercury": "Mercury may refer to:",
    "长城": "长城是城墙。它很长！明代重修了城墙。",
}


def mediawiki(request: Request) -> Any:
    if query := request.args.get("srsearch"):
        titles = [t for t in [*PAGES, "Mercury (planet)"] if query.lower() in t.lower()]
        return {"query": {"search": [{"title": title} for title in titles]}}
    title = request.args["titles"]
    if request.args.get("converttitles"):
        title = title.replace("長", "长")
    page: dict[str, Any] = {"extract": PAGES[title]} if title in PAGES else {"missing": True}
    if title == "Mercury":
        page["pageprops"] = {"disambiguation": ""}
    return {"query": {"pages": [{"title": title, **page}]}}


class Run:
    """A conversation whose every turn gets new tools, as after a resume in a new process."""

    def __init__(self, server: Server) -> None:
        server.reply = mediawiki
        self.url = server.url
        self.messages: list[Any] = []

    def turn(self, *calls: tuple[str, str]) -> list[str]:
        argument = {"search": "query", "lookup": "keyword"}
        tool_calls = [
            {"id": f"call_{n}", "name": name, "args": {argument[name]: value}}
            for n, (name, value) in enumerate(calls)
        ]
        graph = StateGraph(MessagesState)
        graph.add_node("tools", ToolNode(wikipedia(base_url=self.url), handle_tool_errors=True))
        graph.add_edge(START, "tools")
        self.messages.append(AIMessage("", tool_calls=tool_calls))
        self.messages = graph.compile().invoke({"messages": self.messages})["messages"]
        return [message.text for message in self.messages[-len(calls) :]]


@pytest.mark.parametrize(
    ("query", "observation"),
    [
        ("Red Fox", "A fox. It is red. It digs. Cubs turn red. It hunts."),
        ("red fox", "A fox. It is red. It digs. Cubs turn red. It hunts."),
        ("Fox", "Could not find [Fox]. Similar: ['Red Fox']."),
        ("Kite|Fox", "Could not find [Kite|Fox]. No title is similar."),
        (
            "Mercury",
            "Could not find one page for [Mercury]: it has several meanings. "
            "Similar: ['Mercury (planet)'].",
        ),
    ],
)
def test_search(server: Server, query: str, observation: str) -> None:
    assert Run(server).turn(("search", query)) == [observation]


def test_lookup_walks_through_the_page_of_its_own_run(server: Server) -> None:
    run, other = Run(server), Run(server)
    assert "No page is open" in run.turn(("lookup", "red"))[0]
    run.turn(("search", "Red Fox"))
    other.turn(("search", "Kite"))
    assert run.turn(("lookup", "red")) == ["(Result 1/3) It is red."]
    assert other.turn(("lookup", "red")) == ["(Result 1/1) A red bird."]
    assert run.turn(("lookup", "RED")) == ["(Result 2/3) Cubs turn red."]
    assert run.turn(("lookup", "red"), ("lookup", "red")) == [
        "(Result 3/3) It is Red too.",
        "No more results.",
    ]
    assert run.turn(("lookup", "blue")) == ["No sentence of [Red Fox] holds [blue]."]
    assert run.turn(("lookup", "red")) == ["(Result 1/3) It is red."]
    assert run.turn(("search", "Kite"), ("lookup", "red"))[1] == "(Result 1/1) A red bird."


def test_the_papers_search_and_lookup_in_react(server: Server, serve: Any, invoke: Any) -> None:
    server.reply = mediawiki
    actions = ["Search[Red Fox]", "Lookup[red]", "Lookup[red]", "Finish[A fox]"]
    model = serve(*[f"Action {n}: {action}" for n, action in enumerate(actions, 1)]).model()
    result = invoke(react(model, wikipedia(base_url=server.url), protocol="brackets"), "Which?")
    observations = [step["text"] for step in result["steps"] if step["kind"] == "observation"]
    assert observations[1:] == ["(Result 1/3) It is red.", "(Result 2/3) Cubs turn red."]


def test_failed_calls_do_not_move_the_place(server: Server) -> None:
    run = Run(server)
    run.turn(("search", "Red Fox"))
    run.turn(("search", "Nothing"))
    server.status = 503
    run.turn(("lookup", "red"), ("search", "Kite"))
    server.status = 200
    assert run.turn(("lookup", "red")) == ["(Result 1/3) It is red."]


def test_lookup_with_a_title_needs_no_conversation(server: Server) -> None:
    server.reply = mediawiki
    _, lookup = wikipedia(base_url=server.url)
    assert lookup("城墙", "長城") == "(Result 1/2) 长城是城墙。\n(Result 2/2) 明代重修了城墙。"
    schema = convert_to_openai_tool(ToolNode([lookup]).tools_by_name["lookup"])
    parameters = schema["function"]["parameters"]
    assert (list(parameters["properties"]), parameters["required"]) == (
        ["keyword", "title"],
        ["keyword"],
    )


@pytest.mark.parametrize(
    ("language", "query", "site", "variant"),
    [
        ("", "Kite", "en", None),
        ("", "长城", "zh", "zh-cn"),
        ("zh-TW", "长城", "zh", "zh-tw"),
        ("de", "长城", "de", None),
    ],
)
def test_picks_the_edition(
    server: Server,
    monkeypatch: pytest.MonkeyPatch,
    language: str,
    query: str,
    site: str,
    variant: str | None,
) -> None:
    server.reply = mediawiki
    monkeypatch.setenv("MULLOVER_WIKIPEDIA_URL", server.url + "/{language}")
    monkeypatch.setenv("MULLOVER_WIKIPEDIA_LANGUAGE", language)
    monkeypatch.setenv("MULLOVER_CONTACT", "me@example.org")
    wikipedia()[0](query)
    [request] = server.requests
    assert (request.path, request.args.get("variant")) == (f"/{site}/w/api.php", variant)
    assert request.headers["User-Agent"].endswith("(me@example.org)")


def test_wikipedia_errors(server: Server) -> None:
    server.reply = {"error": {"code": "busy", "info": "Search is too busy."}}
    with pytest.raises(ServiceError, match="too busy"):
        wikipedia(base_url=server.url)[0]("Kite")
    with pytest.raises(ValueError, match="language code"):
        wikipedia("en/", base_url=server.url)


@pytest.mark.parametrize(
    "expected",
    [
        [
            "Dr. J. K. Lee (b. 1950) paid 3.5 dollars, e.g. in the U.S. Senate.",
            'He said "No."',
            "OK",
        ],
        ["他说：“好。”", "《你好！》是一首歌。", "对吗？"],
    ],
)
def test_sentences(expected: list[str]) -> None:
    assert sentences(" ".join(expected)) == expected


# Weather

PLACES = {
    "Paris": [
        {"name": "Paris", "latitude": 48.9, "longitude": 2.3, "country": "France"},
        {"name": "Paris", "latitude": 33.7, "longitude": -95.6, "admin1": "Texas"},
    ],
    "北京": [{"name": "北京", "latitude": 39.9, "longitude": 116.4, "country": "中国"}],
}


def open_meteo(request: Request) -> Any:
    if request.path == "/v1/search":
        return {"results": PLACES[name]} if (name := request.args["name"]) in PLACES else {}
    return {
        "current": {"time": "T12", "temperature_2m": 0, "weather_code": 0, "wind_speed_10m": 9.5},
        "daily": {
            "time": ["2030-01-01", "2030-01-02"],
            "weather_code": [61, None],
            "temperature_2m_min": [-1.5, None],
            "temperature_2m_max": [4, 5],
        },
    }


def test_weather(server: Server, monkeypatch: pytest.MonkeyPatch) -> None:
    server.reply = open_meteo
    monkeypatch.setenv("MULLOVER_WEATHER_URL", server.url)
    get_weather = weather()
    assert get_weather("Paris").splitlines() == [
        "Paris, France, now (T12): clear, 0 °C, wind 9.5 km/h.",
        "2030-01-01: light rain, low -1.5 °C, high 4 °C.",
        "2030-01-02: conditions unknown, low unknown, high 5 °C.",
    ]
    assert get_weather("Paris, texas").startswith("Paris, Texas")
    assert server.requests[-1].args["longitude"] == "-95.6"
    assert get_weather("北京市").startswith("北京, 中国")
    assert server.requests[-2].args["language"] == "zh"
    assert get_weather("Atlantis").startswith("Could not find")


# Web search


def test_searxng_comes_first_and_never_sees_the_key(
    server: Server, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    monkeypatch.setenv("MULLOVER_TAVILY_URL", server.url + "/tavily")
    monkeypatch.setenv("MULLOVER_SEARXNG_URL", server.url + "/")
    server.reply = {"results": [{"title": "Fox", "url": "u", "content": "It\ndigs."}] * 9}
    assert web_search()("!!g 狐狸") == "\n".join(f"{n}. Fox (u)\nIt digs." for n in range(1, 6))
    [request] = server.requests
    assert (request.path, request.args) == ("/search", {"q": "g 狐狸", "format": "json"})
    assert KEY not in repr(request)


def test_searxng_tells_nothing_found_from_an_outage(server: Server) -> None:
    search = web_search(searxng_url=server.url)
    server.reply = {"results": []}
    assert search("fox") == "No results for [fox]."
    server.reply = {"results": [], "unresponsive_engines": [["bing", "timeout"]]}
    with pytest.raises(ServiceError, match="engines are down"):
        search("fox")
    server.status = 403
    with pytest.raises(ServiceError, match=r"search\.formats"):
        search("fox")


def test_tavily_gets_the_key_and_errors_hide_it(server: Server) -> None:
    search = web_search(tavily_key=KEY, tavily_url=server.url)
    server.reply = {"results": [{"title": "Fox", "url": "u", "content": None}]}
    assert search("fox") == "1. Fox (u)"
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    server.status, server.reply = 401, {"detail": {"error": f"Invalid key {KEY}"}}
    with pytest.raises(ServiceError, match="Check TAVILY_API_KEY") as caught:
        search("fox")
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_web_search_needs_a_service() -> None:
    with pytest.raises(ValueError, match="MULLOVER_SEARXNG_URL or TAVILY_API_KEY"):
        web_search()


@pytest.mark.parametrize(
    ("city", "start"),
    [
        ("Portland, ME", "Portland, Maine"),
        ("Portland, maine, U.S.A.", "Portland, Maine"),
        ("Portland，缅因州", "Portland, Maine"),
        ("Portland, US", "Portland, Oregon"),
        ("Portland, UK", "Portland, England"),
        ("Portland, TX", "Could not find [Portland, TX]"),
        ("Portland, ME, UK", "Could not find"),
    ],
)
def test_a_region_is_never_passed_over(server: Server, city: str, start: str) -> None:
    regions = [
        ("Oregon", "United States"),
        ("Maine", "United States"),
        ("England", "United Kingdom"),
    ]
    places = [{"name": "Portland", "admin1": state, "country": land} for state, land in regions]
    server.reply = {"results": places, "current": {}}
    assert weather(base_url=server.url)(city).startswith(start)


def test_a_title_that_wikipedia_alters_is_named(server: Server) -> None:
    page = {"title": "C", "extract": "C is a letter."}
    server.reply = {"query": {"pages": [page], "search": [{"title": "C Sharp"}]}}
    search, lookup = wikipedia(base_url=server.url)
    note = "This is the page [C], not [C#]. Similar: ['C Sharp'].\n"
    assert search("C#") == f"{note}C is a letter."
    assert lookup("letter", "C#").startswith(note)
    assert search("c") == "C is a letter."
