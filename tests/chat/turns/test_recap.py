import sqlite3
from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from kirocord.chat.turns.prompt import MAX_RECAP, recap_of
from kirocord.entities import Message, Person
from kirocord.store.database import FILE_NAME
from kirocord.store.turns import TurnText
from standins.discord.payloads import TOKEN
from standins.waiting import until

texts = st.builds(
    str.__mul__, st.text("a\n\r\u2028[>", max_size=8), st.sampled_from([1, 300, 9000])
)


def on_disk(bot, text):
    return any(text.encode() in each.read_bytes() for each in bot.state.iterdir())


async def lose_session(bot, kiro, **sections):
    await bot.stop()
    (kiro.folder / kiro.last_prompt()["params"]["sessionId"]).unlink()
    await bot.start(**sections)


@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=6))
def test_a_recap_is_bounded_wholly_quoted_and_ends_with_the_latest_answer(turns):
    exchanges = [
        TurnText([Message("1", Person("1", "a\nb"), asked)], f"{answer}end{number}", "m")
        for number, (asked, answer) in enumerate(turns)
    ]
    recap = recap_of(exchanges)
    assert len(recap) <= MAX_RECAP
    assert all(line.startswith("> ") for line in recap.splitlines()[1:])
    assert recap.rstrip("> \n").endswith("end0")


async def test_a_lost_session_gets_the_finished_turns_since_the_last_rotate(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse("before the rotate")
    await discord.ask(thread, "!rotate", "fresh session")
    await discord.ask(thread, "port 8443", "answer 1.*-# ")
    assert kiro.prompts()[1] == "[Message from user22]\nport 8443"
    await discord.ask(thread, "[[echo regretted]] [[hold]]", "regretted")
    await discord.ask(thread, "!cancel", "cancelled")
    await discord.ask(thread, "and TLS", "answer 2.*-# ")
    await lose_session(bot, kiro)
    await discord.ask(thread, "which port?", "fresh session, with a recap.*answer 1")
    recap = kiro.prompts()[-1]
    assert recap.index("> user22: port 8443") < recap.index("> user22: and TLS")
    assert "before the rotate" not in recap
    assert "regretted" not in recap


async def test_text_is_stored_masked_and_goes_with_its_days_but_the_figures_stay(
    bot, discord, kiro
):
    await bot.start()
    thread = await discord.converse(f"a-private-remark [[echo {TOKEN}]]")
    await bot.stop()
    assert on_disk(bot, "a-private-remark")
    assert not on_disk(bot, TOKEN)
    await lose_session(bot, kiro, state={"keep_days": 1e-9})
    await until(lambda: not on_disk(bot, "a-private-remark"))
    await discord.ask(thread, "and?", "fresh session, with no recap")
    with closing(sqlite3.connect(bot.state / FILE_NAME)) as store:
        figures = store.execute("SELECT result, model, credits FROM turns").fetchone()
    assert figures == ("finished", "auto", 0.42)


async def test_a_deleted_threads_text_goes_at_once(bot, discord):
    await bot.start()
    thread = await discord.converse("a-private-remark")
    await discord.delete_thread(thread)
    await until(lambda: not on_disk(bot, "a-private-remark"))
