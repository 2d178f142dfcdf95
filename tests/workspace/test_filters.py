"""Files behind a filter, with the real Git LFS and git-crypt where those are installed."""

import shutil
from pathlib import Path

import pytest

from kirocord.workspace.base import Change, KeepRequest, Span, fork_site
from kirocord.workspace.layout import disk_use
from kirocord_acp.transports.base import Site
from standins.repository import files_in, git, shell

SITE = Site(worktree="one")
ROT13 = "tr a-z n-za-m"
FILTERS = {
    "git-lfs": "git lfs install --local; git lfs track '*.dat'",
    "git-crypt": "git-crypt init; echo '*.dat filter=git-crypt' > .gitattributes",
    "tr": f"""for way in clean smudge; do git config filter.git-crypt-own.$way '{ROT13}'; done
        echo '*.dat filter=git-crypt-own' > .gitattributes""",
}


@pytest.fixture(params=FILTERS)
def filtered(request, work):
    """The repository has a small and a large file behind a filter."""
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    files = "echo readable > small.dat; head -c 3000000 /dev/urandom > large.dat"
    shell(
        work, f"exec >/dev/null; {FILTERS[request.param]}; {files}; git add .; git commit -qm Data"
    )
    return work


async def turn(workspace, folder, script, site=SITE):
    before = await workspace.checkpoint(site, "thread")
    shell(folder, script)
    assert not await workspace.finish_turn(site, "thread")
    return Span(before, await workspace.checkpoint(site, "thread"))


@pytest.mark.parametrize("site", [Site(), SITE], ids=["shared", "worktree"])
async def test_they_are_not_copied_and_read_as_a_checkout_would(
    open_isolated, filtered, tmp_path, site
):
    workspace = open_isolated()
    folder = Path((await workspace.prepare(site, "title")).path)
    before = files_in(folder)
    assert before["large.dat"] == files_in(filtered)["large.dat"]
    span = await turn(workspace, folder, "touch *.dat; echo other > small.dat", site)
    changes = await workspace.changes(site, span, with_patch=True)
    assert changes.count == 1 and "-readable\n+other\n" in changes.patch
    removal = await turn(workspace, folder, "rm large.dat", site)
    changes = await workspace.changes(site, removal, with_patch=True)
    assert changes.files == (Change("large.dat", 0, 0, "deleted", is_too_large=True),)
    assert disk_use(tmp_path / "own/checkpoints") < 100_000
    await workspace.rewind(site, [removal, span])
    assert files_in(folder) == before
    assert not (await workspace.changes(site, Span(span.before), with_patch=False)).count


async def test_committing_one_changes_nothing_and_the_project_gets_it(open_isolated, filtered):
    workspace = open_isolated()
    folder = await workspace.prepare(SITE, "title")
    await turn(workspace, folder.path, "head -c 3000000 /dev/urandom > new.dat")
    span = await turn(workspace, folder.path, "git add .; git commit -qm New")
    assert not (await workspace.changes(SITE, span, with_patch=False)).count
    files = files_in(Path(folder.path))
    await workspace.expire(0, 0)
    git(filtered, "checkout", "-q", folder.branch)
    assert files_in(filtered)["new.dat"] == files["new.dat"]


async def test_a_forks_work_on_them_comes_home_readable(open_isolated, filtered):
    workspace, fork = open_isolated(), fork_site("default", "fork")
    base = await workspace.fork(Site(), await workspace.checkpoint(Site(), "home"), fork, "title")
    folder = Path((await workspace.prepare(fork, "title")).path)
    await turn(workspace, folder, "echo more >> small.dat; git commit -qam More", fork)
    merge = await workspace.keep(Site(), KeepRequest("key", fork, base), "home")
    assert (filtered / "small.dat").read_text() == "readable\nmore\n"
    await workspace.rewind(Site(), [merge.span])
    assert (filtered / "small.dat").read_text() == "readable\n"


@pytest.mark.parametrize("filtered", ["git-lfs"], indirect=True)
async def test_an_lfs_object_that_cannot_be_fetched_stops_no_worktree(open_isolated, filtered):
    shutil.rmtree(filtered / ".git/lfs/objects")
    workspace = open_isolated()
    folder = await workspace.prepare(SITE, "title")
    assert "Git LFS could not be fetched" in folder.warnings[0]
    before = files_in(Path(folder.path))
    await workspace.rewind(SITE, [await turn(workspace, folder.path, "rm small.dat")])
    assert files_in(Path(folder.path)) == before
