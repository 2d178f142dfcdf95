"""The few variables that an agent inherits."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

_INHERITED = (
    *("HOME", "PATH", "USER", "LANG", "TMPDIR", "XDG_*", "KIRO_*"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "*_CA_BUNDLE"),
)


def inherited(environment: Mapping[str, str], extra_globs: Iterable[str]) -> dict[str, str]:
    globs = (*_INHERITED, *extra_globs)
    return {
        name: value
        for name, value in environment.items()
        if any(fnmatchcase(name, glob) for glob in globs)
    }
