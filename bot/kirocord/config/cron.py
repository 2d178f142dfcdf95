"""The times of a schedule. Its libraries are loaded only by a bot that has one."""

from datetime import UTC, datetime


def checked_cron(expression: str) -> str:
    """Refuse a cron expression that is wrong, or names no time."""
    from cronsim import CronSim, CronSimError

    try:
        next(CronSim(expression, datetime.now(UTC)))
    except CronSimError as error:
        example = 'Write five fields, such as "0 6 * * 1-5", or six with the seconds first'
        raise ValueError(f"{error}. {example}") from None
    except StopIteration:
        raise ValueError("that time never comes") from None
    return expression


def checked_time_zone(name: str) -> str:
    """Refuse what is no time zone's name."""
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f'{name!r} is no time zone. Write one such as "Europe/Berlin"') from None
    return name


def nearest_run(expression: str, zone: str, moment: float, *, backwards: bool) -> datetime | None:
    """The first run after a moment's second, or the last one before it."""
    from zoneinfo import ZoneInfo

    from cronsim import CronSim

    start = datetime.fromtimestamp(int(moment), ZoneInfo(zone))
    return next(CronSim(expression, start, reverse=backwards), None)
