"""Reads the parts of a model's id: its provider, its family and its version."""

import re

_DATE_STAMP = re.compile(r"[-@_](\d{4}-\d\d-\d\d|\d{4,})(?![\w.])")
# A number with k, m or b after it is a size, as in `-1m` and `-70b`.
_NUMBER = r"\d{1,9}(?![\dkmb])"
_VERSION = re.compile(rf"(?<!\d){_NUMBER}(?:[.-]{_NUMBER})*")
# As Amazon Bedrock writes it.
_REGION = re.compile(r"(us|us-gov|eu|apac|au|jp|ca|global)\.(?=[a-z])")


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


def has_version(name: str) -> bool:
    """Whether an id or a name has a version, and is not only a family's name."""
    return bool(_VERSION.search(name))


def provider_of(model_id: str) -> str:
    """Who serves a model, if its id says: `team-plan/`, or a region such as `eu.`."""
    path, slash, name = model_id.casefold().rpartition("/")
    region = _REGION.match(name)
    if region:
        return path + slash + region[0]
    return path + slash


def spelt_alike(name: str) -> str:
    """A name in which spaces, dots and hyphens have become the same, with no date stamp."""
    return re.sub(r"[\s._-]+", "-", _DATE_STAMP.sub("", name.casefold()))
