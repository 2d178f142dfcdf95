"""A stand-in for `kiro-cli acp`, with the habits of both its engines.

Usage: kiro_agent.py FOLDER. `settings.json` there picks the engine, the catalog and the faults,
and is read again at every request. What arrives is appended to `journal.jsonl`.
A finished turn ends with "answer N from MODEL done". `kiro_directives.py` scripts the rest.
"""

import asyncio
import json
import os
import re
import sys
import time
import uuid
from pathlib import Path

from kiro_directives import Directives, RpcError

FOLDER = Path(sys.argv[1])
MODES = ("kiro_default", "kiro_planner", "yolo")


class Agent:
    """One session, as the bot starts a process for each."""

    folder = FOLDER

    def __init__(self):
        self.is_v3 = self.settings["engine"] == "v3"
        self.session = self.model = ""
        self.chosen = {
            "effortLevel": "high",
            "autopilot": "on",
            "mode": self.settings.get("mode", MODES[0]),
        }
        self.account = self.settings.get("account")  # Credentials are read once.
        self.is_signed_in = "needs_key" not in self.settings
        self.turn = None
        self.parent = os.getppid()
        self.asked = {}
        self.corrections = []

    @property
    def settings(self):
        return json.loads((FOLDER / "settings.json").read_text())

    def record(self, event, **details):
        entry = {"event": event, "pid": os.getpid(), "at": time.monotonic(), **details}
        with (FOLDER / "journal.jsonl").open("ab", buffering=0) as journal:
            journal.write(json.dumps(entry).encode() + b"\n")

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    def notify(self, method, **params):
        self.send(method=method, params={"sessionId": self.session, **params})

    def update(self, kind, **fields):
        self.notify("session/update", update={"sessionUpdate": kind, **fields})

    def speak(self, text):
        self.update("agent_message_chunk", content={"type": "text", "text": text})

    async def serve(self):
        reader = asyncio.StreamReader(limit=1 << 28)
        loop = asyncio.get_running_loop()
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
        running = set()
        while line := await reader.readline():
            message = json.loads(line)
            if "method" in message:
                running.add(asyncio.create_task(self.answer(message)))
            elif (waiting := self.asked.get(message.get("id"))) and not waiting.done():
                waiting.set_result(message.get("result", {}))
        os._exit(0)

    async def answer(self, request):
        method, params = request["method"], request.get("params") or {}
        self.record(method, params=params, model=self.model, chosen=self.chosen, bot=self.parent)
        if method in self.settings.get("exit_on", []):
            os._exit(4)
        while method in self.settings.get("hang_on", []):
            await asyncio.sleep(0.01)
        try:
            if failure := self.settings.get("fail_on", {}).get(method):
                raise RpcError(*failure)
            outcome = {"result": await self.call(method, params)}
        except RpcError as error:
            outcome = {"error": error.body}
        if "id" in request:
            self.send(id=request["id"], **outcome)

    async def call(self, method, params):
        if method in (results := self.settings.get("results", {})):
            return results[method]
        match method:
            case "initialize":
                return await self.initialize()
            case "authenticate" if self.settings["needs_key"] in os.environ:
                self.is_signed_in = params["methodId"] == "openai-api-key"
                return {}
            case "session/new" | "session/load" | "authenticate" if not self.is_signed_in:
                raise RpcError(-32000, "Authentication required")
            case "session/new":
                self.session = str(uuid.uuid4())
                (FOLDER / self.session).touch()
                return {"sessionId": self.session} | self.open()
            case "session/load":
                return self.load(params["sessionId"])
            case "session/prompt":
                return await self.prompt(params["prompt"])
            case "session/cancel":
                return self.turn and self.turn.cancel()
            case "session/set_mode":
                self.chosen["mode"] = params["modeId"]
                return {}
        own = self.call_v3 if self.is_v3 else self.call_v2
        return (self.steer if method.startswith("_session/steer") else own)(method, params)

    def steer(self, method, params):
        """The setting `steering` says whose way it takes: "kiro", "adapter" or none."""
        match self.settings.get("steering"), method:
            case "kiro", "_session/steer":
                self.corrections.append(params["message"])
                return {"queued": True}
            case "kiro", "_session/steer/clear":
                self.corrections.clear()
                return {}
            case "adapter", "_session/steering":
                if not self.turn:
                    return {"outcome": "promptRequired"}
                self.record("steered", text=params["prompt"][0]["text"])
                return {"outcome": "injected"}
        raise RpcError(-32601, "Method not found", method)

    def take_up_corrections(self):
        """Kiro reads them after a tool, be that in a later turn."""
        while self.corrections:
            self.record("steered", text=(text := self.corrections.pop(0)))
            if self.is_v3:
                details = {"kind": "steering_injected", "content": text}
                self.update("session_info_update", _meta={"kiro": details})
            else:
                update = {"sessionUpdate": "AgentExecutionSteeringInjected", "content": text}
                self.notify("_kiro.dev/session/update", update=update)
                for piece in ("[STEER", "ING steer-1: noted]"):
                    self.speak(piece)

    def sessions_in(self, folder):
        return {"sessions": [e for e in self.settings.get("sessions", []) if e["cwd"] == folder]}

    def call_v2(self, method, params):
        engine = self.settings["engine"]
        match method, params:
            case "session/set_model", _ if engine in ("v2", "both"):
                self.model = params["modelId"]  # Any id is taken, and a bad one fails later.
                return {}
            case "_kiro.dev/commands/options", {"command": "model"} if engine == "v2":
                rated = ((m["id"], f"{m['rate']:.2f}x credits") for m in self.settings["catalog"])
                return {"options": [{"value": model, "group": rate} for model, rate in rated]}
            case "_kiro.dev/commands/options", {"command": "effort"} if engine == "v2":
                return {"options": [{"value": each, "label": each} for each in self.efforts()]}
            case "_kiro.dev/commands/execute", {"command": {"command": "effort", "args": given}}:
                self.chosen["effortLevel"] = given["value"]
                return {"success": True}
            case "_kiro.dev/session/list", {"cwd": folder} if engine == "v2":
                return self.sessions_in(folder)
        raise RpcError(-32601, "Method not found", method)

    def call_v3(self, method, params):
        match method, params:
            case "session/set_config_option", {"configId": "model"}:
                self.model = params["value"]
            case "session/set_config_option", _:
                self.chosen[params["configId"]] = params["value"]
            case "session/list", {"cwd": folder}:
                return self.sessions_in(folder)
            case "_kiro/session/compact", _:
                return {}
            case "session/set_model", _:
                raise RpcError(-32603, "Internal error", {"details": "no such classification"})
            case _:
                raise RpcError(-32601, "Method not found", method)
        return {"configOptions": self.options()}

    async def initialize(self):
        await asyncio.sleep(self.settings.get("startup_seconds", 0))
        images = {"image": self.settings.get("takes_images", True)}
        abilities = {"loadSession": True, "promptCapabilities": images}
        if self.is_v3:
            abilities["_meta"] = {"kiro": {"extensionMethods": ["_kiro/session/compact"]}}
            abilities["sessionCapabilities"] = {"list": {}}
        hello = {"protocolVersion": self.settings.get("version", 1), "agentCapabilities": abilities}
        if self.settings.get("steering") == "adapter":
            hello["_meta"] = {"steering": {"supported": True}}
        hello["agentInfo"] = {"name": self.settings.get("name", "Stand-in")}
        return hello | {"authMethods": [{"id": "browser"}, {"id": "openai-api-key"}]}

    def load(self, session):
        if not (FOLDER / session).exists():
            raise RpcError(-32603, "Internal error", "Failed to start session: not found")
        self.session = session
        self.speak("replayed history")
        self.report_usage()
        return self.open()

    def open(self):
        """A session always starts on the first model, a loaded one too."""
        engine, catalog = self.settings["engine"], self.settings["catalog"]
        self.model = catalog[0]["id"]
        modes = [{"id": each, "name": each} for each in self.settings.get("modes", MODES)]
        state = {"modes": {"currentModeId": self.chosen["mode"], "availableModes": modes}}
        commands = self.settings.get("commands", {})
        if self.is_v3:
            listed = [{"name": name, "description": what} for name, what in commands.items()]
            self.update("available_commands_update", availableCommands=listed)
            asyncio.get_running_loop().call_later(0.02, self.announce_options)
            return state | {"configOptions": self.options()[-1:]}
        if engine == "v2":
            listed = [{"name": f"/{name}", "description": what} for name, what in commands.items()]
            self.notify("_kiro.dev/commands/available", commands=[{"name": "/compact"}, *listed])
        if engine == "both":
            state["configOptions"] = self.options()
        if engine != "no-models":
            listed = [each | {"modelId": each["id"]} for each in catalog]
            state["models"] = {"currentModelId": self.model, "availableModels": listed}
        return state

    def announce_options(self):
        self.update("config_option_update", configOptions=self.options())

    def efforts(self):
        return next((m["efforts"] for m in self.settings["catalog"] if m["id"] == self.model), [])

    def options(self):
        def option(name, category, values):
            listed = [each if isinstance(each, dict) else {"value": each} for each in values]
            current = self.chosen.get(name, self.model)
            details = {"category": category, "currentValue": current, "options": listed}
            return {"id": name, "type": "select"} | details

        models = [
            each | {"value": each["id"], "_meta": {"kiro": {"rateMultiplier": each["rate"]}}}
            for each in self.settings["catalog"]
        ]
        found = [option("model", "model", models)]
        if levels := self.efforts():
            found.append(option("effortLevel", "thought_level", levels))
        return [*found, option("autopilot", None, ["on", "off"])] if self.is_v3 else found

    async def prompt(self, blocks):
        if self.turn:
            self.record("overlap")
            raise RpcError(-32603, "Internal error", "Prompt already in progress")
        if self.account != self.settings.get("account"):
            raise self.failure("The bearer token included in the request is invalid")
        if cause := self.settings.get("broken", {}).get(self.session):
            raise self.failure(cause)
        text = "\n".join(block.get("text", "") for block in blocks)
        # What is only quoted carries no directives.
        self.turn = turn = asyncio.create_task(self.run_turn(re.sub(r"(?m)^> .*", "", text)))
        await asyncio.wait([turn])
        self.turn = None
        self.record("ended", text=text, is_cancelled=turn.cancelled())
        reason = "cancelled" if turn.cancelled() else turn.result()
        return {"stopReason": reason} | self.settings.get("result", {})

    async def run_turn(self, text):
        if text == "/compact":
            for status in ("started", self.settings.get("compaction", "completed")):
                self.notify("_kiro.dev/compaction/status", status={"type": status})
            return "end_turn"
        if self.model not in [each["id"] for each in self.settings["catalog"]]:
            raise self.failure(f"The model '{self.model}' is not available")
        if self.model in self.settings.get("overloaded", []):
            raise self.failure("The model you've selected is temporarily unavailable")
        # So that a model can act in a turn that nobody typed.
        text = self.settings.get("orders", {}).get(self.model, text)
        for template in self.settings.get("runs", []):
            await Directives(self).run(template.format(re.search("`(.+)`", text)[1]))
        for name, argument in re.findall(r"\[\[([\w-]+) ?(.*?)\]\]", text):
            if reason := await getattr(Directives(self), name.replace("-", "_"))(argument):
                return reason
        with (FOLDER / self.session).open("ab") as history:
            history.write(b".")
            count = history.tell()
        self.speak(f"answer {count} from {self.model} done")
        self.report_usage()
        return "end_turn"

    def failure(self, cause):
        if self.is_v3:
            return RpcError(-32000, cause, {"errorType": "Error", "retryErrorType": "SERVER_ERROR"})
        return RpcError(-32603, "Internal error", f"Encountered an error in the stream: {cause}")

    def report_usage(self):
        percent = self.settings.get("context_percent", 12.0)
        if not self.settings.get("is_metered", True):
            return
        if self.is_v3:
            context = {"kind": "context_usage", "contextUsage": {"usagePercentage": percent}}
            spent = {"promptTurnSummaries": [{"unit": "credit", "usage": 0.42}]}
            for details in (context, spent):
                self.update("session_info_update", _meta={"kiro": details})
        else:
            spent = [{"value": 0.42, "unit": "credit"}]
            self.notify("_kiro.dev/metadata", contextUsagePercentage=percent, meteringUsage=spent)


if __name__ == "__main__":
    agent = Agent()
    agent.record("start", env=dict(os.environ), cwd=str(Path.cwd()))
    if agent.settings.get("signed_out"):
        sys.exit("error: You are not logged in, please log in with kiro-cli login")
    asyncio.run(agent.serve())
