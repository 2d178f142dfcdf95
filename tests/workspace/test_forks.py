import asyncio
from pathlib import Path

import pytest

from kirocord.workspace.base import (
    ConflictError,
    NoRepositoryError,
    UnavailableError,
    WorkspaceError,
    fork_site,
)
from kirocord.workspace.remote import HostWorkspaces
from kirocord.workspace.rewriting import JOURNAL
from kirocord_acp.transports.base import Site
from standins.remote import TOKEN
from standins.repository import files_in, git, make_repository, shell, state_of_git
from standins.waiting import until

SITE, FORK = Site(), fork_site("default", "one")


async def forked(workspace):
    """The fork's first checkpoint, and its folder."""
    base = await workspace.fork(SITE, FORK, "fork", "Opus: fix the cart")
    return base, Path((await workspace.prepare(FORK, "hello")).path)


async def test_a_fork_on_a_host_starts_from_the_files_and_comes_home(start_host):
    host = await start_host(projects={"default": {"setup": "cat draft > local.cfg"}})
    work, workspace = make_repository(host.work), HostWorkspaces(TOKEN, {}).on(host.url)
    shell(work, "seq 9 > cart.py; echo draft > draft; rm notes.txt")
    base, folder = await forked(workspace)
    assert files_in(folder) == files_in(work) | {"local.cfg": (b"draft\n", False)}
    assert git(folder, "branch", "--show-current").startswith("kirocord/opus-fix-the-cart-")
    shell(folder, r"sed -i s/1/one/ cart.py; git commit -qam One; rm draft; echo > $'\xff'")
    shell(work, "sed -i s/9/nine/ cart.py")
    assert await workspace.fork(SITE, FORK, "fork", "again") == base
    earlier, untouched = files_in(work), state_of_git(work)

    merge = await workspace.keep(SITE, FORK, base, "thread")
    kept = files_in(work)
    assert (work / "cart.py").read_text().split()[::8] == ["one", "nine"]
    assert await workspace.keep(SITE, FORK, base, "thread") == merge
    undone = await workspace.undo(SITE, merge.before, merge.after)
    assert [each.path for each in undone.files] == ["cart.py", "draft", "\\xff"]
    assert files_in(work) == earlier
    await workspace.keep(SITE, FORK, base, "thread")
    assert (files_in(work), state_of_git(work)) == (kept, untouched)

    assert not await workspace.discard(FORK, base)
    last = await workspace.checkpoint(FORK, "fork")
    assert await workspace.discard(FORK, last) and await workspace.discard(FORK, last)
    assert not folder.exists() and not git(work, "branch", "--list", "kirocord/*")
    path = await workspace.save(SITE, "a.pdf", b"\xff\0")
    assert await workspace.read(SITE, path, with_ignored=True) == b"\xff\0"
    assert await workspace.complete(SITE, "CART", with_ignored=False) == ["cart.py"]
    await workspace.forget(SITE, "thread")
    await workspace.expire(0)
    assert not (work / path).exists()


async def test_a_hosts_refusals_keep_their_kind(start_host):
    host = await start_host()
    with pytest.raises(NoRepositoryError):
        await HostWorkspaces(TOKEN, {}).on(host.url).fork(SITE, FORK, "fork", "title")
    assert not (await HostWorkspaces(TOKEN, {}).on(host.url).prepare(FORK)).is_worktree
    other_server = HostWorkspaces(TOKEN, {}).on(f"{host.origin}/elsewhere/acp")
    with pytest.raises(UnavailableError):
        await other_server.expire(0)


@pytest.mark.parametrize(
    ("there", "here", "cause"),
    [
        ("echo 2 > cart.py", "echo 3 > cart.py", "both changed cart.py$"),
        ("echo 2 > x", "mkdir x; echo 3 > x/y", "both changed x$"),
        ("echo 2 > local.cfg; git add -f local.cfg", "true", "^local.cfg has changed"),
    ],
)
async def test_a_conflict_changes_nothing(workspace, work, there, here, cause):
    base, folder = await forked(workspace)
    shell(folder, f"echo > harmless; {there}")
    shell(work, here)
    earlier = files_in(work)
    with pytest.raises(ConflictError, match=cause):
        await workspace.keep(SITE, FORK, base, "thread")
    assert files_in(work) == earlier


async def test_a_subfolder_of_a_repository_with_no_commit_can_be_forked(open_workspace, tmp_path):
    shell(tmp_path, "git init -q new; mkdir new/app; echo 1 > new/app/file")
    workspace = open_workspace(work := tmp_path / "new/app")
    base, folder = await forked(workspace)
    shell(folder, "echo 2 >> file; echo > ../outside")
    await workspace.keep(SITE, FORK, base, "thread")
    assert (work / "file").read_text() == "1\n2\n"
    assert not await workspace.discard(FORK, await workspace.checkpoint(FORK, "fork"))


async def test_a_fork_has_the_submodules_and_their_edits(workspace, work):
    make_repository(work.with_name("library"))
    add = f"git -c protocol.file.allow=always submodule add -q {work.with_name('library')}"
    shell(work, f"{add} lib; {add} unused; git commit -qm Add; git submodule -q deinit unused")
    shell(work, "echo mine > lib/cart.py")
    base, folder = await forked(workspace)
    assert (folder / "lib/cart.py").read_text() == "mine\n" and (folder / "unused/cart.py").exists()
    shell(folder, "echo theirs >> lib/cart.py")
    await workspace.keep(SITE, FORK, base, "thread")
    assert (work / "lib/cart.py").read_text() == "mine\ntheirs\n"
    assert not (work / "unused/cart.py").exists()


async def test_a_half_made_fork_is_never_used_and_is_finished_later(open_workspace, work, tmp_path):
    setup = f"touch half {tmp_path}/begun; until test -e {tmp_path}/go; do sleep 0.01; done; exit 1"
    shell(work, "echo first > draft")
    workspace = open_workspace(work, setup=setup)
    making = asyncio.create_task(workspace.fork(SITE, FORK, "fork", "title"))
    await until((tmp_path / "begun").exists)
    shell(work, "echo later > draft; touch ../go")
    with pytest.raises(WorkspaceError, match="setup failed"):
        await making
    with pytest.raises(WorkspaceError, match="not there"):
        await workspace.checkpoint(FORK, "fork")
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
        await open_workspace(work, setup="exit 1").fork(SITE, FORK, "fork", "title")
    (origin,) = tmp_path.glob("own/checkpoints/*/*/origin")
    (journal := origin.with_name(JOURNAL)).write_text("[]")
    await (workspace := open_workspace(work)).sweep()
    assert not journal.exists()
    assert Path((await workspace.prepare(FORK)).path, "draft").read_text() == "first\n"


async def test_a_branch_goes_with_its_worktree_only_if_it_has_no_commit(open_workspace, work):
    workspace = open_workspace(work, is_isolated=True)
    for name, script in {"idle": "true", "busy": "git commit -q --allow-empty -m Work"}.items():
        folder = await workspace.prepare(site := Site(worktree=name), name)
        shell(folder.path, script)
        assert await workspace.remove(site, with_branch=True)
        assert not Path(folder.path).exists()
    assert git(work, "branch", "--list", "kirocord/*") == folder.branch
