"""Commands that only look."""

from kirocord.chat.commands.command import Call, Command
from kirocord.chat.ports import Reply


async def _status(call: Call) -> Reply:
    return await call.hub.status(call.place)


async def _usage(call: Call) -> Reply:
    return await call.hub.usage(call.place)


COMMANDS = (
    Command("status", "Show this conversation's state", _status, needs_conversation=True),
    Command("usage", "Show credits and money by person and by model", _usage),
)
