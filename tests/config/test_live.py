"""The configuration follows its file."""

import asyncio
import signal

import pytest

from kirocord.config import loading
from kirocord.config.live import LiveConfig
from standins.discord.payloads import GENERAL, MEMBER, OWNER, STRANGER
from standins.kiro import HAIKU, OPUS
from standins.waiting import until

START = "[discord]\nallowed_channels = [1]\n[agent]\nworking_dir = 'a'\n"


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "kirocord.toml").write_text(START)
    return path


@pytest.fixture
def live(file):
    def load():
        return loading.load(file, {}, ())

    return LiveConfig(load(), load)


@pytest.fixture
def save(bot, monkeypatch):
    monkeypatch.setattr("kirocord.config.live._POLL_SECONDS", 0.05)

    async def saved(**sections):
        before = bot.config.current
        bot.configure(**sections)
        await until(lambda: bot.config.current is not before or bot.config.problem)

    return saved


def test_what_can_change_applies_and_the_rest_is_named(file, live):
    file.write_text(
        "[discord]\nallowed_channels = [2]\nallow_dm = true\n[agent]\nworking_dir = 'a'\n"
        "[projects.default]\ncheck = 'make'\nsetup = 'npm ci'\n[projects.api]\nworking_dir = 'b'\n"
    )
    live.reload()
    config = live.current
    assert (config.discord.allowed_channels, config.discord.allow_dm) == (("2",), False)
    (project,) = config.all_projects.values()
    assert (project.check, project.setup, project.working_dir) == ("make", "", "a")
    assert live.restart_keys == ["[discord] allow_dm", "[projects.default] setup", "[projects.api]"]
    file.write_text(START)
    live.reload()
    assert not (live.restart_keys or live.current.all_projects["default"].check)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "empty or gone"),
        ("# [discord]\n", "empty or gone"),
        (None, "empty or gone"),
        (START + "[budget", "line 5"),
        (START + "[budget]\ndaily_usd = -1", "daily_usd"),
    ],
)
def test_a_broken_file_leaves_the_last_good_one(file, live, text, problem):
    file.unlink() if text is None else file.write_text(text)
    live.reload()
    assert problem in live.problem and live.current.discord.allowed_channels == ("1",)
    file.write_text(START)
    live.reload()
    assert not live.problem


async def test_a_file_that_is_half_saved_is_not_applied(file, live, monkeypatch):
    whole = START.replace("[1]", "[2]")
    halves = ["[discord]\n", "[discord]\nprefix = '!'\n"]
    applied = []

    def save_further_and_read():
        file.write_text(halves.pop() if halves else whole)
        return file.read_text()

    monkeypatch.setattr("kirocord.config.live._POLL_SECONDS", 0)
    monkeypatch.setattr(live, "_text", save_further_and_read)
    live.changed.connect(lambda: applied.append(live.current.discord.allowed_channels))
    following = asyncio.create_task(live.follow())
    await until(lambda: applied)
    following.cancel()
    assert applied == [("2",)]


async def test_a_removed_person_is_refused_and_their_queued_message_dropped(
    bot, discord, kiro, save
):
    await bot.start()
    thread = await discord.mention("[[hold]]", by=OWNER)
    await kiro.prompted()
    queued = await discord.say(thread, "drop the tables", by=MEMBER)
    await until(lambda: discord.reactions.get(queued["id"]))
    await save(discord={"allowed_users": [STRANGER]})
    await discord.slash(thread, "status", "not allowed", by=MEMBER)
    kiro.release()
    await discord.see(thread, "answer 1 from")
    await discord.ask(thread, "I am new", "answer 2 from", by=STRANGER)
    assert not any("drop the tables" in each for each in kiro.prompts())


async def test_a_message_that_waits_for_an_agent_is_dropped_too(bot, discord, kiro, save):
    await bot.start(pool={"max_sessions": 1})
    first = await discord.mention("[[hold]]", by=OWNER)
    await kiro.prompted()
    second = await discord.mention("drop the tables", by=MEMBER)
    await discord.see(second, "waiting")
    await save(discord={"allowed_users": []})
    kiro.release()
    await discord.see(first, "answer 1 from")
    await discord.ask(second, "hello", "answer 1 from", by=OWNER)
    assert not any("drop the tables" in each for each in kiro.prompts())


async def test_models_budgets_and_checks_follow_the_file(bot, discord, repository, save):
    await bot.start()
    models = {"default": "haiku", "restrict": {"*opus*": [OWNER]}, "hide": ["*sonnet*"]}
    await save(models=models, projects={"default": {"check": "true"}}, pool={"max_sessions": 3})
    thread = await discord.mention("[[sh touch made]]")
    await discord.see(thread, f"from {HAIKU}.*check passed")
    await discord.ask(thread, "!model opus", f"{OPUS} is restricted")
    await discord.ask(thread, "!status", r"\[pool\] max_sessions needs a restart")
    await save(budget={"daily_credits": 0.1})
    await discord.ask(thread, "more", "budget reached")
    await discord.until_not_offered(thread, "sonnet")


async def test_an_unconfined_agent_is_not_opened_to_more_people(bot, discord, save):
    unconfinable = {"sandbox": "auto", "working_dir": "."}
    await bot.start(discord={"allowed_users": [], "allowed_roles": []}, agent=unconfinable)
    await save(discord={"allowed_users": [MEMBER]})
    assert "write sandbox = false" in bot.config.problem
    await discord.slash(GENERAL, "help", "not allowed", by=MEMBER)


async def test_sighup_only_has_the_file_read(command, discord):
    await command.start()
    command.process.send_signal(signal.SIGHUP)
    await until(lambda: "kirocord.toml again" in command.log)
    await discord.converse()
