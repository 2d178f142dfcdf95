"""An ACP agent with no process, for tests that need thousands of turns in random orders."""

import asyncio
import itertools
from unittest.mock import AsyncMock

from kirocord.workspace.base import Changes, Folder, Merge, Span
from kirocord_acp.errors import ExitedError
from kirocord_acp.transports.base import Launch, Site

MODELS = ("alpha", "beta", "gamma")
COMPACT = "_kiro/session/compact"


async def dawdle(chance, turns=(0, 1, 3, 10, 40, 200)):
    """A random number of turns of the event loop, to shake out the orders that can occur."""
    for _ in range(chance.choice(turns)):
        await asyncio.sleep(0)


class InstantAgents:
    """A launcher. `on_prompt` is told each prompt's text, its model and the agent."""

    def __init__(self, chance, on_prompt):
        self.chance, self.on_prompt = chance, on_prompt
        self.running = set()
        self.most_at_once = 0
        self.session_ids = itertools.count()

    async def launch(self, site, host):
        self.running.add(agent := InstantAgent(self))
        self.most_at_once = max(self.most_at_once, len(self.running))
        return Launch(agent, Site(), "/")

    def workspace_on(self, host):
        workspace = AsyncMock()
        workspace.prepare.return_value = workspace.describe.return_value = Folder("/")
        # It is in a repository, whose files never change.
        workspace.checkpoint.return_value = workspace.fork.return_value = "same"
        workspace.keep.return_value = Merge(Span("same", "same"), "same")
        workspace.changes.return_value = Changes()
        workspace.finish_turn.return_value = []
        return workspace


class InstantAgent:
    host = ""

    def __init__(self, launcher):
        self.ending, self.is_prompted = asyncio.Event(), False
        self._launcher, self._chance = launcher, launcher.chance
        self._outbox, self._work = asyncio.Queue(), set()
        self._model, self._is_cancelled = MODELS[0], False

    async def send(self, message):
        if self.ending.is_set():
            raise ConnectionError
        if message["method"] == "session/prompt":
            text = "\n".join(block["text"] for block in message["params"]["prompt"])
            self._launcher.on_prompt(text, self._model, self)
            self.is_prompted, self._is_cancelled = True, False
        if message["method"] == COMPACT:
            self.is_prompted, self._is_cancelled = True, False
        self._is_cancelled |= message["method"] == "session/cancel"
        if "id" in message:
            self._work.add(asyncio.create_task(self._answer(message)))

    async def receive(self):
        return await self._outbox.get()

    async def close(self):
        self.crash()

    def crash(self):
        self.ending.set()
        self.is_prompted = False
        self._outbox.put_nowait(None)
        self._launcher.running.discard(self)
        for task in self._work:
            task.cancel()

    def cause_of_end(self):
        return ExitedError("the agent exited")

    async def _answer(self, request):
        await dawdle(self._chance)
        outcome = await self._outcome(request["method"], request["params"])
        self._outbox.put_nowait({"jsonrpc": "2.0", "id": request["id"], **outcome})

    async def _outcome(self, method, params):
        if method == "initialize":
            abilities = {"loadSession": True, "_meta": {"kiro": {"extensionMethods": [COMPACT]}}}
            return {"result": {"protocolVersion": 1, "agentCapabilities": abilities}}
        if method in ("session/new", "session/load"):
            listed = [{"modelId": each} for each in MODELS]
            models = {"currentModelId": self._model, "availableModels": listed}
            return {
                "result": {"sessionId": str(next(self._launcher.session_ids)), "models": models}
            }
        if method in ("session/prompt", COMPACT):
            await dawdle(self._chance)
            self.is_prompted = False
        if method.startswith("_kiro.dev") or self._chance.random() < 0.1:
            return {"error": {"code": -32602, "message": "refused"}}
        self._model = params.get("modelId", self._model)
        return {"result": {"stopReason": "cancelled" if self._is_cancelled else "end_turn"}}
