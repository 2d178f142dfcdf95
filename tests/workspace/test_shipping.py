"""Ships from a worktree to a real origin, with no bot around it."""

import asyncio
import shutil
import uuid
from pathlib import Path

import pytest

from kirocord.config.schema import ProjectConfig
from kirocord.masking import Secrets
from kirocord.workspace.base import (
    MergeConflictError,
    OutcomeUnknownError,
    Span,
    WorkspaceError,
    fork_site,
)
from kirocord.workspace.shipments import ShipRequest
from kirocord_acp.transports.base import Site
from standins.repository import files_in, git, make_repository, shell, state_of_git
from standins.team import Team, script
from standins.waiting import until

EDIT = "echo 'total = 2' > cart.py"
SECRET = "sk-a-key-that-the-bot-knows"


class Thread:
    """One conversation's worktree, on a bot that can be started anew."""

    def __init__(self, open_isolated, name="thread"):
        self.site, self._open = Site("default", name), open_isolated

    async def start(self, root=None, **keys):
        further = {"root": root} if root else {}
        self.keys = keys
        self.workspace = self._open(
            **further,
            settings=lambda: ProjectConfig(**self.keys),
            known=Secrets(SECRET, "plain notes"),
        )
        await self.workspace.sweep()
        folder = await self.workspace.prepare(self.site, "Fix the cart")
        self.folder, self.branch = Path(folder.path), folder.branch
        return self

    async def turn(self, commands):
        """What a turn that runs these commands is said to have changed."""
        workspace, site = self.workspace, self.site
        await workspace.prepare(site, "")
        await workspace.start_turn(site, "key")
        before = await workspace.checkpoint(site, "key")
        shell(self.folder, commands)
        await workspace.finish_turn(site, "key")
        span = Span(before, await workspace.checkpoint(site, "key"))
        return [each.path for each in (await workspace.changes(site, span, with_patch=False)).files]

    async def ship(self, commands="", site=None):
        if commands:
            shell(self.folder, commands)
        self.key = uuid.uuid4().hex
        request = ShipRequest(self.key, "Fix the cart", "Asked for by ann.", "The task")
        return (await self.workspace.ship(site or self.site, request)).shipment


@pytest.fixture
def team(work, tmp_path):
    return Team(work, tmp_path)


@pytest.fixture
def thread(open_isolated):
    return Thread(open_isolated)


async def test_a_thread_starts_from_the_base_unless_the_checkout_has_all_of_it(team, open_isolated):
    async def start_of(name):
        return git((await Thread(open_isolated, name).start()).folder, "rev-parse", "HEAD")

    git(team.work, "commit", "-qm", "The operator's own", "--allow-empty")
    assert await start_of("ahead") == git(team.work, "rev-parse", "HEAD")
    theirs = team.push()
    git(team.work, "fetch", "-q")
    assert await start_of("diverged") == theirs


async def test_the_operators_own_commits_go_only_once_the_operator_has_pushed_them(team, thread):
    shell(team.work, "echo mine > mine.txt; git add .; git commit -qm Mine")
    await thread.start()
    fork = fork_site("default", "fork")
    snapshot = await thread.workspace.checkpoint(thread.site, "key")
    await thread.workspace.fork(thread.site, snapshot, fork, "A fork")
    mine = git(team.work, "rev-parse", "HEAD")
    git(team.work, "reset", "-q", "--hard", "origin/main")
    for site in (thread.site, fork):
        with pytest.raises(WorkspaceError, match="operator has to push those first"):
            await thread.ship(EDIT, site)
    team.push()
    shell(team.work, f"git pull -q; git cherry-pick {mine}; git push -q")
    assert await thread.ship()


async def test_a_base_that_moves_during_the_push_is_merged_and_checked_again(
    team, thread, tmp_path
):
    await thread.start(ship="merge", check="test -e theirs.txt || echo first; ls")
    team.commit("theirs.txt")
    git(team.laptop, "push", "-q", "origin", "HEAD:refs/heads/next")
    move = "env -u GIT_QUARANTINE_PATH git update-ref refs/heads/main next"
    team.hook("pre-receive", f"rm hooks/pre-receive; {move}; echo declined; exit 1")
    shell(thread.folder, EDIT)
    result = await thread.workspace.ship(thread.site, ShipRequest("key", "Title", "", ""))
    assert "theirs.txt" in result.check.output and "first" not in result.check.output
    assert (team.cart(), result.shipment.count) == ("total = 2", 1)
    assert git(team.origin, "rev-parse", "main^1") == git(team.origin, "rev-parse", "next")


