import pytest
from hypothesis import given
from hypothesis import strategies as st

from kirocord_acp import errors, kiro, wire
from kirocord_acp.catalog import Setting
from kirocord_acp.events import ToolCall
from kirocord_acp.options import Options

KEYS = "id type value options category currentValue models availableModels modelId content cost"
anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from(["model", "select", "diff", ""]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=12,
)


@given(anything)
def test_a_malformed_payload_yields_only_well_formed_values(payload):
    options = Options(lambda: None)
    options.read_session({"models": payload, "configOptions": [payload]})
    assert all(
        each.id and isinstance(each.id, str) for each in options.catalog[Setting.MODEL].choices
    )
    assert wire.tool_call_in(payload, ToolCall("1")).title == "a tool"
    assert wire.usage_in(payload).context_percent is kiro.v3_usage_in(payload).credits is None


def test_the_catalog_is_the_grouped_option_then_the_list_without_duplicates():
    group = {"group": "g", "options": [{"value": "b"}, {"value": "a"}]}
    option = {"id": "model", "type": "select", "currentValue": "a", "options": [group]}
    listed = {"currentModelId": "a", "availableModels": [{"modelId": "a"}, {"modelId": "c"}]}
    options = Options(lambda: None)
    options.read_session({"configOptions": [option], "models": listed})
    assert [each.id for each in options.catalog[Setting.MODEL].choices] == ["b", "a", "c"]


@pytest.mark.parametrize(
    ("code", "message", "data", "kind"),
    [
        (-32601, "Method not found", None, errors.UnsupportedError),
        (-32000, "Authentication required", None, errors.SignedOutError),
        (-32000, "Throttled", {"errorType": "Error"}, errors.RefusedError),
        (-32603, "Internal error", "The model 'x' is not available", errors.ModelDownError),
        (-32603, "Internal error", {"details": "bad input"}, errors.RefusedError),
    ],
)
def test_an_error_gets_its_kind(code, message, data, kind):
    assert type(wire.error_from(code, message, data)) is kind
