"""The scripted model as Ollama serves it."""

from flue_client.testing.http import Request, Response, json_response
from flue_client.testing.model import FakeModel
from flue_client.testing.turns import Fault


class FakeOllama(FakeModel):
    """A scripted model that answers as Ollama does."""

    server_tools = ()
    too_long = ""  # It cuts the prompt, and answers.

    @property
    def env(self) -> dict[str, str]:
        return {"OLLAMA_HOST": self.url.removeprefix("http://"), "FLUE_RETRY_DELAY": "0.001"}

    def route(self, request: Request) -> Response | Fault:
        match request.method, request.path:
            case "POST", "/v1/messages":
                return self.answer(request.json())
            case "GET", "/api/ps":
                used = {asked.body["model"] for asked in self.requests}
                names = (name if ":" in name else f"{name}:latest" for name in used)
                loaded = [{"name": name, "context_length": self.window} for name in names]
                return json_response({"models": loaded})
        return self.refuse(404, f"Not found: {request.method} {request.path}")
