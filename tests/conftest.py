import os

import pytest
from helpers import API_KEY, Server

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(autouse=True)
def _isolate_test(request, tmp_path, monkeypatch):
    """Give each test its own working directory and cache, and unset the variables that select a real endpoint."""
    monkeypatch.chdir(tmp_path)
    if not request.node.get_closest_marker("live"):
        for name in [name for name in os.environ if name.startswith(("OPENAI_", "GITHUB_"))]:
            monkeypatch.delenv(name)


@pytest.fixture
def server(monkeypatch):
    mock_server = Server()
    monkeypatch.setenv("OPENAI_BASE_URL", mock_server.url)
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    yield mock_server
    mock_server.stop()
