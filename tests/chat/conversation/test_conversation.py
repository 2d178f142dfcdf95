import re

import pytest

from standins.discord.payloads import GENERAL, MEMBER, OWNER, TRUSTED
from standins.discord.people import MENTION
from standins.kiro import OPUS
from standins.waiting import until


async def queue(discord, thread, *texts):
    said = [await discord.say(thread, text) for text in texts]
    await until(lambda: said[-1]["id"] in discord.reactions)
    return said


async def test_messages_during_a_turn_go_into_the_next_in_order(bot, discord, kiro):
    await bot.start()
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    await queue(discord, thread, *(f"note-{number}" for number in range(10)))
    kiro.release()
    await discord.see(thread, "answer 2 from auto done")
    assert re.findall(r"note-(\d)", kiro.prompts()[1]) == list("0123456789")


async def test_the_queue_takes_fifty_and_says_once_that_it_is_full(bot, discord, kiro):
    await bot.start()
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    said = [await discord.say(thread, f"note-{number}") for number in range(55)]
    await discord.ask(thread, "!cancel", "50 queued messages will still run.*answer 1")
    assert len(re.findall(r"note-\d+", kiro.prompts()[1])) == 50
    assert discord.text_in(thread).count("queue is full") == 1
    assert said[50]["id"] not in discord.reactions


async def test_a_queue_that_fills_again_says_so_again(bot, discord, kiro, monkeypatch):
    monkeypatch.setattr("kirocord.chat.conversation.queue.MAX_QUEUED", 1)
    await bot.start()
    thread = await discord.mention("[[hold]]")
    for turn in (1, 2):
        await kiro.prompted(turn)
        await queue(discord, thread, "[[hold]]")
        await discord.ask(thread, "one too many", "queue is full")
        await discord.ask(thread, "!cancel", "cancelled")


async def test_cancel_all_drops_the_queue_and_the_next_prompt_says_so(bot, discord, kiro):
    await bot.start()
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    await queue(discord, thread, "unwanted")
    await discord.slash(thread, "cancel", "cancelled by user22. 1 queued message dr", scope="all")
    await bot.restart()
    await discord.ask(thread, "next", "answer 1 from auto done.*-# ")
    assert "interrupted" in kiro.prompts()[1]
    assert "unwanted" not in kiro.prompts()[1]
    assert "interrupted" not in discord.text_in(thread)
    await discord.ask(thread, "!cancel", "nothing to cancel")


