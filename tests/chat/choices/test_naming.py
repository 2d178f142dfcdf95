"""What a name means, and who may use what it stands for."""

import pytest

from standins.discord.payloads import TRUSTED, TRUSTED_ROLE
from standins.kiro import HAIKU, OPUS, model

CLAUDE = [
    model("sonnet", "Sonnet 5", "Sonnet 5 · Almost as good as Opus"),
    model("default", "Default (recommended)", "Opus"),
    model("opus", "Opus 5.5", "Opus 5.5 · For hard work"),
]


async def test_a_restriction_follows_what_an_id_stands_for(bot, discord, kiro, repository):
    kiro.set(catalog=CLAUDE)
    await bot.start(models={"restrict": {"*opus*": [TRUSTED_ROLE]}})
    thread = await discord.converse()
    await discord.ask(thread, "!model", "opus 1× · Opus 5.5|opus Opus 5.5")
    assert set(await discord.autocomplete(thread, "")) == {"sonnet"}
    for route in ("model default", "once auto hi", "retry default", "compare sonnet,default hi"):
        await discord.ask(thread, f"!{route}", "not allowed: default")
    await discord.ask(thread, "!model default", "model updated", by=TRUSTED)
    await discord.ask(thread, "!fork", "not allowed: default")
    await discord.ask(thread, "!fork sonnet", "forked")


async def test_an_alias_stays_with_the_threads_provider(bot, discord, kiro):
    ids = ["us.claude-haiku-4", "us.claude-opus-4", "eu.claude-haiku-4", "eu.claude-opus-4"]
    kiro.set(catalog=[model(each) for each in ids])
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!model opus", "updated to us.claude-opus-4")
    await discord.ask(thread, "!model eu.claude-opus-4", "updated to")
    await discord.ask(thread, "!model haiku", "updated to eu.claude-haiku-4")


async def test_a_name_may_have_spaces_and_commas(bot, discord, kiro, repository):
    kiro.set(catalog=[model("auto"), model("Night Coder"), model("gpt[a=1,b=2]")])
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!once “Night Coder” hi", "from Night Coder done.*-# ")
    rows = r"Comparing 2 models.*Night Coder.*gpt.*a=1,b=2"
    await discord.ask(thread, '!compare "night coder", gpt[a=1,b=2] hi', rows)


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        ("!once haiku sum up", f"answer 2 from {HAIKU}"),
        ("sum up", "answer 2 from auto"),
        ("!once opus sum up", "opus is not allowed"),
    ],
)
async def test_editing_a_queued_once_changes_its_model(bot, discord, kiro, edited, expected):
    await bot.start(models={"restrict": {OPUS: [TRUSTED_ROLE]}})
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    queued = await discord.say(thread, "!once sonnet sum it up")
    await discord.ask(thread, "!status", "1 queued")
    await discord.edit(queued, edited)
    await discord.ask(thread, "!status", "1 queued")
    kiro.release()
    await discord.see(thread, expected)
    assert not [each for each in kiro.prompts() if "!once" in each or "sum it up" in each]
