"""Pointing at a message, and giving a slash command a file."""

from standins.discord.payloads import GENERAL, OWNER, STRANGER


async def test_it_opens_a_thread_on_the_message_and_goes_on_there(bot, discord, kiro):
    await bot.start()
    trace = discord.attach("trace.txt", b"the trace")
    alert = await discord.say(GENERAL, "Disk full", by=STRANGER, attachments=[trace])
    for number in (1, 2):
        await discord.fill_in(await discord.long_press(alert), "!find the cause")
        await discord.see(alert["id"], f"answer {number} from")
    assert all(each in kiro.prompts()[0] for each in ("Disk full", "the trace", "!find the cause"))


async def test_in_a_thread_it_goes_on_there_after_a_restart_too(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    remark = await discord.say(thread, "the totals look off", by=STRANGER)
    form = await discord.long_press(remark)
    await bot.restart()
    await discord.fill_in(form, "why?")
    await discord.see(thread, "answer 2 from")
    assert "the totals look off" in kiro.prompts()[1]


async def test_the_press_and_the_form_both_pass_the_gate(bot, discord, kiro):
    await bot.start()
    remark = await discord.say(GENERAL, "a remark")
    pressed = await discord.long_press(remark, by=STRANGER)
    filled = await discord.fill_in(await discord.long_press(remark, by=OWNER), "do", by=STRANGER)
    for refused in (pressed, filled):
        assert "not allowed" in refused.callback.result()["data"]["content"]
    assert not kiro.prompts()


async def test_a_slash_commands_file_reaches_the_agent(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    file = discord.attach("trace.txt", b"the trace")
    await discord.slash(
        thread, "once", "trace.txt.*answer 2", model="opus", prompt="see", file=file
    )
    assert "the trace" in kiro.prompts()[1]
