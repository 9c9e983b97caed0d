"""The scripted model behind Vertex AI's addresses, with Google's token endpoint."""

import functools
import json
import re
import tempfile
from typing import Self
from urllib.parse import parse_qs, unquote

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from flue_client.testing.http import Request, Response, json_response
from flue_client.testing.model import FakeModel
from flue_client.testing.turns import Fault

PROJECT, REGION = "made-up-project", "global"
_PATH = re.compile(
    rf"/v1/projects/{PROJECT}/locations/{REGION}/publishers/anthropic/models/"
    r"([^@/]+)(?:@\d+)?:streamRawPredict"
)
_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}


class FakeVertex(FakeModel):
    """A scripted model that answers at Vertex AI's addresses."""

    server_tools = ("web_search_20250305",)

    def __enter__(self) -> Self:
        super().__enter__()
        key = _key().private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        account = {
            "type": "service_account",
            "project_id": PROJECT,
            "client_email": "tests@example.com",
            "private_key": key.decode(),
            "token_uri": f"{self.url}/token",
        }
        self._account = tempfile.NamedTemporaryFile("w", suffix=".json")
        json.dump(account, self._account)
        self._account.flush()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._account.close()
        super().__exit__(*exc_info)

    @property
    def env(self) -> dict[str, str]:
        return {
            "ANTHROPIC_VERTEX_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_VERTEX_PROJECT_ID": PROJECT,
            "CLOUD_ML_REGION": REGION,
            "GOOGLE_APPLICATION_CREDENTIALS": self._account.name,
            "FLUE_RETRY_DELAY": "0.001",
        }

    def route(self, request: Request) -> Response | Fault:
        if (request.method, request.path) == ("POST", "/token"):
            (assertion,) = parse_qs(request.body.decode())["assertion"]
            unchecked: jwt.types.Options = {"verify_aud": False}
            jwt.decode(assertion, jwt.Key.load(_key().public_key(), "RS256"), ["RS256"], unchecked)
            return self.issue_token()
        if not (path := _PATH.fullmatch(unquote(request.path))) or request.method != "POST":
            return self.refuse(404, f"Not found: {request.method} {request.path}")
        if (request.headers["Authorization"] or "").removeprefix("Bearer ") not in self.tokens:
            return self.refuse(401, "Request had invalid authentication credentials.")
        body = request.json()
        if not body.pop("anthropic_version", None) or "model" in body:
            return self.refuse(400, "anthropic_version is required, and model is not taken")
        return self.answer(body | {"model": path[1]})

    def error_response(self, fault: Fault) -> Response:
        status = _STATUSES.get(fault.status, "UNAVAILABLE")
        error = {"code": fault.status, "message": fault.message, "status": status}
        return json_response([{"error": error}], fault.status, fault.headers)


@functools.cache
def _key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)
