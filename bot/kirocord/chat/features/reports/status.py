"""Commands that only look."""

from kirocord.chat.command import Call, Command
from kirocord.chat.ports import Reply


async def _status(call: Call) -> Reply:
    return await call.hub.status(call.place)


async def _usage(call: Call) -> Reply:
    return await call.hub.usage(call.place)


async def _threads(call: Call) -> Reply:
    return await call.hub.threads(call.place)


COMMANDS = (
    Command("status", "Show this conversation's state", _status, needs_conversation=True),
    Command("threads", "List this channel's conversations", _threads),
    Command("usage", "Show what has been spent", _usage),
)
