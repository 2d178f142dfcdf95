"""The line being typed in a terminal: its keys, its history and its completion."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from dataclasses import dataclass

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout
from rich.console import Console
from rich.text import Text

from kirocord.chat.hub import Hub
from kirocord.chat.ports import Entry
from kirocord.chat.router import Router, parse
from kirocord.chat.table import CommandTable
from kirocord.concurrency import Tasks
from kirocord.masking import Secrets
from kirocord.transports.console.screen import printable
from kirocord.transports.console.session import PERSON, ConsoleSession
from kirocord.transports.console.terminal import Terminal

_UNFINISHED_LINES = 12
_REDRAW_SECONDS = 0.25
_APPROVALS = {"y": "allow", "yes": "allow", "n": "deny", "no": "deny"}


class Editor(ConsoleSession):
    """Takes lines at any time, while the turn is drawn above them."""

    def __init__(
        self, hub: Hub, table: CommandTable, prefix: str, secrets: Secrets, tasks: Tasks
    ) -> None:
        self._terminal = Terminal(Console(), prefix, secrets, lambda: get_app().invalidate())
        super().__init__(hub, table, self._terminal, tasks)

    async def read(self) -> None:
        """Take what is typed, until Ctrl-D."""
        prompt: PromptSession[str] = PromptSession(
            self._prompt,
            multiline=True,
            prompt_continuation="  ",
            key_bindings=self._keys(),
            completer=_Commands(self._router, self._terminal),
            complete_while_typing=False,
            refresh_interval=_REDRAW_SECONDS,
        )
        hint = f"{self._screen.prefix}help lists the commands, and Tab completes them."
        Console().print(Text(f"Starting the agent. {hint} Ctrl-D quits.", "dim"))
        await self._hub.until_ready()
        with patch_stdout(raw=True), suppress(EOFError):
            while True:
                if text := (await prompt.prompt_async(handle_sigint=False)).strip():
                    await self.take(self._as_response(text))

    def _is_asked(self, *, is_question: bool) -> bool:
        return bool(self._hub.oldest_request(self._screen.place, is_question=is_question))

    def _as_response(self, text: str) -> str:
        """While the agent waits for somebody, a response needs no command."""
        prefix = self._screen.prefix
        if self._is_asked(is_question=False):
            if text.casefold() in _APPROVALS:
                return f"{prefix}{_APPROVALS[text.casefold()]}"
            if text.isdecimal():
                return f"{prefix}allow {text}"
            return text
        is_answer = self._is_asked(is_question=True) and not text.startswith(prefix)
        if is_answer:
            return f"{prefix}answer {text}"
        return text

    def _prompt(self) -> StyleAndTextTuples:
        above: StyleAndTextTuples = []
        wanted = ""
        if get_app().is_done:
            # It stays on the screen, where only what was typed belongs.
            pass
        elif self._is_asked(is_question=False):
            wanted = "allow? y/n "
        elif self._is_asked(is_question=True):
            wanted = "answer "
        elif self._hub.is_running(self._screen.place):
            lines = self._terminal.unfinished.strip("\n").splitlines()[-_UNFINISHED_LINES:]
            above = [("", f"{each.expandtabs(4)}\n") for each in lines]
            above.append(("ansibrightblack", "working… Ctrl-C cancels\n"))
        return [*above, ("bold ansigreen", f"{wanted}› ")]

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter", filter=~is_searching)
        def send(event: KeyPressEvent) -> None:
            event.current_buffer.validate_and_handle()

        @keys.add("escape", "enter")
        def break_line(event: KeyPressEvent) -> None:
            event.current_buffer.newline(copy_margin=False)

        @keys.add("c-c", filter=~is_searching)
        def interrupt(event: KeyPressEvent) -> None:
            if event.current_buffer.text:
                event.current_buffer.reset()
            else:
                self.interrupt()

        return keys


@dataclass
class _Commands(Completer):
    """Completes a command's name, and then its options as autocomplete does in a chat."""

    router: Router
    screen: Terminal

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterable[Completion]:
        typed = document.text_before_cursor.casefold()
        for command in self.router.commands.values():
            name = f"{self.screen.prefix}{command.name}"
            if name.startswith(typed):
                yield Completion(name, -len(typed), display_meta=command.summary)

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        for completion in self.get_completions(document, complete_event):
            yield completion
        text = document.text_before_cursor
        # With a stand-in for the next letter, the last option read is the one being typed.
        invocation = parse(f"{text}\0", self.screen.prefix, self.router.commands)
        if not (invocation and invocation.options):
            return
        name, typed = list(invocation.options.items())[-1]
        if not typed.endswith("\0"):
            return
        option = next(each for each in invocation.command.options if each.name == name)
        typed = typed.removesuffix("\0")
        entries = [Entry(each, each) for each in option.words if each.startswith(typed)]
        entries += await self.router.suggest(self.screen.place, PERSON, option, typed)
        for entry in entries:
            yield Completion(printable(entry.value), -len(typed), printable(entry.label))
