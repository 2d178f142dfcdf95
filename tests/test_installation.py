"""kirocord as an operator gets it: in a fresh environment, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from standins.waiting import free_port, plain

pytestmark = [pytest.mark.target, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[1]


def succeed(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*arguments):
    succeed(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments)


@pytest.fixture(scope="module", params=["wheel", "git"])
def environment(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    assert ROOT not in folder.parents
    if request.param == "wheel":
        pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
        (source,) = folder.glob("kirocord-*.whl")
    else:
        source = f"git+{ROOT.as_uri()}"
    succeed(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    pip("--python", folder / "venv/bin/python", "install", source)
    return folder / "venv"


@pytest.fixture
def kirocord(environment, tmp_path):
    """Runs it in an empty folder, with no variable that could lead back to the checkout."""

    def run(*arguments, typed="", status=0):
        done = subprocess.run(
            [environment / "bin/kirocord", *arguments],
            cwd=tmp_path,
            env={"PATH": os.defpath, "HOME": str(tmp_path / "home"), "LANG": "C.UTF-8"},
            input=typed,
            capture_output=True,
            text=True,
            timeout=100,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stdout + done.stderr
        return done

    return run


def test_both_packages_are_copies_inside_the_environment(environment):
    where = "import kirocord as a, kirocord_acp as b; print(a.__file__); print(b.__file__)"
    files = succeed(environment / "bin/python", "-I", "-c", where).splitlines()
    assert [Path(each).is_relative_to(environment) for each in files] == [True, True]


def test_the_console_switches_by_a_shipped_alias_and_keeps_the_conversation(kirocord):
    done = kirocord("console", "--demo", typed="hello\n!model opus\nagain\n")
    shown = " ".join(plain(done.stdout).split())
    assert "auto would answer message 1" in shown
    assert "model updated to demo-opus" in shown
    assert "demo-opus would answer message 2" in shown


def test_models_resolves_every_shipped_alias(kirocord):
    report = json.loads(kirocord("models", "--demo", "--json").stdout)
    families = {name: f"demo-{name}" for name in ("opus", "sonnet", "haiku")}
    assert report["aliases"] == families | {"auto": "auto"}


def test_init_writes_files_that_are_then_used(kirocord, tmp_path):
    kirocord("init")
    aliases = tmp_path / "aliases.toml"
    assert "[discord]" in (tmp_path / "kirocord.toml").read_text()
    aliases.write_text(aliases.read_text() + 'cheap = "*haiku"\n')
    resolved = json.loads(kirocord("models", "--demo", "--json").stdout)["aliases"]
    assert (resolved["opus"], resolved["cheap"]) == ("demo-opus", "demo-haiku")


def test_buzz_without_its_extra_gets_the_remedy(kirocord, tmp_path):
    (tmp_path / "kirocord.toml").write_text(
        f'[buzz]\nrelay_url = "ws://127.0.0.1:{free_port()}"\n'
        f'private_key = "{"1" * 64}"\nowner = "{"2" * 64}"\n'
    )
    complaint = kirocord("run", "--demo", status=78).stderr
    assert "needs the buzz extra" in complaint
    assert "pip install" in complaint


def test_setup_mends_a_venv_of_a_wrong_python_or_says_that_none_fits(tmp_path):
    (tmp_path / "scripts").mkdir()
    shutil.copy(ROOT / "scripts/setup", tmp_path / "scripts")
    (tmp_path / "pyproject.toml").touch()
    (tools := tmp_path / "tools").mkdir()
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("bash", "dirname", "cmp", "cp"):
        (tools / name).symlink_to(shutil.which(name))
    for wrong in (tools / "python3", tmp_path / ".venv/bin/python", tmp_path / ".venv/bin/pip"):
        wrong.symlink_to(shutil.which("false"))

    def set_up():
        how = {"env": {"PATH": str(tools)}, "capture_output": True, "text": True}
        return subprocess.run([tmp_path / "scripts/setup"], check=False, **how)

    assert set_up().stderr.splitlines() == [
        "kirocord needs Python 3.11 to 3.14, and found none: install one, or name it in PYTHON."
    ]
    # It fits, and makes an environment whose pip succeeds.
    making = f'[ "$1" = -c ] || {shutil.which("ln")} -sf {shutil.which("true")} .venv/bin/pip'
    (tools / "python3.12").write_text(f"#!/bin/sh\n{making}\n")
    (tools / "python3.12").chmod(0o755)
    assert set_up().returncode == 0
