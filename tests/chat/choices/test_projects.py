import pytest

from standins.discord.payloads import FORUM, GENERAL
from standins.kiro import HAIKU, OPUS, SONNET
from standins.remote import pointing_at
from standins.repository import make_repository
from standins.waiting import until


@pytest.fixture
def api(tmp_path):
    return make_repository(tmp_path / "api")


async def test_a_channels_project_is_resolved_once(bot, discord, kiro, api):
    await bot.start(models={"default": "opus"})
    before = await discord.converse()
    await bot.restart(projects={"api": {"working_dir": api, "channels": GENERAL, "model": "haiku"}})
    after = await discord.converse()
    await bot.restart(projects={"api": {"working_dir": api, "channels": FORUM}})
    for thread, expected in ((before, (OPUS, bot.work)), (after, (HAIKU, api))):
        assert (await discord.model_of(thread), kiro.last_folder()) == expected


async def test_a_channels_default_model_comes_before_its_projects(bot, discord, api):
    project = {"working_dir": api, "channels": GENERAL, "model": "haiku"}
    await bot.start(projects={"api": project}, models={"channel_defaults": {GENERAL: "sonnet"}})
    assert await discord.model_of(await discord.converse()) == SONNET


async def test_a_thread_moves_only_to_a_project_that_its_channel_may_use(bot, discord, kiro, api):
    projects = {"api": {"working_dir": api}, "pay": {"working_dir": api, "channels": FORUM}}
    await bot.start(projects=projects)
    thread = await discord.converse("the glossary is old")
    assert list(await discord.autocomplete(thread, "", command="project")) == ["default", "api"]
    await discord.ask(thread, "!project pay", "not allowed")
    await discord.ask(thread, "!project nope", "nope is not supported")
    await discord.ask(thread, "!model opus", "model updated")
    await discord.ask(thread, "!project API", "project updated to api")
    await discord.ask(thread, "go on", f"fresh session, with a recap.*answer 1 from {OPUS} done")
    assert (kiro.last_folder(), "glossary" in kiro.prompts()[1]) == (api, True)
    await discord.ask(thread, "!status", "project: api")


async def test_a_project_that_is_gone_runs_nothing_elsewhere(bot, discord, kiro, api):
    await bot.start(projects={"api": {"working_dir": api}})
    await discord.ask(GENERAL, "!project api", "project updated to api.*new threads")
    thread = await discord.converse()
    await bot.restart(projects=None)
    await discord.ask(thread, "delete the old files", "project api is no longer configured")
    assert len(kiro.prompts()) == 1
    await discord.ask(thread, "!project reset", "project updated to default")
    await discord.model_of(thread)


async def test_ask_takes_a_project_and_then_a_model_of_its_agent(bot, discord, other, api):
    await bot.start(
        agents={"gpt": other.as_agent()}, projects={"api": {"working_dir": api, "agent": "gpt"}}
    )
    await discord.until_offered(GENERAL, "gpt-5.4")
    known = set(discord.channels)
    await discord.slash(GENERAL, "ask", "opus is not", prompt="hi", project="api", model="opus")
    await discord.slash(
        GENERAL, "ask", "Continued", prompt="hi", project="api", model="gpt-5.4-mini"
    )
    (thread,) = set(discord.channels) - known
    await discord.see(thread, "answer 1 from gpt-5.4-mini done")
    assert other.last_folder() == api


async def test_spares_follow_the_project_that_new_threads_use(bot, discord, kiro, api):
    await bot.start(projects={"api": {"working_dir": api, "channels": GENERAL}})
    await discord.converse()
    await until(lambda: [each["cwd"] for each in kiro.journal("start")].count(str(api)) == 2)
    (spare,) = {e["pid"] for e in kiro.journal("start") if e["cwd"] == str(api)} - {
        kiro.last_prompt()["pid"]
    }
    await discord.converse()
    assert kiro.last_prompt()["pid"] == spare


async def test_a_host_has_the_projects_folder_and_refuses_one_that_it_lacks(
    start_host, bot, discord, api
):
    host = await start_host(projects={"api": {"working_dir": str(api)}})
    await bot.start(agent=pointing_at(host), projects={"api": {"channels": GENERAL}, "web": {}})
    thread = await discord.converse()
    assert host.kiro.last_folder() == api
    await discord.ask(thread, "!project web", "project updated")
    await discord.ask(thread, "go on", r"projects.web\] has no working_dir where this agent runs")
