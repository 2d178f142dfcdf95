"""Every key of `kirocord.toml`, with its type and its default."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias, get_args

from platformdirs import user_state_path
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, model_validator

from kirocord.config import aliases, env_file, tokens
from kirocord.config.cron import nearest_run
from kirocord.config.values import (
    ANY_CASE,
    ONE_OR_MANY,
    Address,
    Amount,
    ChannelId,
    ChannelIds,
    Cron,
    DiscordId,
    DiscordIds,
    Duration,
    Glob,
    Globs,
    Listen,
    Name,
    PersonOrRoleIds,
    ShellCommand,
    SocketUrl,
    Text,
    TimeZone,
    Word,
    Words,
    auto_or_boolean,
    checked_name,
    expanded,
    url_with,
)
from kirocord_acp.transports.base import DEFAULT_PROJECT

_Preset: TypeAlias = Literal["kiro", "claude", "codex", "gemini", "opencode", "copilot", "qwen"]
PRESET_NAMES = get_args(_Preset)
ShipMode: TypeAlias = Literal["branch", "merge", "off"]


class Section(BaseModel):
    """One table of the file."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class DiscordConfig(Section):
    """Who may use the bot on Discord, and how."""

    bot_token: Annotated[Word, AfterValidator(tokens.unwrapped)] = Field(
        default="${DISCORD_BOT_TOKEN}", repr=False
    )
    api_url: Annotated[Word, url_with("https", "http")] = "https://discord.com/api/v10"
    allowed_channels: DiscordIds = ()
    allowed_users: DiscordIds = ()
    allowed_roles: DiscordIds = ()
    allowed_bots: DiscordIds = ()
    allow_everyone: bool = False
    owners: DiscordIds = ()
    owner_only_controls: bool = False
    allow_dm: bool = False
    prefix: Annotated[Word, Field(pattern=r"^\S{1,20}$")] = "!"
    sessions: Annotated[Literal["thread", "channel"], ANY_CASE] = "thread"
    message_content: bool = True
    interactions: Annotated[Literal["gateway", "http"], ANY_CASE] = "gateway"
    catch_up_minutes: Amount = 60

    @model_validator(mode="after")
    def _everyone_needs_channels(self) -> Self:
        if self.allow_everyone and not self.allowed_channels:
            raise ValueError("allow_everyone needs allowed_channels: list the channels to open")
        return self


class ProgramConfig(Section):
    """An agent, and what it may do."""

    preset: Annotated[Literal["", _Preset], ANY_CASE] = ""
    command: Annotated[Word, Field(min_length=1)] = "kiro-cli"
    args: Annotated[tuple[Text, ...], ONE_OR_MANY] = ("acp",)
    env: dict[Annotated[str, Field(pattern="^[^=]+$")], Text] = Field(default={}, repr=False)
    inherit_env: Globs = ()
    permissions: Annotated[Literal["ask", "allow", "deny"], ANY_CASE] = "ask"
    mode: Word = ""
    always_allow: Annotated[Literal["owners", "everyone"], ANY_CASE] = "owners"
    approval_timeout_minutes: Duration = 30
    owner_modes: Globs = ("auto*", "yolo", "*bypass*", "full-access", "accept*edits")
    owner_commands: Globs = (
        *("tools", "permissions", "*login", "*logout", "mcp*"),
        *("hooks", "settings", "config", "plugin*"),
    )
    sandbox: Annotated[Literal["auto"] | bool, PlainValidator(auto_or_boolean)] = "auto"
    sandbox_readable: Words = ()
    sandbox_writable: Words = ()
    request_timeout_seconds: Duration = 90
    silence_timeout_seconds: Duration = 900
    urls: Annotated[tuple[SocketUrl, ...], ONE_OR_MANY] = ()
    host_wait_seconds: Amount = 10
    token: Word = Field(default="", repr=False)


# The keys in which a further agent follows [agent], unless it has them itself.
FOLLOWING_KEYS = (
    *("permissions", "always_allow", "approval_timeout_minutes", "owner_modes"),
    *("owner_commands", "sandbox", "sandbox_readable", "sandbox_writable"),
    *("request_timeout_seconds", "silence_timeout_seconds", "host_wait_seconds"),
)

Isolation: TypeAlias = Annotated[Literal["auto", "shared", "worktree"], ANY_CASE]


class AgentConfig(ProgramConfig):
    """The default agent, and the folder of the default project."""

    name: Annotated[Word, AfterValidator(lambda name: name and checked_name(name))] = ""
    working_dir: Word = ""
    isolation: Isolation = "auto"

    @property
    def known_as(self) -> str:
        """Its name in chat."""
        return self.name or self.preset or Path(self.command).name


