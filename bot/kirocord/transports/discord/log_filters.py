"""Two things that hikari says only in the log."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import hikari

from kirocord.chat.meter import Meter


@contextmanager
def installed(meter: Meter) -> Iterator[None]:
    def count_rate_limits(record: logging.LogRecord) -> bool:
        if str(record.msg).startswith("rate limited on"):
            meter.rate_limited()
        return True

    with ExitStack() as stack:
        for name, check in (("hikari.rest", count_rate_limits), ("asyncio", _is_news)):
            logging.getLogger(name).addFilter(check)
            stack.callback(logging.getLogger(name).removeFilter, check)
        yield


def _is_news(record: logging.LogRecord) -> bool:
    """Closing the bot raises a fatal close once more, which is explained already."""
    return not (record.exc_info and isinstance(record.exc_info[1], hikari.GatewayError))
