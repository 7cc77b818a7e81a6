from tests.server.clients import start  # noqa: F401
