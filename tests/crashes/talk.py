"""People who send messages and switches without waiting, and answer approvals."""

import asyncio
import math
import re
from collections import Counter
from dataclasses import dataclass

from standins.discord import rules
from standins.discord.payloads import GENERAL, MEMBER
from standins.discord.people import COMPONENT, MENTION
from standins.kiro import HAIKU, OPUS, SONNET

MODELS = OPUS, SONNET, HAIKU

_MOST_UNANSWERED = 6


@dataclass
class Request:
    """A text for the agent, which has it say the marker. It may run so many times."""

    marker: str
    thread: str = ""
    message: str = ""
    once_on: str = ""
    runs: int = 1

    @property
    def echo(self):
        return f"[[echo {self.marker}]]"


class Talk:
    def __init__(self, scene):
        self.scene, self.discord, self.chance = scene, scene.discord, scene.chance
        self.requests, self.sent = {}, []
        # By thread, how many approvals got a yes.
        self.allowed = Counter()
        self._threads, self._unanswered, self._answers = [], [], {}

    def new_request(self):
        marker = f"mark{len(self.requests)}x"
        return self.requests.setdefault(marker, Request(marker))

    async def send(self, request, thread, text):
        """With no thread, it opens one."""
        lead = "" if thread else f"{MENTION} "
        said = await self.discord.say(thread or GENERAL, f"{lead}{text} {request.echo}")
        request.thread, request.message = thread or said["id"], said["id"]
        self.sent.append(request)

    def answers_to(self, request, after="0"):
        """The model of each finished answer."""
        pattern = rf"{request.marker}[^\n]*?from (\S+) done.*\n-# "
        posts = (each["content"] for each in self.discord.posts_in(request.thread, after))
        return [found[1] for each in posts if (found := re.search(pattern, each, re.DOTALL))]

    def fate_of(self, request):
        """A notice excuses only a message whose turn had started at a kill."""
        if self.answers_to(request):
            return "answered"
        is_reported = "interrupted" in self.discord.text_in(request.thread, request.message)
        is_excused = is_reported and request.message in self.scene.started_messages
        return "interrupted" if is_excused else None

    async def chat(self):
        """Until cancelled, and while the bot is down too."""
        while True:
            self._unanswered = [each for each in self._unanswered if not self.fate_of(each)]
            if len(self._unanswered) < _MOST_UNANSWERED:
                await self._say_something()
            await asyncio.sleep(self.chance.expovariate(2))

    async def answer_approvals(self):
        """Until cancelled. A click may be lost, so each is repeated while its button is there."""
        while True:
            await asyncio.sleep(0.25)
            for post in [each for each in self.discord.messages.values() if each["components"]]:
                buttons = {each.get("label"): each for each in rules.components(post)}
                if "Yes" in buttons and self.scene.is_up:
                    await self._click(post, buttons[self._answer_to(post)])

    async def _say_something(self):
        chance, request = self.chance, self.new_request()
        open_ones = [each for each in self._threads[-2:] if each in self.discord.channels]
        thread = chance.choice(open_ones) if open_ones and chance.random() < 0.9 else ""
        text = "[[child]]" * (chance.random() < 0.1) + f" [[sleep {chance.random() / 10:.3f}]]"
        if thread and (draw := chance.random()) < 0.2:
            await self.discord.say(thread, f"!model {chance.choice(MODELS)}")
            return
        if thread and draw < 0.4:
            request.once_on = chance.choice(MODELS)
            text = f"!once {request.once_on} {'[[permission]]' * chance.randrange(2)} {text}"
        await self.send(request, thread, text)
        self._unanswered.append(request)
        self._threads += [] if thread else [request.thread]

    def _answer_to(self, post):
        if post["id"] not in self._answers:
            self._answers[post["id"]] = answer = self.chance.choice(("Yes", "No"))
            self.allowed[post["channel_id"]] += answer == "Yes"
            self.scene.tally["approvals"] += 1
        return self._answers[post["id"]]

    async def _click(self, post, button):
        data = {"custom_id": button["custom_id"], "component_type": button["type"]}
        click = self.discord.prepare(COMPONENT, data, post["channel_id"], MEMBER, message=post)
        # How soon it is answered is the benchmark's business.
        click.sent_at = math.inf
        await self.discord.gateway.dispatch("INTERACTION_CREATE", click.payload)
