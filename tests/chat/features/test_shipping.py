import re
import signal

import pytest

from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features.shipping.requests import ShipRequests
from kirocord.workspace.sandbox import system_obstacle
from standins.discord.payloads import OWNER, TOKEN
from standins.kiro import OPUS
from standins.remote import pointing_at
from standins.repository import git
from standins.team import PASSWORD, Forge, Team
from standins.waiting import until

TASK = "Fix the cart"
EDIT = "[[sh echo 'total = 2' > cart.py]]"
WORKTREES = {"isolation": "worktree"}


@pytest.fixture
def team(bot, tmp_path):
    return Team(bot.work, tmp_path)


async def start(bot, **keys):
    await bot.start(agent=WORKTREES, projects={"default": keys})


async def edited(discord):
    thread = await discord.converse(TASK)
    await discord.ask(thread, EDIT, "1 file changed")
    return thread


async def status_shows(discord, thread, pattern):
    for _ in range(200):
        if re.search(pattern, await discord.ask(thread, "!status", "idle|busy")):
            return
    pytest.fail(f"status never said {pattern}")


@pytest.mark.skipif(bool(system_obstacle()), reason="this system has no sandbox")
async def test_one_tap_ships_with_a_password_that_the_agent_cannot_read(bot, discord, team):
    team.hook("post-receive", "echo Open https://forge.invalid/pull/new/7.")
    async with Forge(team) as forge:
        forge.sign_in(bot.folder)
        bot.use_defaults()
        await bot.start()
        thread = await edited(discord)
        tries = "cat ~/.git-credentials || git push origin HEAD || echo SHUT"
        assert PASSWORD not in await discord.ask(thread, f"[[sh {tries}]]", "SHUT.*0.42")
        await discord.click(thread, "Ship")
        reply = await discord.see(thread, r"shipped.*1 file, \+1 −1\n<https://\S+/new/7>")
    (branch,) = team.branches()
    assert branch in reply and team.cart(branch) == "total = 2"
    await discord.ask(thread, "!status", f"shipped .* to {branch}")
    assert "shipping" not in discord.text_in(thread)


async def test_a_remote_that_wants_a_password_is_named_by_status_and_doctor(
    command, discord, tmp_path
):
    async with Forge(Team(command.work, tmp_path)):
        await command.start(agent=WORKTREES)
        await status_shows(discord, await discord.converse(), "fetch failed.*prompts disabled")
        assert re.search("warn.*fetch failed", (await command.complete("doctor")).stdout)


async def test_the_base_is_fetched_in_the_background_but_never_for_a_shared_folder(
    bot, discord, kiro, team, tmp_path
):
    (tmp_path / "second").mkdir()
    shared = Team(tmp_path / "second/work", tmp_path / "second")
    shared.push()
    before = git(shared.work, "for-each-ref")
    projects = {"default": {"fetch_seconds": 0.1}}
    projects["other"] = {"working_dir": shared.work, "isolation": "shared", "fetch_seconds": 0.1}
    await bot.start(agent=WORKTREES, projects=projects)
    first = await discord.converse()
    theirs = team.push()
    await status_shows(discord, first, "1 commit behind main")
    await discord.converse()
    assert git(kiro.last_folder(), "rev-parse", "HEAD") == theirs
    assert git(shared.work, "for-each-ref") == before


@pytest.mark.parametrize("on_a_host", [False, True])
async def test_the_commit_and_after_ship_get_the_facts_as_text(
    bot, discord, start_host, tmp_path, on_a_host
):
    notes = f'env > {tmp_path}/given; cp "$KIROCORD_BODY_FILE" {tmp_path}/body'
    projects = {"default": {"check": f"echo ran >> {tmp_path}/runs", "after_ship": notes}}
    if on_a_host:
        host = await start_host(agent=WORKTREES, projects=projects)
        team = Team(host.work, tmp_path)
        await bot.start(agent=pointing_at(host))
    else:
        team = Team(bot.work, tmp_path)
        await bot.start(agent=WORKTREES, projects=projects)
    thread = await discord.converse(f"{TASK} for @octocat")
    await discord.ask(thread, "!model opus", "model updated", by=OWNER)
    await discord.ask(thread, EDIT, "check passed", by=OWNER)
    title = f"--amend $(touch {tmp_path}/ran)"
    await discord.ask(thread, f"!ship {title}", "shipped.*check passed")
    (branch,) = team.branches()
    message = git(team.origin, "log", "-1", "--format=%B", branch)
    assert message == f"{title}\n\nAsked for by user22, user21.\nWritten with {OPUS}."
    given, body = ((tmp_path / each).read_text() for each in ("given", "body"))
    assert f"KIROCORD_TITLE={title}\n" in given and "KIROCORD_BASE=main\n" in given
    assert TOKEN not in given and not (tmp_path / "ran").exists()
    assert re.search(
        rf"https://\S+/{thread}\n\n```text\n{TASK} for @octocat.*passed", body, re.DOTALL
    )
    assert (tmp_path / "runs").read_text() == "ran\n"
    await discord.ask(thread, "!ship", "nothing to ship")


