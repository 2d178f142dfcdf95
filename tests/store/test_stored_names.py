"""Stored JSON keeps its field names, whatever the code calls them."""

import json

import pytest
from pydantic import TypeAdapter

from kirocord.entities import Message, Person, Place
from kirocord.store.comparisons import Comparison
from kirocord.store.state import Location, Preferences, State
from kirocord.transports.discord.outbound.receipt import Receipt
from kirocord_acp.transports.base import Site

MESSAGE = Message("1", Person("2", "Ada"), "hello")
COMPARISON = Comparison("3", Place("discord", "4"), "", 0, (), Location("", "", Site()), True)


@pytest.mark.parametrize(
    ("value", "path"),
    [
        (MESSAGE, "terms"),
        (State(called_in_by=MESSAGE), "called_in_by.terms"),
        (Preferences(), "loan"),
        (Preferences(), "pins"),
        (COMPARISON, "entrants"),
        (Receipt(), "doubt"),
    ],
)
def test_a_renamed_field_is_stored_under_its_released_name(value, path):
    adapter = TypeAdapter(type(value))
    text = adapter.dump_json(value)
    stored = json.loads(text)
    for name in path.split("."):
        assert name in stored
        stored = stored[name]
    assert adapter.validate_json(text) == value
