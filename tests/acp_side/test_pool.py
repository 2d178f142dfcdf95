import asyncio
import os
import uuid
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest

from kirocord_acp.errors import SignedOutError
from kirocord_acp.opener import Opener
from kirocord_acp.pool import Limits, Pool
from kirocord_acp.session import SessionConfig
from kirocord_acp.slot import Need
from kirocord_acp.transports.base import Launch, Site
from kirocord_acp.transports.stdio import Program
from standins.kiro import is_running
from standins.waiting import until


def need(key, earlier=None):
    return Need(key, "", Site(), earlier, takes_spare=not earlier)


@pytest.fixture
def open_pool(kiro, tmp_path):
    @asynccontextmanager
    async def opened(max_sessions=3, spares=0, idle_seconds=600):
        program = Program(kiro.command, {"PATH": os.environ["PATH"]}, uuid.uuid4().hex)

        async def launch(site, host):
            return Launch(await program.launch(tmp_path), site, str(tmp_path))

        opener = Opener(SimpleNamespace(launch=launch), SessionConfig(20, 20))
        pool = Pool({"": opener}, Limits(max_sessions, spares, idle_seconds))
        pool.start()
        yield pool
        await pool.close()
        assert not kiro.running()

    return opened


@pytest.fixture
def use(tmp_path):
    async def once(pool, key, earlier=None):
        async with pool.lease(need(key, earlier)) as session:
            return session

    return once


async def test_a_new_conversation_takes_the_spare_and_another_starts(open_pool, use, kiro):
    async with open_pool(spares=1) as pool:
        await until(lambda: len(kiro.journal("_kiro.dev/commands/options")) == 2)
        kiro.set(hang_on=["initialize"])
        assert (await use(pool, "new")).is_alive
        await until(lambda: len(kiro.journal("initialize")) == 2)


async def test_a_returning_conversation_loads_in_a_process_of_its_own(open_pool, use, kiro):
    async with open_pool(max_sessions=2, spares=1) as pool:
        earlier = (await use(pool, "old")).ref
        await asyncio.gather(*pool.discard("old"), return_exceptions=True)
        assert (await use(pool, "old", earlier)).ref == earlier
        (load,) = kiro.journal("session/load")
        assert load["pid"] not in [each["pid"] for each in kiro.journal("session/new")]


async def test_the_longest_idle_makes_room(open_pool, use):
    async with open_pool(max_sessions=2) as pool:
        for key in ("first", "second", "first", "third"):
            await use(pool, key)
        assert [bool(pool.live(key, "", "default")) for key in ("first", "second", "third")] == [
            True,
            False,
            True,
        ]


async def test_a_warmed_process_takes_only_a_free_slot_goes_first_and_serves_its_lease(
    open_pool, use, kiro
):
    async with open_pool(max_sessions=2) as pool:
        earlier = (await use(pool, "typing")).ref
        await use(pool, "idle")
        pool.warm(need("crowded out", earlier))
        assert pool.size == 2
        await asyncio.gather(*pool.discard("typing"), return_exceptions=True)

        pool.warm(need("typing", earlier))
        await until(lambda: kiro.journal("session/load"))
        await use(pool, "new")
        assert pool.live("idle", "", "default")
        await asyncio.gather(*pool.discard("new"), return_exceptions=True)

        pool.warm(need("typing", earlier))
        await until(lambda: len(kiro.journal("session/load")) == 2)
        assert not pool.live("typing", "", "default")
        assert (await use(pool, "typing", earlier)).ref == earlier
        assert len(kiro.journal("session/load")) == 2


async def test_a_warmed_process_serves_no_other_session_than_it_loaded(open_pool, use):
    async with open_pool() as pool:
        earlier = (await use(pool, "key")).ref
        await asyncio.gather(*pool.discard("key"), return_exceptions=True)
        for _ in range(2):
            pool.warm(need("key", earlier))
        assert pool.size == 1
        assert (await use(pool, "key")).ref != earlier


async def test_conversations_that_come_together_start_their_agents_together(open_pool, use, kiro):
    kiro.set(hang_on=["initialize"])
    async with open_pool(max_sessions=4) as pool:
        leases = [asyncio.create_task(use(pool, key)) for key in "abcd"]
        await until(lambda: len(kiro.journal("initialize")) == 4, seconds=10)
        for each in leases:
            each.cancel()


async def test_an_idle_process_is_stopped(open_pool, use, kiro):
    async with open_pool(idle_seconds=0.05) as pool:
        await use(pool, "only")
        (start,) = kiro.journal("start")
        await until(lambda: not is_running(start["pid"]))


async def test_with_no_spares_a_conversation_that_takes_the_probe_starts_no_other(
    open_pool, tmp_path
):
    async with open_pool() as pool, pool.lease(need("only")):
        assert pool.size == 1


async def test_a_spare_that_is_still_starting_goes_with_a_signed_out_agent(
    open_pool, kiro, tmp_path
):
    async with open_pool(spares=1) as pool:
        await until(lambda: kiro.journal("session/new"))
        kiro.set(hang_on=["initialize"])
        with suppress(SignedOutError):
            async with pool.lease(need("key")):
                await until(lambda: len(kiro.journal("initialize")) == 2)
                raise SignedOutError("")
        await until(lambda: not is_running(kiro.journal("start")[1]["pid"]), seconds=10)


async def test_failed_starts_back_off_and_keep_no_slot(open_pool, use, kiro):
    kiro.set(signed_out=True)
    async with open_pool(max_sessions=1, spares=1) as pool:
        await until(lambda: len(kiro.journal("start")) == 2)
        first, second = kiro.journal("start")
        assert second["at"] - first["at"] >= 1
        with pytest.raises(SignedOutError):
            await use(pool, "key")
        assert pool.leased == 0
