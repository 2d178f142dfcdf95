import asyncio
import shutil
import uuid
from pathlib import Path

import pytest

from kirocord.workspace.base import (
    ConflictError,
    KeepRequest,
    NoRepositoryError,
    WorkspaceError,
    fork_site,
)
from kirocord.workspace.checkpoints.store import JOURNAL
from kirocord_acp.transports.base import Site
from standins.remote import workspace_at
from standins.repository import files_in, git, make_repository, shell, state_of_git
from standins.waiting import until

SITE, FORK = Site(), fork_site("default", "one")


async def fork(workspace, site=SITE, title="Opus: fix the cart"):
    return await workspace.fork(site, await workspace.checkpoint(site, "thread"), FORK, title)


async def forked(workspace, site=SITE):
    """The fork's first checkpoint, and its folder."""
    return await fork(workspace, site), Path((await workspace.prepare(FORK, "hello")).path)


async def keep(workspace, base, last=None, key=None, site=SITE):
    request = KeepRequest(key or uuid.uuid4().hex, FORK, base, last.kept if last else "")
    return await workspace.keep(site, request, "thread")


async def test_a_fork_on_a_host_starts_from_the_files_and_comes_home(start_host):
    host = await start_host(projects={"default": {"setup": "cat draft > local.cfg"}})
    work, workspace = make_repository(host.work), workspace_at(host.url)
    shell(work, "seq 9 > cart.py; echo draft > draft; rm notes.txt")
    base, folder = await forked(workspace)
    assert files_in(folder) == files_in(work) | {"local.cfg": (b"draft\n", False)}
    assert git(folder, "branch", "--show-current").startswith("kirocord/opus-fix-the-cart-")
    shell(folder, r"sed -i s/1/one/ cart.py; git commit -qam One; rm draft; echo > $'\xff'")
    shell(work, "sed -i s/9/nine/ cart.py")
    assert await fork(workspace, title="again") == base
    earlier, untouched = files_in(work), state_of_git(work)

    merge = await keep(workspace, base, key="first")
    kept = files_in(work)
    assert (work / "cart.py").read_text().split()[::8] == ["one", "nine"]
    assert await keep(workspace, base, key="first") == merge
    undone = await workspace.rewind(SITE, [merge.span])
    assert [each.path for each in undone.changes.files] == ["cart.py", "draft", "\\xff"]
    assert files_in(work) == earlier
    await keep(workspace, base)
    assert (files_in(work), state_of_git(work)) == (kept, untouched)

    path = await workspace.save(SITE, "a.pdf", b"\xff\0", "thread")
    assert await workspace.read(SITE, path, "thread", for_an_owner=True) == b"\xff\0"
    assert await workspace.complete(SITE, "CART", "thread", for_an_owner=False) == ["cart.py"]
    await workspace.forget(SITE, "thread")
    assert not (work / path).exists()


async def test_a_hosts_refusals_keep_their_kind(start_host):
    host = await start_host()
    with pytest.raises(NoRepositoryError):
        await fork(workspace_at(host.url))
    assert not (await workspace_at(host.url).prepare(FORK)).is_worktree


@pytest.mark.parametrize(
    ("there", "here", "cause"),
    [
        ("echo 2 > cart.py", "echo 3 > cart.py", "both changed cart.py. Take back"),
        ("echo 2 > x", "mkdir x; echo 3 > x/y", "both changed x. Take back"),
        ("echo 2 > local.cfg; git add -f local.cfg", "true", "^local.cfg has changed.*keep again"),
    ],
)
async def test_a_conflict_changes_nothing(workspace, work, there, here, cause):
    base, folder = await forked(workspace)
    shell(folder, f"echo > harmless; {there}")
    shell(work, here)
    earlier = files_in(work)
    with pytest.raises(ConflictError, match=cause):
        await keep(workspace, base)
    assert files_in(work) == earlier


async def test_a_subfolder_of_a_repository_with_no_commit_can_be_forked(open_workspace, tmp_path):
    shell(tmp_path, "git init -q new; mkdir new/app; echo 1 > new/app/file")
    workspace = open_workspace(work := tmp_path / "new/app")
    base, folder = await forked(workspace)
    shell(folder, "echo 2 >> file; echo > ../outside")
    await keep(workspace, base)
    assert (work / "file").read_text() == "1\n2\n"
    await workspace.expire(3600, 0)
    assert (folder.parent / "outside").exists()


async def test_a_fork_has_the_submodules_and_their_edits(workspace, work):
    make_repository(work.with_name("library"))
    add = f"git -c protocol.file.allow=always submodule add -q {work.with_name('library')}"
    shell(work, f"{add} lib; {add} unused; git commit -qm Add; git submodule -q deinit unused")
    shell(work, "echo mine > lib/cart.py")
    base, folder = await forked(workspace)
    assert (folder / "lib/cart.py").read_text() == "mine\n" and (folder / "unused/cart.py").exists()
    shell(folder, "echo theirs >> lib/cart.py")
    await keep(workspace, base)
    assert (work / "lib/cart.py").read_text() == "mine\ntheirs\n"
    assert not (work / "unused/cart.py").exists()


