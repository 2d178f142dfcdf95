"""Orders model ids from oldest to newest."""

import re

_DATE_STAMP = re.compile(r"[-@_](\d{4}-\d\d-\d\d|\d{4,})(?![\w.])")
# A number with k, m or b after it is a size, as in `-1m` and `-70b`.
_NUMBER = r"\d{1,9}(?![\dkmb])"
_VERSION = re.compile(rf"(?<!\d){_NUMBER}(?:[.-]{_NUMBER})*")


def newness(model_id: str) -> tuple[tuple[int, ...], int, bool, str]:
    """A sort key: the higher version, then the plainer id, then the later date stamp."""
    name = model_id.casefold().rpartition("/")[2]
    stamp = "".join(_DATE_STAMP.findall(name))
    undated = _DATE_STAMP.sub("", name)
    found = _VERSION.search(undated)
    version = [int(part) for part in re.split("[.-]", found[0])] if found else []
    while version and version[-1] == 0:
        version.pop()
    wordiness = len(undated) - (len(found[0]) if found else 0)
    return tuple(version), -wordiness, not stamp, stamp


def family(model_id: str) -> str:
    """What an id has ahead of its version, such as `claude-opus`."""
    name = model_id.casefold()
    if found := _VERSION.search(name):
        return name[: found.start()].rstrip("-_. ")
    return name
