"""The operator's checkout, a bare origin and a colleague's clone, and a forge that wants a key."""

import asyncio
import os
from base64 import b64encode

from aiohttp import web

from standins.repository import git, make_repository
from standins.waiting import free_port

PASSWORD = "only-the-operator-has-this"


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


class Team:
    def __init__(self, work, folder):
        self.work, self.origin, self.laptop = work, folder / "origin.git", folder / "laptop"
        if not (work / ".git").exists():
            make_repository(work)
        git(work, "branch", "-M", "main")
        git(folder, "clone", "-q", "--bare", "--template=", work, self.origin)
        git(work, "remote", "add", "origin", self.origin)
        git(work, "fetch", "-q")
        git(work, "branch", "-qu", "origin/main")

    def push(self, name="theirs.txt", text="a colleague's line\n", branch="main"):
        """The colleague commits a file, and pushes. Returns the commit."""
        self.commit(name, text, branch)
        git(self.laptop, "push", "-q", "origin", f"HEAD:{branch}")
        return git(self.laptop, "rev-parse", "HEAD")

    def commit(self, name, text="a colleague's line\n", branch="main"):
        if not self.laptop.exists():
            git(self.origin.parent, "clone", "-q", "--template=", self.origin, self.laptop)
        git(self.laptop, "fetch", "-q")
        git(self.laptop, "checkout", "-q", "--detach", f"origin/{branch}")
        (self.laptop / name).write_text(text)
        git(self.laptop, "add", "-f", name)
        git(self.laptop, "commit", "-qm", "A colleague's work")

    def refs(self):
        return git(self.origin, "for-each-ref")

    def branches(self):
        """The threads' branches."""
        return git(self.origin, "branch", "--format=%(refname:short)", "-l", "kirocord/*").split()

    def files(self, branch="main"):
        return git(self.origin, "ls-tree", "-r", "--name-only", branch).split()

    def cart(self, branch="main"):
        return git(self.origin, "show", f"{branch}:cart.py")

    def has(self, commit, branch="main"):
        return commit in git(self.origin, "rev-list", branch)

    def hook(self, name, body):
        return script(self.origin / "hooks" / name, body)


class Forge:
    """Serves a team's origin by git's own HTTP backend, to whoever has the password."""

    def __init__(self, team):
        self._team = team
        self.host = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.host}/origin.git"

    async def __aenter__(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._serve)
        self._runner = web.AppRunner(app)
        await self._runner.setup()
        await web.TCPSite(self._runner, *self.host.split(":")).start()
        git(self._team.work, "remote", "set-url", "origin", self.url)
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def sign_in(self, home):
        (home / ".git-credentials").write_text(f"http://operator:{PASSWORD}@{self.host}\n")
        (home / ".gitconfig").write_text("[credential]\n\thelper = store\n")

    async def _serve(self, request):
        wanted = b64encode(f"operator:{PASSWORD}".encode()).decode()
        if request.headers.get("Authorization") != f"Basic {wanted}":
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="forge"'})
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self._team.origin.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "operator",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
        }
        pipe = asyncio.subprocess.PIPE
        backend = await asyncio.create_subprocess_exec(
            "git", "http-backend", env=variables, stdin=pipe, stdout=pipe
        )
        answer, _ = await backend.communicate(await request.read())
        head, _, body = answer.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return web.Response(body=body, headers=headers)
