"""Made-up answers to the writes that a dry run holds back, in the shapes of GitHub's own."""

import re
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from flue_client.github_api.repository import GitHubRepository

Json = dict[str, Any]

_REST_PATH = re.compile(r"/repos/([^/]+/[^/]+)/?(.*)")
_THREAD = re.compile(r"(issues|pulls)/(\d{1,11})\b(.*)")


class DryRunAnswers:
    """Answers for `flue.github`, its `.repo` and the proxy. What is new takes the next number."""

    def __init__(self, repository: GitHubRepository, numbers: Iterator[int]) -> None:
        self._repository = repository
        self._numbers = numbers
        self._opened: dict[int, Json] = {}

    def create(self, path: str, fields: Json, repository: str | None = None) -> Json:
        """What a POST to a path inside the repository, such as `issues`, would have created."""
        number, now = next(self._numbers), time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        created = {"sha": "0" * 40, **fields, "id": number, "state": "open"}
        created |= {"created_at": now, "updated_at": now, **self.locate(repository, path, number)}
        self._opened[number] = created
        return created

    def recall(self, path: str) -> Json | None:
        """The made-up issue or pull request that a path such as `issues/900001` leads into."""
        thread = _THREAD.match(path)
        return self._opened.get(int(thread[2])) if thread else None

    def rest(self, method: str, url: str, body: Any) -> tuple[int, Any]:
        """The status and JSON for any REST write."""
        if method == "DELETE":
            return 204, None
        inside = _REST_PATH.search(urlsplit(url).path)
        repository, path = inside.groups() if inside else (None, "")
        given = body if isinstance(body, dict) else {}
        # GitHub answers with objects where a request has names, so lists are not echoed.
        fields = {
            name: value for name, value in given.items() if not isinstance(value, dict | list)
        }
        if isinstance(names := given.get("labels", body), list):
            fields["labels"] = [{"name": name} for name in names]
        thread = _THREAD.match(path)
        if thread and thread[3] == "/labels":
            return 200, fields.get("labels", [])
        if method == "POST":
            created = self.create(path, {"labels": [], **fields}, repository)
            return 201, {**created, "url": f"{url}/{created['id']}"}
        place = self.locate(repository, path, 0) if thread and not thread[3] else {}
        return 200, {**fields, **place, "url": url}

    def locate(self, repository: str | None, path: str, new_number: int) -> Json:
        """The number and page of the thread that a path leads into, or else of a new one."""
        number = int(thread[2]) if (thread := _THREAD.match(path)) else new_number
        home = f"{self._repository.server_url}/{repository or self._repository.full_name}"
        page = "pull" if path.startswith("pulls") else "issues"
        anchor = f"#issuecomment-{new_number}" if "comments" in path.split("/") else ""
        return {"number": number, "html_url": f"{home}/{page}/{number}{anchor}"}


def mutation_answer(selections: Any, values: Json) -> Json:
    """The GraphQL fields that a mutation selects, filled from `values` at every depth."""
    return {
        (field.alias or field.name).value: mutation_answer(field.selection_set.selections, values)
        if field.selection_set
        else values.get(field.name.value)
        for field in selections
        if field.kind == "field"
    }
