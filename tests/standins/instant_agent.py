"""An ACP agent with no process, for tests that need thousands of turns in random orders."""

import asyncio
import itertools
from collections import Counter
from unittest.mock import AsyncMock

from kirocord.workspace.base import Changes, CheckOutcome, CheckResult, Folder, Merge, Rewound, Span
from kirocord_acp.errors import ExitedError
from kirocord_acp.transports.base import Launch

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
        self.workspace = InstantWorkspace(chance)
        self.most_at_once = 0
        self.session_ids = itertools.count()

    async def launch(self, site, host):
        self.running.add(agent := InstantAgent(self))
        self.most_at_once = max(self.most_at_once, len(self.running))
        agent.folder = site.worktree
        return Launch(agent, site, f"/{site.worktree}")

    def workspace_on(self, host):
        return self.workspace


class InstantWorkspace:
    """Worktrees whose files are only a number, and whose checks pass or fail by chance."""

    def __init__(self, chance):
        self.edits, self.checks, self._chance = Counter(), {}, chance
        self.restore = self.forget = self.fill_copy = AsyncMock()
        self.finish_turn = AsyncMock(return_value=[])
        self.holds = AsyncMock(return_value=True)
        self.read_linked = AsyncMock(return_value={})
        self.ship_mode = AsyncMock(return_value="branch")

    async def prepare(self, site, title=None):
        return Folder(f"/{site.worktree}", is_worktree=True, is_in_a_repository=True)

    describe = prepare

    async def checkpoint(self, site, conversation_key):
        return f"{hash(site)}x{self.edits[site.worktree]}".strip("-")

    async def fork(self, site, snapshot, fork, title):
        return snapshot

    async def changes(self, site, span, **_):
        return Changes(count=int(span.before != span.after), patch="+x")

    async def rewind(self, site, undo, redo):
        await self.stop_check(site)
        return Rewound()

    async def keep(self, site, request, conversation_key):
        return Merge(Span("same", "same"), "same")

    async def start_check(self, site):
        await self.stop_check(site)
        self.checks[site.worktree] = asyncio.create_task(self._check(site))
        return "check"

    async def wait_for_check(self, site, check_id):
        await asyncio.wait([check := self.checks[site.worktree]])
        return None if check.cancelled() else check.result()

    async def start_turn(self, site, conversation_key):
        return await self.stop_check(site)

    async def stop_check(self, site):
        await dawdle(self._chance, (0, 1, 3))
        if not self.is_checking(site.worktree):
            return False
        self.checks[site.worktree].cancel()
        await asyncio.wait([self.checks[site.worktree]])
        return True

    def is_checking(self, folder):
        return folder in self.checks and not self.checks[folder].done()

    async def _check(self, site):
        files = await self.checkpoint(site, "")
        await dawdle(self._chance)
        return CheckResult(self._chance.choice(list(CheckOutcome)), files, "printed", 0)


class InstantAgent:
    host = folder = ""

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
            workspace = self._launcher.workspace
            assert not workspace.is_checking(self.folder), "a check runs beside a turn"
            workspace.edits[self.folder] += self._chance.randrange(2)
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
