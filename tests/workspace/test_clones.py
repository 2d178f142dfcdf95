"""A worktree is a clone: what it shares with its project, and when it can be removed."""

import shutil
import subprocess
from pathlib import Path

import pytest

from kirocord.workspace.layout import digest
from kirocord.workspace.worktrees import conversion
from kirocord_acp.transports.base import Site
from standins.repository import files_in, git, make_repository, shell

SITE = Site(worktree="one")
COMMIT = "git commit -q --allow-empty -m"
PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"
ADD_SUBMODULE = "git -c protocol.file.allow=always submodule add -q ../library lib"


async def made(workspace, site=SITE):
    """A conversation's folder and its branch."""
    folder = await workspace.prepare(site, "a title")
    return Path(folder.path), folder.branch


async def turn(workspace, script, site=SITE):
    """Return its warnings."""
    folder, _ = await made(workspace, site)
    shell(folder, script)
    warnings = await workspace.finish_turn(site, "thread")
    await workspace.checkpoint(site, "thread")
    return warnings


def subject(folder, revision="HEAD"):
    return git(folder, "log", "-1", "--format=%s", revision)


async def test_only_the_threads_branch_reaches_the_project(open_isolated, work):
    workspace, start = open_isolated(), git(work, "rev-parse", "HEAD")
    main = git(work, "branch", "--show-current")
    _, branch = await made(workspace)
    steps = {
        f"{COMMIT} First; git branch -f {main}; git tag v1": "First",
        f"{COMMIT} Amended --amend": "Amended",
        f"git checkout -qb feature; {COMMIT} Further": "Further",
        f"git checkout -q --detach; {COMMIT} Loose": "Amended",
    }
    for script, published in steps.items():
        assert not await turn(workspace, script)
        assert subject(work, branch) == published
    refs = git(work, "for-each-ref", "--format=%(refname:short)").split()
    assert (set(refs), git(work, "rev-parse", "HEAD")) == ({main, branch}, start)
    with pytest.raises(subprocess.CalledProcessError):
        git(work, "branch", "-D", branch)


async def test_a_branch_that_a_person_has_moved_is_not_overwritten(open_isolated, work):
    workspace = open_isolated()
    _, branch = await made(workspace)
    shell(work, f"{COMMIT} Theirs; git update-ref refs/heads/{branch} HEAD")
    (warning,) = await turn(workspace, f"{COMMIT} Mine")
    assert "somebody has moved" in warning and subject(work, branch) == "Theirs"


async def test_it_follows_the_projects_refs_hooks_and_identity(open_isolated, work, tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "at-work").write_text('[user]\nname = "A \\"B\\" C"\n')
    (home / ".gitconfig").write_text(f'[includeIf "gitdir:{work}/"]\npath = at-work\n')
    shell(work, "git branch gone; git branch theirs; git branch ours; git config a.setting 1")
    workspace = open_isolated()
    await turn(workspace, f"{COMMIT} Secret", Site(worktree="neighbour"))
    await turn(workspace, f"git checkout -q ours; {COMMIT} Mine; git checkout -q -")
    shell(
        work,
        f"""git branch -qD gone; {COMMIT} Later; git branch gone/new; git branch -f theirs
        git branch -f ours; echo 'exit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/*""",
    )
    folder, branch = await made(workspace)
    assert [subject(folder, each) for each in ("gone/new", "theirs", "ours")] == [
        "Later",
        "Later",
        "Mine",
    ]
    assert git(folder, "branch", "--list", "--format=%(refname:short)", "kirocord/*") == branch
    assert git(folder, "config", "--local", "user.name") == 'A "B" C'
    assert git(folder, "config", "a.setting") == "1"
    with pytest.raises(subprocess.CalledProcessError):
        shell(folder, f"{COMMIT} Refused")


