"""Each test runs on `langgraph dev`, and with TEST_CLUSTER=1 on two Aegra workers too."""

import os

import pytest
from deploy.cluster import CONFIG
from deploy.install import ROOT

from harness.endpoint import Endpoint
from harness.servers import connect, dev_server, environment, two_workers
from harness.solver import solver

ENGINES = ["dev", "aegra"] if os.environ.get("TEST_CLUSTER") else ["dev"]
LIMITS = "max_model_calls=30,samples=3"


@pytest.fixture(scope="package")
def shared_endpoint():
    with Endpoint(solver) as endpoint:
        yield endpoint


@pytest.fixture
def endpoint(shared_endpoint):
    """The servers' model. It plays `solver` until a test sets its `script`."""
    shared_endpoint.script, shared_endpoint.requests = [solver], []
    return shared_endpoint


@pytest.fixture(scope="package")
def open_dev(shared_endpoint, tmp_path_factory):
    folder, env = tmp_path_factory.mktemp("open"), environment(shared_endpoint)
    with dev_server(ROOT / "langgraph.json", folder, env) as url:
        yield url


@pytest.fixture(scope="package")
def guarded_dev(shared_endpoint, tmp_path_factory):
    env = environment(shared_endpoint, MULLOVER_LIMITS=LIMITS)
    with dev_server(CONFIG, tmp_path_factory.mktemp("guarded"), env) as url:
        yield url


@pytest.fixture(scope="package")
def aegra(shared_endpoint):
    env = environment(shared_endpoint, MULLOVER_LIMITS=LIMITS)
    with two_workers(env) as workers:
        yield workers[0].url


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def client(request, engine, endpoint):
    """A client of the checkout's own langgraph.json, or of the cluster."""
    url = request.getfixturevalue("open_dev" if engine == "dev" else "aegra")
    with connect(url, "ann") as connected:
        yield connected


@pytest.fixture
def guarded(request, engine, endpoint):
    """The URL of the shipped deployment."""
    return request.getfixturevalue("guarded_dev" if engine == "dev" else "aegra")
