"""`/ask`: a message that comes as a slash command, with a model if one is named."""

from dataclasses import dataclass

import hikari

from kirocord.chat.choices.chooser import Pick
from kirocord.chat.commands import Call
from kirocord.chat.hub import Hub
from kirocord.chat.outcomes import Switched
from kirocord.chat.outlet import Outlet, Reply
from kirocord.chat.wording import commands as words
from kirocord.entities import Message, Person
from kirocord.transports.discord.directory import Room
from kirocord.transports.discord.inbound.threads import NoThreadError, Threads
from kirocord_acp.catalog import Setting


@dataclass(frozen=True)
class Ask:
    """Discord doesn't show a command's options, so the bot repeats the prompt."""

    hub: Hub
    outlet: Outlet
    threads: Threads

    async def run(
        self, asked: hikari.CommandInteraction, prompt: str, model: str, room: Room, person: Person
    ) -> Reply:
        call = Call(self.hub, room.place, person, self.outlet.prefix)
        chooser = self.hub.services.chooser
        if model:
            await chooser.known.wait()
            if not isinstance(pick := chooser.pick(room.place, person, Setting.MODEL, model), Pick):
                return call.reply(pick)
        place, reply = room.place, words.asked(person, prompt)
        if not place.conversation:
            try:
                place = await self.threads.open_in(room, prompt)
            except NoThreadError as error:
                return error.reply
            # The ping adds them to the thread.
            self.outlet.say(place, Reply(reply.text, ping=[person]))
            reply = Reply(f"Continued in <#{place.conversation}>.", is_private=True)
        if model:
            outcome = await self.hub.switch(place, person, Setting.MODEL, model)
            if not isinstance(outcome, Switched):
                return call.reply(outcome)
            self.outlet.say(place, call.reply(outcome))
        sent_at = asked.created_at.timestamp()
        await self.hub.submit(place, Message(str(asked.id), person, prompt, sent_at=sent_at))
        return reply