@pytest.mark.parametrize(
    "use",
    ["git merge -q other", "git checkout -q other; echo 2 > new; git stash -q; git checkout -q -"],
    ids=["merged", "under a stash"],
)
async def test_it_outlives_a_branch_that_the_project_prunes(open_isolated, work, use):
    shell(work, "git checkout -qb other; echo 1 > new; git add .; git commit -qm Other")
    shell(work, "git checkout -q -")
    workspace = open_isolated()
    await turn(workspace, use)
    shell(work, f"git branch -qD other; {PRUNE}")
    folder, _ = await made(workspace)
    assert "new" in git(folder, "log", "--all", "--patch")


async def test_a_shallow_project_and_one_that_is_a_submodule_have_worktrees(
    open_isolated, work, tmp_path
):
    shell(work, f"{COMMIT} Second; git clone -q --depth 1 file://{work} ../library")
    shell(work, ADD_SUBMODULE)
    for project in (tmp_path / "library", work / "lib"):
        workspace = open_isolated(project)
        assert not await turn(workspace, f"git log >/dev/null; {COMMIT} Mine")
        assert subject(project, (await made(workspace))[1]) == "Mine"


async def test_a_submodule_comes_from_the_projects_copy_and_keeps_its_origin(open_isolated, work):
    library = make_repository(work.with_name("library"))
    shell(work, f"{ADD_SUBMODULE}; cd lib; git checkout -q --detach; {COMMIT} Unpushed")
    shell(work, "git commit -qam Add")
    shutil.rmtree(library)
    workspace = open_isolated()
    folder = await workspace.prepare(SITE, "a title")
    inner = Path(folder.path, "lib")
    assert (folder.warnings, subject(inner)) == ((), "Unpushed")
    assert git(inner, "remote", "get-url", "origin") == str(library)
    await workspace.expire(3600, 0)
    assert not inner.exists()


@pytest.mark.parametrize(
    "script",
    [
        "true",
        "echo 2 > cart.py; rm notes.txt; ln -s nowhere link; echo > run; chmod +x run",
        f"echo 1 > a; git add a; {COMMIT} Work; echo 2 > a",
        f"git checkout -qb feature; {COMMIT} Work; echo 2 > a",
    ],
    ids=["clean", "uncommitted", "committed", "on another branch"],
)
async def test_an_unused_worktree_goes_and_comes_back_exactly(open_isolated, work, script):
    workspace = open_isolated(setup="echo ready >> local.cfg; echo stamp >> notes.txt")
    await turn(workspace, script)
    folder, branch = await made(workspace)
    (folder / "by-hand").write_text("after the last turn\n")
    files, head = files_in(folder), git(folder, "status", "--branch", "--porcelain=2")
    await workspace.expire(0, 3600)
    async with workspace.occupied(SITE):
        await workspace.expire(0, 0)
    assert folder.exists()
    await workspace.expire(0, 0)
    assert not folder.exists()
    assert bool(git(work, "branch", "--list", "kirocord/*")) == ("Work" in script), branch
    shell(work, f"{COMMIT} Later; {PRUNE}")
    assert (await workspace.prepare(SITE, "again")).was_restored
    assert (files_in(folder), git(folder, "status", "--branch", "--porcelain=2")) == (files, head)


@pytest.mark.parametrize(
    "script",
    [
        f"git checkout -q --detach; {COMMIT} Loose",
        f"git checkout -qb side; {COMMIT} Aside; git checkout -q -",
        "echo 2 > cart.py; git stash -q",
        f"cd lib; {COMMIT} Inner",
        f"git init -q inner; cd inner; {COMMIT} Inner",
        "rm -rf .git",
    ],
    ids=["no branch", "a side branch", "a stash", "a submodule", "an inner repository", "no git"],
)
async def test_a_worktree_stays_if_commits_would_be_lost(open_isolated, work, script):
    make_repository(work.with_name("library"))
    shell(work, f"{ADD_SUBMODULE}; git commit -qm Add")
    workspace = open_isolated()
    folder, _ = await made(workspace)
    shell(folder, script)
    await workspace.expire(0, 0)
    await workspace.forget(SITE, "thread")
    await workspace.expire(0, 0)
    assert (folder / "notes.txt").exists()


