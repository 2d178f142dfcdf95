"""The baseline: hikari and Lightbulb, with one autocompleted command that answers at once.

Usage: bare_bot.py API_URL TOKEN
"""

import sys

import hikari
import lightbulb

bot = hikari.GatewayBot(sys.argv[2], rest_url=sys.argv[1], banner=None, logs="ERROR")
client = lightbulb.client_from_app(bot)
bot.subscribe(hikari.StartingEvent, client.start)


async def suggest(context):
    await context.respond(["auto", "opus", "sonnet", "haiku"])


@client.register
class Model(lightbulb.SlashCommand, name="model", description="Answers at once"):
    name = lightbulb.string("name", "A model", default="", autocomplete=suggest)

    @lightbulb.invoke
    async def invoke(self, context):
        await context.respond("model: auto")


bot.run(check_for_updates=False)