class ProjectConfig(Section):
    """A repository, and the channels that work in it."""

    working_dir: Word = ""
    isolation: Isolation = "auto"
    channels: ChannelIds = ()
    agent: Word = ""
    model: Word = ""
    setup: ShellCommand = ""
    check: ShellCommand = ""
    check_minutes: Duration = 10
    ship: Annotated[ShipMode, ANY_CASE] = "branch"
    after_ship: ShellCommand = ""
    fetch_seconds: Amount = 120


class ModelsConfig(Section):
    """Which models people see and get."""

    aliases: Word = aliases.FILE_NAME
    default: Word = ""
    channel_defaults: dict[ChannelId, Word] = {}
    hide: Globs = ()
    restrict: dict[Glob, PersonOrRoleIds] = {}
    fallback: Globs = ()
    on_failed_check: Word = ""
    by_mode: dict[Glob, Word] = {}
    while_busy: Annotated[Literal["supersede", "next_turn"], ANY_CASE] = "supersede"


class BudgetConfig(Section):
    """What may be spent. Zero is no limit."""

    daily_credits: Amount = 0
    user_daily_credits: Amount = 0
    daily_usd: Amount = 0
    user_daily_usd: Amount = 0
    daily_tokens: Annotated[float, Field(ge=0, le=1e15)] = 0
    user_daily_tokens: Annotated[float, Field(ge=0, le=1e15)] = 0
    turn_minutes: Amount = 0
    step_down: Word = ""
    step_down_at: Annotated[Amount, Field(le=1)] = 0.8


class ScheduleConfig(Section):
    """A prompt that runs at set times, each time in a new thread."""

    cron: Cron
    timezone: TimeZone = "UTC"
    channel: DiscordId
    prompt: Annotated[Word, Field(min_length=1)]
    model: Word = ""
    project: Word = ""

    def first_after(self, moment: float) -> datetime | None:
        """The time of the first run after a moment, in the schedule's own zone."""
        return nearest_run(self.cron, self.timezone, moment, backwards=False)

    def last_until(self, moment: float) -> datetime | None:
        """The time of the last run up to a moment."""
        return nearest_run(self.cron, self.timezone, moment + 1, backwards=True)


class VoiceConfig(Section):
    """The program that turns a voice message into text."""

    transcribe: Annotated[tuple[Text, ...], ONE_OR_MANY] = ()

    @model_validator(mode="after")
    def _the_program_is_given_the_audio(self) -> Self:
        if len(self.transcribe) == 1 and "{file}" in self.transcribe[0]:
            raise ValueError('transcribe is a list of a program and its arguments: ["a", "{file}"]')
        return self


class PoolConfig(Section):
    """How many agent processes run."""

    max_sessions: Annotated[int, Field(ge=1)] = 10
    spare_sessions: Annotated[int, Field(ge=0)] = 1
    idle_minutes: Duration = 60


class StateConfig(Section):
    """Where the store is, and how long things are kept."""

    dir: Word = ""
    keep_days: Amount = 14
    worktree_days: Duration = 14


class HttpConfig(Section):
    """The operator's endpoints."""

    listen: Listen = None


class HostConfig(Section):
    """Where `kirocord host` listens, and for whom."""

    listen: Listen = Address("127.0.0.1", 8765)
    token: Word = Field(default="", repr=False)


class BuzzConfig(Section):
    """Who may use the bot on Buzz. The transport checks the keys and the address itself."""

    relay_url: Word = ""
    private_key: Word = Field(default="${BUZZ_PRIVATE_KEY}", repr=False)
    owner: Word = ""
    auth_tag: Word = ""
    allowed_users: Words = ()
    channels: ChannelIds = ()
    sessions: Annotated[Literal["channel", "thread"], ANY_CASE] = "channel"


class Sections(Section):
    """The whole file."""

    discord: DiscordConfig = DiscordConfig()
    agent: AgentConfig = AgentConfig()
    agents: dict[Name, ProgramConfig] = {}
    projects: dict[Name, ProjectConfig] = {}
    models: ModelsConfig = ModelsConfig()
    budget: BudgetConfig = BudgetConfig()
    schedules: dict[Name, ScheduleConfig] = {}
    voice: VoiceConfig = VoiceConfig()
    pool: PoolConfig = PoolConfig()
    state: StateConfig = StateConfig()
    http: HttpConfig = HttpConfig()
    host: HostConfig = HostConfig()
    buzz: BuzzConfig = BuzzConfig()


