"""An origin that notes each push, to hold the threads' word on their ships against."""

import re
from collections import Counter

from crashes.edits import edits_named
from standins.repository import git
from standins.team import Team
from standins.waiting import plain


class Origin:
    def __init__(self, command):
        self._team = Team(command.work, command.folder)
        # The hook gives kills some time to hit, before and after the branch moves.
        self._team.hook("pre-receive", "touch pushing; sleep 0.1")
        self._team.hook("post-receive", "sleep 0.1; rm -f pushing")
        git(self._team.origin, "config", "core.logAllRefUpdates", "always")
        git(self._team.origin, "config", "receive.denyNonFastForwards", "true")

    def is_receiving(self):
        return (self._team.origin / "pushing").exists()

    def forget_a_cut_off_push(self):
        (self._team.origin / "pushing").unlink(missing_ok=True)

    def edits_in(self, commit):
        return edits_named({*self._team.files(commit), "local.cfg"} - {".gitignore"})

    def check_each_push_was_whole_and_told_once(self, discord):
        pushed = Counter()
        for branch in self._team.branches():
            for commit in git(self._team.origin, "log", "-g", "--format=%H", branch).split():
                self.edits_in(commit)
                pushed[commit[:7]] += 1
        everything = plain("\n".join(map(discord.text_in, discord.channels)))
        told = Counter(re.findall(r"shipped to \S+ by \S+\n(\w{7})", everything))
        assert told == pushed and set(pushed.values()) <= {1}, f"told {told}, pushed {pushed}"
        assert "shipping, as" not in everything, "a ship seems to go on"
