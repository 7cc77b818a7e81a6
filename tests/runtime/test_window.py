"""The context window is asked for, or learned from one refusal."""

import json
from itertools import count

import pytest
from langchain.agents.middleware import ModelFallbackMiddleware

from harness.endpoint import Error, call
from harness.pages import refused, tokens, windowed
from mullover import ModelError, react
from mullover.models.overflow import read_overflow
from mullover.models.window import Window

WINDOW = 6000
PS = {"models": [{"name": "m:latest", "context_length": WINDOW}]}
MODELS = {"/v1/models": {"data": [{"id": "gpt-4o", "max_model_len": WINDOW}]}}
PROPS = {"/props": {"default_generation_settings": {"n_ctx": WINDOW}}}


def page(number: int) -> str:
    return f"{number} " * 1500


def reading(pages=9):
    numbers = count(1)
    return lambda _: call("page", number=n) if (n := next(numbers) % (pages + 1)) else "Read"


def with_routes(endpoint, routes):
    """A route that is a list gives its replies in turn. Returns the paths and keys that came."""
    asked, routes = [], json.loads(json.dumps(routes))

    class Handler(endpoint.RequestHandlerClass):
        def do_GET(self):
            asked.append((self.path, self.headers["Authorization"]))
            reply = routes.get(self.path)
            reply = reply.pop(0) if isinstance(reply, list) else reply
            self._send(200 if reply else 404, json.dumps(reply), {})

        def do_POST(self):
            if not self.path.startswith("/api/"):
                return super().do_POST()
            self.rfile.read(int(self.headers["Content-Length"]))
            return self.do_GET()

    endpoint.RequestHandlerClass = Handler
    return asked


@pytest.mark.parametrize(
    ("spec", "routes"),
    [
        ("openai:gpt-4o", MODELS),
        ("llamacpp:m", PROPS),
        ("openai:m", PROPS),
        ("openai:m", {"/api/ps": PS}),
        ("ollama:m", {"/api/ps": [{"models": []}, PS], "/api/generate": {"done": True}}),
        ("ollama:m", {"/api/ps": {"models": []}, "/api/show": {"parameters": "num_ctx  6000"}}),
    ],
)
def test_the_server_is_asked_once(spec, routes, serve, invoke):
    endpoint = serve(windowed(reading(), WINDOW))
    asked = with_routes(endpoint, routes)
    result = invoke(react(endpoint.model(spec, api_key="key"), [page]), "Go")
    assert (result["status"], refused(endpoint)) == ("done", 0)
    assert any("to fit 4987 tokens" in step["text"] for step in result["steps"])
    assert {key for _, key in asked} == {"Bearer key"} and len(asked) <= 4


@pytest.mark.parametrize(
    ("pages", "options", "settings"),
    [
        (0, {}, {}),
        (9, {"profile": {"max_input_tokens": WINDOW}}, {}),
        (9, {}, {"max_context": 5000}),
    ],
)
def test_the_server_is_not_asked_without_need(pages, options, settings, serve, invoke):
    endpoint = serve(windowed(reading(pages), WINDOW))
    asked = with_routes(endpoint, PROPS)
    invoke(react(endpoint.model(**options), [page]), "Go", **settings)
    assert (asked, refused(endpoint)) == ([], 0)


@pytest.mark.parametrize("words", ["maximum context length is {window} tokens", "Too long"])
def test_one_refusal_is_enough_for_later_runs_too(words, serve, invoke):
    endpoint = serve(windowed(reading(12), WINDOW, words))
    model = endpoint.model()
    for _ in range(2):
        assert invoke(react(model, [page]), "Go")["status"] == "done"
    assert refused(endpoint) == 1