class Config(Sections):
    """The file, and what follows from where it is and which sections it has."""

    # None if there is none, and the defaults apply.
    file: Path | None
    folder: Path
    transports: tuple[str, ...]
    # It has keys in [host], and none that only a bot would use.
    is_for_host_alone: bool
    secrets: tuple[str, ...] = Field(repr=False)
    # The process's variables, and those of `.env` that it lacks.
    environment: dict[str, str] = Field(repr=False)
    env_file_values: dict[str, str] = Field(repr=False)
    # Where worktrees and checkpoints go, if not in the user's data folder.
    data_folder: Path | None = None

    @model_validator(mode="after")
    def _http_interactions_need_a_listener(self) -> Self:
        if self.discord.interactions == "http" and not self.http.listen:
            raise ValueError('[discord] interactions = "http" needs [http] listen')
        return self

    @model_validator(mode="after")
    def _names_are_unique(self) -> Self:
        for kind, names in (("agents", self._agent_names), ("projects", list(self.all_projects))):
            folded = [each.casefold() for each in names]
            if twice := [each for each in folded if folded.count(each) > 1]:
                raise ValueError(f"two {kind} are called {twice[0]}. Rename one")
        return self

    @model_validator(mode="after")
    def _projects_have_an_agent_and_a_folder(self) -> Self:
        tables = dict(
            zip(
                map(str.casefold, self._agent_names),
                (self.agent, *self.agents.values()),
                strict=True,
            )
        )
        for name, project in self.all_projects.items():
            where = "[agent]" if name not in self.projects else f"[projects.{name}]"
            if not (agent := tables.get((project.agent or self.agent.known_as).casefold())):
                raise ValueError(f"{where} agent must be one of: {', '.join(self._agent_names)}")
            if name != DEFAULT_PROJECT and not (project.working_dir or agent.urls):
                raise ValueError(f"{where} needs working_dir, set to its repository")
        return self

    @model_validator(mode="after")
    def _schedules_have_a_project(self) -> Self:
        projects = [each.casefold() for each in self.all_projects]
        for name, schedule in self.schedules.items():
            if schedule.project and schedule.project.casefold() not in projects:
                known = ", ".join(self.all_projects)
                raise ValueError(f"[schedules.{name}] project must be one of: {known}")
        return self

    @property
    def _agent_names(self) -> list[str]:
        return [self.agent.known_as, *self.agents]

    @property
    def all_projects(self) -> dict[str, ProjectConfig]:
        """The projects by name. `[projects.default]` adds to what `[agent]` says of that one."""
        default = ProjectConfig(working_dir=self.agent.working_dir, isolation=self.agent.isolation)
        # Sharing is a choice for the whole bot. Worktrees can only be had in a repository.
        other = ProjectConfig(isolation="shared" if self.agent.isolation == "shared" else "auto")
        projects = {DEFAULT_PROJECT: default}
        for name, table in self.projects.items():
            written = table.model_dump(exclude_unset=True)
            projects[name] = projects.get(name, other).model_copy(update=written)
        return projects

    @property
    def serves_owners_alone(self) -> bool:
        """Whether nobody but owners can prompt an agent. A host can't know who its bot serves."""
        discord = self.discord
        on_discord = (
            set(discord.allowed_users) - set(discord.owners)
            or discord.allowed_roles
            or discord.allowed_bots
            or discord.allow_everyone
        )
        others = {"discord": on_discord, "buzz": self.buzz.allowed_users}
        return not (self.is_for_host_alone or any(others[each] for each in self.transports))

    @property
    def env_file(self) -> Path:
        """Where the `.env` is, or would be."""
        return self.folder / env_file.FILE_NAME

    @property
    def state_folder(self) -> Path:
        """Where the store is, or would be."""
        written = self.state.dir
        folder = self.path(written) if written else user_state_path("kirocord")
        return folder.resolve()

    def named_models(self) -> dict[str, str]:
        """Each model that the file names, with the table that names it."""
        models = self.models
        in_models = [models.default, *models.channel_defaults.values(), *models.fallback]
        in_models += [models.on_failed_check, *models.by_mode.values()]
        named = dict.fromkeys(in_models, "models")
        named[self.budget.step_down] = "budget"
        named |= {each.model: f"projects.{name}" for name, each in self.projects.items()}
        named |= {each.model: f"schedules.{name}" for name, each in self.schedules.items()}
        return {name: table for name, table in named.items() if name}

    def as_host(self) -> "Config":
        """The same with every agent local, for a host that shares its file with a bot."""
        local = {name: each.model_copy(update={"urls": ()}) for name, each in self.agents.items()}
        agent = self.agent.model_copy(update={"urls": ()})
        return self.model_copy(update={"agent": agent, "agents": local, "is_for_host_alone": True})

    def for_the_terminal(self) -> "Config":
        """The same with no chat transport, for a subcommand that only its own user can prompt."""
        return self.model_copy(update={"transports": (), "is_for_host_alone": False})

    def path(self, written: str) -> Path:
        """Where a path that is written in the file leads."""
        return self.folder / expanded(written)

    def alias_source(self) -> aliases.AliasSource:
        """Where the aliases are, and what is hidden."""
        written = self.models.aliases or aliases.FILE_NAME
        is_default = written == aliases.FILE_NAME
        return aliases.AliasSource(self.path(written), self.models.hide, is_optional=is_default)

    def alias_file(self) -> aliases.AliasFile:
        """Read the aliases."""
        return aliases.AliasFile(self.alias_source)
