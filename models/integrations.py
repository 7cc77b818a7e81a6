"""The providers that LangChain's `init_chat_model` knows, each through its own package."""

import os
from collections.abc import Collection
from typing import Any

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr, ValidationError

from mullover.models.errors import ModelError


def integrations() -> Collection[str]:
    """Their names, or none if LangChain is not installed."""
    try:
        from langchain.chat_models.base import _BUILTIN_PROVIDERS
    except ImportError:
        return ()
    return _BUILTIN_PROVIDERS.keys()


def load_integration(provider: str, name: str, options: dict[str, Any]) -> BaseChatModel:
    from langchain.chat_models import init_chat_model

    try:
        chat: BaseChatModel = init_chat_model(name, model_provider=provider, **options)
    except Exception as error:  # Each package has its own errors for a missing key or option.
        cause = str(error)
        if isinstance(error, ValidationError):  # Its text quotes the input, and so the key.
            faults = error.errors()
            cause = "; ".join(" ".join([*map(str, e["loc"]), e["msg"]]) for e in faults)
        raise ModelError(f"Could not load {provider}:{name}: {cause}") from None
    # Some packages take an empty key, and fail only at the first call.
    key, prefix = getattr(chat, f"{provider}_api_key", None), provider.upper()
    other_login = os.environ.get(f"{prefix}_AUTH_TOKEN") or options.get("default_headers")
    if isinstance(key, SecretStr) and not key.get_secret_value() and not other_login:
        raise ModelError(f"{provider} needs a key: set {prefix}_API_KEY, or pass api_key.")
    return chat
