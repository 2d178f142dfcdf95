"""The command table, with no bot behind it."""

from dataclasses import fields
from unittest.mock import MagicMock

from kirocord.cli.chat_parts import Foundation, build_chat

TABLE = build_chat(Foundation(*(MagicMock() for _ in fields(Foundation)))).table
