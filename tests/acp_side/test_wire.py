import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kirocord_acp import errors, failures, kiro, wire
from kirocord_acp.catalog import Setting
from kirocord_acp.options import Options
from kirocord_acp.tools import Tools

RATE_LIMIT = {"errorKind": "rate_limit"}
UPDATE = {
    "toolCallId": "1",
    "title": "Edit",
    "kind": "execute",
    "rawInput": {"command": ["ls", "-l"]},
    "locations": [{"path": "a.py"}],
    "content": [{"type": "diff", "path": "a.py", "oldText": "a", "newText": "b"}],
    "used": 5,
    "size": 20,
    "cost": {"amount": 1.5, "currency": "USD"},
    "_meta": {"kiro": {"promptTurnSummaries": [{"unit": "credit", "usage": 2}]}},
    "models": {"currentModelId": "m", "availableModels": [{"modelId": "m", "name": "M"}]},
    "configOptions": [{"id": "mode", "currentValue": "x", "options": [{"value": "x"}]}],
}
junk = st.sampled_from([None, True, -1, 1e999, "", "\ud800", [], [None], {}, {"type": 1}])


def damaged(value):
    """The value, with any of its parts replaced by junk."""
    if isinstance(value, dict):
        return st.fixed_dictionaries({key: damaged(each) for key, each in value.items()}) | junk
    if isinstance(value, list):
        return st.tuples(*map(damaged, value)).map(list) | junk
    return st.just(value) | junk


def read(update):
    (options := Options(lambda: None)).read_session(update if isinstance(update, dict) else {})
    ids = [each.id for setting in Setting for each in options.catalog.choices[setting]]
    tool, usage = Tools("/work").merge(update), wire.usage_in(update)
    figures = [usage.context_percent, kiro.usage_in(update).credits]
    return ids, [tool.title, tool.command, *tool.paths, tool.arguments], figures


def test_a_well_formed_update_is_read_whole():
    assert read(UPDATE) == (["x", "m"], ["Edit", "ls -l", "a.py", ""], [25, 2])


@given(damaged(UPDATE))
def test_a_damaged_update_yields_only_values_that_can_be_shown_and_counted(update):
    ids, texts, figures = read(update)
    assert all(ids)
    assert all(each == each.encode(errors="replace").decode() for each in (*ids, *texts))
    assert all(each is None or 0 <= each < math.inf for each in figures)


def test_the_catalog_is_the_grouped_option_alone():
    group = {"group": "g", "options": [{"value": "b"}, {"value": "a"}]}
    option = {"id": "model", "type": "select", "currentValue": "a", "options": [group]}
    listed = {"currentModelId": "a", "availableModels": [{"modelId": "a"}, {"modelId": "c"}]}
    options = Options(lambda: None)
    options.read_session({"configOptions": [option], "models": listed})
    assert [each.id for each in options.catalog.choices[Setting.MODEL]] == ["b", "a"]


@pytest.mark.parametrize(
    ("code", "message", "data", "kind"),
    [
        (-32601, "Method not found", None, errors.UnsupportedError),
        (-32000, "Authentication required", None, errors.SignedOutError),
        (-32000, "Not today", {"errorType": "Error"}, errors.RefusedError),
        (-32603, "Internal error", "The model 'x' is not available", errors.ModelDownError),
        (-32000, "Oops", {"errorType": "TokenExpiredError"}, errors.SignedOutError),
        (-32603, "Internal error", "The request was throttled", errors.PassingError),
        (-32603, "Internal error", "Session not found", errors.BrokenSessionError),
        (-32603, "Internal error", {"stderr": "credit balance is low"}, errors.OutOfCreditsError),
        (-32603, "Internal error", {"details": "bad input"}, errors.RefusedError),
        (503, "Please try again in a little while", None, errors.ModelDownError),
        (-32004, "The session was not found", None, errors.ModelDownError),
        (-32003, "Rate limit", None, errors.OutOfCreditsError),
        (-32603, "Oops", {"codex_error_info": "server_overloaded"}, errors.ModelDownError),
        (-32603, "API Error: 500", {"errorKind": "server_error"}, errors.ModelDownError),
        (-32603, "You've hit your 5-hour limit", RATE_LIMIT, errors.OutOfCreditsError),
        (-32603, "Slow down", RATE_LIMIT, errors.PassingError),
        (-32603, "No models", {"errorName": "CatalogNotReady"}, errors.SignedOutError),
        (400, '{"error": {"message": "API key not valid."}}', None, errors.SignedOutError),
        (-32603, "prompt is too long: 412000 tokens", None, errors.ContextFullError),
    ],
)
def test_an_error_gets_its_kind(code, message, data, kind):
    assert type(failures.error_from(code, message, data)) is kind