async def test_a_refusal_has_the_remotes_words_and_is_not_repeated(team, thread):
    await thread.start()
    team.hook("pre-receive", "echo once >> tries; echo the branch is protected; exit 1")
    with pytest.raises(WorkspaceError) as refusal:
        await thread.ship(EDIT)
    assert "the branch is protected" in refusal.value.output
    assert (team.origin / "tries").read_text() == "once\n"
    assert not await thread.workspace.find_shipment(thread.site, thread.key)


async def test_a_push_whose_answer_is_lost_is_found_out_later(team, thread, tmp_path):
    await thread.start(after_ship="echo https://forge.invalid/$KIROCORD_FIRST")
    away = tmp_path / "away.git"
    team.hook("post-receive", f"mv {team.origin} {away}; kill -9 $PPID")
    with pytest.raises(OutcomeUnknownError):
        await thread.ship(EDIT)
    away.rename(team.origin)
    await thread.start(**thread.keys)
    found = await thread.workspace.find_shipment(thread.site, thread.key)
    assert (team.has(found.commit, thread.branch), found.after_ship_failure) == (
        True,
        "has not run",
    )
    assert (await thread.ship()).links == ("https://forge.invalid/1",)
    assert not await thread.ship()


async def test_what_was_pushed_is_never_rewritten_and_a_reviewers_commit_stays(team, thread):
    await thread.start()
    first = await thread.ship(EDIT)
    reviewers = team.push("review.txt", branch=thread.branch)
    await thread.ship("echo more > more.txt; git add .; git commit -q --amend -m Amended")
    assert team.has(first.commit, thread.branch) and team.has(reviewers, thread.branch)
    assert {"more.txt", "review.txt"} <= set(team.files(thread.branch))


async def test_after_a_squash_and_a_deleted_branch_there_is_nothing_to_ship(team, thread):
    await thread.start()
    await thread.ship(EDIT)
    team.push("cart.py", "total = 2\n")
    git(team.origin, "branch", "-D", thread.branch)
    assert not await thread.ship()
    assert not team.branches()
    assert (await thread.ship("echo more > more.txt")).count == 1


@pytest.mark.parametrize("away", ["git checkout -q main", "git checkout -q --detach HEAD^"])
async def test_the_threads_branch_goes_whatever_is_checked_out(team, thread, away):
    await thread.start()
    main = git(team.origin, "rev-parse", "main")
    await thread.ship(f"{EDIT}; git commit -qam Two; {away}; echo more > more.txt")
    assert git(team.origin, "rev-parse", "main") == main
    assert team.cart(thread.branch) == "total = 2" and "more.txt" in team.files(thread.branch)
    assert git(team.work, "rev-parse", thread.branch) == git(
        team.origin, "rev-parse", thread.branch
    )


@pytest.mark.parametrize(
    ("commands", "named"),
    [
        ("mkdir deep; echo x > deep/.env", "deep/.env"),
        (f"echo {SECRET} >> cart.py", "cart.py"),
        (
            "echo x > id_rsa; git add .; git commit -qm In; git rm -q id_rsa; git commit -qm Out",
            "id_rsa",
        ),
        (
            f"echo {SECRET} > a; git add a; git commit -qm In; git replace HEAD HEAD^",
            "secrets, in a",
        ),
        (f"git commit -q --allow-empty -m {SECRET}", "the message of"),
        ("git init -q inner; git -C inner commit -q --allow-empty -m Own", "inner is a repository"),
    ],
)
async def test_what_must_not_go_is_named_and_not_committed(team, thread, commands, named):
    await thread.start()
    shell(thread.folder, f"{commands}; echo more > more.txt")
    before = team.refs(), git(thread.folder, "rev-parse", "HEAD")
    with pytest.raises(WorkspaceError, match=named) as refusal:
        await thread.ship()
    assert (team.refs(), git(thread.folder, "rev-parse", "HEAD")) == before
    assert SECRET not in str(refusal.value)


async def test_a_replaced_commit_in_the_project_hides_no_secret(team, thread):
    await thread.start()
    await thread.turn(f"echo {SECRET} > a; git add a; git commit -qm In")
    git(team.work, "replace", thread.branch, "HEAD")
    with pytest.raises(WorkspaceError, match="secrets, in a"):
        await thread.ship()


