import pytest

from kirocord.chat.approvals.questions import understand
from kirocord.chat.outcomes import NotUnderstood
from kirocord_acp.events import Field, Takes
from standins.discord.payloads import MEMBER, TRUSTED
from standins.discord.server import ALWAYS, Fault
from standins.frames import permission, request
from standins.remote import pointing_at
from standins.waiting import until

AB = (("A", ""), ("B", ""))


def form(required=(), method="elicitation/create", **fields):
    body = {
        "message": "First this",
        "requestedSchema": {"properties": fields, "required": required},
    }
    return request(method, **(body if method == "elicitation/create" else {"elicitation": body}))


@pytest.mark.parametrize(
    ("field", "typed", "expected"),
    [
        (Field("", AB), " 2. ", (1,)),
        (Field("", AB), "b", (1,)),
        (Field("", AB), "Skip", None),
        (Field("", AB, is_multiple=True), "2, 1", (1, 0)),
        (Field("", AB, Takes.TEXT), "8080", "8080"),
        (Field("", takes=Takes.NUMBER), "1.5", "1.5"),
        *((Field("", AB), each, NotUnderstood) for each in ("0", "3", "1 2", "C", "9" * 5000)),
        *((Field("", takes=Takes.INTEGER), each, NotUnderstood) for each in ("1.5", "9" * 400)),
        (Field("", takes=Takes.NUMBER), "nan", NotUnderstood),
    ],
)
def test_a_typed_answer_is_understood_or_refused(field, typed, expected):
    answer = understand(field, typed)
    assert isinstance(answer, NotUnderstood) if expected is NotUnderstood else answer == expected


@pytest.mark.parametrize("permissions", ["ask", "allow", "deny"])
async def test_a_question_is_put_to_people_whatever_permissions_says(
    bot, discord, kiro, permissions
):
    await bot.start(agent={"permissions": permissions}, discord={"owner_only_controls": True})
    options = dict.fromkeys(("A feature", "A fix"), "allow_once")
    thread = await discord.mention(kiro.play(permission("q", "**Which is it?**", options)))
    await discord.click(thread, "A fix", by=TRUSTED)
    await discord.see(thread, r"Which is it\? · A fix, by user23.*done")
    assert (kiro.chosen(), discord.pinged_in(thread)) == (["A fix"], {MEMBER})


async def test_a_form_is_filled_field_by_field_through_a_host(start_host, bot, discord):
    kiro = (host := await start_host()).kiro
    asked = form(
        required=["port"],
        db={"title": "Database", "oneOf": [{"const": "pg", "title": "Postgres"}]},
        db_custom={"type": "string"},
        port={"title": "Port", "type": "integer"},
        tls={"title": "Encrypt", "type": "boolean"},
        tags={"title": "Tags", "type": "array", "items": {"enum": ["a", "b", "c"]}},
        note={"title": "Note", "type": "string"},
    )
    await bot.start(agent=pointing_at(host))
    thread = await discord.mention(kiro.play(asked))
    question, _ = await discord.button(thread, "Postgres")
    await discord.reply_to(question, "a flat file")
    await discord.see(thread, "Port")
    await discord.ask(thread, "!answer many", "Not taken: this question takes a whole number")
    await discord.slash(thread, "answer", "passed on", text="5432")
    await discord.click(thread, "No")
    await discord.use(*await discord.menu(thread), "0", "2")
    await discord.see(thread, "5 of 5")
    await discord.ask(thread, "!answer skip", "done")
    content = {"db_custom": "a flat file", "port": 5432, "tls": False, "tags": ["a", "c"]}
    assert (kiro.replies(), len(kiro.prompts())) == ([{"action": "accept", "content": content}], 1)


async def test_a_reply_answers_a_question_whose_post_is_not_confirmed_yet(bot, discord, kiro):
    await bot.start()
    discord.faults = [
        Fault("POST", 502, ALWAYS, after_writing=True, when=lambda body, _: "Why?" in str(body))
    ]
    thread = await discord.mention(kiro.play(request("_kiro/userInput", question="Why?")))
    question, _ = await discord.button(thread, "Skip")
    await discord.reply_to(await discord.say(thread, "!status"), "not to the question")
    await discord.reply_to(question, "because")
    assert [each["answer"] for each in await until(kiro.replies)] == ["because"]
    discord.faults = []


async def test_skipping_a_required_field_declines_and_a_cancel_answers_nothing(bot, discord, kiro):
    asked = form(["name"], "_kiro/mcp/elicitation", name={"enum": list("abcdef")})
    await bot.start()
    thread = await discord.mention(kiro.play(asked, asked))
    await discord.menu(thread)
    await discord.click(thread, "Skip")
    await until(lambda: kiro.replies() and discord.text_in(thread).count("First this") == 2)
    await discord.ask(thread, "!cancel", "cancelled")
    await until(lambda: kiro.replies() == [{"action": "decline"}, {"action": "cancel"}])


async def test_a_question_that_nobody_answers_is_skipped(bot, discord, kiro):
    await bot.start(agent={"approval_timeout_minutes": 0.002, "permissions": "allow"})
    choice = permission("q", "Which?", dict.fromkeys("AB", "allow_once"))
    await discord.converse(kiro.play(choice, request("_kiro/userInput", question="Why?")))
    assert kiro.replies() == [{"outcome": {"outcome": "cancelled"}}, {"action": "dismissed"}]


async def test_the_console_numbers_the_choices(command, kiro):
    typed = kiro.play(form(pick={"enum": ["red", "blue"]})) + "\n!answer 2\n"
    done = await command.complete("console", typed=typed, discord=None)
    assert "1. red\n2. blue" in done.stdout
    assert kiro.replies() == [{"action": "accept", "content": {"pick": "blue"}}]
