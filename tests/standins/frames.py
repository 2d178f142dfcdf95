"""ACP frames for `Kiro.play`. The agent fills in $SESSION and $CWD."""

YES_OR_NO = {"Yes": "allow_once", "No": "reject_once"}


def notify(method, **params):
    return {"method": method, "params": {"sessionId": "$SESSION"} | params}


def request(method, *, wait=True, **params):
    return notify(method, **params) | {"id": "wait" if wait else "go on"}


def update(change, /, **fields):
    return notify("session/update", update={"sessionUpdate": change, **fields})


def kiro_info(**details):
    return update("session_info_update", _meta={"kiro": details})


def say(words, **fields):
    return update("agent_message_chunk", content={"type": "text", "text": words}, **fields)


def output(words):
    return [{"type": "content", "content": {"type": "text", "text": words}}]


def tool(call_id, title, **fields):
    return update("tool_call", toolCallId=call_id, title=title, **fields)


def permission(call_id, title, options=YES_OR_NO, *, wait=True, **fields):
    """Options are kinds by label. An option's id is its label."""
    offered = [{"optionId": label, "name": label, "kind": kind} for label, kind in options.items()]
    call = {"toolCallId": call_id, "title": title, **fields}
    return request("session/request_permission", wait=wait, toolCall=call, options=offered)
