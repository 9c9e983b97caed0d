"""The `@agent` decorator, and finding a checkout's agents."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, ValidationError

from flue_client.core.errors import ConfigError, field_errors, nearest
from flue_client.core.signatures import Parameters
from flue_client.project.layout import canonical, shown, workflow_files
from flue_client.project.workflow import load_user_file

AGENTS_FOLDER = ".flue/agents"


@dataclass(frozen=True)
class Agent:
    """A function that calls hooks and returns the instructions."""

    function: Callable[..., str]

    def __post_init__(self) -> None:
        if not inspect.isfunction(self.function):
            raise ConfigError(f"An agent is a function under @agent, not {self.function!r}.")
        if inspect.iscoroutinefunction(self.function):
            raise ConfigError(
                f"The agent {self.name} cannot be async; its tools can, so do slow work in those."
            )

    def __call__(self, *arguments: Any, **options: Any) -> str:
        """One agent may build on another by calling it."""
        return self.function(*arguments, **options)

    @property
    def name(self) -> str:
        return canonical(self.function.__name__)

    @property
    def description(self) -> str:
        """The first paragraph of the docstring."""
        return " ".join((inspect.getdoc(self.function) or "").partition("\n\n")[0].split())

    @functools.cached_property
    def source(self) -> str:
        try:
            return inspect.getsource(self.function)
        except OSError:
            return self.name

    @functools.cached_property
    def parameters(self) -> Parameters:
        try:
            parameters = Parameters(self.function)
            parameters.model.model_rebuild(force=True)
        except PydanticUserError:
            message = f"The agent {self.name} has a parameter that JSON cannot carry."
            raise ConfigError(message) from None
        return parameters

    def arguments(self, id: str, data: Mapping[str, Any]) -> dict[str, Any]:
        """The keyword arguments for the function."""
        declared = self.parameters.declared
        known = declared.keys() - {"id"}
        for name in data.keys() - known:
            raise ConfigError(f"The agent {self.name} takes no {name!r}{nearest(name, known)}")
        try:
            return self.parameters.validate({**data, "id": id} if "id" in declared else data)
        except ValidationError as error:
            raise ConfigError(f"Bad initial data for {self.name}: {field_errors(error)}.") from None


Agents = dict[str, Agent | ConfigError]


def agent(function: Callable[..., str]) -> Agent:
    """Make a function an agent. It runs again before every model call."""
    return Agent(function)


def load_agents(root: Path) -> Agents:
    """Every agent by name, and under a file's name the reason that the file does not load.

    Call this inside `project_imports(root)`.
    """
    loaded: Agents = {}
    for path in sorted((root / AGENTS_FOLDER).glob("*.py")):
        if path.name.startswith(("_", ".", "test_", "conftest.")):
            continue
        try:
            module = load_user_file(path, root)
        except ConfigError as error:
            loaded[shown(path, root)] = error
            continue
        for found in vars(module).values():
            if isinstance(found, Agent) and found.function.__module__ == module.__name__:
                loaded[found.name] = _checked(found, loaded.get(found.name, found), root)
    return loaded


def find_agent(agents: Agents, name: str) -> Agent:
    found = agents.get(canonical(name))
    if isinstance(found, Agent):
        return found
    # A file that does not load may be the one that holds it.
    broken = (error for key, error in agents.items() if key.endswith(".py"))
    if error := found or next(broken, None):
        raise ConfigError(str(error))
    raise ConfigError(f"There is no agent {name!r} in {AGENTS_FOLDER}{nearest(name, agents)}")


def agent_instead(root: Path, name: str, missing: ConfigError) -> Agent:
    """The agent with a name that no workflow has; failing that, the more helpful error."""
    import difflib

    agents = load_agents(root)
    broken = any(isinstance(found, ConfigError) for found in agents.values())
    likely = canonical(name) in agents or difflib.get_close_matches(name, agents)
    if likely or (agents and not workflow_files(root)):
        return find_agent(agents, name)
    if broken:
        raise ConfigError(f"{missing} Some agents do not load; `flue check` says why.")
    raise missing


def _checked(found: Agent, namesake: Agent | ConfigError, root: Path) -> Agent | ConfigError:
    if isinstance(namesake, ConfigError):
        return namesake
    if namesake is not found:
        places = f"{_place(namesake, root)} and {_place(found, root)}"
        return ConfigError(f"The agents at {places} are both named {found.name!r}.")
    try:
        _ = found.parameters
    except ConfigError as error:
        return ConfigError(f"{_place(found, root)}: {error}")
    return found


def _place(found: Agent, root: Path) -> str:
    code = found.function.__code__
    return f"{shown(Path(code.co_filename), root)}:{code.co_firstlineno}"
