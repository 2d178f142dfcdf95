import os
import stat

import pytest

from kirocord.workspace.base import Change, ConflictError, NoRepositoryError, Span, WorkspaceError
from kirocord.workspace.checkpoints import rewriting
from kirocord.workspace.layout import disk_use
from kirocord_acp.transports.base import Site
from standins.repository import files_in, git, make_repository, shell, state_of_git

SITE = Site()


async def turn(workspace, folder, script):
    """The checkpoints around a script."""
    before = await workspace.checkpoint(SITE, "thread")
    shell(folder, script)
    return Span(before, await workspace.checkpoint(SITE, "thread"))


def contents_of(work):
    return git(work, "for-each-ref"), git(work, "cat-file", "--batch-all-objects", "--batch-check")


async def paths(workspace, pair):
    return [each.path for each in (await workspace.changes(SITE, pair, with_patch=False)).files]


async def test_changes_are_told_and_undone_after_a_gc_and_a_restart(open_workspace, work):
    shell(work, "seq 50 > long.txt; chmod 600 cart.py; echo staged > staged; git add staged")
    earlier, untouched, contents = files_in(work), state_of_git(work), contents_of(work)
    script = r"""echo 'total = 2' > cart.py; rm notes.txt; mv long.txt moved.txt; chmod +x staged
        printf '\0\1' > ./-blob; echo x > $'caf\xe9\n:*'; ln -s /nowhere link"""
    pair = await turn(open_workspace(work), work, script)
    assert (state_of_git(work), contents_of(work)) == (untouched, contents)
    git(work, "gc", "--quiet", "--prune=now")
    workspace, untouched = open_workspace(work), state_of_git(work)
    assert await workspace.checkpoint(SITE, "thread") == pair.after
    changes = await workspace.changes(SITE, Span(pair.before), with_patch=True)
    assert changes.files == (
        Change("-blob", 0, 0, "added", is_binary=True),
        Change("caf\\xe9\n:*", 1, 0, "added"),
        Change("cart.py", 1, 1, "edited"),
        Change("link", 1, 0, "added"),
        Change("moved.txt", 0, 0, "renamed", "long.txt"),
        Change("notes.txt", 0, 1, "deleted"),
        Change("staged", 0, 0, "edited"),
    )
    assert (changes.count, changes.added, changes.removed) == (7, 3, 2)
    assert "-total = 1\n+total = 2\n" in changes.patch
    later = files_in(work)
    for _again in range(2):
        assert (await workspace.rewind(SITE, [pair])).changes.count == 8
        assert (files_in(work), state_of_git(work)) == (earlier, untouched)
    assert stat.S_IMODE((work / "cart.py").stat().st_mode) == 0o600
    for _again in range(2):
        await workspace.rewind(SITE, [], [pair])
        assert (files_in(work), state_of_git(work)) == (later, untouched)


@pytest.mark.parametrize(
    ("start", "then"),
    [
        ("git add draft", "git reset -q"),
        ("git add draft; git stash -q; git stash apply -q", "git reset -q; git stash clear"),
        (
            "git add draft; git commit -qm Soon; git reset -q HEAD~",
            "git reflog expire --expire=now --all",
        ),
    ],
    ids=["staged", "stashed", "committed and reset"],
)
async def test_what_head_does_not_reach_is_copied(workspace, work, start, then):
    shell(work, f"mkdir folder; echo only here > folder/draft; {start.replace('draft', 'folder')}")
    span = await turn(workspace, work, "rm -r folder")
    shell(work, f"{then}; rm -f .git/ORIG_HEAD; git gc -q --prune=now")
    await workspace.rewind(SITE, [span])
    assert (work / "folder/draft").read_text() == "only here\n"


async def test_the_bots_own_files_are_in_no_checkpoint(open_workspace, work):
    shell(
        work, "mkdir state; touch .env state/store bot.toml; git add bot.toml; git commit -qm Bot"
    )
    own = [work / each for each in (".env", "state", "bot.toml")]
    workspace = open_workspace(work, own_paths=own)
    span = await turn(workspace, work, "echo token | tee .env state/store bot.toml > state.txt")
    assert await paths(workspace, span) == ["state.txt"]


