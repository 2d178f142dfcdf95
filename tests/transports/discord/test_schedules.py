"""Prompts that run at set times."""

import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from kirocord.config.schema import ScheduleConfig
from kirocord.transports.discord.inbound import schedules
from standins.discord.payloads import GENERAL, OWNER
from standins.kiro import OPUS
from standins.waiting import until

HOUR = 3600


def nightly(prompt="hello", **keys):
    return {"nightly": {"cron": "0 * * * *", "channel": GENERAL, "prompt": prompt} | keys}


def threads_of(discord):
    return sorted(key for key, each in discord.channels.items() if "thread_metadata" in each)


@pytest.fixture
def clock(monkeypatch):
    """The schedules' time, which stands at half past an hour until it is moved."""
    clock = SimpleNamespace(now=time.time() // HOUR * HOUR + HOUR / 2, looks=0)

    def read():
        clock.looks += 1
        return clock.now

    async def move(seconds):
        for step in (0, seconds):
            clock.now += step
            before = clock.looks
            await until(lambda before=before: clock.looks > before + 3)

    clock.move = move
    monkeypatch.setattr(schedules, "time", SimpleNamespace(time=read, ctime=time.ctime))
    monkeypatch.setattr(schedules, "_LONGEST_WAIT_SECONDS", 0.02)
    return clock


def test_times_are_read_in_the_schedules_zone_and_seconds_come_first():
    schedule = ScheduleConfig(cron="5 30 6 * * 1-5", timezone="Asia/Tokyo", channel=1, prompt="x")
    friday = datetime(2027, 1, 1, 12, tzinfo=UTC).timestamp()
    assert schedule.first_after(friday).isoformat() == "2027-01-04T06:30:05+09:00"
    last = schedule.last_until(friday)
    assert last.isoformat() == "2027-01-01T06:30:05+09:00"
    assert schedule.last_until(last.timestamp()) == last


async def test_a_run_is_a_thread_that_is_paid_for_in_the_schedules_name(bot, discord, clock):
    await bot.start(schedules=nightly(model="opus"), models={"restrict": {"*opus*": [OWNER]}})
    await clock.move(HOUR / 4)
    assert not threads_of(discord)
    await clock.move(HOUR / 4)
    (thread,) = await until(lambda: threads_of(discord))
    await discord.see(thread, f"nightly asked: hello.*answer 1 from {OPUS}")
    await discord.ask(thread, "go on", "answer 2 from")
    await discord.ask(GENERAL, "!usage", r"nightly +0\.42")


async def test_a_run_is_skipped_while_the_last_one_waits_for_an_approval(bot, discord, clock):
    await bot.start(schedules=nightly("[[permission]]"))
    await clock.move(HOUR)
    (thread,) = await until(lambda: threads_of(discord))
    await discord.see(thread, "rm -r build")
    await clock.move(HOUR)
    assert threads_of(discord) == [thread]
    await discord.click(thread, "Yes")
    await discord.button(thread, "Retry")
    await clock.move(HOUR)
    await until(lambda: len(threads_of(discord)) == 2)


async def test_after_an_outage_one_run_starts_if_it_is_recent_and_never_twice(bot, discord, clock):
    async def restart_after(seconds):
        await bot.stop()
        clock.now += seconds
        await bot.start()
        await clock.move(0)

    await bot.start(schedules=nightly(), discord={"catch_up_minutes": 20})
    await clock.move(0)
    await restart_after(5 * HOUR)
    assert not threads_of(discord)
    await restart_after(2.75 * HOUR)
    (thread,) = await until(lambda: threads_of(discord))
    await discord.see(thread, "answer 1 from")
    await restart_after(0)
    assert threads_of(discord) == [thread]


async def test_a_run_that_is_refused_says_so_in_its_channel(bot, discord, clock):
    await bot.start(schedules=nightly(model="nonesuch"))
    await clock.move(HOUR)
    await discord.see(GENERAL, "nightly: nonesuch is not supported")


async def test_doctor_shows_the_next_run(command):
    done = await command.complete("doctor", schedules=nightly(cron="37 4 1 1 *"))
    assert "-01-01 04:37:00 UTC" in done.stdout
