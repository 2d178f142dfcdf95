"""A scripted model behind Anthropic's and OpenAI's streaming APIs, for real agents to call.

A request whose newest marker is `question-X` is answered `reply-X`, so a later request shows
whether it carries both sides of the conversation.
"""

import json
import re
import uuid
from dataclasses import dataclass

from aiohttp import web
from aiohttp.test_utils import TestServer

_MARKER = re.compile(r"\b(?:question|reply)-[a-z]+")


@dataclass(frozen=True)
class Request:
    model: str
    markers: list[str]
    has_tools: bool
    body: str


class ModelEndpoint:
    def __init__(self):
        self.requests = []
        # By marker: the tool that Anthropic's model uses first, as its name and its input.
        self.tools = {}
        app = web.Application(client_max_size=32 << 20)
        app.router.add_post("/v1/messages", self._messages)
        app.router.add_post("/v1/messages/count_tokens", self._count_tokens)
        app.router.add_post("/v1/responses", self._responses)
        self.server = TestServer(app, host="127.0.0.1")

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.server.port}"

    def turn(self, question):
        """The one request that asked this. Side requests, for a title say, offer no tools."""
        (found,) = (r for r in self.requests if r.has_tools and r.markers[-1:] == [question])
        return found

    async def _record(self, request, conversation_key):
        body = await request.json()
        markers = _MARKER.findall(json.dumps(body[conversation_key]).replace("\\n", " "))
        seen = Request(body["model"], markers, bool(body.get("tools")), await request.text())
        self.requests.append(seen)
        return seen.model, markers[-1].replace("question", "reply") if markers else "nothing"

    async def _count_tokens(self, request):
        await self._record(request, "messages")
        return web.json_response({"input_tokens": 10})

    async def _messages(self, request):
        model, text = await self._record(request, "messages")
        usage = {"input_tokens": 10_000, "output_tokens": 2}
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
        message |= {"model": model, "content": [], "stop_reason": None, "usage": usage}
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
        if self.requests[-1].has_tools and (
            tool := self.tools.pop(text.replace("reply", "question"), None)
        ):
            block = {
                "type": "tool_use",
                "id": f"toolu_{uuid.uuid4().hex}",
                "name": tool[0],
                "input": {},
            }
            delta = {"type": "input_json_delta", "partial_json": json.dumps(tool[1])}
        reason = "end_turn" if block["type"] == "text" else "tool_use"
        return _stream(
            message_start={"message": message},
            content_block_start={"index": 0, "content_block": block},
            content_block_delta={"index": 0, "delta": delta},
            content_block_stop={"index": 0},
            message_delta={"delta": {"stop_reason": reason}, "usage": usage},
            message_stop={},
        )

    async def _responses(self, request):
        _, text = await self._record(request, "input")
        response = {"id": f"resp_{uuid.uuid4().hex}"}
        usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
        item = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
        content = [{"type": "output_text", "text": text}]
        events = {
            "response.created": {"response": response},
            "response.output_item.added": {"item": item | {"content": []}},
            "response.output_text.delta": {"item_id": item["id"], "delta": text},
            "response.output_item.done": {"item": item | {"content": content}},
            "response.completed": {"response": response | {"usage": usage}},
        }
        return _stream(**events)


def _stream(**events):
    frames = (
        f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"
        for kind, fields in events.items()
    )
    return web.Response(text="".join(frames), content_type="text/event-stream")
