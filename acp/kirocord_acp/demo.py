"""A small agent for trying kirocord out. It speaks real ACP over stdio, and calls no model.

Run as `python -m kirocord_acp.demo`. Each turn adds a line to a file in the working folder.
The cheapest model leaves a FIXME there, which fails the demo's check, and the others mend that.
"""

import asyncio
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from kirocord_acp.sdk import Connection, RequestError
from kirocord_acp.wire import MAX_MESSAGE_BYTES, PROTOCOL_VERSION, Json

_MODELS = {
    "auto": ("Auto", 1.0),
    "demo-opus": ("Demo Opus", 2.2),
    "demo-sonnet": ("Demo Sonnet", 1.3),
    "demo-haiku": ("Demo Haiku", 0.4),
}
_CARELESS_MODEL = "demo-haiku"
_FLAW = " FIXME"
_WORD_SECONDS = 0.02
_EDITED = Path("demo.txt")
# Each session's count of turns, where git ignores it.
_SESSIONS = Path(".demo-sessions")


class _DemoAgent:
    """An ACP agent that answers with a fixed sentence."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connection = Connection(self._handle, writer, reader, listening=False)
        self._model = "auto"
        self._is_cancelled = False

    async def _handle(self, method: str, params: Any, _is_notification: bool) -> Any:  # noqa: FBT001
        match method:
            case "initialize":
                abilities = {"loadSession": True}
                return {"protocolVersion": PROTOCOL_VERSION, "agentCapabilities": abilities}
            case "session/new":
                return {"sessionId": uuid.uuid4().hex, **self._options()}
            case "session/load":
                return self._options()
            case "session/set_config_option" if params["value"] in _MODELS:
                self._model = params["value"]
                return self._options()
            case "session/prompt":
                return await self._answer(params["sessionId"])
            case "session/cancel":
                self._is_cancelled = True
                return None
        raise RequestError.method_not_found(method)

    def _options(self) -> Json:
        values = [
            {"value": model, "name": name, "_meta": {"kiro": {"rateMultiplier": rate}}}
            for model, (name, rate) in _MODELS.items()
        ]
        option = {"id": "model", "name": "Model", "type": "select", "category": "model"}
        return {"configOptions": [option | {"currentValue": self._model, "options": values}]}

    async def _answer(self, session_id: str) -> Json:
        self._is_cancelled = False
        turn = _count_turn(session_id)
        _edit(self._model, turn)
        text = (
            f"This is a demo, and it calls no model. {self._model} would answer "
            f"message {turn} of this conversation."
        )
        for number, word in enumerate(text.split()):
            if self._is_cancelled:
                return {"stopReason": "cancelled"}
            content = {"type": "text", "text": f" {word}" if number else word}
            update = {"sessionUpdate": "agent_message_chunk", "content": content}
            await self.connection.send_notification(
                "session/update", {"sessionId": session_id, "update": update}
            )
            await asyncio.sleep(_WORD_SECONDS)
        return {"stopReason": "end_turn"}


def _edit(model: str, turn: int) -> None:
    text = _EDITED.read_text() if _EDITED.exists() else ""
    text += f"{model} answered message {turn}"
    if model == _CARELESS_MODEL:
        text += _FLAW
    else:
        text = text.replace(_FLAW, "")
    _EDITED.write_text(f"{text}\n")


def _count_turn(session_id: str) -> int:
    _SESSIONS.mkdir(exist_ok=True)
    (_SESSIONS / ".gitignore").write_text("*\n")
    record = _SESSIONS / uuid.UUID(session_id).hex
    count = 1
    with suppress(FileNotFoundError):
        count += int(record.read_text())
    record.write_text(str(count))
    return count


async def _main() -> None:
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader(MAX_MESSAGE_BYTES)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    pipe, flow = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, sys.stdout)
    writer = asyncio.StreamWriter(pipe, flow, None, loop)
    await _DemoAgent(reader, writer).connection.main_loop()


if __name__ == "__main__":
    asyncio.run(_main())
