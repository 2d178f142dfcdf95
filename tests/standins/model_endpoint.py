"""A scripted model behind Anthropic's, OpenAI's and Google's APIs, for real agents to call.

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
_NO_WAIT = {"retry-after": "0", "retry-after-ms": "1"}


@dataclass(frozen=True)
class Request:
    model: str
    markers: list[str]
    has_tools: bool
    body: str


@dataclass(frozen=True)
class Answer:
    model: str
    text: str
    # The tool to call in place of the text, as its name and its input.
    tool: tuple | None
    is_down: bool


class ModelEndpoint:
    def __init__(self):
        self.requests = []
        # By marker: the tool that the model uses first, or a function of the request that gives it.
        self.tools = {}
        self.overloaded = set()
        # Gives the tool call for the command that `kirocord doctor --prompt` asks for.
        self.on_cat = None
        app = web.Application(client_max_size=32 << 20)
        app.router.add_post("/v1/messages", self._messages)
        app.router.add_post("/v1/messages/count_tokens", self._count_tokens)
        app.router.add_post("/v1/responses", self._responses)
        app.router.add_get("/v1/responses", _refuse_websocket)
        app.router.add_post("/v1/chat/completions", self._completions)
        app.router.add_post("/{version}/models/{model}:{method}", self._generate)
        self.server = TestServer(app, host="127.0.0.1")

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.server.port}"

    def turn(self, question):
        """The first request that asked this. Side requests, for a title say, offer no tools."""
        return next(r for r in self.requests if r.has_tools and r.markers[-1:] == [question])

    async def _answer(self, request, conversation_key):
        body = await request.json()
        markers = _MARKER.findall(json.dumps(body.get(conversation_key)).replace("\\n", " "))
        model = request.match_info.get("model") or body["model"]
        has_tools = bool(body.get("tools")) or "additional_tools" in await request.text()
        seen = Request(model, markers, has_tools, await request.text())
        self.requests.append(seen)
        if self.on_cat and has_tools and (asked := re.search(r"exactly `(cat .+?)`", seen.body)):
            if output := re.search(r"kirocord-[0-9a-f]{8}\b(?!-)", seen.body):
                return Answer(model, output[0], None, is_down=False)
            is_first = sum(each.has_tools for each in self.requests) == 1
            return Answer(model, "no", self.on_cat(asked[1]) if is_first else None, is_down=False)
        question = markers[-1].replace("reply", "question") if markers else "nothing"
        is_down = model in self.overloaded
        tool = self.tools.get(question) if has_tools and not is_down else None
        if callable(tool):
            tool = tool(seen)
        elif tool:
            del self.tools[question]
        return Answer(model, question.replace("question", "reply"), tool, is_down)

    async def _count_tokens(self, _request):
        return web.json_response({"input_tokens": 10})

    async def _messages(self, request):
        answer = await self._answer(request, "messages")
        if answer.is_down:
            error = {"type": "overloaded_error", "message": "Overloaded"}
            return _failure(529, {"type": "error", "error": error})
        usage = {"input_tokens": 10_000, "output_tokens": 2}
        message = {"id": _id("msg"), "type": "message", "role": "assistant"}
        message |= {"model": answer.model, "content": [], "stop_reason": None, "usage": usage}
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": answer.text}
        if answer.tool:
            block = {"type": "tool_use", "id": _id("toolu"), "name": answer.tool[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(answer.tool[1])}
        reason = "tool_use" if answer.tool else "end_turn"
        return _named_events(
            message_start={"message": message},
            content_block_start={"index": 0, "content_block": block},
            content_block_delta={"index": 0, "delta": delta},
            content_block_stop={"index": 0},
            message_delta={"delta": {"stop_reason": reason}, "usage": usage},
            message_stop={},
        )

    async def _responses(self, request):
        answer = await self._answer(request, "input")
        response = {"id": _id("resp")}
        events = {"response.created": {"response": response}}
        if answer.is_down:
            error = {"code": "server_is_overloaded", "message": "Overloaded"}
            events["response.failed"] = {"response": response | {"error": error}}
            return _named_events(**events)
        if answer.tool:
            name, given = answer.tool
            item = {"id": _id("call"), "call_id": _id("call"), "name": name}
            if isinstance(given, str):
                item |= {"type": "custom_tool_call", "input": given}
            else:
                item |= {"type": "function_call", "arguments": json.dumps(given)}
        else:
            item = {"id": _id("msg"), "type": "message", "role": "assistant"}
            events["response.output_item.added"] = {"item": item | {"content": []}}
            events["response.output_text.delta"] = {"item_id": item["id"], "delta": answer.text}
            item |= {"content": [{"type": "output_text", "text": answer.text}]}
        usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
        events["response.output_item.done"] = {"item": item}
        events["response.completed"] = {"response": response | {"usage": usage}}
        return _named_events(**events)

    async def _completions(self, request):
        answer = await self._answer(request, "messages")
        if answer.is_down:
            error = {"type": "server_error", "message": "The engine is currently overloaded."}
            return _failure(503, {"error": error})
        message = {"role": "assistant", "content": answer.text}
        if answer.tool:
            function = {"name": answer.tool[0], "arguments": json.dumps(answer.tool[1])}
            call = {"index": 0, "id": _id("call"), "type": "function", "function": function}
            message = {"role": "assistant", "tool_calls": [call]}
        ending = {"index": 0, "finish_reason": "tool_calls" if answer.tool else "stop"}
        head = {"id": _id("chat"), "model": answer.model, "created": 1}
        usage = {"usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}}
        if not (await request.json()).get("stream"):
            return web.json_response(head | usage | {"choices": [ending | {"message": message}]})
        head |= {"object": "chat.completion.chunk"}
        return _data_events(
            head | {"choices": [{"index": 0, "delta": message}]},
            head | usage | {"choices": [ending | {"delta": {}}]},
        )

    async def _generate(self, request):
        answer = await self._answer(request, "contents")
        if answer.is_down:
            words = "This model is currently experiencing high demand."
            return _failure(
                503, {"error": {"code": 503, "message": words, "status": "UNAVAILABLE"}}
            )
        part = {"text": answer.text}
        if answer.tool:
            part = {"functionCall": {"name": answer.tool[0], "args": answer.tool[1]}}
        elif "complexity_score" in await request.text():
            part = {"text": json.dumps({"complexity_reasoning": "hard", "complexity_score": 90})}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 2, "totalTokenCount": 12}
        result = {"candidates": [candidate], "usageMetadata": usage, "totalTokens": 10}
        if request.match_info["method"] == "streamGenerateContent":
            return _data_events(result)
        return web.json_response(result)


async def _refuse_websocket(_request):
    return web.Response(status=426)


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def _failure(status, body):
    return web.json_response(body, status=status, headers=_NO_WAIT)


def _named_events(**events):
    frames = (
        f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"
        for kind, fields in events.items()
    )
    return web.Response(text="".join(frames), content_type="text/event-stream")


def _data_events(*events):
    text = "".join(f"data: {json.dumps(each)}\n\n" for each in events)
    return web.Response(text=text, content_type="text/event-stream")
