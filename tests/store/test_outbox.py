from kirocord.entities import Place
from kirocord.masking import Secrets
from kirocord.store.conversations import Conversations
from kirocord.store.database import open_database
from kirocord.store.outbox import Outbox
from kirocord.store.state import Preferences, State


async def test_replies_are_held_masked_and_in_order_until_they_are_delivered():
    place = Place("discord", "1", "2")
    async with open_database(None) as database:
        outbox = Outbox(database, secrets := Secrets("the-bots-own-token"))
        holding = outbox.holding(place, "turn", ["it is the-bots-own-token", "end"])
        await Conversations(database, secrets).save(place, Preferences(), State(), holding)
        assert await outbox.held(place) == {"turn": ["it is [secret]", "end"]}
        await outbox.delivered(place, "turn", [])
        assert await outbox.held(place) == {}
