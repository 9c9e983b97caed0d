import itertools
import os
import sys

import pytest

from flue_client import ConfigError, ModelError
from flue_client.testing import Fault, call
from flue_client.testing.http import FakeServer, Response, json_response


class Issuer(FakeServer):
    """Where an Actions job gets its identity tokens."""

    def __init__(self):
        self.numbers = itertools.count(1)
        self.faults = []

    def handle(self, request):
        if self.faults:
            return Response(self.faults.pop())
        assert request.headers["Authorization"] == "Bearer made-up-request-token"
        assert request.query == {"api-version": "2.0", "audience": "https://api.anthropic.com"}
        return json_response({"value": f"identity-{next(self.numbers)}"})


@pytest.fixture
def issuer(model):
    with Issuer() as issuer:
        os.environ.update(
            GITHUB_ACTIONS="true",
            ACTIONS_ID_TOKEN_REQUEST_URL=f"{issuer.url}/token?api-version=2.0",
            ACTIONS_ID_TOKEN_REQUEST_TOKEN="made-up-request-token",
            ANTHROPIC_FEDERATION_RULE_ID="fdrl_made_up",
            ANTHROPIC_ORGANIZATION_ID="00000000-0000-0000-0000-000000000000",
            # As a job has them when the secret or variable is not set.
            ANTHROPIC_API_KEY="",
            ANTHROPIC_SERVICE_ACCOUNT_ID="",
        )
        yield issuer


def revoker(service):
    def revoke() -> str:
        service.tokens.clear()
        return "Revoked."

    return revoke


async def test_federation_uses_a_fresh_identity_for_each_exchange(model, issuer, ask):
    issuer.faults.append(503)
    model.script(call("revoke"), "Done.")
    assert await ask(tools=[revoker(model)]) == "Done."
    assert model.exchanged == ["identity-1", "identity-2"]


async def test_a_map_signs_in_once(model, issuer, client):
    model.otherwise = lambda asked: "Done."
    async with client() as flue:
        await flue.map(lambda n: flue.prompt("Go.", instructions=f"Be {n}.", tools=[]), range(8))
    assert model.exchanged == ["identity-1"]


async def test_a_token_is_refreshed_only_once(model, issuer, ask):
    model.otherwise = lambda asked: Fault(401, "Still no.")
    with pytest.raises(ModelError, match=r"refused .* Still no"):
        await ask()
    assert len(model.requests) == 2


async def test_a_key_is_not_tried_twice(model, ask):
    os.environ["ANTHROPIC_API_KEY"] = "sk-ant-made-up-and-wrong"
    with pytest.raises(ModelError, match="refused"):
        await ask()
    assert len(model.refused) == 1


async def test_federation_names_what_the_job_lacks(issuer, ask):
    issuer.faults.append(403)
    with pytest.raises(ModelError, match=r"no identity token \(403\)"):
        await ask()
    del os.environ["ACTIONS_ID_TOKEN_REQUEST_URL"]
    with pytest.raises(ConfigError, match="id-token: write"):
        await ask()


async def test_vertex_refreshes_a_token_that_was_revoked(serve, ask):
    vertex = serve("vertex")
    vertex.script(call("revoke"), "Done.")
    assert await ask(tools=[revoker(vertex)]) == "Done."
    assert len(vertex.refused) == 1


@pytest.mark.parametrize(
    ("provider", "variables", "message"),
    [
        ("bedrock", {"AWS_REGION": ""}, "set AWS_REGION"),
        ("vertex", {"ANTHROPIC_VERTEX_PROJECT_ID": "", "GOOGLE_CLOUD_PROJECT": ""}, "PROJECT_ID"),
        ("vertex", {"GOOGLE_APPLICATION_CREDENTIALS": "/missing.json"}, "missing.json"),
        ("openai", {"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}, "set OPENAI_API_KEY"),
        ("ollama", {"OLLAMA_HOST": "localhost:port"}, "OLLAMA_HOST"),
        ("anthropic", {"FLUE_STREAM_TIMEOUT": "soon"}, "FLUE_STREAM_TIMEOUT must be a number"),
    ],
)
async def test_a_missing_setting_is_named(serve, ask, provider, variables, message):
    serve(provider)
    os.environ.update(variables)
    with pytest.raises(ConfigError, match=message):
        await ask()


def test_missing_aws_credentials_are_named(serve, project):
    """In a process of its own, since the SDK keeps the first that it finds."""
    serve("bedrock")
    del os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    project.workflow("async def run(flue): await flue.prompt('Go.')")
    done = project.flue("run", "work")
    assert done.returncode == 2
    assert "Signing in to AWS failed" in done.stderr


@pytest.mark.parametrize(
    ("provider", "package"), [("bedrock", "boto3"), ("vertex", "google.auth"), ("openai", "openai")]
)
async def test_a_missing_extra_gives_the_command(serve, ask, monkeypatch, provider, package):
    serve(provider)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ConfigError, match=rf"pip install 'flue-client\[{provider}\] @ "):
        await ask()


@pytest.mark.parametrize("provider", ["ollama", "openai"])
async def test_no_anthropic_secret_goes_to_another_server(serve, ask, provider):
    os.environ["ANTHROPIC_API_KEY"] = "sk-ant-made-up-secret"
    os.environ["ANTHROPIC_CUSTOM_HEADERS"] = "X-Gateway-Key: made-up-secret"
    server, headers = serve(provider), []
    route = server.route
    server.route = lambda request: headers.append(str(request.headers)) or route(request)
    server.script("Done.")
    assert await ask() == "Done."
    assert headers
    assert "made-up-secret" not in "".join(headers)
