"""The shell scripts in the image."""

import hashlib
import os
import platform
import signal
import subprocess
import time
import zipfile

import pytest

from deploy.shipped import DOCKER, ROOT, call, output

pytestmark = pytest.mark.target


@pytest.fixture
def archive(tmp_path, monkeypatch):
    file = tmp_path / "downloads" / "3.3.0" / f"kirocli-{platform.machine()}-linux.zip"
    file.parent.mkdir(parents=True)
    with zipfile.ZipFile(file, "w") as contents:
        contents.writestr("kirocli/bin/kiro-cli", "#!/bin/sh\necho a stand-in\n")
    monkeypatch.setenv("KIRO_DOWNLOADS", file.parents[1].as_uri())
    return file


def test_kiro_is_installed_from_an_archive_with_the_right_checksum(tmp_path, archive):
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
    output(ROOT / "deploy/install-kiro", "3.3.0", checksum, tmp_path / "bin")
    assert output(tmp_path / "bin" / "kiro-cli") == "a stand-in\n"


@pytest.mark.usefixtures("archive")
@pytest.mark.parametrize(
    ("checksum", "cause"), [("0" * 64, "does not have the checksum"), ("", "manifest.json")]
)
def test_a_wrong_or_missing_checksum_installs_nothing(tmp_path, checksum, cause):
    done = call(ROOT / "deploy/install-kiro", "3.3.0", checksum, tmp_path / "bin")
    assert done.returncode != 0
    assert cause in done.stderr
    assert not (tmp_path / "bin").exists()


def test_a_sixth_start_waits_until_an_earlier_one_is_ten_minutes_old(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    argv = [DOCKER / "paced-start", "echo", "started"]
    assert [output(*argv) for _ in range(5)] == ["started\n"] * 5
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "start_new_session": True}
    with subprocess.Popen(argv, text=True, **options) as sixth:
        said = sixth.stdout.readline()
        os.killpg(sixth.pid, signal.SIGKILL)
    assert "waiting" in said
    long_ago = time.time() - 11 * 60
    os.utime(next((tmp_path / ".recent-starts").iterdir()), (long_ago, long_ago))
    assert output(*argv) == "started\n"


def test_a_bad_configuration_uses_up_no_start_and_a_signal_reaches_the_bot(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert [call(DOCKER / "paced-start", "sh", "-c", "exit 78").returncode for _ in range(6)] == [
        78
    ] * 6
    bot = "trap 'sleep 0.2; exit 3' TERM; echo up; while :; do sleep 0.05; done"
    with subprocess.Popen(
        [DOCKER / "paced-start", "sh", "-c", bot], stdout=subprocess.PIPE
    ) as paced:
        paced.stdout.readline()
        paced.terminate()
    assert paced.returncode == 3
    assert len(list((tmp_path / ".recent-starts").iterdir())) == 1


@pytest.mark.usefixtures("archive")
@pytest.mark.parametrize(("preset", "cause"), [("kiro", "3.0 or newer"), ("cursor", "no preset")])
def test_kiro_2_and_an_unknown_preset_are_refused(tmp_path, monkeypatch, preset, cause):
    monkeypatch.setenv("KIRO_VERSION", "2.9.1")
    monkeypatch.setenv("KIRO_SHA256", "0" * 64)
    done = call(ROOT / "deploy/install-agents", tmp_path, preset)
    assert (done.returncode, cause in done.stderr) == (2, True)
