import re
from pathlib import Path

import pytest

from kirocord.config import loading
from kirocord.errors import ConfigError, SetupError

ENVIRONMENT = {"DISCORD_BOT_TOKEN": "the-token\n", "REPO": "code"}
EVERYTHING = (loading.TRANSPORTS, "agent", "agents", "projects", "models", "pool", "http")


@pytest.fixture
def load(tmp_path):
    def from_text(text, environment=ENVIRONMENT, uses=EVERYTHING):
        file = tmp_path / "kirocord.toml"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return loading.load(file, environment, uses)

    return from_text


def test_the_token_alone_is_enough(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = loading.load(None, ENVIRONMENT, EVERYTHING)
    assert (config.discord.bot_token, config.transports) == ("the-token", ("discord",))
    assert "the-token" not in repr(config)


def test_values_are_taken_as_people_write_them(load, tmp_path):
    text = '[discord]\r\nowners = 12\r\nallowed_users = ["34", 56]\r\n[agent]\r\n'
    config = load((text + 'working_dir = "${REPO}"\r\nenv = { N = 1 }\r\n').encode("utf-8-sig"))
    assert (config.discord.owners, config.discord.allowed_users) == (("12",), ("34", "56"))
    assert config.path(config.agent.working_dir) == tmp_path / "code"
    assert config.path("~/code") == Path.home() / "code"
    assert config.agent.env == {"N": "1"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[discord]\nalowed_users = []", "unknown key alowed_users.*allowed_users"),
        ("[discord]\nworking_dir = ''", r"belongs in \[agent\]"),
        ("[model]", r"\[model\].*\[models\]"),
        ("prefix = '?'", "outside any section"),
        ("[discord]\nowners = ['@me']", "'@me' is not an id"),
        ("[discord]\nallow_everyone = true", "needs allowed_channels"),
        ("[discord]\ninteractions = 'http'", r"needs \[http\] listen"),
        ("[discord]\nbot_token = '${NOPE}'", "NOPE is not set"),
        ("[agent]\nsandbox = 'maybe'", 'must be true, false or "auto"'),
        ("[state]\nworktree_days = 0", "worktree_days"),
        ("[agents]\npreset = 'claude'", r"a table for each name: \[agents.NAME\]"),
        ("[agents.a]\nworking_dir = '.'", r"working_dir in \[agents.a\]. It belongs in"),
        ("[agents.a]\npreset = 'cloud'", r"\[agents.a\] preset: should be"),
        ("[agents.'a@b']", "'a@b' can't be a name"),
        ("[agents.a]\ntoken = '${NOPE}'", r"NOPE is not set, and \[agents.a\] token"),
        ("[agent]\npreset = 'codex'\n[agents.Codex]", "two agents are called codex"),
        ("[projects.a]", r"\[projects.a\] needs working_dir"),
        ("[projects.a]\nworking_dir = '.'\nagent = 'b'", "agent must be one of: kiro-cli"),
        ("[agent]\nurls = 'http://host'", "ws://"),
        ("[agent]\npermissions = 'maybe'", "permissions.*'ask'"),
        ("[pool]\nmax_sessions = 0", "max_sessions"),
        ("[http]\nlisten = 8080", "host:port"),
        ("[pool]\n\nmax_sessions = ten", "line 3"),
        ("[pool]\nmax_sessions =\u00a04", "line 2.*NO-BREAK SPACE"),
        ("[agent]\ncommand = \u201ckiro\u201d", "LEFT DOUBLE QUOTATION MARK"),
        ("```toml\n[pool]\n```", "Remove the backticks"),
        ("[pool]\rmax_sessions = 4", "line ends"),
        ("[pool]".encode("utf-16"), "UTF-8"),
        pytest.param("#" * (1 << 20) + "\n", "too large", id="large"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(SetupError, match=message):
        load(text)


def test_an_unset_variable_matters_only_where_it_is_used(load):
    assert load("[host]\ntoken = '${NOPE}'", {}, uses=["agent"]).agent.command == "kiro-cli"


def test_a_file_that_was_asked_for_must_exist(tmp_path):
    with pytest.raises(SetupError, match=r"absent\.toml can't be used.*Check the path"):
        loading.load(tmp_path / "absent.toml", ENVIRONMENT, EVERYTHING)


def test_buzz_alone_needs_no_discord_token(load):
    assert load("[buzz]", {"BUZZ_PRIVATE_KEY": "key"}).transports == ("buzz",)


def test_the_template_shows_every_key_with_its_default(load):
    template = Path(loading.__file__).with_name(loading.FILE_NAME).read_text()
    uncommented = re.sub(r"^# (?=\w+ = |\[[\w.]+\]$)", "", template, flags=re.MULTILINE)
    assert set(re.findall(r"^(\w+) = ", uncommented, re.MULTILINE)) == set().union(
        *loading.KEYS.values()
    )
    environment, uses = ENVIRONMENT | {"BUZZ_PRIVATE_KEY": "key"}, loading.KEYS
    folder = '[projects.api]\nworking_dir = "~/src/api"'
    bare = load(f"[discord]\n[buzz]\n[agents.second]\n{folder}", environment, uses)
    assert (
        load(uncommented, environment, uses).model_dump() | {"schedules": {}} == bare.model_dump()
    )


@pytest.mark.parametrize(
    ("written", "default", "other"),
    [("", "auto", "auto"), ("shared", "shared", "shared"), ("worktree", "worktree", "auto")],
)
def test_sharing_holds_for_the_projects_that_say_nothing(load, written, default, other):
    projects = "[projects.a]\nworking_dir = 'a'\n[projects.b]\nworking_dir = 'b'\n"
    agent = f"[agent]\nisolation = '{written}'\n" if written else ""
    found = load(f"{agent}{projects}isolation = 'worktree'").all_projects
    assert [each.isolation for each in found.values()] == [default, other, "worktree"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[projects.default]\nchannels = ["#general"]', "channels: '#general' is not an id"),
        ('[models]\nchannel_defaults = { backend = "opus" }', "defaults: 'backend' is not an id"),
        ('[models]\nrestrict = { "*opus*" = ["@admins"] }', "'@admins' is not an id"),
        ('[models]\nhide = "*opus*, *haiku*"', 'comma.*"\\*opus\\*", "\\*haiku\\*"'),
        ('[schedules.a]\ncron = "daily"\nchannel = 1\nprompt = "x"', "cron: .*five fields"),
        ('[schedules.a]\ncron = "* * * * *"\nprompt = "x"', "channel: it is missing"),
        ('[schedules.a]\ntimezone = "Berlin"', "'Berlin' is no time zone"),
    ],
)
def test_a_value_that_cannot_mean_what_it_says_is_refused(tmp_path, text, cause):
    (path := tmp_path / "kirocord.toml").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        loading.load(path, {}, ())


def test_a_comma_in_an_ids_brackets_is_part_of_it(tmp_path):
    (path := tmp_path / "kirocord.toml").write_text('[models]\nhide = "gpt[a=1,b=2]"')
    assert loading.load(path, {}, ()).models.hide == ("gpt[a=1,b=2]",)


@pytest.mark.parametrize("key", ["setup", "check", "after_ship"])
def test_a_pasted_no_break_space_in_a_command_is_named(tmp_path, key):
    (file := tmp_path / "kirocord.toml").write_text(f'[projects.default]\n{key} = "make\xa0all"')
    with pytest.raises(ConfigError, match=f"{key}.*no-break space"):
        loading.load(file, {}, ())
