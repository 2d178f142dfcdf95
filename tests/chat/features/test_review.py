import re

from standins import frames
from standins.discord.payloads import TRUSTED, TRUSTED_ROLE
from standins.kiro import HAIKU, OPUS, SONNET
from standins.repository import files_in, git
from standins.waiting import until

EDIT = "[[sh echo 'total = 27' > cart.py]]"


def reading(path):
    return frames.permission(path, "Read", kind="read", locations=[{"path": path}])


def running(command):
    return frames.permission(command, "Run", kind="execute", rawInput={"command": command})


async def test_a_review_runs_apart_changes_nothing_and_is_quoted_once(folder_and_agent, discord):
    work, kiro = folder_and_agent
    thread = await discord.converse("raise the total")
    await discord.ask(thread, "!review", "nothing to review")
    await discord.ask(thread, EDIT, "1 file changed")
    before, branches = files_in(work), git(work, "branch")
    kiro.set(orders={OPUS: "[[sh cat cart.py; echo theirs > cart.py]] [[echo Rounding is off.]]"})
    shown = await discord.ask(thread, "!review opus", f"total = 27.*answer 1 from {OPUS}.*credits")
    copy, asked = kiro.last_folder(), kiro.prompts()[-1]
    assert "> raise the total" in asked and "+total = 27" in asked and "auto" not in asked
    await until(lambda: not copy.exists())
    assert (files_in(work), git(work, "branch")) == (before, branches)
    assert "changed" not in shown
    for number in (3, 4):
        await discord.ask(thread, "go on", f"answer {number} from auto done.*-# ")
    assert [each.count("Rounding is off") for each in kiro.prompts()[-2:]] == [1, 0]
    await discord.ask(thread, "!usage", rf"{OPUS} +0\.42")
    assert OPUS not in await discord.ask(thread, "!scores", "Verdict")


async def test_only_reads_inside_the_copy_are_allowed_whatever_the_agent_may_do(
    bot, discord, kiro, repository
):
    kiro.set(engine="v3")
    await bot.start(agent={"permissions": "allow", "mode": "yolo"})
    thread = await discord.converse(f"{EDIT} [[sh ln -s /etc out]]")
    allowed = [reading("$CWD/cart.py"), running("/bin/bash -lc 'cat cart.py notes.txt'")]
    refused = [reading(f"{repository}/cart.py"), reading("out/hosts"), running("rm cart.py")]
    refused += [running("cat cart.py > copy"), running("cat $HOME"), frames.permission("t", "Tool")]
    kiro.set(orders={OPUS: kiro.play(*allowed, *refused)})
    assert "approval" not in await discord.ask(thread, "!review opus", f"from {OPUS} done")
    assert kiro.chosen() == ["Yes"] * len(allowed) + ["No"] * len(refused)
    assert (
        kiro.last_prompt()["chosen"].items() >= {"mode": "kiro_default", "autopilot": "off"}.items()
    )


async def test_a_review_obeys_restrict_and_cancel_and_falls_back(bot, discord, kiro, repository):
    await bot.start(models={"restrict": {"opus": [TRUSTED_ROLE]}, "fallback": ["haiku"]})
    thread = await discord.converse(EDIT)
    await discord.ask(thread, "!review opus", "not allowed")
    kiro.set(orders={SONNET: "[[echo begun]] [[hold]]", HAIKU: "[[sh cat cart.py]]"})
    await discord.ask(thread, "!review sonnet", "begun")
    await discord.ask(thread, "!cancel", "cancelled")
    await discord.ask(thread, "next", "answer 2.*-# ")
    assert not re.search("review|interrupted", kiro.prompts()[-1])
    kiro.set(overloaded=[OPUS])
    await discord.ask(thread, "!review opus", "falling back.*total = 27.*credits", by=TRUSTED)
    await discord.ask(thread, "!retry", "retrying.*answer 3")


async def test_the_review_of_a_comparison_is_blind(bot, discord, kiro, repository):
    await bot.start(
        models={"default": "sonnet"}, projects={"default": {"check": "grep opus cart.py"}}
    )
    thread = await discord.converse()
    await discord.ask(
        thread, "!compare opus,haiku sell fruit [[sh echo $MODEL > cart.py]]", "ready"
    )
    await discord.click(thread, "Review")
    shown = await discord.see(thread, f"answer 1 from {SONNET} done.*A is \\S+ · B is")
    asked = kiro.prompts()[-1]
    assert "sell fruit" in asked and not re.search(r"opus|haiku|0\.42", asked)
    (passed,) = re.findall(r"Candidate (.)\. The project's check passed", asked)
    assert f"{passed} is {OPUS}" in shown
    await discord.ask(thread, "!keep haiku", "kept")
