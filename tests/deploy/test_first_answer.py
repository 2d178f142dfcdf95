"""Each deployment's own commands and configuration, run between the stand-ins."""

import aiohttp
import pytest

from deploy import shipped
from deploy.shipped import HOST_TOKEN, pods, render
from standins.discord.payloads import GENERAL, MEMBER, OWNER, TOKEN
from standins.kiro import HAIKU, OPUS
from standins.waiting import until

pytestmark = pytest.mark.target


def folders_worked_in(kiro):
    prompted = {each["pid"] for each in kiro.journal("session/prompt")}
    return {each["cwd"] for each in kiro.journal("start") if each["pid"] in prompted}


def assert_no_agent_saw_a_token(kiro):
    environments = str([each["env"] for each in kiro.journal("start")])
    assert TOKEN not in environments
    assert HOST_TOKEN not in environments


async def status_of(instance, path):
    async with aiohttp.request("GET", f"http://127.0.0.1:{instance.port}{path}") as response:
        return response.status


async def test_the_charts_bot_answers_from_both_hosts_and_passes_its_probes(machine, discord, kiro):
    access = {"allowed_users": [MEMBER], "allowed_channels": [GENERAL]}
    objects = render(bot={"config": {"discord": access}}, hosts={"maxSessions": 1})
    hosts = [await machine.host(each) for each in pods(objects, "host")]
    bot = await machine.bot(*pods(objects, "bot"))
    for _ in hosts:
        await discord.converse()
    assert folders_worked_in(kiro) == {str(each.home / "workspace") for each in hosts}
    assert_no_agent_saw_a_token(kiro)
    for role, instance in {"bot": bot, "host": hosts[0]}.items():
        pod = objects["StatefulSet", f"kirocord-{role}"]["spec"]["template"]["spec"]
        for kind in ("startup", "liveness", "readiness"):
            path = pod["containers"][0][f"{kind}Probe"]["httpGet"]["path"]
            assert await status_of(instance, path) == 200


async def test_aliases_added_to_the_charts_config_map_apply_without_a_restart(machine, discord):
    objects = render(hosts={"replicas": 1})
    await machine.host(*pods(objects, "host"))
    bot = await machine.bot(*pods(objects, "bot"))
    thread = await discord.converse(by=OWNER)
    for model in (HAIKU, OPUS):
        (changed,) = pods(render(aliases=f'[aliases]\npick = "{model}"\n'), "bot")
        bot.mount(bot.files | {"aliases.toml": changed.files["aliases.toml"]})
        await until(lambda model=model: f"pick = {model}" in bot.log, lambda: bot.log)
        await discord.ask(thread, "!model pick", f"model updated to {model}", by=OWNER)


async def test_the_compose_bot_answers_from_its_host_and_both_stop_in_time(machine, discord, kiro):
    services = shipped.compose_services()
    host = await machine.host(services["host"])
    bot = await machine.bot(services["bot"])
    await discord.converse(by=OWNER)
    assert folders_worked_in(kiro) == {str(host.home / "workspace")}
    assert_no_agent_saw_a_token(kiro)
    for each in (bot, host):
        assert await status_of(each, "/healthz") == 200
        each.process.terminate()
        assert await each.exit_status() == 0
    assert not kiro.running()


async def test_the_units_bot_answers_and_exits_0_on_shutdown(machine, discord, kiro):
    bot = await machine.bot(shipped.systemd_service())
    thread = await discord.converse(by=OWNER)
    assert folders_worked_in(kiro) == {str(bot.home / "workspace")}
    await discord.ask(thread, "!shutdown", "shutting down", by=OWNER)
    assert await bot.exit_status() == 0


async def test_the_charts_further_agent_and_project_are_served_by_its_host(machine, discord, kiro):
    further = {"agents": {"second": {"preset": "kiro"}}, "projects": {"api": {}}}
    objects = render(hosts={"replicas": 1}, **further)
    host = await machine.host(*pods(objects, "host"))
    (folder := host.home / "projects" / "api").mkdir(parents=True)
    await machine.bot(*pods(objects, "bot"))
    thread = await discord.converse(by=OWNER)
    for command in ("!agent second", "!project api"):
        await discord.ask(thread, command, "updated to", by=OWNER)
    await discord.ask(thread, "again", "@second", by=OWNER)
    assert kiro.last_folder() == folder