@pytest.mark.parametrize(
    ("words", "reply"),
    [
        (
            "maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens",
            0,
        ),
        ("Input tokens exceed the configured limit of 8,192 tokens. It resulted in 9,000", 0),
        (
            "maximum context length is 8192 tokens. However, you requested 9500 tokens "
            "(8900 in the messages, 100 in the functions, and 500 in the completion)",
            500,
        ),
        ("prompt is too long: 9000 tokens > 8192 maximum", 0),
        ("Input length (9000 tokens) exceeds the maximum allowed length (8192 tokens).", 0),
        ("Input length (9000) exceeds model's maximum context length (8192).", 0),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 0),
        ("The decoder prompt (length 9000) is longer than the maximum model length of 8192.", 0),
        (
            "Requested token count exceeds the model's maximum context length of 8192 tokens. You "
            "requested a total of 9500 tokens: 9000 tokens from the input messages and 500 tokens "
            "for the completion.",
            500,
        ),
        ("input length and `max_tokens` exceed context limit: 9000 + 500 > 8192", 500),
        (
            "maximum context length is 8192 tokens. However, you requested 500 output tokens and "
            "your prompt contains at least 9000 input tokens",
            500,
        ),
        ("{'type': 'exceed_context_size_error', 'n_prompt_tokens': 9000, 'n_ctx': 8192}", 0),
        ("request (9000 tokens) exceeds the available context size (8192 tokens)", 0),
        ("The input token count (9000) exceeds the maximum number of tokens allowed (8192).", 0),
        ("Your request exceeded model token limit: 8192 (requested: 9000)", 0),
    ],
)
def test_the_numbers_of_a_refusal(words, reply):
    read = read_overflow(words)
    assert (read.window, read.prompt or read.total, read.reply) == (8192, 9000, reply)
    assert not read.blames_max_tokens


def test_qwen_states_a_range():
    assert read_overflow("Range of input length should be [1, 30720]").window == 30720


@pytest.mark.parametrize("true", [4000, 32_000, 128_000])
def test_a_huge_prompt_leaves_no_sliver_and_few_refusals(true):
    window, refusals = Window(), 0
    window.took(100, 11)
    window.bound(1_000_000)
    for size in range(1000, 300_000, 1000):
        if (size := min(size, window.limit(0, 0))) > true:
            refusals += 1
            window.bound(size)
        else:
            window.took(size, 11)
    assert refusals <= 3 and true / 2.2 <= window.limit(0, 0) <= true


def test_max_tokens_is_named_as_the_cause_and_teaches_nothing(serve, invoke):
    words = (
        "This model's maximum context length is 8192 tokens. However, you requested 8400 tokens "
        "(400 in the messages, 8000 in the completion)."
    )
    graph = react(serve(Error(400, words), reading(3)).model(), [page])
    with pytest.raises(ModelError, match="Lower the model's max_tokens"):
        invoke(graph, "Go")
    assert all(step["kind"] != "compaction" for step in invoke(graph, "Go")["steps"])


def test_a_fallbacks_refusal_is_not_learned_for_the_first_model(serve, invoke):
    down, script = [True], reading()
    first = serve(lambda request: Error(401) if down else script(request))
    second = serve(windowed(reading(), WINDOW))
    middleware = [ModelFallbackMiddleware(second.model())]
    graph = react(first.model(), [page], middleware=middleware)
    assert invoke(graph, "Go")["status"] == "done" and refused(second)
    down.clear()
    assert all(step["kind"] != "compaction" for step in invoke(graph, "Go")["steps"])


def test_dense_text_is_not_refused_by_a_known_window(serve, invoke):
    script = reading(12)

    def play(request):
        counted = tokens(request) * 3
        assert counted <= 16_000
        message = {"content": "Notes"} if request.role == "summarizer" else script(request)
        message = (
            {"content": message} if message == "Read" else getattr(message, "message", message)
        )
        usage = {"prompt_tokens": counted, "completion_tokens": 1, "total_tokens": counted + 1}
        choice = {"message": message, "finish_reason": "stop"}
        return json.dumps({"choices": [choice], "usage": usage}).encode()

    graph = react(serve(play).model(max_retries=0), [page])
    assert invoke(graph, "Go", max_context=16_000)["answer"] == "Read"


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("m:cloud", {"model_info": {"general.architecture": "m", "m.context_length": 131072}}),
        ("m:120b-cloud", None),
        ("alias", {"remote_host": "cloud"}),
    ],
)
def test_ollamas_cloud_models_have_no_local_window(name, shown, serve, invoke):
    endpoint = serve(reading())
    asked = with_routes(endpoint, {"/api/ps": {"models": []}, "/api/show": shown})
    result = invoke(react(endpoint.model(f"ollama:{name}"), [page]), "Go")
    assert (result["answer"], len(endpoint.requests[-1].observations)) == ("Read", 9)
    assert len(endpoint.requests) == 10 and "/api/generate" not in dict(asked)