async def test_a_half_made_fork_is_never_used_and_is_finished_later(open_workspace, work, tmp_path):
    setup = f"touch half {tmp_path}/begun; until test -e {tmp_path}/go; do sleep 0.01; done; exit 1"
    shell(work, "echo first > draft")
    workspace = open_workspace(work, setup=setup)
    making = asyncio.create_task(fork(workspace))
    await until((tmp_path / "begun").exists)
    shell(work, "echo later > draft; touch ../go")
    with pytest.raises(WorkspaceError, match="setup failed"):
        await making
    assert not (await workspace.describe(FORK)).is_present
    await (workspace := open_workspace(work)).sweep()
    assert len(git(work, "worktree", "list").splitlines()) == 1
    folder = Path((await workspace.prepare(FORK)).path)
    assert (folder / "draft").read_text() == "first\n" and not (folder / "half").exists()
    assert (await forked(workspace))[0] == await workspace.checkpoint(FORK, "fork")
    assert len(git(work, "branch", "--list", "kirocord/*").splitlines()) == 1


async def test_a_fork_that_was_killed_among_its_files_leaves_no_rewrite_to_finish(
    open_workspace, work, tmp_path
):
    shell(work, "echo first > draft")
    with pytest.raises(WorkspaceError, match="setup failed"):
        await fork(open_workspace(work, setup="exit 1"))
    (latest,) = tmp_path.glob("own/checkpoints/*/*/pins/latest")
    (journal := latest.parent.with_name(JOURNAL)).write_text("[]")
    await (workspace := open_workspace(work)).sweep()
    assert not journal.exists()
    assert Path((await workspace.prepare(FORK)).path, "draft").read_text() == "first\n"


@pytest.mark.parametrize(
    ("at_home", "in_the_fork", "expected"),
    [
        ("true", "echo 3 > cart.py; rm new", {"cart.py": "3\n"}),
        ("git checkout -q cart.py; rm new", "true", {"cart.py": "2\n", "new": "1\n"}),
        ("git checkout -q cart.py", "echo 2 > new", {"cart.py": "2\n", "new": "2\n"}),
        ("echo mine > cart.py", "echo 2 > new", {"cart.py": "mine\n", "new": "2\n"}),
    ],
    ids=["refined", "reverted by hand", "reverted and refined", "edited and refined"],
)
async def test_after_a_second_keep_the_home_has_the_forks_work(
    workspace, work, at_home, in_the_fork, expected
):
    base, folder = await forked(workspace)
    shell(folder, "echo 2 > cart.py; echo 1 > new")
    first = await keep(workspace, base)
    await workspace.expire(0, 3600)
    shell(work, at_home)
    shell(folder, in_the_fork)
    await keep(workspace, base, first)
    present = (work / name for name in ("cart.py", "new"))
    assert {each.name: each.read_text() for each in present if each.exists()} == expected


async def test_a_fork_whose_worktree_was_removed_deletes_nothing_at_home(workspace, work):
    shell(work, "echo uncommitted > draft")
    base, folder = await forked(workspace)
    shell(folder, "echo 1 > new")
    await workspace.checkpoint(FORK, "fork")
    shutil.rmtree(folder)
    await workspace.expire(0, 3600)
    before = files_in(work)
    await keep(workspace, base)
    assert files_in(work) == before | {"new": (b"1\n", False)}


async def test_a_fork_of_a_worktree_has_commits_that_the_project_lacks(open_isolated, work):
    workspace, parent = open_isolated(), Site(worktree="parent")
    home = Path((await workspace.prepare(parent, "parent")).path)
    shell(home, "git checkout -q --detach; echo 1 > a; git add a; git commit -qm Loose; echo 2 > b")
    base, folder = await forked(workspace, parent)
    assert files_in(folder) == files_in(home) and git(folder, "log", "-1", "--format=%s") == "Loose"
    shell(folder, "echo 3 >> a")
    await keep(workspace, base, site=parent)
    assert (home / "a").read_text() == "1\n3\n" and not (work / "a").exists()


async def test_a_fork_neither_loses_nor_overwrites_the_bots_own_files(open_workspace, work):
    shell(work, "touch bot.toml; git add .; git commit -qm Bot")
    workspace = open_workspace(work, own_paths=[work / "bot.toml", work / ".env"])
    base, folder = await forked(workspace)
    assert not git(folder, "status", "--short")
    shell(folder, "echo HTTPS_PROXY=elsewhere > .env")
    with pytest.raises(ConflictError, match="the bot's own"):
        await keep(workspace, base)
