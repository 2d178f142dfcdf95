import os

import pytest

from kirocord.workspace.base import ForbiddenError, NoSuchFileError, Span, WorkspaceError
from kirocord_acp.transports.base import Site
from standins.repository import git, make_repository, shell

SITE = Site()
ODD_FILES = r"""mkdir -p src/deep; touch src/deep/cart_test.py src/my_cart.py src/local.cfg
    ln -s local.cfg to-ignored; ln -s ../outside away; ln -s cart.py alias; mkfifo pipe
    echo > ../outside; truncate -s 11M big; rm notes.txt; touch $'bad\xff'"""


async def test_only_regular_files_inside_the_folder_are_read(workspace, work):
    shell(work, ODD_FILES)
    assert await workspace.read(SITE, "alias", "thread", for_an_owner=False) == b"total = 1\n"
    assert await workspace.read(SITE, "to-ignored", "thread", for_an_owner=True) == b"private\n"
    refusals = {
        ForbiddenError: ["to-ignored", "away", "../outside", ".git/config", "a\0b"],
        NoSuchFileError: ["notes.txt", "cart.py/x"],
        WorkspaceError: ["pipe", "src", "big", "x" * 5000],
    }
    for kind, paths in refusals.items():
        for path in paths:
            with pytest.raises(kind):
                await workspace.read(SITE, path, "thread", for_an_owner=False)


async def test_only_what_would_be_read_is_suggested(workspace, work):
    shell(work, ODD_FILES)
    carts = ["cart.py", "src/deep/cart_test.py", "src/my_cart.py"]
    assert await workspace.complete(SITE, " Cart", "thread", for_an_owner=False) == carts
    public = {*carts, ".gitignore", "alias"}
    assert set(await workspace.complete(SITE, "", "thread", for_an_owner=False)) == public
    private = {"local.cfg", "src/local.cfg", "to-ignored"}
    assert set(await workspace.complete(SITE, "", "thread", for_an_owner=True)) == public | private
    assert await workspace.complete(SITE, "../out", "thread", for_an_owner=True) == []


async def test_paths_are_suggested_outside_a_repository(open_workspace, tmp_path):
    make_repository((folder := tmp_path / "plain") / "inner")
    shell(folder, "touch top.cfg {1..30}")
    workspace = open_workspace(folder)
    assert await workspace.complete(SITE, "c", "thread", for_an_owner=False) == [
        "inner/cart.py",
        "top.cfg",
    ]
    assert len(await workspace.complete(SITE, "", "thread", for_an_owner=False)) == 25


async def test_attachments_are_saved_safely_unseen_and_expire(workspace, work):
    before = await workspace.checkpoint(SITE, "thread")
    names = ["../../x.pdf", "x.pdf", ".gitignore", "", "-a b\n$(c)\0", "é" * 300 + ".zip"]
    paths = [await workspace.save(SITE, name, name.encode(), "thread") for name in names]
    assert [(work / path).read_bytes().decode() for path in paths] == names
    assert {(work / path).parents[1] for path in paths} == {work / ".kirocord/attachments"}
    assert paths[4].endswith("--a_b_c_") and paths[5].endswith("é.zip")
    assert not git(work, "status", "--short")
    assert not (await workspace.changes(SITE, Span(before), with_patch=False)).count
    os.utime(work / paths[0], (0, 0))
    await workspace.expire(3600, 3600)
    assert [(work / path).exists() for path in paths[:2]] == [False, True]


async def test_attachments_follow_no_symlink(workspace, work, tmp_path):
    shell(
        work, "mkdir ../away .kirocord; touch ../away/old; ln -s ../../away .kirocord/attachments"
    )
    with pytest.raises(WorkspaceError, match="symlink"):
        await workspace.save(SITE, "x.pdf", b"", "thread")
    await workspace.expire(0, 3600)
    assert [each.name for each in (tmp_path / "away").iterdir()] == ["old"]


async def test_no_thread_is_served_anothers_attachment(workspace, work):
    path = await workspace.save(SITE, "pay.bin", b"salaries", "private")
    (work / "shortcut").symlink_to(path)
    for owner, found in (("private", [path]), ("public", [])):
        assert await workspace.complete(SITE, "pay", owner, for_an_owner=True) == found
    for typed in (path, "shortcut"):
        assert await workspace.read(SITE, typed, "private", for_an_owner=True) == b"salaries"
        with pytest.raises(ForbiddenError, match="another thread"):
            await workspace.read(SITE, typed, "public", for_an_owner=True)
    await workspace.forget(SITE, "private")
    assert not (work / path).exists()


async def test_files_named_like_secrets_are_for_owners_unless_they_are_committed(workspace, work):
    shell(
        work,
        """touch test.key edited.pem; git add .; git commit -qm Keys; echo real > edited.pem
        mkdir app; touch app/.env .env.example id_ed25519 id_ed25519.pub staged.key
        git add staged.key; ln -s app/.env settings""",
    )
    secret = {"edited.pem", "app/.env", "id_ed25519", "staged.key", "settings"}
    for_all = set(await workspace.complete(SITE, "", "thread", for_an_owner=False))
    assert {"test.key", ".env.example", "id_ed25519.pub"} <= for_all and not secret & for_all
    await workspace.read(SITE, "test.key", "thread", for_an_owner=False)
    for path in secret:
        await workspace.read(SITE, path, "thread", for_an_owner=True)
        with pytest.raises(ForbiddenError, match="named like a secret"):
            await workspace.read(SITE, path, "thread", for_an_owner=False)
