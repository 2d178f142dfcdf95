import stat

import pytest

from kirocord.config import env_file, loading, tokens
from kirocord.errors import ConfigError
from standins.discord.payloads import APP, TOKEN


@pytest.fixture
def load(tmp_path):
    def with_env_file(text, **environment):
        (tmp_path / ".env").write_bytes(text.encode())
        (tmp_path / "kirocord.toml").touch()
        return loading.load(tmp_path / "kirocord.toml", environment, [loading.TRANSPORTS])

    return with_env_file


@pytest.mark.parametrize(
    "line",
    [
        "DISCORD_BOT_TOKEN={}",
        "\ufeffDISCORD_BOT_TOKEN = {} # the bot\r\n",
        "# a note\n\nexport DISCORD_BOT_TOKEN='Bot {}'\n",
        "DISCORD_BOT_TOKEN=\u201c{}\u201d\u00a0\n",
        "DISCORD_BOT_TOKEN=`bot {}`\r",
    ],
)
def test_a_token_is_taken_as_people_paste_it(load, line):
    config = load(line.format(TOKEN))
    assert config.discord.bot_token == TOKEN
    assert TOKEN in config.secrets


def test_the_real_environment_wins(load):
    assert load("DISCORD_BOT_TOKEN=old", DISCORD_BOT_TOKEN=TOKEN).discord.bot_token == TOKEN


@pytest.mark.parametrize("line", [TOKEN, f"DISCORD_BOT_TOKEN: {TOKEN}", f'A="{TOKEN}'])
def test_a_line_that_assigns_nothing_is_named_and_not_quoted(load, line):
    with pytest.raises(ConfigError, match=r"\.env, line 3: write it as NAME=value") as refusal:
        load(f"B=1\n\n{line}\n")
    assert TOKEN not in str(refusal.value)


def test_a_variable_is_added_to_a_file_with_no_last_newline_which_becomes_private(tmp_path):
    (file := tmp_path / ".env").write_text("A=1")
    env_file.append(file, "B", "2")
    assert (env_file.read(file), stat.S_IMODE(file.stat().st_mode)) == ({"A": "1", "B": "2"}, 0o600)


@pytest.mark.parametrize(
    ("pasted", "named"),
    [(APP, "application's id"), ("ab" * 32, "public key"), ("x" * 32, "secret"), ("a b", "three")],
)
def test_what_cannot_be_a_token_is_named(pasted, named):
    assert named in tokens.flaw_in(pasted)
    assert not tokens.flaw_in(TOKEN)


def test_single_quotes_keep_a_value_as_it_is(tmp_path):
    (path := tmp_path / ".env").write_text("A=1\nB='${A}\\\\n # x' # y\nC=\"${A}2\"\n")
    assert env_file.read(path) == {"A": "1", "B": "${A}\\\\n # x", "C": "12"}
