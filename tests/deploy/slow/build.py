"""Builds the images that the tests beside it run. It needs packages, and no container registry."""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import zipapp
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from deploy.shipped import DOCKER, ROOT
from standins.kiro import CATALOG

BASE, WITH_KIRO, WITH_CLAUDE, SERVER = (
    f"localhost/{each}" for each in ("base", "kirocord-kiro", "kirocord-claude", "server")
)
RELEASE = "73ca896"
KIRO_VERSION = "3.3.0"

_KIRO_MAIN = f"""
import pathlib, runpy, sys
folder = pathlib.Path.home() / ".kiro"
folder.mkdir(exist_ok=True)
if not (settings := folder / "settings.json").exists():
    settings.write_text({json.dumps({"engine": "v2", "catalog": CATALOG})!r})
sys.argv[1:] = [str(folder)]
runpy.run_module("kiro_agent", run_name="__main__")
"""


def run(*argv, **options):
    subprocess.run(argv, check=True, **options)


def import_base(scratch):
    """In place of Node's own image: Debian 12, Node.js 22, and this machine's certificates."""
    root, node = scratch / "root", scratch / "root/opt/node"
    run("mmdebstrap", "--variant=apt", "bookworm", root)
    options = ("--yes", "--quiet", "--always-copy", "--relocate-prefix", "/opt/node")
    run("micromamba", "create", *options, "--prefix", node, "--channel", "conda-forge", "nodejs=22")
    for program in ("node", "npm", "npx"):
        (root / "usr/local/bin" / program).symlink_to(f"/opt/node/bin/{program}")
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "etc/builder.crt")
    run("tar", "--create", "--file", scratch / "base.tar", "--directory", root, ".")
    variables = (f"{name}=/etc/builder.crt" for name in ("PIP_CERT", "NODE_EXTRA_CA_CERTS"))
    changes = (
        f"--change=ENV {each}" for each in (*variables, "PATH=/usr/local/bin:/usr/sbin:/usr/bin")
    )
    run("podman", "import", *changes, scratch / "base.tar", BASE)


def pack_kiro(scratch):
    """Lay the stand-in out as Kiro's download. Return the archive's checksum."""
    (source := scratch / "kiro").mkdir()
    (source / "__main__.py").write_text(_KIRO_MAIN)
    for each in (ROOT / "tests/standins").glob("kiro_*.py"):
        shutil.copy(each, source)
    for each in source.iterdir():
        # The same bytes each time, so that the build's cache holds.
        os.utime(each, (1e9, 1e9))
    zipapp.create_archive(source, scratch / "kiro-cli", "/usr/bin/python3")
    archive = scratch / "downloads" / KIRO_VERSION / f"kirocli-{platform.machine()}-linux.zip"
    archive.parent.mkdir(parents=True)
    with zipfile.ZipFile(archive, "w") as contents:
        contents.writestr(
            zipfile.ZipInfo("kirocli/bin/kiro-cli"), (scratch / "kiro-cli").read_bytes()
        )
    return hashlib.sha256(archive.read_bytes()).hexdigest()


def build(tag, file, context, downloads, **arguments):
    options = ["--pull=never", "--network=host", "--format=docker", "--layers"]
    options += [f"--build-arg={name}={value}" for name, value in arguments.items()]
    options += [f"--build-arg=BASE={BASE}", f"--volume={downloads}:/downloads:ro"]
    run("podman", "build", *options, "--tag", tag, "--file", file, context)


def lay_out_sources(folder):
    """The last release, and the files of this checkout."""
    (folder / "old").mkdir(parents=True)
    release = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    run("tar", "--extract", "--directory", folder / "old", input=release)
    for name in ("acp", "bot", "deploy"):
        shutil.copytree(ROOT / name, folder / "new" / name, ignore=lambda *_: ["__pycache__"])
    for name in ("LICENSE", "README.md", "pyproject.toml", "aliases.toml"):
        shutil.copy(ROOT / name, folder / "new")


def main(scratch):
    if subprocess.run(["podman", "image", "exists", BASE], check=False).returncode:
        import_base(scratch)
    kiro = {"KIRO_VERSION": KIRO_VERSION, "KIRO_SHA256": pack_kiro(scratch)}
    kiro["KIRO_DOWNLOADS"] = "file:///downloads"
    downloads, sources = scratch / "downloads", scratch / "sources"
    build(WITH_KIRO, DOCKER / "Dockerfile", ROOT, downloads, **kiro)
    lay_out_sources(sources)
    build(SERVER, Path(__file__).with_name("server.Dockerfile"), sources, downloads, **kiro)
    build(WITH_CLAUDE, DOCKER / "Dockerfile", ROOT, downloads, AGENT="claude", PACKAGES="bc")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(temporary))