async def test_merge_asks_again_and_a_yes_holds_until_the_next_turn(bot, discord, kiro, team):
    await start(bot, ship="merge")
    thread = await edited(discord)
    await discord.click(thread, "Ship")
    stale = await discord.button(thread, "Ship to main")
    await discord.ask(thread, "[[sh echo 'total = 3' > cart.py]]", "1 file changed")
    pressed = await discord.use(*stale)
    await discord.see(thread, "straight on main", after=pressed.payload["id"])
    assert team.cart() == "total = 1"
    await discord.click(thread, "Ship to main")
    await discord.see(thread, "shipped to main")
    assert team.cart() == "total = 3"
    await discord.ask(thread, "!undo", "undone")
    await discord.ask(thread, "!ship", "shipped to main")
    assert team.cart() == "total = 2"
    await discord.model_of(thread)
    assert "A person shipped" in kiro.prompts()[-1]


async def test_resolve_and_fix_hand_a_refusal_to_the_agent(bot, discord, kiro, team):
    await start(bot, check="! grep 11 cart.py", fetch_seconds=0)
    thread = await edited(discord)
    team.push("cart.py", "total = 9\n")
    await discord.ask(thread, "!ship", r"cannot ship.*cart\.py")
    await discord.click(thread, "Resolve")
    await discord.see(thread, "answer 3 from.*0.42")
    assert "these files conflict:\n```\ncart.py" in kiro.prompts()[-1]
    await discord.ask(thread, "[[sh echo 'total = 11' > cart.py]]", "check failed")
    await discord.ask(thread, "!ship", "cannot ship: the check failed.*total = 11")
    await discord.click(thread, "Fix")
    await kiro.prompted(5)
    assert "total = 11" in kiro.prompts()[-1] and not team.branches()


async def test_messages_wait_for_a_ship_and_cancel_stops_it(bot, discord, kiro, team, tmp_path):
    await start(bot, check=f"test ! -e theirs.txt || {{ touch {tmp_path}/begun; sleep 60; }}")
    thread = await edited(discord)
    team.push()
    await discord.say(thread, "!ship")
    await until((tmp_path / "begun").exists)
    await discord.say(thread, "[[echo next]]")
    await discord.ask(thread, "!status", "busy, waiting for its ship.*1 queued")
    await discord.ask(thread, "!cancel", "cannot ship: it was cancelled.*next")
    assert not team.branches()


@pytest.mark.parametrize(
    ("keys", "remedy"), [({}, "isolation"), (WORKTREES | {"ship": "off"}, "is off")]
)
async def test_a_shared_folder_or_off_has_no_button_and_names_the_remedy(
    bot, discord, team, keys, remedy
):
    await bot.start(projects={"default": keys})
    thread = await edited(discord)
    await discord.ask(thread, "!ship", f"cannot ship.*{remedy}")
    assert "Ship" not in discord.buttons_in(thread) and not team.branches()


async def test_a_turn_that_committed_has_no_button_that_would_refuse(bot, discord, team):
    await start(bot)
    commit = "git -c user.name=a -c user.email=a@example.invalid commit -qam Two"
    thread = await discord.converse(f"[[sh echo 2 > cart.py; {commit}]]")
    await discord.button(thread, "Ship")
    assert discord.buttons_in(thread) == ["Diff", "Ship"]


@pytest.mark.parametrize(
    ("hook", "told"), [("pre-receive", "cannot ship"), ("post-receive", "shipped.*has not run")]
)
async def test_after_a_kill_the_thread_is_told_which(command, discord, tmp_path, hook, told):
    team = Team(command.work, tmp_path)
    team.hook(hook, f"rm hooks/{hook}; touch {tmp_path}/begun; sleep 60")
    await start(command, after_ship="echo https://forge.invalid/first/$KIROCORD_FIRST")
    thread = await edited(discord)
    await discord.say(thread, "!ship")
    await until((tmp_path / "begun").exists)
    await command.stop(signal.SIGKILL)
    await command.start()
    await discord.see(thread, told)
    assert bool(team.branches()) == (hook == "post-receive")
    await discord.ask(thread, "!ship", "shipped.*first/1")
    assert "shipping" not in discord.text_in(thread)


async def test_a_result_that_is_delivered_after_a_kill_leaves_no_ship_under_way(
    command, discord, tmp_path
):
    team = Team(command.work, tmp_path)
    team.hook("post-receive", f"until test -e {tmp_path}/go; do sleep 0.02; done")
    await start(command)
    thread = await edited(discord)
    await discord.ask(thread, "!ship", "shipping")
    discord.is_down = True
    (tmp_path / "go").touch()
    await until(lambda: "is asked again in 0.5 s" in command.log)
    await command.stop(signal.SIGKILL)
    discord.is_down = False
    await command.start()
    await discord.see(thread, "shipped")
    assert "shipping" not in discord.text_in(thread)


async def test_a_ship_during_the_start_is_not_taken_for_the_last_runs(
    bot, discord, team, monkeypatch
):
    await start(bot)
    thread = await edited(discord)
    waiting, writing = [], []
    until_open, write = Registry.until_open, ShipRequests.write

    async def noting(registry, transport):
        waiting.append(transport)
        await until_open(registry, transport)

    async def ship_before_the_recovery(*_):
        await discord.say(thread, "!ship")
        await until(lambda: waiting or writing)

    async def write_slowly(*arguments):
        writing.append(arguments)
        await until(lambda: waiting)
        return await write(*arguments)

    await bot.stop()
    monkeypatch.setattr(Registry, "until_open", noting)
    monkeypatch.setattr(ShipRequests, "write", write_slowly)
    monkeypatch.setattr(Registry, "recover_checkpoints", ship_before_the_recovery)
    await start(bot)
    assert "cannot" not in await discord.see(thread, "shipped|cannot ship")
