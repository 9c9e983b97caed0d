"""A run's options, and what all its clients share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flue_client.agents.task_runner import TaskContext
from flue_client.core.errors import ConfigError
from flue_client.core.folders import home
from flue_client.core.keys import digest
from flue_client.core.shell import ShellResult
from flue_client.engine.history import History
from flue_client.engine.resume import Resume
from flue_client.events import Events, Listener
from flue_client.gate import Gate
from flue_client.models.base import Provider
from flue_client.models.budget import Budget
from flue_client.models.providers import full_name, open_provider
from flue_client.models.service import Models
from flue_client.project.settings import Settings
from flue_client.project.skills import Skills, read_agents_md
from flue_client.proxies import check_proxies
from flue_client.runtime.awaits import Awaits
from flue_client.sandbox.choice import choose_sandbox
from flue_client.store.journal import Journal
from flue_client.store.logs import FileStore, Store
from flue_client.store.runs import log_of

if TYPE_CHECKING:
    from flue_client.agents.definition import Agents
    from flue_client.agents.transcript import Transcripts
    from flue_client.github.event import GitHubEvent
    from flue_client.github_api.connection import Connection
    from flue_client.models.batches import Batches
    from flue_client.runtime.state import State
    from flue_client.tools.mcp import MCPTools

NUMBER_ARGUMENTS = ("issue_number", "pr_number")


@dataclass(frozen=True)
class RunOptions:
    """The flags of `flue run`, and what a program that hosts runs can set besides."""

    repo: Path | str | None = None
    model: str | None = None
    sandbox: str | None = None
    max_cost: float | str | None = None
    dry_run: bool = False
    event: GitHubEvent | Path | str | None = None
    """The triggering event, or its file. By default, the one that Actions names."""
    resume: str | bool = False
    """The run to go on with; `True` is the workflow's latest."""
    replay: str | Path | None = None
    """The run, or the exported record, to replay."""
    run_id: str | None = None
    """Names the run. If it has a record already, it is resumed."""
    store: Store | None = None
    clone_of: Path | None = None
    """The checkout whose state and conversations this one shares, if it is not on GitHub."""
    listeners: Sequence[Listener] = ()
    ask: Callable[[str], bool] | None = None
    """Puts a yes-or-no question to the user, where there is one."""
    provider: Provider | None = None
    """Answers in place of every model, as a test's script does."""
    stub_for: Callable[[str], ShellResult | None] | None = None
    """May give the result of one of the workflow's own commands, which then does not run."""

    workspace: str | None = None
    """`commit` or `checkout`."""
    applies_all: bool = False
    """Whether every change comes back, however the run ends. It is for a clone made for the run."""

    @property
    def flags(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("model", "sandbox", "workspace", "max_cost")}


@dataclass
class Run:
    name: str
    root: Path
    settings: Settings
    options: RunOptions
    events: Events
    proxies: object = None
    id: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    """As they were given, in JSON values."""
    event: GitHubEvent | None = None
    result: Any = None
    """In JSON values."""
    state: State | None = None
    """Once the workflow has asked for it."""
    resume: Resume = field(init=False)

    def __post_init__(self) -> None:
        full_name(self.settings.model)
        check_proxies(self.proxies, self.settings.network)
        check_proxies(None, self.settings.setup_network, "setup_network")
        self.store = self.options.store or FileStore(home())
        self.gate = Gate(self.events, dry_run=self.options.dry_run)
        self.replaying = self.options.replay is not None
        self.results: dict[str, int] = {}
        """The attempt that produced the result of each outermost step."""
        self.budget = Budget(self.settings.max_cost, self.settings.max_tokens)
        self.events.listen(self.budget)
        self.models = Models(self.events, lambda name: self.options.provider or open_provider(name))
        self.awaits = Awaits(self.root)
        # Read now, so that no step can rewrite the instructions of the next.
        self.skills = Skills(self.root)
        self.agents_md = read_agents_md(self.root)

    def take_up(self, history: History) -> None:
        """Go on from the earlier attempts, with their event, spending and writes."""
        self.resume = Resume(history, self.events, self.gate, str(self.root))
        for event in history.carried_over:
            self.budget(event)
            self.gate.remember(event)
        if not history.attempts:
            return
        first = history.attempts[0]
        if self.options.dry_run and not first.dry_run:
            raise ConfigError(f"{self.id} was a real run, so it cannot go on as a dry run.")
        if first.workflow != self.name:
            raise ConfigError(f"{self.id} is a run of {first.workflow}, not of {self.name}.")
        self.gate.dry_run = first.dry_run
        if first.event:
            from flue_client.github.event import parse_event

            self.event = parse_event(first.event["name"], first.event["payload"])
            self.event = self.event.model_copy(update=first.event["admitted"])

    @property
    def number(self) -> int | None:
        """The issue or pull request that the run is about."""
        given = (str(self.arguments.get(name)) for name in NUMBER_ARGUMENTS)
        from_event = self.event.issue_number if self.event else None
        return next((int(text) for text in given if text.isdecimal()), from_event)

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.store, log_of(self.id))

    @cached_property
    def sandboxed(self) -> Settings:
        """The settings, with the sandbox that can be had here. It may ask the user."""
        return choose_sandbox(self.root, self.settings, ask=self.options.ask)

    @cached_property
    def code(self) -> str:
        """A digest of the project's workflows and skills."""
        sources = [path.read_bytes().hex() for path in sorted(self.root.glob(".flue/**/*.py"))]
        return digest(sources, [str(skill) for skill in self.skills.files.values()])

    @cached_property
    def connection(self) -> Connection:
        from flue_client.github_api.connection import Connection

        return Connection(self.root, self.events)

    @cached_property
    def agents(self) -> Agents:
        from flue_client.agents.definition import load_agents

        return load_agents(self.root)

    @cached_property
    def task_context(self) -> TaskContext:
        return TaskContext(
            default_model=self.settings.model,
            models=self.models,
            budget=self.budget,
            resume=self.resume,
            skills=self.skills,
            agents_md=self.agents_md,
            agents=lambda: self.agents,
            mcp_tools=lambda server: self.mcp.tools(server),
        )

    @cached_property
    def transcripts(self) -> Transcripts:
        from flue_client.agents.transcript import TranscriptContext, Transcripts

        read_only = self.gate.dry_run or self.replaying
        context = TranscriptContext(
            self.id, self.events, self.store, self.resume.history, read_only
        )
        return Transcripts(context, self.root, self.options.clone_of)

    @cached_property
    def batches(self) -> Batches:
        from flue_client.models.batches import Batches

        return Batches(
            self.models,
            self.events,
            self.budget,
            self.resume.history.outside_steps,
            job_minutes=self.settings.ci.timeout,
            scripted=self.options.provider is not None,
        )

    @cached_property
    def mcp(self) -> MCPTools:
        from flue_client.tools.mcp import MCPTools

        return MCPTools(self.root, self.events, self.gate, self.resume, replaying=self.replaying)

    async def aclose(self) -> None:
        if "mcp" in vars(self):
            await self.mcp.close()
        await self.models.close()
        if "connection" in vars(self):
            self.connection.close()
