"""People in Buzz, on the real relay that nostr-sdk ships, with NIP-42 on."""

import asyncio
import json
import re
import time
import uuid
from contextlib import suppress

import aiohttp
import nostr_sdk as nostr
from aiohttp import web

from standins.waiting import free_port, plain, until

CHANNEL = str(uuid.uuid4())
AGENT, OWNER, COLLEAGUE, STRANGER, RELAY = (nostr.Keys.generate() for _ in range(5))


def hex_of(keys):
    return keys.public_key().to_hex()


def signed(keys, kind, content, *tags, age=0):
    builder = nostr.EventBuilder(nostr.Kind(kind), content).tags([nostr.Tag.parse(t) for t in tags])
    moment = nostr.Timestamp.from_secs(int(time.time()) - age)
    return json.loads(builder.custom_created_at(moment).finalize(keys).as_json())


def root_of(event):
    marked = {tag[3]: tag[1] for tag in event["tags"] if tag[0] == "e"}
    return marked.get("root") or marked.get("reply") or event["id"]


AUTH_TAG = ["auth", hex_of(OWNER), "", "ab" * 64]
UNANSWERED, UNHEARD = object(), object()


class Door:
    """Stands before the relay, and turns frames away as Buzz's own relay can.

    `verdict` is given each REQ and EVENT. It returns None, a reason to refuse, UNANSWERED for an
    event that arrives but gets no OK, or UNHEARD for one that is lost on its way.
    """

    def __init__(self, relay_url):
        self.verdict = lambda *_frame: None
        self.frames, self.subscriptions = [], {}
        self._relay_url, self._unanswered, self._proofs = relay_url, set(), {}

    async def __aenter__(self):
        app, port = web.Application(), free_port()
        app.router.add_get("/", self._serve)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port).start()
        self.url = f"ws://127.0.0.1:{port}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def events(self, kind):
        """Each time that the bot sent one, admitted or not."""
        sent = (frame[1] for _, frame in self.frames if frame[0] in ("EVENT", "AUTH"))
        return [each for each in sent if each["kind"] == kind]

    async def close_subscriptions(self, reason):
        for name in list(self.subscriptions):
            del self.subscriptions[name]
            await self._relay.send_json(["CLOSE", name])
            await self._bot.send_json(["CLOSED", name, reason])

    async def hang_up(self):
        await self._bot.close()

    async def _serve(self, request):
        self._bot = bot = web.WebSocketResponse(timeout=0.1)
        await bot.prepare(request)
        async with aiohttp.ClientSession() as client, client.ws_connect(self._relay_url) as relay:
            self._relay, self.subscriptions, self._unanswered = relay, {}, set()
            answering = asyncio.create_task(self._pass_back(relay, bot))
            with suppress(ConnectionError):
                async for frame in bot:
                    await self._pass_on(frame.json(), bot, relay)
            answering.cancel()
        return bot

    async def _pass_on(self, frame, bot, relay):
        self.frames.append((time.monotonic(), frame))
        verb, subject, *filters = frame
        verdict = self.verdict(*frame) if verb in ("REQ", "EVENT") else None
        if verb == "AUTH":
            # The bot's proof names the door's address, so the relay needs another.
            challenge = next(tag for tag in subject["tags"] if tag[0] == "challenge")
            proof = signed(AGENT, 22242, "", ["relay", self._relay_url], challenge)
            self._proofs[proof["id"]] = subject["id"]
            await relay.send_json(["AUTH", proof])
        elif isinstance(verdict, str):
            refusal = ["CLOSED", subject] if verb == "REQ" else ["OK", subject["id"], False]
            await bot.send_json([*refusal, verdict])
        elif verdict is not UNHEARD:
            if verdict is UNANSWERED:
                self._unanswered.add(subject["id"])
            if verb == "REQ":
                self.subscriptions[subject] = filters
            await relay.send_json(frame)

    async def _pass_back(self, relay, bot):
        with suppress(ConnectionError):
            async for frame in relay:
                verb, subject, *rest = frame.json()
                if not (verb == "OK" and subject in self._unanswered):
                    await bot.send_json([verb, self._proofs.get(subject, subject), *rest])


