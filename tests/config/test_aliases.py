import pytest

from kirocord.config.aliases import AliasFile, AliasSource
from kirocord.errors import SetupError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "aliases.toml"


def test_the_shipped_aliases_apply_until_a_file_replaces_them_whole(path):
    file = AliasFile(lambda: AliasSource(path, is_optional=True))
    assert list(file.naming.aliases) == ["opus", "sonnet", "haiku", "auto"]
    path.write_bytes('[aliases]\r\nFast = "a"\r\n'.encode("utf-8-sig"))
    assert file.reload()
    assert file.naming.aliases == {"fast": ("a",)}
    assert not file.reload()


def test_a_symlink_swap_is_seen(path, tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "aliases.toml").write_text(f'[aliases]\nmine = "{name}"\n')
        (tmp_path / f"{name}-link").symlink_to(name)
    path.symlink_to("old-link/aliases.toml")
    file = AliasFile(lambda: AliasSource(path, is_optional=False))
    (tmp_path / "new-link").replace(tmp_path / "old-link")
    assert file.reload()
    assert file.naming.aliases == {"mine": ("new",)}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[aliases]\nmine = oops", "line 2"),
        ('mine = "a"', r"line 1.*one \[aliases\] table"),
        ("", r"one \[aliases\] table"),
        ('[aliases]\n\nopus4.5 = "a"', "line 3.*needs quotes"),
        ("[aliases]\nmine = []", "line 2.*quoted id"),
        ('[aliases]\nmine = "a*, b*"', "line 2.*comma"),
        ('[aliases]\nreset = "a"', "can't be an alias"),
        ('[aliases]\na = "a"\nA = "b"', "line 3.*twice"),
    ],
)
def test_a_broken_file_keeps_the_last_good_aliases_and_stops_a_start(path, text, problem):
    path.write_text('[aliases]\nmine = "a"')
    file = AliasFile(lambda: AliasSource(path, is_optional=True))
    path.write_text(text)
    assert not file.reload()
    assert file.naming.aliases == {"mine": ("a",)}
    with pytest.raises(SetupError, match=problem) as raised:
        AliasFile(lambda: AliasSource(path, is_optional=True))
    assert file.problem == str(raised.value)
