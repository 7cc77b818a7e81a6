"""From a spec such as `deepseek:deepseek-flash` to a chat model."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableBinding
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models.base import BaseChatOpenAI

from mullover.models import embedded
from mullover.models.client import TIMEOUT, Corrections, adopt
from mullover.models.errors import ModelError
from mullover.models.integrations import integrations, load_integration
from mullover.models.profile import Profile
from mullover.models.server_window import in_ollamas_cloud, ollamas_default
from mullover.models.shared_prompts import QUEUED
from mullover.models.traits import Traits, known_refusals, name_of

# Keywords of ChatOpenAI that change how or where a request is sent.
_TRANSPORT = {
    *("client", "async_client", "root_client", "root_async_client"),
    *("http_client", "http_async_client", "http_socket_options", "default_query"),
}
_RETRIES = 4
_PROFILE = "_mullover_profile"  # On a model of another class, which has no traits.
_SMALL_REPLY = 512  # Tokens. A small model can repeat itself until its window is full.


@dataclass(frozen=True)
class Provider:
    base_url: str
    prefix: str  # of the variables PREFIX_API_KEY and PREFIX_BASE_URL
    default_model: str = ""  # Only hosted providers have one, and only they need a key.


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI", "gpt-6-luna"),
    "deepseek": Provider("https://api.deepseek.com", "DEEPSEEK", "deepseek-flash"),
    "qwen": Provider(
        "https://dashscope.aliyuncs.com/compatible-mode/v1", "DASHSCOPE", "qwen3.8-flash"
    ),
    "ollama": Provider("http://localhost:11434/v1", "OLLAMA"),
    "vllm": Provider("http://localhost:8000/v1", "VLLM"),
    "llamacpp": Provider("http://localhost:9931/v1", "LLAMACPP"),
}


def default_spec() -> str:
    """`MULLOVER_MODEL`, else a provider whose key is set, else the embedded model."""
    if spec := os.environ.get("MULLOVER_MODEL", "").strip():
        return spec
    for name, provider in PROVIDERS.items():
        if provider.default_model and os.environ.get(f"{provider.prefix}_API_KEY"):
            return f"{name}:{provider.default_model}"
    return f"local:{embedded.DEFAULT}"


def split_spec(spec: str) -> tuple[str, str]:
    provider, _, name = spec.partition(":")
    own = (*PROVIDERS, "local")
    if not name or not (provider in own or provider in integrations()):
        others = "" if integrations() else ", which needs `pip install langchain`"
        raise ValueError(
            f"A model is PROVIDER:NAME, with one of {', '.join(own)}, or a provider of LangChain's "
            f"init_chat_model, such as anthropic{others}; got {spec!r}."
        )
    return provider, name


def load_model(
    spec: str | None = None,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    profile: Profile | Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> BaseChatModel:
    """Return a LangChain chat model.

    Args:
        spec: "provider:name", such as "deepseek:deepseek-flash", or None for the default model.
            `@small` or `@large` at its end names a `Profile`.
        base_url: The server's URL, in place of the provider's.
        api_key: The key, in place of the provider's environment variable.
        profile: What the model needs from the patterns. A dict is LangChain's model profile.
        kwargs: Keywords of the model's class, such as `temperature`, `timeout` or `extra_body`.
    """
    provider, name = split_spec(spec or default_spec())
    name, needs = _named_profile(provider, name)
    if isinstance(profile, Profile):
        needs = profile
    elif profile is not None:
        kwargs["profile"] = profile
    if needs.greedy:
        kwargs.setdefault("temperature", 0)
    if provider not in (*PROVIDERS, "local"):
        given = {"base_url": base_url, "api_key": api_key}
        loaded = load_integration(provider, name, {k: v for k, v in given.items() if v} | kwargs)
        return loaded if needs == Profile() else with_profile(loaded, needs)
    retries = kwargs.pop("max_retries", _RETRIES)
    traits = Traits(provider, retries, known_refusals(provider, name), needs)
    if needs.constrained and "max_completion_tokens" not in kwargs:
        kwargs.setdefault("max_tokens", _SMALL_REPLY)
    if kwargs.get("use_responses_api") is False:
        traits.refused.add("responses")
    if provider == "local":
        if base_url or api_key:
            raise ValueError("A local: model takes no base_url or api_key; name a provider.")
        base_url, api_key = embedded.serve(name)
        kwargs.setdefault("timeout", 1800)
        if embedded.serves(base_url):
            kwargs["extra_body"] = QUEUED | (kwargs.get("extra_body") or {})
    else:
        base_url, api_key = _endpoint(provider, base_url, api_key)
    if provider == "ollama" and not in_ollamas_cloud(base_url, name):
        traits.window.assumed = ollamas_default()
    if _provider_at(base_url) != "openai":
        # LangChain picks the Responses API by the model's name, whatever the host.
        kwargs.setdefault("use_responses_api", False)
    else:
        traits.refused.add("max_tokens")
    chat = ChatOpenAI(model=name, base_url=base_url, api_key=api_key, **kwargs)  # type: ignore[arg-type]
    if chat.temperature is None and kwargs.get("temperature") is not None:
        chat.temperature = float(kwargs["temperature"])  # LangChain drops it by the model's name.
    return adopt(chat, traits, prepare=_is_usual(chat, kwargs))


def _is_usual(chat: ChatOpenAI, kwargs: Mapping[str, Any]) -> bool:
    """Whether a default HTTP client serves it. A long wait needs LangChain's TCP keepalive."""
    timeout = chat.request_timeout or TIMEOUT
    is_short = isinstance(timeout, int | float) and timeout <= TIMEOUT
    return is_short and not (chat.openai_proxy or _TRANSPORT & kwargs.keys())


