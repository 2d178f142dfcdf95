"""Every key of `kirocord.toml`, with its type and its default."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from kirocord.config import aliases
from kirocord.config.values import (
    ANY_CASE,
    ONE_OR_MANY,
    Address,
    Amount,
    DiscordIds,
    Duration,
    Listen,
    SocketUrl,
    Text,
    Word,
    Words,
    url_with,
)


class Section(BaseModel):
    """One table of the file."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class DiscordConfig(Section):
    """Who may use the bot on Discord, and how."""

    bot_token: Word = Field(default="${DISCORD_BOT_TOKEN}", repr=False)
    api_url: Annotated[Word, url_with("https", "http")] = "https://discord.com/api/v10"
    allowed_channels: DiscordIds = ()
    allowed_users: DiscordIds = ()
    allowed_roles: DiscordIds = ()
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


class AgentConfig(Section):
    """The agent, and what it may do."""

    command: Annotated[Word, Field(min_length=1)] = "kiro-cli"
    args: Annotated[tuple[Text, ...], ONE_OR_MANY] = ("acp",)
    working_dir: Word = ""
    isolation: Annotated[Literal["shared", "worktree"], ANY_CASE] = "shared"
    env: dict[Annotated[str, Field(pattern="^[^=]+$")], Text] = Field(default={}, repr=False)
    inherit_env: Words = ()
    permissions: Annotated[Literal["ask", "allow", "deny"], ANY_CASE] = "ask"
    approval_timeout_minutes: Duration = 30
    owner_modes: Words = ("auto*", "yolo", "*bypass*", "full-access", "accept*edits")
    request_timeout_seconds: Duration = 90
    silence_timeout_seconds: Duration = 900
    urls: Annotated[tuple[SocketUrl, ...], ONE_OR_MANY] = ()
    token: Word = Field(default="", repr=False)

    @model_validator(mode="after")
    def _worktrees_need_a_local_repository(self) -> Self:
        if self.isolation == "worktree" and self.urls:
            raise ValueError('isolation = "worktree" needs a local agent: remove urls')
        if self.isolation == "worktree" and not self.working_dir:
            raise ValueError('isolation = "worktree" needs working_dir, set to a git repository')
        return self


class ModelsConfig(Section):
    """Which models people see and get."""

    aliases: Word = aliases.FILE_NAME
    default: Word = ""
    channel_defaults: dict[Word, Word] = {}
    hide: Words = ()
    restrict: dict[Word, Words] = {}
    fallback: Words = ()
    while_busy: Annotated[Literal["supersede", "next_turn"], ANY_CASE] = "supersede"


class BudgetConfig(Section):
    """Zero is no limit."""

    daily_credits: Amount = 0
    user_daily_credits: Amount = 0
    turn_minutes: Amount = 0


class PoolConfig(Section):
    """How many agent processes run."""

    max_sessions: Annotated[int, Field(ge=1)] = 10
    spare_sessions: Annotated[int, Field(ge=0)] = 1
    idle_minutes: Duration = 60


class StateConfig(Section):
    """Where the store is."""

    dir: Word = ""


class HttpConfig(Section):
    """The operator's endpoints."""

    listen: Listen = None


class HostConfig(Section):
    """For `kirocord host`."""

    listen: Listen = Address("127.0.0.1", 8765)
    token: Word = Field(default="", repr=False)


class BuzzConfig(Section):
    """The Buzz transport checks the keys and the address itself."""

    relay_url: Word = ""
    private_key: Word = Field(default="${BUZZ_PRIVATE_KEY}", repr=False)
    owner: Word = ""
    allowed_users: Words = ()
    channels: Words = ()
    sessions: Annotated[Literal["channel", "thread"], ANY_CASE] = "channel"


class Sections(Section):
    """The whole file."""

    discord: DiscordConfig = DiscordConfig()
    agent: AgentConfig = AgentConfig()
    models: ModelsConfig = ModelsConfig()
    budget: BudgetConfig = BudgetConfig()
    pool: PoolConfig = PoolConfig()
    state: StateConfig = StateConfig()
    http: HttpConfig = HttpConfig()
    host: HostConfig = HostConfig()
    buzz: BuzzConfig = BuzzConfig()


class Config(Sections):
    """The file, and what follows from where it is and which sections it has."""

    folder: Path
    transports: tuple[str, ...]
    secrets: tuple[str, ...] = Field(repr=False)

    @model_validator(mode="after")
    def _http_interactions_need_a_listener(self) -> Self:
        if self.discord.interactions == "http" and not self.http.listen:
            raise ValueError('[discord] interactions = "http" needs [http] listen')
        return self

    def path(self, written: str) -> Path:
        return self.folder / Path(written).expanduser()

    def alias_file(self) -> aliases.AliasFile:
        written = self.models.aliases or aliases.FILE_NAME
        is_default = written == aliases.FILE_NAME
        return aliases.AliasFile(self.path(written), self.models.hide, is_optional=is_default)