# The sleep-free way to make the real index sure of a file: an older time, and then a refresh.
SETTLE = "touch -d 2020-01-01 *; git add -A; git commit -qm More"
ODD_REPOSITORIES = {
    "line endings": (
        rf"echo '* text=auto' > .gitattributes; printf 'a\r\n' > dos; {SETTLE} 2>/dev/null",
        r"printf 'b\r\n' > dos",
        ["dos"],
    ),
    "a filter": (
        "git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'touch ran; cat'"
        f"\necho 'secret filter=rot' > .gitattributes; echo plain > secret; {SETTLE}",
        "echo other > secret",
        ["secret"],
    ),
    "entries that git doesn't look at": (
        "git update-index --assume-unchanged cart.py; git update-index --skip-worktree notes.txt",
        "echo 'total = 2' > cart.py; echo > notes.txt",
        ["cart.py", "notes.txt"],
    ),
    "a split index": ("git update-index --split-index", "echo > cart.py", ["cart.py"]),
    "no commit": ("rm -r .git; git init -q", "echo > cart.py", ["cart.py"]),
    "no file": ("rm -r .git .gitignore *; git init -q", "echo > cart.py", ["cart.py"]),
    "sha256": (
        f"rm -r .git; git init -q --object-format=sha256; {SETTLE}",
        "rm cart.py",
        ["cart.py"],
    ),
    "a conflict": (
        "git checkout -qb a; echo a > cart.py; git commit -qam a; git checkout -qb b HEAD~\n"
        "echo b > cart.py; git commit -qam b; ! git merge -q a >/dev/null",
        "echo ab > cart.py",
        ["cart.py"],
    ),
    "files and folders change places": (
        "mkdir -p a/b; echo 1 > a/b/c; mkdir d; echo 2 > d/e",
        "rm -r a d cart.py; echo 3 > a; ln -s cart.py d; mkdir -p cart.py/e/f; echo 4 > cart.py/g",
        ["a", "a/b/c", "cart.py", "cart.py/g", "d", "d/e"],
    ),
    "a tracked file in an ignored folder": (
        "echo out/ >> .gitignore; mkdir out; echo 1 | tee out/kept > out/junk; git add -f out/kept",
        "echo 2 > out/kept",
        ["out/kept"],
    ),
    "a submodule and inner repositories": (
        "git -c protocol.file.allow=always submodule add -q ../library lib; git init -q empty",
        "echo > lib/cart.py; echo 1 > lib/new; git init -q empty/inner; echo 2 > empty/inner/new",
        ["empty/inner/new", "lib/cart.py", "lib/new"],
    ),
}


@pytest.mark.parametrize(
    ("start", "script", "changed"), ODD_REPOSITORIES.values(), ids=ODD_REPOSITORIES
)
async def test_undo_restores_the_very_bytes(workspace, work, start, script, changed):
    make_repository(work.with_name("library"))
    shell(work, start)
    earlier, untouched = files_in(work), state_of_git(work)
    span = await turn(workspace, work, script)
    assert await paths(workspace, span) == changed
    await workspace.rewind(SITE, [span])
    assert (files_in(work), state_of_git(work)) == (earlier, untouched)
    assert await paths(workspace, Span(span.before)) == []


async def test_a_subfolder_is_checkpointed_alone(open_workspace, work):
    shell(work, "mkdir 'a*'; echo 1 > 'a*/only'; git add .; git commit -qm More")
    workspace = open_workspace(folder := work / "a*")
    pair = await turn(
        workspace, folder, "mv only new; echo > local.cfg; mkdir ../ab; echo > ../ab/c"
    )
    changes = await workspace.changes(SITE, pair, with_patch=True)
    assert changes.files == (Change("new", 0, 0, "renamed", "only"),)
    assert "a*" not in changes.patch
    await workspace.rewind(SITE, [pair])
    assert set(files_in(folder)) == {"only", "local.cfg"} and (work / "ab/c").exists()


async def test_an_edit_of_the_ignore_rules_neither_shows_nor_deletes_a_file(workspace, work):
    shell(work, "echo hush > key")
    earlier = files_in(work)
    pair = await turn(workspace, work, "echo key > .gitignore")
    assert await paths(workspace, pair) == [".gitignore"]
    assert "private" not in (await workspace.changes(SITE, pair, with_patch=True)).patch
    assert await paths(workspace, await turn(workspace, work, "echo other > key")) == []
    with pytest.raises(ConflictError, match="key has changed"):
        await workspace.rewind(SITE, [pair])
    shell(work, "echo hush > key")
    await workspace.rewind(SITE, [pair])
    assert files_in(work) == earlier
    pair = await turn(workspace, work, "echo key > .git/info/exclude; echo other > key")
    assert await paths(workspace, pair) == []


@pytest.mark.parametrize(
    ("script", "by_hand", "cause"),
    [
        ("echo > cart.py", "echo mine > cart.py", "^cart.py has changed since"),
        ("echo > cart.py", "chmod +x cart.py", "^cart.py has changed since"),
        ("rm cart.py", "mkdir cart.py; echo > cart.py/local.cfg", "^cart.py/local.cfg has"),
        ("rm -r sub", "ln -s .. sub", "^sub has changed since"),
        ("touch {1..7}", "echo | tee {1..7} >/dev/null", "^1, 2, 3, 4, 5 and 2 more have"),
        ("git commit -q --allow-empty -m Moved", "true", "moved HEAD"),
        ("mv local.cfg cart.py", "true", "would overwrite cart.py"),
    ],
)
async def test_undo_changes_nothing_if_it_would_destroy_work(
    workspace, work, script, by_hand, cause
):
    shell(work, "mkdir sub; echo > sub/file")
    pair = await turn(workspace, work, f"echo > added; {script}")
    shell(work, by_hand)
    present = files_in(work)
    with pytest.raises(ConflictError, match=cause):
        await workspace.rewind(SITE, [pair])
    assert files_in(work) == present


