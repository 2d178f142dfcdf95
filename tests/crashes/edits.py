"""An edit is a set of files with one name, so that half of one shows, as does one made twice."""

from collections import Counter
from pathlib import Path

# Git ignores it, so only a worktree that was made to the end has it.
SETUP = "sleep 0.05; touch local.cfg"

# It leaves a file that no agent may find, and fails about one time in three.
CHECK = "touch litter; sleep 0.1; test $(($$ % 3)) != 0"

_FILES = 30
_ALWAYS_THERE = {"cart.py", "notes.txt", "local.cfg"}
_SCRIPT = """\
{{ pwd; echo *; }} >> {witnesses}/$edit
for number in {numbers}; do echo $edit >> $edit.$number; done
"""


class Edits:
    """Before an agent makes one, it notes where it works and what it finds there."""

    def __init__(self, folder):
        self.witnesses, self._script = folder / "witnesses", folder / "edit.sh"
        self.witnesses.mkdir()
        numbers = " ".join(map(str, range(_FILES)))
        self._script.write_text(_SCRIPT.format(witnesses=self.witnesses, numbers=numbers))

    def directive(self, name):
        return f"[[sh edit={name}; . {self._script}]]"

    def has_begun(self, name):
        return (self.witnesses / name).exists()

    def folder_of(self, name):
        return Path((self.witnesses / name).read_text().splitlines()[0])

    def found_by(self, name):
        """The edits that were in the folder when this one was first made."""
        return edits_named((self.witnesses / name).read_text().splitlines()[1].split())

    def check_no_agent_found_half_of_anything(self):
        for witness in self.witnesses.iterdir():
            for listing in witness.read_text().splitlines()[1::2]:
                edits_named(listing.split())


def edits_in(folder):
    found = edits_named({each.name for each in folder.iterdir()} - {".git", ".gitignore", "litter"})
    for name in found:
        assert (folder / f"{name}.0").read_text().split() == [name], f"{name} was made twice"
    return found


def edits_named(names):
    assert set(names) >= _ALWAYS_THERE, f"a half-made worktree: {names}"
    counts = Counter(each.rpartition(".")[0] for each in set(names) - _ALWAYS_THERE)
    assert set(counts.values()) <= {_FILES}, f"half an edit: {counts}"
    return set(counts)
