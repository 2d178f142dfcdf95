import os
import sys

import pytest

from kirocord.workspace import checks, programs
from standins import frames
from standins.discord.payloads import GENERAL, MEMBER, OWNER, TOKEN, TRUSTED_ROLE
from standins.kiro import HAIKU, OPUS, SONNET, is_running
from standins.remote import pointing_at
from standins.repository import git, make_repository
from standins.waiting import until

CHECK = 'echo "cart says $(cat cart.py)"; ! grep -q bug cart.py'
CHECKED = "check (passed|failed)"
WORKTREES = {"isolation": "worktree"}


def checking(command=CHECK, **keys):
    return {"default": {"check": command, **keys}}


def writes(words):
    return f"[[sh echo {words} > cart.py]]"


class SlowCheck:
    """It litters, starts a daemon and waits, as long as the cart says "slow"."""

    def __init__(self, folder):
        self._pids = folder / "pids"
        wait = f"echo x | tee litter > notes.txt; setsid sleep 60 & echo $! >> {self._pids}; wait"
        self.projects = checking(f"if grep -q slow cart.py; then {wait}; fi; {CHECK}")

    async def started(self, count=1):
        await until(lambda: self._pids.exists() and len(self._pids.read_text().split()) >= count)
        return int(self._pids.read_text().split()[-1])


@pytest.fixture
def slow(tmp_path):
    return SlowCheck(tmp_path)


@pytest.mark.parametrize("on_a_host", [False, True])
async def test_a_changing_turn_is_checked_and_a_failure_is_quoted_once(
    bot, discord, kiro, start_host, on_a_host
):
    projects = checking(f"seq 3000; {CHECK}")
    if on_a_host:
        host = await start_host(projects=projects)
        kiro = host.kiro
        make_repository(host.work)
        await bot.start(agent=pointing_at(host))
    else:
        make_repository(bot.work)
        await bot.start(projects=projects)
    thread = await discord.converse(writes("fine"))
    await discord.see(thread, r"check passed · \d+ s · cart says fine")
    await discord.ask(thread, writes("bug"), r"check failed.*3000\ncart says bug.*\n1\n2\n3\n")
    for number in (3, 4):
        await discord.ask(thread, "why?", f"answer {number}.*-# ")
    assert ["cart says bug" in each for each in kiro.prompts()] == [False, False, True, False]
    await discord.ask(thread, writes("bug two"), "check failed.*failed before")
    assert discord.text_in(thread).count("**check ") == 3


@pytest.mark.parametrize(
    ("text", "reply"),
    [("!cancel", "cancelled"), ("!undo", "undone"), ("[[sh ls]]", r"notes\.txt\s+answer")],
)
async def test_a_stopped_check_is_dead_and_its_files_are_back(
    bot, discord, kiro, repository, slow, text, reply
):
    await bot.start(agent=WORKTREES, projects=slow.projects)
    thread = await discord.converse(writes("slow"))
    daemon = await slow.started()
    await discord.ask(thread, "!status", "idle.*1 file changed")
    assert "litter" not in await discord.ask(thread, "!diff all", "cart.py")
    assert is_running(daemon)
    assert "litter" not in await discord.ask(thread, text, reply)
    assert not is_running(daemon)
    if text.startswith("!"):
        assert git(kiro.last_folder(), "status", "--short") in ("", "M cart.py")
    else:
        await slow.started(2)
    assert "**check " not in discord.text_in(thread)


async def test_a_kill_leaves_no_check_and_nothing_that_it_wrote(command, discord, kiro, slow):
    make_repository(command.work)
    await command.start(agent=WORKTREES, projects=slow.projects)
    thread = await discord.converse(writes("slow"))
    daemon = await slow.started()
    await command.stop(9)
    await command.start()
    assert not is_running(daemon)
    assert git(kiro.last_folder(), "status", "--short") == "M cart.py"
    assert "checks passed" not in await discord.ask(thread, "!scores", "Verdict")


async def test_a_shutdown_and_the_time_limit_end_a_check(bot, discord, repository, slow):
    await bot.start(projects=slow.projects)
    thread = await discord.converse(writes("slow"))
    daemon = await slow.started()
    slow.projects["default"]["check_minutes"] = 0.005
    await bot.restart(projects=slow.projects)
    assert not is_running(daemon)
    assert (repository / "litter").exists(), "in a shared folder, a person may have written it"
    await discord.ask(thread, writes("slow again"), "check failed · timed out")
    await discord.ask(thread, "!scores", "checks passed: 0 of 1")


async def test_another_threads_turn_in_a_shared_folder_stops_it(bot, discord, repository, slow):
    await bot.start(projects=slow.projects)
    await discord.converse(writes("slow"))
    daemon = await slow.started()
    second = await discord.converse(writes("fine"))
    await discord.see(second, "1 file changed.*check passed")
    assert not is_running(daemon)


async def test_a_check_that_a_queued_message_overtook_runs_after_that(
    bot, discord, kiro, repository
):
    await bot.start(projects=checking())
    thread = await discord.mention(f"{writes('fine')} [[hold]]")
    await kiro.prompted()
    await discord.say(thread, "and explain it")
    await discord.ask(thread, "!status", "1 queued")
    kiro.release()
    await discord.see(thread, "answer 2.*check passed")
    await discord.ask(thread, "!scores", "checks passed: 1 of 1")


async def test_checks_wait_for_a_core_and_run_last(bot, discord, repository, slow, monkeypatch):
    monkeypatch.setattr(checks, "_core_count", lambda: 1)
    await bot.start(agent=WORKTREES, projects=slow.projects)
    first = await discord.converse(writes("slow"))
    assert os.getpriority(os.PRIO_PROCESS, await slow.started()) == 19
    second = await discord.converse(writes("fine"))
    await discord.ask(second, "!status", "idle")
    assert "check passed" not in discord.text_in(second)
    await discord.ask(first, "!cancel", "cancelled")
    await discord.see(second, "check passed")


