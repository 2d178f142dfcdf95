"""What a prompt can make the Kiro stand-in do, written `[[name argument]]`.

A directive that returns a stop reason ends the turn with it.
"""

import asyncio
import base64
import json
import os
import subprocess
import sys
import time
from pathlib import Path


class RpcError(Exception):
    def __init__(self, code, message, data=None):
        self.body = {"code": code, "message": message, "data": data}


class Directives:
    def __init__(self, agent):
        self.agent = agent

    async def echo(self, text):
        self.agent.speak(text + " ")

    async def recite(self, name):
        text = (self.agent.folder / name).read_text()
        pause = self.agent.settings.get("chunk_seconds", 0)
        for start in range(0, len(text), 37):
            self.agent.speak(text[start : start + 37])
            await asyncio.sleep(pause)

    async def flood(self, mebibytes):
        for _ in range(int(mebibytes)):
            self.agent.speak("x" * (1 << 20))
            await asyncio.sleep(0)

    async def sh(self, command):
        """Runs in the working folder, with $MODEL set, and says what it printed."""
        env = os.environ | {"MODEL": self.agent.model}
        done = subprocess.run(
            command, shell=True, env=env, input=b"", capture_output=True, check=False
        )
        self.agent.speak(done.stdout.decode(errors="replace") + " ")

    async def run(self, command):
        """Asks for a command, and runs it after a yes."""
        agent = self.agent
        kinds = {"Yes": "allow_once", "No": "reject_once"}
        options = [{"optionId": name, "name": name, "kind": kind} for name, kind in kinds.items()]
        tool = {"toolCallId": command, "kind": "execute", "rawInput": {"command": command}}
        agent.asked[number := len(agent.asked)] = answer = asyncio.Future()
        params = {"sessionId": agent.session, "toolCall": tool, "options": options}
        agent.send(id=number, method="session/request_permission", params=params)
        agent.record("reply", result=await answer)
        if answer.result()["outcome"].get("optionId") == "Yes":
            await self.sh(command)

    async def sleep(self, seconds):
        await asyncio.sleep(float(seconds))

    async def hold(self, name):
        """Until the test releases it."""
        while not (self.agent.folder / f"released{name}").exists():
            await asyncio.sleep(0.005)

    async def hold_on(self, model):
        if self.agent.model == model:
            await self.hold("")

    async def tool(self, title):
        self.agent.update("tool_call", toolCallId=title, title=title, status="in_progress")
        self.agent.update("tool_call_update", toolCallId=title, status="completed")
        self.agent.take_up_corrections()

    async def tool_output(self, size):
        output = [{"type": "content", "content": {"type": "text", "text": "x" * int(size)}}]
        self.agent.update("tool_call_update", toolCallId="unannounced", content=output)

    async def image(self, content):
        data = base64.b64encode(content.encode()).decode()
        block = {"type": "image", "data": data, "mimeType": "image/png"}
        self.agent.update("agent_message_chunk", content=block)

    async def spend(self, _):
        self.agent.report_usage()

    async def cost(self, total):
        cost = {"amount": float(total), "currency": "USD"}
        self.agent.update("usage_update", used=50, size=200, cost=cost)

    async def become(self, model):
        before, self.agent.model = self.agent.model, model
        if self.agent.is_v3:
            self.agent.announce_options()
        else:
            change = {"from": before, "to": model, "cause": "capacity", "promoted": True}
            update = {"sessionUpdate": "model_fallback"} | change
            self.agent.notify("_kiro.dev/session/update", update=update)

    async def enter(self, mode):
        self.agent.update("current_mode_update", currentModeId=mode)

    async def permission(self, lines):
        """With a number, it asks to write a file of so many lines."""
        agent = self.agent
        if agent.is_v3 and agent.chosen["autopilot"] == "on":
            agent.speak("decision unasked ")
            return
        kinds = ("allow_always", "allow_once", "reject_once")
        ids = ("always-accept", "accept", "reject") if agent.is_v3 else kinds
        labelled = zip(ids, ("Always", "Yes", "No"), kinds, strict=True)
        options = [{"optionId": i, "name": name, "kind": kind} for i, name, kind in labelled]
        tool = {
            "toolCallId": "call",
            "title": "Shell",
            "kind": "execute",
            "rawInput": {"command": "rm -r build"},
        }
        if lines:
            text = "".join(f"line {number}\n" for number in range(int(lines)))
            edit = {"content": [{"type": "diff", "path": "a.py", "oldText": "", "newText": text}]}
            tool = {"toolCallId": "call", "title": "Edit", "locations": [{"path": "a.py"}]} | edit
        agent.asked[number := len(agent.asked)] = answer = asyncio.Future()
        params = {"sessionId": agent.session, "toolCall": tool, "options": options}
        agent.send(id=number, method="session/request_permission", params=params)
        chosen = (await answer).get("outcome", {}).get("optionId")
        agent.speak(f"decision {dict(zip(ids, kinds, strict=True)).get(chosen, 'cancelled')} ")

    async def play(self, name):
        """Send a file's frames. What a request is answered with goes into the journal."""
        agent = self.agent
        text = (agent.folder / name).read_text().replace("$SESSION", agent.session)
        for frame in json.loads(text.replace("$CWD", str(Path.cwd()))):
            if mode := frame["params"].get("update", {}).get("currentModeId"):
                agent.chosen["mode"] = mode
            if "id" not in frame:
                agent.send(**frame)
                continue
            agent.asked[number := len(agent.asked)] = answer = asyncio.Future()
            agent.send(**frame | {"id": number})
            answer.add_done_callback(lambda done: agent.record("reply", result=done.result()))
            if frame["id"] == "wait":
                await asyncio.shield(answer)

    async def later(self, name):
        """Play once the test releases it, which may be after the turn."""

        async def background():
            await self.hold("later")
            await self.play(name)

        self.agent.background = asyncio.create_task(background())

    async def stderr(self, text):
        print(text, file=sys.stderr, flush=True)
        raise RpcError(-32603, "Internal error", {})

    async def noise(self, _):
        print('plain words\n{"bare": "object"}\n[1, 2]\n', flush=True)
        print("diagnostics " * 100_000, file=sys.stderr, flush=True)
        self.agent.update("a_kind_from_the_future", anything=None)
        self.agent.send(method="_kiro.dev/subagent/list_update", params={"subagents": []})

    async def child(self, _):
        """It leaves the process group, and outlives its parent."""
        child = subprocess.Popen(["sleep", "300"], stdin=subprocess.DEVNULL, start_new_session=True)
        self.agent.record("child", child=child.pid)

    async def freeze(self, _):
        self.agent.record("frozen")
        time.sleep(300)

    async def crash(self, _):
        os._exit(3)

    async def fail(self, cause):
        raise self.agent.failure(cause)

    async def stop(self, reason):
        return reason