async def test_a_deleted_threads_worktree_leaves_nothing_but_its_commits(
    open_isolated, work, tmp_path
):
    workspace = open_isolated()
    scripts = {
        "clean": "true",
        "committed": f"{COMMIT} Work",
        "dirty": "touch a",
        "gone": "touch b",
    }
    for name, script in scripts.items():
        await turn(workspace, script, Site(worktree=name))
    shutil.rmtree((await made(workspace, Site(worktree="gone")))[0])
    for name in scripts:
        await workspace.forget(Site(worktree=name), "thread")
    assert [each.name for each in tmp_path.glob("own/worktrees/*/*/[ab]")] == ["a"]
    await workspace.expire(3600, 0)
    assert not [*tmp_path.glob("own/worktrees/*/*"), *tmp_path.glob("own/checkpoints/*/*")]
    (branch,) = git(work, "branch", "--list", "kirocord/*").split()
    assert subject(work, branch) == "Work"


async def test_a_restored_worktree_leaves_its_branch_to_a_person_who_took_it(open_isolated, work):
    workspace = open_isolated()
    await turn(workspace, f"{COMMIT} Work")
    _, branch = await made(workspace)
    await workspace.expire(0, 0)
    git(work, "checkout", "-q", branch)
    folder = await workspace.prepare(SITE, "again")
    assert folder.branch != branch and "goes on in" in folder.warnings[0]
    await turn(workspace, f"{COMMIT} More")
    assert (subject(work), subject(work, folder.branch)) == ("Work", "More")


async def test_saved_work_comes_back_though_the_project_has_lost_its_commit(open_isolated, work):
    shell(work, "mkdir sub; echo old > sub/file; git add .; git commit -qm Old")
    workspace = open_isolated()
    await turn(workspace, "echo mine > draft")
    await workspace.expire(0, 0)
    shell(work, f"echo new > sub/file; git commit -qa --amend -m New; {PRUNE}")
    folder = await workspace.prepare(SITE, "again")
    assert Path(folder.path, "draft").read_text() == "mine\n"
    assert "not as they were" in folder.warnings[0]


class Kill(BaseException):
    """Ends the work as a SIGKILL would: nothing handles it."""


@pytest.mark.parametrize("killed_at", [None, "_copy_entry", "_point_submodules_at"])
async def test_a_linked_worktree_is_converted_with_all_that_it_holds(
    open_isolated, work, tmp_path, monkeypatch, killed_at
):
    make_repository(work.with_name("library"))
    shell(work, f"{ADD_SUBMODULE}; git commit -qm Add")
    tree = tmp_path / "own/worktrees" / digest(str(work)) / digest(SITE.worktree)
    git(work, "worktree", "add", "-qb", f"kirocord/{tree.name}", tree)
    shell(
        tree,
        f"""git -c protocol.file.allow=always submodule -q update --init; (cd lib; {COMMIT} Inner)
        {COMMIT} Dropped; git reset -q HEAD~; git checkout -qb renamed; {COMMIT} Mine
        echo staged > cart.py; git add cart.py; echo unstaged > cart.py; echo 1 > local.cfg""",
    )

    def state():
        asked = (["status", "-sb"], ["diff", "--cached"], ["log", "-g", "--format=%s"])
        return files_in(tree), subject(tree / "lib"), [git(tree, *each) for each in asked]

    def kill(*_):
        raise Kill

    before = state()
    if killed_at:
        with monkeypatch.context() as patch:
            patch.setattr(conversion, killed_at, kill)
            with pytest.raises(Kill):
                await open_isolated().sweep()
    await open_isolated().sweep()
    shell(work, PRUNE)
    assert (tree / ".git").is_dir() and state() == before
