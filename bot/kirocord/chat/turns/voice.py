"""Turns a turn's voice messages into text, and shows what was heard."""

import logging
from dataclasses import dataclass, replace

from kirocord.chat.ports import DownloadError, Outlet, Reply
from kirocord.chat.turns.attachments import MAX_ATTACHMENT_BYTES
from kirocord.chat.turns.context import TurnContext
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import Turn
from kirocord.entities import Attachment, Message, humans_in
from kirocord.markup import cause, name, plain
from kirocord.masking import Secrets
from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.transcriber import Transcriber

_log = logging.getLogger(__name__)

_MAX_SHOWN = 1500


@dataclass(frozen=True)
class VoiceMessages:
    """Hears voice messages as their turn starts. The router never sees the text."""

    _transcriber: Transcriber
    _secrets: Secrets

    async def hear(self, turn: Turn, context: TurnContext, transcript: Transcript) -> None:
        """Put each voice message into words, or take it out of the turn and say why."""
        for message in list(turn.messages):
            if not (speech := next((e for e in message.attachments if e.is_speech), None)):
                continue
            try:
                text = self._secrets.mask(await self._text_of(message, speech, context.outlet))
            except WorkspaceError as error:
                _log.warning("A voice message was not heard: %s. %s", error, error.output)
                why = cause(self._secrets.mask(str(error)))
                notice = f"🎙️ I cannot hear that voice message: {why}. Please type it."
                transcript.say(Reply(notice, ping=humans_in([message.author])))
                context.refuse(turn, [message])
            else:
                transcript.say(Reply(f"🎙️ {name(message.author)} said: {plain(text, _MAX_SHOWN)}"))
                await context.put_in_words(turn, replace(message, text=text, attachments=()))

    async def _text_of(self, message: Message, speech: Attachment, outlet: Outlet) -> str:
        if not self._transcriber.is_set_up:
            raise WorkspaceError("no program is set in [voice] transcribe")
        if speech.size > MAX_ATTACHMENT_BYTES:
            raise WorkspaceError("it is too large")
        try:
            audio = await outlet.download(message, speech)
        except DownloadError:
            raise WorkspaceError("it could not be downloaded") from None
        return await self._transcriber.text_of(audio)