@pytest.mark.parametrize(
    ("script", "left", "lost"),
    [
        ("mv local.cfg old.cfg; echo > local.cfg", ("old.cfg",), ()),
        ("mv local.cfg old.cfg; echo more >> old.cfg", ("old.cfg",), ()),
        ("mv data/results .; echo more >> results", ("results",), ()),
        ("mv data shown", ("shown/results",), ()),
        ("mv cart.py basket.py; echo other > basket.py", (), ()),
        ("mv cart.py cart.bak; cp cart.bak cart.py", (), ()),
        ("mv notes.txt renamed; echo notes.txt >> .gitignore", (), ()),
        ("cp local.cfg copy", (), ()),
        ("rm -r data local.cfg; echo > new", (), ("data/", "local.cfg")),
    ],
)
async def test_undo_tells_ignored_files_that_were_moved_or_deleted(
    workspace, work, script, left, lost
):
    shell(work, "echo data/ > .git/info/exclude; mkdir data; echo week > data/results")
    earlier = set(files_in(work))
    rewound = await workspace.rewind(SITE, [await turn(workspace, work, script)])
    assert (rewound.left, rewound.changes.lost) == (left, lost)
    assert set(files_in(work)) - earlier == set(left) and (work / "cart.py").exists()


class Kill(BaseException):
    """Ends the work as a SIGKILL would: nothing handles it."""


@pytest.mark.parametrize("fault", [Kill(), OSError(28, "No space left")], ids=["kill", "full disk"])
async def test_no_undo_stays_half_applied(open_workspace, work, monkeypatch, fault):
    workspace, earlier = open_workspace(work), files_in(work)
    pair = await turn(workspace, work, "echo | tee cart.py notes.txt > new")
    later, draft = files_in(work), rewriting._draft  # noqa: SLF001

    def fail_at_the_notes(staged, folder, name):
        if name == "notes.txt":
            raise fault
        draft(staged, folder, name)

    with monkeypatch.context() as patch:
        patch.setattr(rewriting, "_draft", fail_at_the_notes)
        with pytest.raises((Kill, WorkspaceError)):
            await workspace.rewind(SITE, [pair])
    await open_workspace(work).sweep()
    assert files_in(work) == (earlier if isinstance(fault, Kill) else later)


async def test_what_cannot_be_checkpointed_is_explained(open_workspace, work, tmp_path):
    (tmp_path / "plain").mkdir()
    with pytest.raises(NoRepositoryError):
        await open_workspace(tmp_path / "plain").checkpoint(SITE, "thread")
    workspace = open_workspace(work)
    with pytest.raises(WorkspaceError, match="no checkpoint"):
        await workspace.changes(SITE, Span("--output=x"), with_patch=False)
    shell(work, "truncate -s 1G dump.sql")
    with pytest.raises(WorkspaceError, match=r"500 MiB.*dump\.sql.*ignore"):
        await workspace.checkpoint(SITE, "thread")


async def test_a_huge_change_is_cut_and_a_large_file_is_not_counted(workspace, work):
    script = "touch {1..1000}; for n in a b c d e; do yes $n$(seq -s. 300) | head -1800 > $n; done"
    span = await turn(workspace, work, f"{script}; seq 1000000 > 0.csv")
    changes = await workspace.changes(SITE, span, with_patch=True)
    assert (len(changes.files), changes.count, changes.added) == (1000, 1006, 9000)
    assert changes.files[0] == Change("0.csv", 0, 0, "added", is_too_large=True)
    assert changes.patch.endswith(".300\n[The diff is cut here: it is over 8 MiB.]\n")


async def test_checkpoints_go_with_their_conversation_or_their_age(workspace, work, tmp_path):
    def megabytes():
        return disk_use(tmp_path / "own") // 10**6

    for owner in ("old", "deleted"):
        shell(work, "head -c 3000000 /dev/urandom > dump")
        await workspace.checkpoint(SITE, owner)
        if owner == "old":
            for hold in tmp_path.glob("own/checkpoints/*/*/holds/*/*"):
                os.utime(hold, (0, 0))
    shell(work, "echo only here > dump")
    span = await turn(workspace, work, "rm dump")
    assert megabytes() == 6
    await workspace.expire(3600, 3600)
    assert megabytes() == 3
    await workspace.forget(SITE, "deleted")
    assert megabytes() == 0
    await workspace.rewind(SITE, [span])
    assert (work / "dump").read_text() == "only here\n"
    await workspace.expire(0, 3600)
    with pytest.raises(WorkspaceError, match="expired"):
        await workspace.rewind(SITE, [], [span])
