"""The two shell scripts in the image."""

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
