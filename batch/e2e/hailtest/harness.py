"""Starts a server for a module's tests. client_test.go gives the environment and the network namespace."""

import contextlib
import json
import os
import subprocess
import time
import unittest
import urllib.request
from pathlib import Path

IMAGE = "ubuntu:24.04"
SMALL = {"cpu": "0.25"}


def require_isolation():
    """Refuses to go on where there is a route to anywhere but loopback."""
    routes = Path("/proc/net/route").read_text().splitlines()[1:] + Path("/proc/net/ipv6_route").read_text().splitlines()
    if any("lo" not in route.split() for route in routes):
        raise RuntimeError("these tests must run in a network namespace that has only loopback; use go test")


require_isolation()


def start_server():
    config = Path(__file__).with_name("sheaf.yaml")
    with open("server.log", "w") as log:
        command = ["sheaf", "serve", "--config", config, "--cores", "16", "--memory", "128Gi"]
        server = unittest.enterModuleContext(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True))
    unittest.addModuleCleanup(server.terminate)
    if not any("listening on" in line for line in server.stdout):
        raise RuntimeError("the server did not start:\n" + Path("server.log").read_text())


def native(method, path, body=None):
    """Calls one of Sheaf's own routes as the administrator. Returns JSON decoded, and anything else as bytes."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"Authorization": "Bearer " + os.environ["SHEAF_ADMIN_TOKEN"]}
    request = urllib.request.Request("http://" + os.environ["SHEAF_LISTEN"] + path, data, headers, method=method)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply) if reply.headers.get_content_type() == "application/json" else reply.read()


def eventually(read):
    """Returns the first value that is true. The client's own waits back off, which would slow the tests."""
    deadline = time.monotonic() + 90
    while not (value := read()):
        if time.monotonic() > deadline:
            raise TimeoutError("gave up waiting")
        time.sleep(0.02)
    return value


def shell(parent, script, **options):
    return parent.create_job(IMAGE, ["sh", "-c", script], **{"resources": SMALL, **options})


def submit(batch, **options):
    batch.submit(disable_progress_bar=True, **options)
    return batch


def finish(batch_or_group):
    return batch_or_group.wait(disable_progress_bar=True)


def states(batch):
    return [job["state"] for job in batch.jobs()]


class ClientTest(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.client = self.connect("default")

    def connect(self, project, token=None):
        from hailtop.batch_client.client import BatchClient

        return self.enterContext(BatchClient(project, _token=token))

    def assert_has(self, status, **want):
        self.assertEqual({key: status.get(key) for key in want}, want)

    @contextlib.contextmanager
    def refused(self, status, pattern=""):
        with self.assertRaisesRegex(Exception, pattern) as raised:
            yield
        self.assertEqual(getattr(raised.exception, "status", raised.exception), status)
