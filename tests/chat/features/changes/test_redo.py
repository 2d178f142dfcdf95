from standins.discord.payloads import OWNER
from standins.kiro import HAIKU, OPUS
from standins.repository import files_in

SIGN = "[[sh echo $MODEL >> cart.py; touch by-$MODEL]]"
CHANGED = "done.*changed"


async def test_each_redo_takes_back_one_undo(folder_and_agent, bot, discord):
    work, kiro = folder_and_agent
    thread = await discord.converse(SIGN)
    after_one = files_in(work)
    await discord.ask(thread, "!redo", "nothing to redo")
    await discord.ask(thread, f"!once opus {SIGN}", CHANGED)
    after_two = files_in(work)
    for _twice in range(2):
        await discord.ask(thread, "!undo", "undone.*A person's edits.*redo")
    await bot.restart()
    for files in (after_one, after_two):
        await discord.ask(thread, "!redo", r"redone by.*cart\.py")
        assert files_in(work) == files
    await discord.ask(thread, "!redo", "nothing to redo")
    await discord.model_of(thread)
    assert "brought an earlier turn back" in kiro.prompts()[-1]


async def test_the_button_is_a_control_and_overwrites_nothing(bot, discord, repository):
    await bot.start(discord={"owner_only_controls": True})
    thread = await discord.converse(SIGN)
    await discord.ask(thread, "!undo", "undone", by=OWNER)
    redo = await discord.button(thread, "Redo")

    async def press(expecting, **who):
        sent = await discord.use(*redo, **who)
        await discord.see(thread, expecting, after=sent.payload["id"])

    await press("not allowed")
    (repository / "by-auto").write_text("by hand\n")
    await press("cannot redo: by-auto has changed since", by=OWNER)
    assert (repository / "cart.py").read_text() == "total = 1\n"
    (repository / "by-auto").unlink()
    await press("redone", by=OWNER)
    await press("cannot redo.*redone already", by=OWNER)


async def test_after_retries_it_brings_each_earlier_attempt_back(bot, discord, repository):
    def attempt():
        (file,) = repository.glob("by-*")
        model = file.name.removeprefix("by-")
        assert (repository / "cart.py").read_text() == f"total = 1\n{model}\n"
        return model

    await bot.start()
    thread = await discord.converse(SIGN)
    await discord.ask(thread, "!retry opus", rf"Taken back: by-auto \(deleted\), cart.*{CHANGED}")
    await discord.ask(thread, "!retry haiku", CHANGED)
    await discord.ask(thread, "!redo", "redone")
    other = await discord.button(thread, "Use the other attempt")
    assert attempt() == OPUS
    await discord.ask(thread, "!redo", "redone")
    await discord.ask(thread, "!redo", "nothing to redo")
    assert attempt() == "auto"
    sent = await discord.use(*other)
    await discord.see(thread, "redone", after=sent.payload["id"])
    assert attempt() == HAIKU
    await discord.click(thread, "Use the other attempt")
    await discord.see(thread, "redone.*redone", after=sent.payload["id"])
    await discord.ask(thread, "!retry opus", CHANGED)
    assert attempt() == OPUS


async def test_a_retry_that_could_not_run_takes_nothing_back(bot, discord, repository):
    await bot.start(budget={"daily_credits": 0.4})
    thread = await discord.converse(SIGN)
    files = files_in(repository)
    await discord.ask(thread, "!retry nothing", "not supported")
    await discord.ask(thread, "!retry opus", "budget reached")
    assert files_in(repository) == files