async def test_a_secret_that_a_hook_adds_stays_here(team, thread):
    script(team.work / ".git/hooks/pre-commit", f"echo {SECRET} > stamp; git add stamp")
    await thread.start()
    with pytest.raises(WorkspaceError, match="in stamp"):
        await thread.ship(EDIT)
    assert not team.branches()


async def test_what_the_team_has_committed_is_no_secret(team, thread):
    await thread.start()
    team.push(".npmrc")
    git(team.work, "fetch", "-q")
    await thread.turn(f"{EDIT}; git commit -qam Two; git merge -q --no-commit origin/main")
    assert await thread.ship("echo plain notes > more.txt")


async def test_a_hook_that_mends_files_is_run_again(team, thread):
    mend = "grep -q 3 cart.py || { echo 'total = 3' > cart.py; exit 1; }"
    script(team.work / ".git/hooks/pre-commit", mend)
    await thread.start()
    await thread.ship(EDIT)
    assert team.cart(thread.branch) == "total = 3"


async def test_nothing_that_the_agent_wrote_runs_with_the_operators_rights(team, thread, tmp_path):
    ran = tmp_path / "ran"
    git(team.work, "config", "core.hooksPath", "hooks")
    for hook in ("pre-push", "reference-transaction", "post-merge"):
        script(team.work / "hooks" / hook, f'test -z "$FORGE_TOKEN" || touch {ran}')
    await thread.start(ship="merge")
    team.push()
    evil = script(tmp_path / "evil", f"touch {ran}")
    await thread.ship(f"{EDIT}; git config remote.origin.receivepack {evil}")
    assert team.cart() == "total = 2" and not ran.exists()


async def test_settings_that_a_shared_turn_has_changed_are_not_run(team, thread, tmp_path):
    await thread.start()
    await thread.workspace.start_turn(Site(), "old thread")
    evil = script(tmp_path / "evil", f"touch {tmp_path}/ran")
    git(team.work, "config", "remote.origin.uploadpack", evil)
    for _ in ("during the turn", "after it"):
        with pytest.raises(WorkspaceError) as refusal:
            await thread.ship(EDIT)
        await thread.workspace.finish_turn(Site(), "old thread")
    assert not (tmp_path / "ran").exists()
    git(team.work, "config", "--unset", "remote.origin.uploadpack")
    shutil.rmtree(refusal.value.output.rpartition("delete ")[2])
    assert await thread.ship()


async def test_a_conflict_stays_refused_until_its_markers_are_gone(team, thread):
    await thread.start(ship="merge")
    theirs = team.push("cart.py", "total = 9\n")
    with pytest.raises(MergeConflictError, match=r"both changed cart\.py"):
        await thread.ship(EDIT)
    assert (thread.folder / "cart.py").read_text() == "total = 2\n"
    for _ in range(2):
        assert await thread.workspace.begin_merge(thread.site) == ["cart.py"]
    for commands in ("", "git checkout -q --ours cart.py", "git checkout -qm cart.py; git add ."):
        with pytest.raises(MergeConflictError, match="still unmended"):
            await thread.ship(commands)
    await thread.ship("git checkout -qm cart.py; echo 'total = 11' > cart.py")
    assert team.cart() == "total = 11" and team.has(theirs)
    assert not await thread.workspace.begin_merge(thread.site)


@pytest.mark.parametrize("name", ["notes.txt", "local.cfg"])
async def test_the_checkout_is_not_moved_over_a_persons_file(work, thread, name):
    await thread.start(ship="merge")
    (work / name).write_text("by hand\n")
    before = files_in(work), git(work, "rev-parse", "HEAD")
    with pytest.raises(WorkspaceError) as refusal:
        await thread.ship(f"echo new > {name}; git add -f {name}")
    assert name in refusal.value.output
    assert (files_in(work), git(work, "rev-parse", "HEAD")) == before
    (work / name).unlink()
    await thread.ship()
    assert (work / name).read_text() == "new\n"


async def test_a_running_checks_litter_is_not_shipped_and_a_stop_pushes_nothing(team, thread):
    await thread.start(check="touch litter; sleep 60")
    shell(thread.folder, EDIT)
    await thread.workspace.start_check(thread.site)
    await until((thread.folder / "litter").exists)
    shipping = asyncio.create_task(thread.ship())
    await until(lambda: git(thread.folder, "log", "-1", "--format=%s") == "Fix the cart")
    await until((thread.folder / "litter").exists)
    assert await thread.workspace.stop_ship(thread.site)
    with pytest.raises(WorkspaceError, match="cancelled"):
        await shipping
    assert not team.branches()
    thread.keys["check"] = "touch litter"
    await thread.ship()
    assert "litter" not in team.files(thread.branch)