async def test_endless_output_keeps_only_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "_MAX_FILE_BYTES", 1000)
    monkeypatch.setattr(programs, "_TRIMMING_SECONDS", 0.01)
    runner = programs.ProgramRunner(tmp_path, os.environ)
    flood = "seq 9000; until test $(wc -c < /dev/stderr) -lt 1000; do sleep 0.01; done; echo end"
    ended = await runner.shell(flood, 20)
    assert ended.printed.endswith("9000\nend")


@pytest.mark.skipif(sys.platform != "linux", reason="the sandbox is for Linux")
async def test_a_check_is_confined_and_gets_no_secret(bot, discord, kiro, repository):
    bot.use_defaults()
    attempts = f"cat {bot.file}; touch {repository}/escaped; env | grep -i 'key\\|token'; false"
    await bot.start(agent={"env": {"ACME_API_KEY": "the-agents"}}, projects=checking(attempts))
    shown = await discord.see(await discord.converse(writes("fine")), "check failed")
    assert shown.count("Permission denied") == 2
    assert not [each for each in (TOKEN, "[secret]", "ACME") if each in shown]


async def test_with_no_check_the_command_says_how_to_set_one(bot, discord):
    await bot.start()
    await discord.ask(await discord.converse(), "!check", r"no check.*\[projects\.default\]")


async def test_fix_passes_the_output_on_until_the_check_has_run_again(
    bot, discord, kiro, repository
):
    await bot.start(projects=checking())
    thread = await discord.converse(writes("bug"))
    fix = await discord.button(thread, "Fix")
    await discord.ask(thread, "later", "answer 2.*-# ")
    await discord.use(*fix)
    await discord.see(thread, "answer 3.*-# ")
    assert "cart says bug" in kiro.prompts()[-1]
    await discord.ask(thread, writes("fine"), "check passed")
    assert "cannot fix" in (await discord.use(*fix)).original["content"]


async def test_a_new_failure_escalates_once(bot, discord, kiro, repository):
    kiro.set(orders={OPUS: writes("bug again")})
    await bot.start(projects=checking(), models={"default": "haiku", "on_failed_check": "opus"})
    thread = await discord.converse(writes("bug"))
    await discord.see(thread, f"escalating to {OPUS}.*failed before")
    assert "cart says bug" in kiro.prompts()[1]
    assert await discord.model_of(thread) == HAIKU
    assert [each["model"] for each in kiro.journal("session/prompt")] == [HAIKU, OPUS, HAIKU]


@pytest.mark.parametrize(
    "sections",
    [
        {"models": {"default": "opus"}},
        {"models": {"restrict": {"opus": [TRUSTED_ROLE]}}},
        {"budget": {"user_daily_credits": 0.4}},
        {"budget": {"daily_credits": 0.5, "step_down": "haiku"}},
    ],
    ids=["its own failure", "restricted", "past the budget", "stepping down"],
)
async def test_what_keeps_a_failure_from_escalating(bot, discord, kiro, repository, sections):
    bot.configure(projects=checking(), models={"on_failed_check": "opus"})
    await bot.start(**sections)
    thread = await discord.converse(writes("bug"))
    await discord.see(thread, "check failed")
    await discord.ask(thread, "!check", "check failed")
    assert "escalating" not in discord.text_in(thread)
    assert len(kiro.prompts()) == 1


async def test_a_summary_leads_with_results_and_pings_once(bot, discord, kiro, repository):
    steps = kiro.play(
        frames.say("I will look."), frames.tool("t", "Read"), frames.say("It is done. ")
    )
    kiro.set(orders={OPUS: steps + writes("apples"), HAIKU: writes("bug"), SONNET: "nothing"})
    await bot.start(projects=checking(), models={"on_failed_check": "opus"})
    await discord.until_offered(GENERAL, "opus")
    thread = (await discord.say(GENERAL, "!compare opus,haiku,sonnet go"))["id"]
    rows = f"✅ passed · {OPUS}.*> It is done.*❌ failed · {HAIKU}.*finished · {SONNET}"
    shown = await discord.see(thread, f"{rows}.*ready: 1 of 3 passed the check")
    assert "I will look" not in shown
    both = rf"{OPUS} · 1 file.*{SONNET} · no changes.*\+apples.*\+bug"
    await discord.ask(thread, "!diff", both)
    await bot.restart()
    clicked = await discord.click(thread, "Diff")
    await discord.see(thread, both, after=clicked.payload["id"])
    await discord.ask(thread, "!scores", f"{OPUS} against {HAIKU}: 1 to 0")
    await discord.ask(thread, "go on", "from auto done.*-# ")
    await discord.ask(thread, "!diff", "no changes.$")
    assert discord.text_in(thread).count(f"<@{MEMBER}>") == 1
    assert len(kiro.prompts()) == 4


async def test_a_comparison_needs_room_in_the_budget(bot, discord, kiro, repository):
    await bot.start(models={"default": "opus"}, budget={"daily_credits": 2.4})
    thread = await discord.converse()
    for _ in range(4):
        await discord.ask(thread, "go", "done.*-# ")
    await discord.ask(thread, "!compare opus,haiku go", "cannot compare.*0.42 credits.*0.30 left")
    await bot.restart(budget={"daily_credits": 2.6, "step_down": "haiku"})
    await discord.ask(thread, "!compare opus,haiku go", "cannot compare.*step down")
    await bot.restart(budget={"daily_credits": 2})
    await discord.ask(thread, "!compare opus,haiku go", "budget reached", by=OWNER)
    assert len(kiro.prompts()) == 5