class Buzz:
    """The relay keeps its events in memory, so a restart hands it the stored ones again."""

    def __init__(self):
        self.port = free_port()
        self.url = f"ws://127.0.0.1:{self.port}"
        self.from_agent, self._stored, self._accepted = [], [], set()
        self._heard_before = {}

    async def start(self):
        nip42 = nostr.LocalRelayBuilderNip42(mode=nostr.LocalRelayBuilderNip42Mode.BOTH)
        builder = nostr.LocalRelayBuilder().addr("127.0.0.1").port(self.port).nip42(nip42)
        self._relay = builder.build()
        await self._relay.run()
        self._client = aiohttp.ClientSession()
        self._socket = await self._client.ws_connect(self.url)
        await self._sign_in()
        await self._socket.send_json(["REQ", "agent", {"authors": [hex_of(AGENT)]}])
        self._listening = asyncio.create_task(self._listen())
        for event in self._stored:
            await self._socket.send_json(["EVENT", event])

    async def stop(self):
        self._listening.cancel()
        await self._client.close()
        self._relay.shutdown()

    async def publish(self, event):
        self._accepted.discard(event["id"])
        self._heard_before.setdefault(event["id"], len(self.from_agent))
        await self._socket.send_json(["EVENT", event])
        await until(lambda: event["id"] in self._accepted, "the relay took no event")
        return self.keep(event) if event["kind"] != 24200 else event

    def keep(self, event):
        self._stored.append(event)
        return event

    def message(self, text, *tags, by=OWNER, channel=CHANNEL, root=None, age=0, kind=9):
        thread = [["e", root["id"], "", "reply"]] if root else []
        where = [["h", channel], ["p", hex_of(AGENT)], ["nonce", uuid.uuid4().hex]]
        return signed(by, kind, f"@Kiro Bot {text}", *where, *thread, *tags, age=age)

    async def say(self, text, *tags, **how):
        return await self.publish(self.message(text, *tags, **how))

    async def ask(self, text, expecting, *tags, **how):
        """Return the question and its reply."""
        asked = await self.say(text, *tags, **how)
        return asked, await self.reply_to(asked, expecting)

    async def reply_to(self, asked, expecting):
        def look():
            fitting = (
                e
                for e in self.replies_to(asked)
                if re.search(expecting, plain(e["content"]), re.DOTALL)
            )
            return next(fitting, None)

        return await until(look, lambda: f"no {expecting!r} in {self.replies_to(asked)}")

    def replies_to(self, asked):
        """What the agent has posted since a message, to the root of that message's thread."""
        tag = ["e", root_of(asked), "", "reply"]
        since = self.from_agent[self._heard_before.get(asked["id"], 0) :]
        return [each for each in since if each["kind"] in (9, 45003) and tag in each["tags"]]

    def frame(self, payload, *, by=OWNER, age=0):
        text = payload if isinstance(payload, str) else json.dumps({"channelId": CHANNEL} | payload)
        tags = [["p", hex_of(AGENT)], ["agent", hex_of(AGENT)], ["frame", "control"]]
        return signed(by, 24200, by.nip44_encrypt(AGENT.public_key(), text), *tags, age=age)

    def results(self, kind="control_result"):
        sealed = (each["content"] for each in self.from_agent if each["kind"] == 24200)
        frames = (json.loads(OWNER.nip44_decrypt(AGENT.public_key(), each)) for each in sealed)
        return [each for each in frames if each["kind"] == kind]

    async def control(self, **payload):
        before = len(self.results())
        await self.publish(self.frame(payload))
        return (await until(lambda: self.results()[before:], "no control_result came"))[0]

    async def _sign_in(self):
        await self._socket.send_json(["REQ", "knock", {"kinds": [1]}])
        while (message := await self._socket.receive_json())[0] != "AUTH":
            pass
        proof = signed(OWNER, 22242, "", ["relay", self.url], ["challenge", message[1]])
        await self._socket.send_json(["AUTH", proof])
        while (await self._socket.receive_json())[0] != "OK":
            pass

    async def _listen(self):
        async for frame in self._socket:
            match frame.json():
                case ["EVENT", _, event] if event not in self.from_agent:
                    self.from_agent.append(event)
                case ["OK", event_id, True, _]:
                    self._accepted.add(event_id)
