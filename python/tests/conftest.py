import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import datafusion_evolve


@pytest.fixture
def project():
    return Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """An empty working directory, no stored catalog settings, and no tool that calls home."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".pyiceberg.yaml").write_text("catalog: {}")
    for name in [name for name in os.environ if name.startswith("PYICEBERG_")]:
        monkeypatch.delenv(name)
    for name in ["PYICEBERG_HOME", "PLOOMBER_HOME_DIR", "IPYTHONDIR"]:
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PLOOMBER_STATS_ENABLED", "false")
    monkeypatch.setenv("PLOOMBER_VERSION_CHECK_DISABLED", "true")
    monkeypatch.setenv("MARIMO_SKIP_UPDATE_CHECK", "1")


@pytest.fixture
def con():
    with datafusion_evolve.connect("warehouse") as con:
        con.sql("CREATE TABLE orders (id INT NOT NULL, note STRING); INSERT INTO orders VALUES (1, 'a'), (2, NULL)")
        yield con


class Catalog(BaseHTTPRequestHandler):
    """Serves one table over REST. The test's `on_load` and `on_commit` give the status of each reply."""

    def do_GET(self):
        if self.path.startswith("/v1/config"):
            self.reply(200, {"defaults": {}, "overrides": {}})
        else:
            self.reply(self.server.on_load(), self.server.table)

    def do_POST(self):
        self.server.commits.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(self.server.on_commit(), self.server.table)

    def reply(self, status, document):
        body = json.dumps(document if status == 200 else {}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(con):
    """A REST catalog with `orders`. It runs in a Python thread, so it answers only while the GIL is free."""
    file = max(Path("warehouse/default/orders/metadata").resolve().glob("*.metadata.json"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Catalog) as server:
        server.table = {"metadata-location": str(file), "metadata": json.loads(file.read_text())}
        server.commits, server.on_load, server.on_commit = [], lambda: 200, lambda: 200
        server.uri = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def remote(server):
    return datafusion_evolve.connect(uri=server.uri, token="dummy", **{"commit.status-check.num-retries": 0})
