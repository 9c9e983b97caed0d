import os
import re
import signal
import subprocess
import time
import uuid

import psycopg
import pytest
import requests

from flue_client.testing import FakeGitHub

POSTGRES = os.environ.get("TEST_DATABASE_URL")
TOKEN = "made-up-bearer-token-0123"
SECRET = "made-up-webhook-secret-0123"


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "Waited in vain."
        time.sleep(0.05)
    return value


@pytest.fixture
def until():
    return wait_until


@pytest.fixture
def postgres():
    """The address of a new, empty database."""
    if not POSTGRES:
        pytest.skip("TEST_DATABASE_URL is not set; see .ci/postgres")
    name = f"flue_{uuid.uuid4().hex}"
    with psycopg.connect(POSTGRES, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield re.sub(r"(://[^/]*/)[^?]*", rf"\g<1>{name}", POSTGRES)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def disconnect(postgres):
    """Cuts every connection to the test's database, as its restart would."""

    def cut():
        with psycopg.connect(postgres, autocommit=True) as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )

    return cut


@pytest.fixture
def github(project):
    with FakeGitHub() as fake:
        os.environ.update(fake.env, GITHUB_WEBHOOK_SECRET=SECRET)
        yield fake


class Worker:
    """A real `flue serve`."""

    def __init__(self, process, log):
        self.process, self._log = process, log
        self.token = TOKEN

    @property
    def log(self):
        return self._log.read_text()

    @property
    def url(self):
        def listening():
            assert self.process.poll() is None, self.log
            return re.search(r"Listening on (\S+)\n", self.log)

        return wait_until(listening)[1]

    def request(self, method, path, headers=None, **options):
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        return requests.request(method, self.url + path, headers=headers, timeout=90, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, json=None, **options):
        return self.request("POST", path, json=json, **options)

    def deliver(self, webhook, secret=SECRET):
        headers = webhook.headers(secret) | {"Authorization": None}
        return self.post("/github", data=webhook.body, headers=headers)

    def start(self, name="work", **arguments):
        answer = self.post(f"/workflows/{name}", arguments)
        assert answer.status_code == 202, answer.text
        return answer.json()["run_id"]

    def status(self, run_id):
        return self.get(f"/runs/{run_id}").json()["status"]

    def outcome(self, run_id):
        wait_until(lambda: self.status(run_id) not in ("queued", "running"))
        return self.get(f"/runs/{run_id}").json()

    def result(self, run_id):
        outcome = self.outcome(run_id)
        assert outcome["status"] == "done", outcome
        return outcome["result"]

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)


@pytest.fixture
def serve(project, tmp_path):
    """Starts a worker on the test's project."""
    os.environ["FLUE_SERVE_TOKEN"] = TOKEN
    workers = []

    def start(*arguments, **options):
        log = tmp_path / f"worker-{len(workers)}.log"
        with log.open("w") as file:
            streams = {"stdout": file, "stderr": subprocess.STDOUT}
            process = project.start("serve", "--port", "0", *arguments, **streams, **options)
        workers.append(Worker(process, log))
        return workers[-1]

    yield start
    for worker in workers:
        worker.stop(signal.SIGKILL)
        print(worker.log)
