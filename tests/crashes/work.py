"""A person who works on files one step at a time, and holds each reply against the folder."""

import re

from crashes.edits import edits_in
from crashes.scene import eventually
from crashes.talk import MODELS
from kirocord.chat.features.compare.summary import ForkActivity
from standins.waiting import plain

REWRITES = "undo", "redo", "retry", "keep"

# Word of an earlier keep has a link too, and may be late.
_NEW_LINK = r"^(?![\s\S]*kept)[\s\S]*<#\d+>"


class Worker:
    """A command that a kill cuts off may have been done or not, but never by half."""

    def __init__(self, scene, talk, edits, origin):
        self.origin = origin
        self.scene, self.talk, self.edits = scene, talk, edits
        self.discord, self.chance = scene.discord, scene.chance
        self.is_wanted = True
        # The command whose reply it waits for.
        self.awaits = ""
        self.summaries = []
        self._home = self._folder = self._last = None
        self._expected = set()

    async def work(self):
        """Take every kind of step in a thread, and then in the next, while that is wanted."""
        while self.is_wanted:
            self._home, self._expected = "", set()
            await self._edit()
            steps = [self._undo, self._retry, self._fork, self._compare, self._review]
            steps += [self._ship, self._ship]
            for step in self.chance.sample(steps, len(steps)):
                if self.is_wanted:
                    await step()

    async def _undo(self):
        reply = await self._command(self._home, "undo", "undone|nothing to undo")
        if reply is None:
            if undone := await self._edit(may_differ=set(self._expected)):
                (name,) = undone
                self._check_agent_was_told(f"{name}.0")
        else:
            undone = set(re.findall(r"(mark\d+x\S*)\.\d+", reply))
            self._expected -= undone
            self._check_folder()
            if undone and self.chance.random() < 0.5:
                await self._redo(undone)

    async def _redo(self, undone):
        reply = await self._command(self._home, "redo", "redone")
        if reply is None:
            if await self._edit(may_differ=undone):
                self._check_agent_was_told("brought an earlier turn back")
        else:
            assert "cannot" not in reply, reply
            self._expected |= undone
            self._check_folder()

    async def _retry(self):
        await self._edit()
        request = self._last
        request.runs += 1
        # An escalation is a turn too, and a retry would be of that.
        await eventually(lambda: self._is_at_rest(request), f"no check after {request}")
        if "escalating" in self.discord.text_in(self._home, request.message):
            return
        reply = await self._command(self._home, f"retry {self.chance.choice(MODELS)}", "retrying")
        asked = self._asked
        if reply and "cannot" in reply:
            request.runs -= 1
        if await self._edit(may_differ={request.marker}):
            self._check_agent_was_told(f"{request.marker}.0")
        if reply and "cannot" not in reply:
            is_interrupted = "interrupted" in self.discord.text_in(self._home, asked)
            assert self.talk.answers_to(request, asked) or is_interrupted, f"not retried: {request}"

    async def _review(self):
        await self._command(self._home, f"review {self.chance.choice(MODELS)}", "reviewing|nothing")
        await self._edit()

    async def _ship(self):
        reply = await self._command(self._home, "ship", "shipped|nothing to ship")
        # One with a ping is of an earlier ship, which a kill had cut off.
        if reply and "shipped" in reply and "<@" not in reply:
            commit = re.search(r"\n(\w{7})", reply)[1]
            assert self.origin.edits_in(commit) == self._expected, f"{commit} has other files"
        await self._edit()

    async def _fork(self):
        reply = await self._command(self._home, f"fork {self.chance.choice(MODELS)}", _NEW_LINK)
        if not (link := re.search(r"<#(\d+)>", reply or "")):
            return
        if self.edits.has_begun(name := (await self._ask(link[1])).marker):
            assert self.edits.found_by(name) == self._expected, f"{name} began with other files"
            await self._keep(link[1], name)

    async def _compare(self):
        scene, home, request = self.scene, self._home, self.talk.new_request()
        models, files, request.runs = self.chance.sample(MODELS, 2), set(self._expected), 2
        prompt = f"{self._work_on(f'{request.marker}-$MODEL')} {request.echo}"
        reply = await self._command(home, f"compare {','.join(models)} {prompt}", _NEW_LINK)
        asked = self._asked
        if not (scene.comparisons[home] if reply is None else "cannot" not in reply):
            return
        if self.chance.random() < 0.3:
            await self._edit()
        summary = await eventually(lambda: self._summary(asked), f"no finished summary: {request}")
        self.summaries.append(summary)
        scene.tally["comparisons"] += 1
        forks = dict(zip(_links(summary), (f"{request.marker}-{e}" for e in models), strict=True))
        for fork, name in forks.items():
            await eventually(lambda fork=fork: self._has_ended(fork), f"{name} was lost")
            assert self.discord.text_in(fork).count(f"{request.marker} answer") <= 1, name
            if self.edits.has_begun(name):
                assert self.edits.found_by(name) == files, f"{name} began with other files"
        winner = self.chance.choice(sorted(forks))
        if self.edits.has_begun(forks[winner]):
            await self._keep(winner, forks[winner])

    async def _keep(self, fork, name):
        if (reply := await self._command(fork, "keep", "kept")) is None:
            if is_kept := bool(await self._edit(may_differ={name})):
                self._check_agent_was_told("kept the result")
            return is_kept
        if is_kept := "cannot" not in reply:
            self._expected.add(name)
        self._check_folder()
        return is_kept

    async def _edit(self, may_differ=frozenset()):
        """Make edits until one is answered. Return which of these have come or gone meanwhile."""
        cut_short = set()
        while True:
            self._last = request = await self._ask(self._home)
            self._home = request.thread
            if self.talk.answers_to(request):
                break
            cut_short.add(request.marker)
        self._folder = self.edits.folder_of(request.marker)
        differing = (self.edits.found_by(request.marker) ^ self._expected) - cut_short
        assert differing <= may_differ, f"before {request}, {differing} came or went"
        self._expected = self.edits.found_by(request.marker) | {request.marker}
        self._check_folder()
        return differing

    async def _ask(self, thread):
        request, self._kills_before_the_edit = self.talk.new_request(), self.scene.kills
        await self.talk.send(request, thread, self._work_on(request.marker))
        await eventually(lambda: self.talk.fate_of(request), f"lost: {request}")
        return request

    async def _command(self, thread, text, confirmation):
        """Return the reply, or None if a kill came first."""
        scene, name = self.scene, text.split()[0]
        await eventually(lambda: scene.is_up, "the bot stays down")
        kills, self._prompts_before = scene.kills, len(scene.kiro.prompts())
        self._asked = (await self.discord.say(thread, f"!{text}"))["id"]

        def reply():
            posts = (plain(each["content"]) for each in self.discord.posts_in(thread, self._asked))
            return next((e for e in posts if re.search(f"cannot {name}|{confirmation}", e)), None)

        self.awaits = name
        await eventually(lambda: scene.kills > kills or reply(), f"no reply to {text} in {thread}")
        self.awaits = ""
        outcome = "cut off" if not reply() else "refused" if "cannot" in reply() else "done"
        scene.tally[f"{name} {outcome}"] += 1
        return reply()

    def _is_at_rest(self, request):
        """Whether a request's check has passed, or can lead to no escalation any more."""
        shown = self.discord.text_in(self._home, request.message)
        was_killed = self.scene.kills > self._kills_before_the_edit
        return was_killed or re.search("check passed|escalating|failed before", shown)

    def _work_on(self, name):
        return "[[permission]]" * (self.chance.random() < 0.2) + self.edits.directive(name)

    def _summary(self, after):
        posts = [each for each in self.discord.posts_in(self._home, after) if len(_links(each)) > 1]
        assert len(posts) <= 1, f"two summaries in {self._home}"
        return posts and is_finished(posts[0]) and posts[0]

    def _has_ended(self, fork):
        return re.search(r"done.*\n-# |interrupted", self.discord.text_in(fork), re.DOTALL)

    def _check_folder(self):
        found = edits_in(self._folder)
        assert found == self._expected, f"{self._home} has {found}, not {self._expected}"

    def _check_agent_was_told(self, news):
        prompts = self.scene.kiro.prompts()[self._prompts_before :]
        assert any(news in each for each in prompts), f"no word of {news} in {self._home}"
        self.scene.tally["rewrites finished after a kill"] += 1


def is_finished(summary):
    return not any(each in summary["content"] for each in ForkActivity)


def _links(post):
    return re.findall(r"<#(\d+)>", post["content"])
