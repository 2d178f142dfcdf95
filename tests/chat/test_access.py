import pytest

from kirocord.chat.access import Gate
from kirocord.chat.command import Call
from kirocord.entities import Message, Person
from standins.commands import TABLE
from standins.discord import payloads
from standins.discord.guild import EPHEMERAL
from standins.discord.payloads import GENERAL, OFF_LIMITS, OTHER_BOT, OWNER, STRANGER
from standins.discord.people import MENTION
from standins.kiro import OPUS
from standins.waiting import until

LISTS = {"owners": ["owner"], "users": ["user"], "roles": ["role"], "channels": ["open"]}


@pytest.mark.parametrize(
    ("settings", "who", "roles", "channel", "is_admitted"),
    [
        ({}, "owner", [], "open", True),
        ({}, "user", [], "open", True),
        ({}, "other", ["role"], "open", True),
        ({}, "other", ["another"], "open", False),
        ({}, "owner", [], "closed", False),
        ({"channels": []}, "user", [], "any", True),
        ({"allow_everyone": True}, "other", [], "open", True),
        ({"allow_everyone": True}, "other", [], "closed", False),
        ({}, "owner", [], None, False),
        ({"allow_dm": True}, "user", [], None, True),
        ({"allow_dm": True, "allow_everyone": True}, "other", ["role"], None, False),
    ],
)
def test_the_gate_admits(settings, who, roles, channel, is_admitted):
    assert bool(Gate(**LISTS | settings).admit(who, "name", channel, roles)) == is_admitted


async def test_a_stranger_gets_in_by_no_route(bot, discord, kiro, caplog):
    await bot.start()
    thread = await discord.mention("[[hold]]")
    stop = await discord.button(thread, "Stop")
    await discord.ask(thread, "!model", "available")
    for text in ("!model opus", "!cancel", f"{MENTION} let me in"):
        await discord.say(thread, text, by=STRANGER)
    await discord.slash(thread, "model", "not allowed", name="opus", by=STRANGER)
    await discord.slash(thread, "ask", "not allowed", prompt="let me in", by=STRANGER)
    await discord.use(*stop, by=STRANGER)
    await discord.use(*await discord.menu(thread), OPUS, by=STRANGER)
    assert not await discord.autocomplete(thread, "", by=STRANGER)
    refusals = discord.posts_in(thread)[-4:]
    assert all("not allowed" in each["content"] and each["flags"] & EPHEMERAL for each in refusals)
    assert "queued" not in await discord.ask(thread, "!status", "busy.*model: auto")
    assert not kiro.journal("session/cancel")
    assert f"user {STRANGER} in channel {thread}" in caplog.text


async def test_bots_webhooks_and_system_messages_are_ignored(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    await discord.say(thread, f"{MENTION} beep", by=OTHER_BOT)
    await discord.say(thread, "hooked", webhook_id="7")
    await discord.say(thread, "renamed", type=4)
    await discord.ask(thread, "real", "answer 2")
    assert kiro.prompts()[1] == "[Message from user22]\nreal"


async def test_nobody_is_served_outside_the_allowed_channels(bot, discord, caplog):
    await bot.start()
    thread = await discord.own_thread(OFF_LIMITS)
    for channel in (OFF_LIMITS, thread):
        await discord.say(channel, f"{MENTION} hello", by=OWNER)
        await discord.slash(channel, "model", "not allowed", by=OWNER)
    await until(lambda: caplog.text.count("Ignored a mention") == 2)
    assert not discord.reactions


async def test_with_nobody_listed_only_the_applications_owner_is_served(bot, discord):
    await bot.start(discord={"allowed_users": None, "allowed_roles": None})
    ignored = await discord.say(GENERAL, f"{MENTION} hello", by=payloads.MEMBER)
    await discord.converse(by=OWNER)
    assert ignored["id"] not in discord.channels


async def test_owner_only_controls_leave_talking_and_listing_open(bot, discord):
    await bot.start(discord={"owner_only_controls": True})
    thread = await discord.converse()
    for text in ("!model opus", "!model reset", "!mode kiro_planner", "!cancel", "!rotate"):
        await discord.ask(thread, text, "not allowed")
    await discord.ask(thread, "!model", "model: auto")
    await discord.ask(thread, "!model opus", "model updated", by=OWNER)


# With `owner_only_controls`, a member may do these and nothing else.
OPEN_COMMANDS = {"model", "effort", "mode", "agent", "project", "ask", "answer", "mute", "unmute"}
OPEN_COMMANDS |= {"diff", "log", "file", "run", "status", "threads", "usage", "scores", "help"}
OPEN_BUTTONS = {"page", "diff", "diffs", "fix", "answer", "skip"}


async def test_the_table_decides_who_may_run_each_command_and_button(bot, discord):
    await bot.start(discord={"owner_only_controls": True})
    thread = await discord.converse()
    commands = TABLE.commands(has_buttons=True)
    for name in commands.keys() - OPEN_COMMANDS:
        await discord.ask(thread, f"!{name}", "not allowed: only owners")
    for name in ("model", "effort", "mode", "agent", "project"):
        await discord.ask(thread, f"!{name} reset", "not allowed: only owners")
    for option in ("model", "project"):
        await discord.slash(thread, "ask", "not allowed: only owners", prompt="x", **{option: "x"})
    call = Call(None, None, None, Message("", Person("1", "member", may_control=False), ""))
    every = TABLE.commands(has_buttons=False)
    assert {name for name, command in every.items() if command.permits(call)} == OPEN_COMMANDS
    assert {name for name, e in TABLE.buttons.items() if e.command.permits(call)} == OPEN_BUTTONS


async def test_of_a_team_only_its_owner_is_an_owner(bot, discord):
    discord.team = payloads.team(STRANGER, payloads.MEMBER)
    await bot.start(discord={"owner_only_controls": True})
    thread = await discord.converse()
    await discord.ask(thread, "!model opus", "not allowed")
    await discord.ask(thread, "!model opus", "model updated", by=STRANGER)