async def test_a_cancel_does_not_reach_the_message_right_behind_it(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    await discord.say(thread, "!cancel")
    await discord.ask(thread, "next", "nothing to cancel.*answer 2 from auto done")


async def test_a_cancel_gets_through_while_the_agent_is_starting(bot, discord, kiro):
    kiro.set(hang_on=["initialize"])
    await bot.start()
    thread = await discord.mention("unwanted")
    await until(lambda: thread in discord.reactions)
    await discord.ask(thread, "!cancel", "cancelled")
    kiro.set(hang_on=[])
    await discord.ask(thread, "wanted", "answer 1 from auto done")
    assert kiro.prompts() == ["[Message from user22]\nwanted"]


@pytest.mark.parametrize("where", ["thread", "channel"])
async def test_a_cancel_during_a_superseding_switch_drops_the_turns_input(
    bot, discord, kiro, where
):
    kiro.set(hang_on=["session/set_model"])
    await bot.start()
    thread = await discord.mention("unwanted [[hold]]")
    await kiro.prompted()
    await discord.say(thread, "!model opus")
    await until(kiro.switches)
    await discord.ask(thread if where == "thread" else GENERAL, "!cancel", "cancelled")
    kiro.set(hang_on=[])
    await discord.model_of(thread)
    assert "unwanted" not in kiro.prompts()[1]


async def test_cancel_in_the_parent_channel_acts_only_if_one_turn_runs(bot, discord, kiro):
    await bot.start()
    await discord.converse()
    await discord.ask(GENERAL, "!cancel", "nothing to cancel")
    first, _ = await discord.mention("[[hold]]"), await discord.mention("[[hold]]")
    await kiro.prompted(3)
    await discord.ask(GENERAL, "!cancel", "ambiguous")
    assert not kiro.journal("session/cancel")
    await discord.ask(first, "!cancel", "cancelled")
    await until(lambda: "Stop" not in discord.buttons_in(first))
    await discord.ask(GENERAL, "!cancel", "cancelled")
    await until(lambda: len(kiro.journal("session/cancel")) == 2)


async def test_the_stop_button_stops_its_own_turn_only(bot, discord, kiro):
    await bot.start()
    thread = await discord.mention("[[hold]]")
    stop = await discord.button(thread, "Stop")
    await discord.use(*stop)
    await discord.see(thread, "cancelled by")
    await until(lambda: "Stop" not in discord.buttons_in(thread))
    assert "stopped" not in discord.text_in(thread), "one Stop gives one message"
    await discord.say(thread, "[[hold]]")
    await kiro.prompted(2)
    await discord.use(*stop)
    await discord.see(thread, "nothing to cancel")
    assert len(kiro.journal("session/cancel")) == 1


async def test_rotate_stops_the_turn_and_the_fresh_session_hears_nothing_of_it(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "[[spend]] [[echo working]] [[hold]]", "working")
    await discord.ask(thread, "!rotate", "fresh session")
    await until(lambda: "Stop" not in discord.buttons_in(thread))
    assert "context" not in await discord.ask(thread, "!status", "idle")
    await discord.ask(thread, "next", "answer 1 from auto done")
    assert kiro.prompts()[2] == "[Message from user22]\nnext"


async def test_a_turn_that_is_being_set_up_does_not_undo_a_rotate(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    await bot.restart()
    await discord.ask(thread, "!model opus", "model updated")
    kiro.set(hang_on=["session/set_model"])
    await discord.say(thread, "unwanted")
    await until(kiro.switches)
    await discord.ask(thread, "!rotate", "fresh session")
    kiro.set(hang_on=[])
    await discord.ask(thread, "next", f"answer 1 from {OPUS} done")


async def test_deleting_a_message_that_the_agent_has_disturbs_nothing(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    said = await discord.say(thread, "[[hold]]")
    await kiro.prompted(2)
    await discord.delete_message(said)
    await discord.ask(thread, "!status", "busy")
    kiro.release()
    await discord.see(thread, "answer 2 from auto done")
    assert not kiro.journal("session/cancel")


async def test_a_deleted_message_leaves_the_queue(bot, discord, kiro):
    await bot.start()
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    regretted, _ = await queue(discord, thread, "regretted", "meant")
    await discord.delete_message(regretted)
    await discord.ask(thread, "!cancel", "1 queued message will still run.*answer 1")
    assert "regretted" not in kiro.prompts()[1]


async def test_a_deleted_message_does_not_run_when_a_slot_comes_free(bot, discord, kiro):
    await bot.start(pool={"max_sessions": 1})
    await discord.mention("[[hold]]")
    await kiro.prompted()
    thread = await discord.mention("regretted")
    await discord.see(thread, "waiting")
    await discord.delete_message(discord.messages[thread])
    await discord.ask(thread, "!help", "!model")
    kiro.release()
    await discord.ask(thread, "meant", "answer 1 from auto done")
    assert "regretted" not in str(kiro.prompts())


async def test_a_deleted_thread_cancels_its_turn_and_frees_its_process(bot, discord, kiro):
    await bot.start(pool={"max_sessions": 1, "spare_sessions": 0})
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    await discord.delete_thread(thread)
    await until(lambda: not kiro.running())
    assert kiro.journal("session/cancel")


async def test_a_full_pool_serves_threads_in_order(bot, discord, kiro):
    await bot.start(pool={"max_sessions": 1})
    await discord.mention("[[hold]]")
    await kiro.prompted()
    threads = []
    for number in range(3):
        threads.append(await discord.mention(f"thread-{number}"))
        await discord.see(threads[-1], "waiting")
    assert len(kiro.running()) == 1
    kiro.release()
    await discord.see(threads[-1], "answer 1")
    assert re.findall(r"thread-(\d)", str(kiro.prompts())) == ["0", "1", "2"]


async def test_a_restart_runs_the_queue_and_reports_the_started_turn_once(bot, discord, kiro):
    await bot.start()
    thread = await discord.mention("started [[hold]]")
    await kiro.prompted()
    await queue(discord, thread, "queued")
    await bot.restart()
    await discord.see(thread, "interrupted.*answer 1 from auto done.*-# ")
    await bot.restart()
    await discord.model_of(thread)
    assert "started" not in kiro.prompts()[1]
    assert "interrupted" in kiro.prompts()[1]
    assert discord.text_in(thread).count("interrupted") == 1
    assert discord.pinged_in(thread) == {MEMBER}


async def test_with_no_days_to_keep_text_leaves_the_disk_when_its_turn_ends(bot, discord, kiro):
    def on_disk():
        return any(b"a-private-remark" in each.read_bytes() for each in bot.state.iterdir())

    await bot.start(state={"keep_days": 0})
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    await queue(discord, thread, "a-private-remark")
    assert on_disk()
    kiro.release()
    await until(lambda: not on_disk())


async def test_remarks_to_other_people_start_no_turn(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    remark = await discord.say(thread, f"<@{MEMBER}> thoughts?", by=TRUSTED)
    await discord.reply_to(remark, "none yet")
    await discord.reply_to(remark, f"{MENTION} what about this, <@{TRUSTED}>?")
    await discord.see(thread, "answer 2 from auto done")
    assert kiro.prompts()[1].splitlines() == [
        "[Message from user22]",
        "[Said earlier by user22, quoted for context]",
        "> none yet",
        "",
        "[In reply to user23, quoted for context]",
        "> @user22 thoughts?",
        "",
        "what about this, @user23?",
    ]


async def test_a_muted_thread_needs_a_mention_across_a_restart(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!mute", "muted")
    await bot.restart()
    await discord.say(thread, "chatter")
    await discord.ask(thread, f"{MENTION} go on", "answer 2 from auto done")
    await discord.ask(thread, "!unmute", "unmuted")
    await discord.ask(thread, "and on", "answer 3 from auto done")
    assert ["\n> chatter" in each for each in kiro.prompts()] == [False, True, False]


async def test_only_an_owner_shuts_the_bot_down(bot, discord):
    await bot.start()
    await discord.ask(GENERAL, "!shutdown", "not allowed")
    assert not bot.task.done()
    await discord.slash(GENERAL, "shutdown", "shutting down", by=OWNER)
    await until(bot.task.done)