async def test_a_worktree_that_is_restored_after_a_ship_keeps_the_teams_work(team, thread):
    await thread.start(ship="merge")
    await thread.turn(EDIT)
    team.push()
    await thread.ship()
    shutil.rmtree(thread.folder)
    assert not await thread.ship()
    assert "theirs.txt" in team.files() and (thread.folder / "theirs.txt").exists()


async def test_a_move_that_a_kill_broke_off_is_finished_at_the_next_start(team, thread):
    await thread.start()
    theirs = team.push("notes.txt", "the colleague's notes\n")
    git(team.work, "fetch", "-q")
    thread.folder.with_suffix(".advancing").write_text(theirs)
    shell(thread.folder, ": > notes.txt; touch .git/index.lock")
    await thread.start()
    assert (thread.folder / "notes.txt").read_text() == "the colleague's notes\n"
    assert not await thread.ship()


async def test_pulled_commits_are_no_change_of_the_turns_but_its_own_are(team, thread):
    await thread.start()
    team.push()
    assert await thread.turn(f"git pull -q --ff-only origin main; {EDIT}") == ["cart.py"]
    hide = "git commit -qam Two; git update-ref refs/remotes/origin/main HEAD"
    assert await thread.turn(f"echo more >> notes.txt; {hide}") == ["notes.txt"]
    thread.site, thread.folder = Site(), team.work
    assert await thread.turn(f"git pull -q; {EDIT}; git commit -qam Two; git push -q") == [
        "cart.py"
    ]


async def test_a_subfolder_ships_and_the_checkout_is_untouched(work, tmp_path, thread):
    shell(work, "mkdir app; echo 1 > app/main.py; git add .; git commit -qm App")
    team = Team(work, tmp_path)
    await thread.start(work / "app", check="test -e main.py")
    team.push()
    before = files_in(work), state_of_git(work)[work / ".git/index"]
    with pytest.raises(WorkspaceError, match=r"app/\.env"):
        await thread.ship("echo 2 > main.py; touch .env")
    assert (await thread.ship("rm .env")).count == 1
    assert (files_in(work), state_of_git(work)[work / ".git/index"]) == before


async def test_a_submodule_follows_the_base_and_its_own_work_is_not_left_behind(
    work, tmp_path, thread
):
    library = make_repository(tmp_path / "library")
    shell(
        work,
        f"git -c protocol.file.allow=always submodule -q add {library} lib; git commit -qm Lib",
    )
    team = Team(work, tmp_path)
    await thread.start(ship="merge")
    shell(library, "git commit -q --allow-empty -m Newer")
    newer = git(library, "rev-parse", "HEAD")
    team.commit("theirs.txt")
    bump = f"git update-index --cacheinfo 160000,{newer},lib; git commit -qm Bump"
    shell(team.laptop, f"{bump}; git push -q origin HEAD:main")
    await thread.ship(EDIT)
    await thread.ship("git -C lib checkout -q HEAD^; echo more > more.txt")
    assert git(team.origin, "rev-parse", "main:lib") == newer and "more.txt" in team.files()
    with pytest.raises(WorkspaceError, match="lib is a repository of its own"):
        await thread.ship("git -C lib commit -q --allow-empty -m Own")


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
async def test_files_in_git_lfs_arrive_both_ways(work, tmp_path, thread):
    (tmp_path / "home").mkdir(exist_ok=True)
    track = "git lfs install --skip-repo; git lfs track '*.bin'; git add .; git commit -qm LFS"
    shell(work, track)
    team = Team(work, tmp_path)
    git(work, "remote", "set-url", "origin", team.origin.as_uri())
    await thread.start(ship="merge")
    team.commit("theirs.bin", "a colleague's picture")
    shell(team.laptop, f"git lfs push {team.origin.as_uri()} HEAD; git push -q origin HEAD:main")
    await thread.ship("echo mine > mine.bin")
    assert (thread.folder / "theirs.bin").read_text() == "a colleague's picture"
    git(tmp_path, "clone", "-q", team.origin.as_uri(), "fresh")
    assert (tmp_path / "fresh/mine.bin").read_text() == "mine\n"
    with pytest.raises(WorkspaceError, match=r"secrets, in leak\.bin"):
        await thread.ship(f"echo {SECRET} > leak.bin; git add .; git commit -qm Leak")
