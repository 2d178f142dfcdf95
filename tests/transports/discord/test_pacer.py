import asyncio

from kirocord.transports.discord.pacer import Pacer, Priority


async def test_replies_overtake_edits_and_reactions_that_wait():
    pacer, sent = Pacer(permits=3), []

    async def send(name, priority):
        async def request():
            sent.append(name)

        await pacer.send(request, priority)

    first = [send("first", Priority.REPLY) for _ in range(3)]
    waiting = [send(each.name, each) for each in reversed(Priority)]
    await asyncio.gather(*first, *waiting)
    assert sent[3:] == ["REPLY", "EDIT", "DECORATION"]
