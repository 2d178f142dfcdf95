"""Sets up the Kiro stand-in, and reads what it was sent."""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from standins.waiting import until

OPUS, SONNET, HAIKU = "claude-opus-4.6", "claude-sonnet-4.6", "claude-haiku-4.5"
INTERNAL, DEPRECATED = "claude-opus-4.6-1m", "claude-sonnet-3.7"
REFUSAL = {"session/set_model": [-32602, "not on this plan"]}


def model(model_id, name="", description="A model", rate=1, efforts=()):
    details = {"description": description, "rate": rate, "efforts": list(efforts)}
    return {"id": model_id, "name": name or model_id} | details


CATALOG = [
    model("auto", "Auto"),
    model(OPUS, "Opus 4.6", rate=2.2, efforts=["low", "high", "max"]),
    model(INTERNAL, description="[Internal] Opus with a 1M context window", rate=2.2),
    model(SONNET, "Sonnet 4.6", rate=1.3),
    model(DEPRECATED, description="[Deprecated] An earlier Sonnet", rate=1.3),
    model(HAIKU, "Haiku 4.5", rate=0.4),
]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Kiro:
    """Engines: v2 (set_model), v3 (config options), both (lists both ways, takes only set_model),
    list-only (can't switch) and no-models.
    """

    def __init__(self, folder):
        self.folder = folder
        script = Path(__file__).with_name("kiro_agent.py")
        self.command = [sys.executable, "-E", "-S", str(script), str(folder)]
        self._settings, self._entries, self._read_to = {}, [], 0
        folder.mkdir(parents=True)
        (folder / "journal.jsonl").touch()
        self.set(engine="v2", catalog=CATALOG)

    def set(self, **changes):
        self._settings |= changes
        draft = self.folder / "settings.draft"
        draft.write_text(json.dumps(self._settings))
        draft.replace(self.folder / "settings.json")

    def script(self, text, directive="recite"):
        """A directive that makes the agent stream this text."""
        name = f"script{len(list(self.folder.iterdir()))}"
        (self.folder / name).write_text(text)
        return f"[[{directive} {name}]]"

    def play(self, *frames, later=False):
        """A directive that sends these frames: in the turn, or on `release("later")`."""
        return self.script(json.dumps(frames), "later" if later else "play")

    def replies(self):
        return [entry["result"] for entry in self.journal("reply")]

    def chosen(self):
        return [each.get("outcome", {}).get("optionId", "cancelled") for each in self.replies()]

    def release(self, name=""):
        (self.folder / f"released{name}").touch()

    def journal(self, *events):
        with (self.folder / "journal.jsonl").open("rb") as file:
            file.seek(self._read_to)
            *complete, _ = file.read().split(b"\n")
        self._read_to += sum(len(line) + 1 for line in complete)
        self._entries += map(json.loads, complete)
        return [entry for entry in self._entries if entry["event"] in events]

    def prompts(self):
        blocks = (entry["params"]["prompt"] for entry in self.journal("session/prompt"))
        return ["\n".join(block.get("text", "") for block in each) for each in blocks]

    def last_prompt(self):
        return self.journal("session/prompt")[-1]

    def last_folder(self):
        pid = self.last_prompt()["pid"]
        return next(Path(each["cwd"]) for each in self.journal("start") if each["pid"] == pid)

    def as_agent(self, **keys):
        return {"command": self.command[0], "args": self.command[1:]} | keys

    async def prompted(self, count=1):
        await until(lambda: len(self.prompts()) >= count, f"prompt {count} never came")

    def switches(self):
        sent = (
            each["params"]
            for each in self.journal("session/set_model", "session/set_config_option")
        )
        return [
            p.get("modelId") or p["value"] for p in sent if p.get("configId", "model") == "model"
        ]

    def running(self):
        pids = (entry.get("child", entry["pid"]) for entry in self.journal("start", "child"))
        return [pid for pid in pids if self._is_ours(pid)]

    def kill_all(self):
        for pid in self.running():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _is_ours(self, pid):
        """A long run can come round to the same pid again."""
        try:
            command = psutil.Process(pid).cmdline()
        except psutil.Error:
            return False
        return command in (self.command, ["sleep", "300"]) and is_running(pid)
