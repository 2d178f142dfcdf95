import pytest

from kirocord.chat import actions
from kirocord_acp.tools import Tools
from standins import frames
from standins.discord.payloads import MEMBER, OWNER
from standins.remote import pointing_at
from standins.waiting import until

ALL_EDITS = "Allow edits this turn"
OPTIONS = {"Always": "allow_always", "Yes": "allow_once", "No": "reject_once"}


def fields_of(path, new="new", **more):
    diff = {"type": "diff", "path": path, "oldText": "old", "newText": new}
    return {"kind": "edit", "content": [diff]} | more


def edit(path, *, wait=True, **more):
    return frames.permission(f"edit {path}", "Write", OPTIONS, wait=wait, **fields_of(path, **more))


def run(words):
    return frames.permission(words, "Run", OPTIONS, kind="execute", rawInput={"command": words})


@pytest.mark.parametrize(
    ("fields", "written"),
    [
        (fields_of("/w/a/../b"), ("/w/a/../b",)),
        (fields_of("a", rawInput={"command": "create", "newPath": "/etc/b"}), ("/etc/b", "a")),
        (fields_of("file:///w/a%20b"), ("/w/a b",)),
        (fields_of("a", new=""), ()),
        (fields_of("~/.bashrc"), ()),
        (fields_of("a", kind="delete"), ()),
        (fields_of("a", kind="execute"), ()),
        (fields_of("a", rawInput={"command": "sh -c x"}), ()),
        (fields_of("a", rawInput={"changes": {"b": {"type": "delete"}}}), ()),
        (fields_of("a", rawInput={"changes": {"a": {"move_path": "b"}}}), ()),
        (fields_of("a", rawInput={"patchText": "*** Begin Patch\n*** Delete File: b"}), ()),
        ({"kind": "edit"}, ()),
    ],
)
def test_a_tool_that_only_writes_has_all_its_paths_as_it_named_them(fields, written):
    assert Tools("/w").merge({"toolCallId": "t"} | fields).written_paths == written


def test_arguments_that_repeat_the_diff_and_a_tools_own_fence_are_left_out():
    again = {"file_path": "/w/a", "edits": [{"old_string": "old", "new_string": "new"}]}
    given = again | {"replace_all": False, "mode": "777"}
    assert Tools("/w").merge(fields_of("/w/a", rawInput=given)).arguments == '{\n "mode": "777"\n}'
    for text, shown in (("```sh\nfailed\n```", "failed"), ("```\na\n```\nb\n```\nc\n```",) * 2):
        assert Tools("/w").merge({"content": frames.output(text)}).text == shown


@pytest.mark.parametrize("on_a_host", [False, True])
async def test_one_tap_covers_the_turns_edits_inside_the_folder(
    bot, discord, kiro, start_host, tmp_path, on_a_host
):
    work = bot.work
    if on_a_host:
        host = await start_host()
        kiro, work = host.kiro, host.work
        bot.configure(agent=pointing_at(host))
    (work / "out").symlink_to(tmp_path)
    await bot.start()
    covered = edit("$CWD/a", wait=False), edit("$CWD/b"), edit("$CWD/new/c")
    others = edit("$CWD/out/d"), edit("$CWD/out/../e"), edit(".git/config"), run("make")
    thread = await discord.mention(kiro.play(*covered, *others))
    await until(lambda: discord.buttons_in(thread).count(ALL_EDITS) == 2)
    await discord.click(thread, ALL_EDITS)
    await until(lambda: ALL_EDITS not in discord.buttons_in(thread))
    for settled in range(3, 7):
        await until(
            lambda n=settled: (
                len(kiro.replies()) == n and discord.text_in(thread).count("🚫") == n - 3
            )
        )
        message, refuse = await discord.button(thread, "No")
        assert ALL_EDITS not in str(message)
        await discord.use(message, refuse)
    await discord.see(thread, "0.42")
    assert kiro.chosen() == ["Yes"] * 3 + ["No"] * 4
    assert discord.text_in(thread).count("allowed") == 1
    await discord.ask(thread, kiro.play(edit("$CWD/later")), "approval needed")


async def test_a_command_that_waits_is_not_covered_whatever_is_tapped(bot, discord, kiro):
    await bot.start()
    thread = await discord.mention(kiro.play(edit("$CWD/a", wait=False), run("make")))
    await until(lambda: discord.buttons_in(thread).count("No") == 2)
    (message,) = (each for each in discord.posts_in(thread) if "make" in each["content"])
    key = message["components"][0]["components"][0]["custom_id"].split(":")[1]
    await discord.use(message, {"type": 2, "custom_id": actions.ALLOW_EDITS.on(key)})
    await discord.click(thread, ALL_EDITS)
    await until(lambda: discord.buttons_in(thread).count("No") == 1)
    await discord.click(thread, "No")
    await discord.see(thread, "0.42")
    assert kiro.chosen() == ["Yes", "No"]


@pytest.mark.parametrize(
    ("first", "options"),
    [
        ({"kind": "edit"}, {"acceptEdits": "allow_once", "No": "reject_once"}),
        ({"kind": "execute", "rawInput": {"command": "make"}}, OPTIONS),
    ],
)
async def test_an_edit_that_does_more_has_no_such_button(bot, discord, kiro, first, options):
    await bot.start()
    request = frames.permission("e", "Write", options, **fields_of("$CWD/a", rawInput="a"))
    thread = await discord.mention(kiro.play(frames.tool("e", "Write", **first), request))
    await discord.button(thread, "No")
    assert ALL_EDITS not in discord.buttons_in(thread)


async def test_in_a_comparison_one_tap_covers_every_fork_and_no_other_thread(
    bot, discord, kiro, repository
):
    await bot.start()
    other = await discord.mention(kiro.play(edit("$CWD/a")))
    await discord.button(other, ALL_EDITS)
    bot_threads = set(discord.channels)
    thread = await discord.mention(
        f"!compare opus,haiku {kiro.play(edit('$CWD/a'), edit('$CWD/b'))}"
    )
    await until(lambda: len(set(discord.channels) - bot_threads) == 3)
    await discord.click(max(set(discord.channels) - bot_threads - {thread}), ALL_EDITS)
    await discord.see(thread, "comparison is ready")
    assert kiro.chosen() == ["Yes"] * 4 and ALL_EDITS in discord.buttons_in(other)


async def test_allowed_requests_fold_into_one_line(bot, discord, kiro):
    await bot.start()
    thread = await discord.mention(kiro.play(*(run(f"make {number}") for number in range(5))))
    for number in range(5):
        await discord.see(thread, f"approval needed[^🔓]*make {number}")
        label, by = ("Yes", MEMBER) if number else ("Always", OWNER)
        await discord.click(thread, label, by=by)
    await discord.see(thread, "0.42")
    line, _answer = discord.posts_in(thread)
    people = "user21, user22"
    assert line["content"] == f"🔓 allowed by {people}: `make 2`, `make 3`, `make 4`, and 2 more"


async def test_with_no_buttons_a_command_allows_the_edits(command, kiro):
    typed = f"{kiro.play(edit('$CWD/a'), edit('$CWD/b'))}\n!allow edits\n"
    done = await command.complete("console", typed=typed)
    assert "!allow edits" in done.stdout and kiro.chosen() == ["Yes"] * 2
