import io
import re

from rich.console import Console

from kirocord.chat.ports import File, Reply
from kirocord.masking import Secrets
from kirocord.transports.console.screen import Screen
from standins.kiro import OPUS, SONNET
from standins.repository import git, make_repository
from standins.terminal import CTRL_C, CTRL_D, ENTER, LEFT, TAB, UP, Terminal, pasted

MARKDOWN = """\
Some **bold** words,
Vec<T> &#27;[2J and [a link](https://example.com/x).

```python
first = 1

second = 2
```

1. one

2. two
"""


async def test_each_piped_line_waits_for_the_reply_before(command, kiro):
    make_repository(command.work)
    command.env["PYTHONPROFILEIMPORTTIME"] = "1"
    typed = (
        kiro.script("\x1b[2J**one** ") + "\n!model opus\n[[permission]]\n!allow\n[[permission]]\n"
    )
    agent = {"isolation": "worktree"}
    done = await command.complete("console", typed=typed, discord=None, agent=agent)
    wanted = [
        "**one** answer 1 from auto",
        "model updated",
        "rm -r build",
        f"allow_once answer 2 from {OPUS}",
        "nobody decided",
    ]
    assert re.search(".*".join(map(re.escape, wanted)), done.stdout, re.DOTALL), done.stdout
    assert done.returncode == 0
    assert all(line.startswith("import time") for line in done.stderr.splitlines())
    assert "prompt_toolkit" not in done.stderr
    assert "\x1b" not in done.stdout
    assert not command.state.exists()
    assert not kiro.running()
    assert kiro.last_folder() != command.work
    assert len(git(command.work, "worktree", "list").splitlines()) == 1


async def test_a_terminal_edits_completes_draws_and_takes_commands_in_a_turn(command, kiro):
    command.configure(discord=None)
    with Terminal(command, "console") as terminal:
        await terminal.see("›$")
        terminal.type(f"!rota{TAB}")
        await terminal.see("› !rotate$")
        terminal.type(f"{CTRL_C}!model sonn{TAB}")
        await terminal.see(f"› !model {SONNET}")
        terminal.type(ENTER)
        await terminal.see(f"model updated to {SONNET}")

        terminal.type(pasted("first line\nsecond lne") + LEFT * 2 + "i" + ENTER)
        await terminal.see(f"answer 1 from {SONNET} done.*context\n›$")
        terminal.type(UP + ENTER)
        await terminal.see("answer 2 from.*context\n›$")
        assert [each.endswith("first line\nsecond line") for each in kiro.prompts()] == [True] * 2

        terminal.type(kiro.script(f"{MARKDOWN}\nso\nfar") + " [[hold]]" + ENTER)
        await terminal.see("Some bold words,\nVec<T> .*a link.*example.com/x.*so\nfar\nworking")
        await terminal.see(r"first = 1\n\n +second = 2\n.* 1 one\n 2 two")
        assert "```" not in terminal.text and "model updated" in terminal.text
        terminal.type("!status" + ENTER)
        await terminal.see("› !status.*busy")
        terminal.type(CTRL_C)
        await terminal.see("cancelled.*\n›$")
        assert terminal.text.count("so\nfar") == 1

        for key, chosen in {"y": "allow_once", "N": "reject_once"}.items():
            terminal.type("[[permission]]" + ENTER)
            await terminal.see(r"rm -r build.*allow\? y/n ›$")
            terminal.type(key + ENTER)
            await terminal.see(f"{chosen} answer.*context\n›$")
        terminal.type("y" + ENTER)
        await kiro.prompted(6)
        terminal.type(CTRL_D)
        assert await terminal.exit_status() == 0
    assert not kiro.running()


async def test_side_conversations_are_printed_whole_and_the_summary_last():
    screen = Screen(Console(file=(printed := io.StringIO())), "!", Secrets("a-long-secret"))
    main, side = screen.place, await screen.open_thread(screen.place, "opus: a task")
    await screen.say(main, Reply("running", key="summary", is_interim=True))
    screen.stream(side, "turn", lambda: Reply(answer="half"), None)
    for key in ("first", "second"):
        await screen.say(side, Reply("may I?", key=key, is_request=True))
    await screen.say(side, Reply("yes", key="first", is_update=True))
    assert screen.is_asking.is_set()
    await screen.say(side, Reply(answer="whole", small_print=("opus",), key="turn"))
    files = (File("a.md", b"```\na-long-secret\x1b\n```"), File("b.png", b"\0"))
    await screen.say(main, Reply("done", files=files, key="summary", is_update=True))
    assert printed.getvalue().split("\n") == [
        *("", "── opus: a task", "may I?", "may I?", "yes", "whole", "opus", "", "──", "done"),
        *("```", "[secret]", "```", "(b.png has 1 bytes, and can't be shown here as text)", ""),
    ]