def is_small(spec: str) -> bool:
    return _named_profile(*split_spec(spec))[1].guarded


def _named_profile(provider: str, name: str) -> tuple[str, Profile]:
    bare, _, suffix = name.rpartition("@")
    if not (bare and suffix in ("small", "large")):
        bare, suffix = name, "small" if provider == "local" else "large"
    if suffix == "large":
        return bare, Profile()
    # The chat template in an unknown file may ignore tools without an error.
    native = provider != "local" or bare.partition(":")[0] == embedded.DEFAULT
    return bare, Profile.small(tool_calling=native)


def with_profile(chat: BaseChatModel, profile: Profile) -> BaseChatModel:
    """A copy of any LangChain chat model, which the patterns treat as `profile` says."""
    if isinstance(chat, RunnableBinding):
        inner = with_profile(cast(BaseChatModel, chat.bound), profile)
        return chat.model_copy(update={"bound": inner})
    if isinstance(chat, Corrections):
        return chat.model_copy(update={"traits": replace(chat.traits, profile=profile)})
    return chat.model_copy(update={_PROFILE: profile})


def corrected(chat: BaseChatModel) -> tuple[BaseChatModel, Traits]:
    """A user's model with its traits. ChatOpenAI and its kin get the corrections of our own."""
    if isinstance(chat, RunnableBinding):
        inner, traits = corrected(cast(BaseChatModel, chat.bound))
        return chat if inner is chat.bound else chat.model_copy(update={"bound": inner}), traits
    if isinstance(chat, Corrections):
        return chat, chat.traits
    profile = vars(chat).get(_PROFILE) or Profile()
    if not (isinstance(chat, BaseChatOpenAI) and chat.root_async_client):
        return chat, Traits(profile=profile)
    provider = _provider_at(str(chat.root_async_client.base_url))
    retries = _RETRIES if chat.max_retries is None else chat.max_retries
    traits = Traits(provider, retries, known_refusals(provider, name_of(chat)), profile)
    if chat.use_responses_api is False:
        traits.refused.add("responses")
    return adopt(chat, traits), traits


def is_hosted(url: str) -> bool:
    """Whether this is a provider's own service, which has no way to ask for a window."""
    return bool(_provider_at(url))


def _provider_at(url: str) -> str:
    host = urlsplit(url).hostname or ""
    if host.endswith(".aliyuncs.com"):
        return "qwen"
    return {"api.openai.com": "openai", "api.deepseek.com": "deepseek"}.get(host, "")


def _endpoint(name: str, base_url: str | None, api_key: str | None) -> tuple[str, str]:
    provider = PROVIDERS[name]
    home = os.environ.get(f"{provider.prefix}_BASE_URL") or provider.base_url
    url = base_url or home
    if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
        raise ValueError(f"The base URL for {name} must start with http:// or https://.")
    # `openai:` also names other people's servers, which must not get OpenAI's key.
    if name != "openai" or url.rstrip("/") == home.rstrip("/"):
        api_key = api_key or os.environ.get(f"{provider.prefix}_API_KEY")
    api_key = (api_key or "").strip()
    if not (api_key.isascii() and api_key.isprintable()):
        raise ModelError(f"The API key for {name} has a character that no key has: copy it again.")
    if not api_key and provider.default_model and url == provider.base_url:
        raise ModelError(f"{name} needs a key: set {provider.prefix}_API_KEY, or pass api_key.")
    return url, api_key or "no-key"
