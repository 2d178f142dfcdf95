"""Turns `kirocord.toml` and the environment into a `Config`, or into a message for the operator."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kirocord.config import env_file, files, tokens
from kirocord.config.schema import (
    Config,
    ProgramConfig,
    ProjectConfig,
    ScheduleConfig,
    Section,
    Sections,
)
from kirocord.config.values import expanded
from kirocord.errors import ConfigError
from kirocord.spelling import closest

FILE_NAME = "kirocord.toml"
# Stands for whichever of [discord] and [buzz] the file turns on.
TRANSPORTS = "transports"

# The sections that hold a table for each name.
_NAMED: dict[str, type[Section]] = {
    "agents": ProgramConfig,
    "projects": ProjectConfig,
    "schedules": ScheduleConfig,
}

KEYS = {name: tuple(_NAMED.get(name, type(section)).model_fields) for name, section in Sections()}

_VARIABLE = re.compile(r"\$\{([^}]*)\}")
_SECRET_KEYS = {"discord": "bot_token", "agent": "token", "host": "token", "buzz": "private_key"}


def load(path: Path | None, environment: Mapping[str, str], uses: Collection[str]) -> Config:
    """Read the file and its `.env`. A variable must be set only in a section that is used."""
    wanted = location(path)
    file = wanted if path or files.is_present(wanted) else None
    document = files.parse(files.read_text(file), file) if file else {}
    _refuse(file, _unknown_keys(document))
    from_file = env_file.read(wanted.with_name(env_file.FILE_NAME))
    environment = {**from_file, **environment}
    transports = [name for name in ("discord", "buzz") if name in document] or ["discord"]
    used = set(uses)
    if TRANSPORTS in uses:
        used.update(transports)
    sections = {name: _secret_default(name) | document.get(name, {}) for name in KEYS}
    _refuse(
        file, (each for name in used & KEYS.keys() for each in _unset(name, sections, environment))
    )
    sections = _expand(sections, environment)
    given = {name: sections[name] if name in used else _literal(document, name) for name in KEYS}
    derived = {
        "file": file,
        "folder": wanted.parent,
        "transports": transports,
        "is_for_host_alone": _is_for_host_alone(document),
        "secrets": _secrets(sections),
        "environment": environment,
        "env_file_values": from_file,
    }
    try:
        return Config.model_validate(given | derived)
    except ValidationError as error:
        _refuse(file, _invalid_values(error))
        raise


def location(path: Path | None) -> Path:
    """Where the file that `--config` names is, or else the default one."""
    return expanded(path or FILE_NAME).absolute()


def _secrets(sections: dict[str, Any]) -> list[str]:
    written = [sections[name][key] for name, key in _SECRET_KEYS.items()]
    written += [each.get("token", "") for each in sections["agents"].values()]
    return [tokens.unwrapped(str(each)) for each in written]


def _is_for_host_alone(document: dict[str, Any]) -> bool:
    has_chat = document.get("discord") or document.get("buzz")
    has_urls = document.get("agent", {}).get("urls")
    return bool(document.get("host")) and not (has_chat or has_urls)


def _refuse(file: Path | None, problems: Iterator[str]) -> None:
    if listed := sorted(set(problems)):
        prefix = f"{file}: " if file else ""
        raise ConfigError("\n".join(prefix + problem for problem in listed))


def _secret_default(name: str) -> dict[str, str]:
    key = _SECRET_KEYS.get(name)
    if key:
        return {key: getattr(getattr(Sections(), name), key)}
    return {}


def _literal(document: dict[str, Any], name: str) -> dict[str, Any]:
    """An unused section is still checked, unless it depends on the environment."""
    section: dict[str, Any] = document.get(name, {})
    section = {key: value for key, value in section.items() if key != _SECRET_KEYS.get(name)}
    if _VARIABLE.search(str(section)):
        return {}
    return section


def _unknown_keys(document: dict[str, Any]) -> Iterator[str]:
    for name, section in document.items():
        if not isinstance(section, dict):
            hint = f"Write it as [{name}]." if name in KEYS else _suggest(name, "")
            yield f"{name} is outside any section. {hint}"
        elif name not in KEYS:
            yield f"unknown section [{name}]. Did you mean [{_nearest(name, KEYS)}]?"
        else:
            for title, table in _tables(name, section).items():
                if not isinstance(table, dict):
                    yield f"[{name}] holds no keys, but a table for each name: [{name}.NAME]."
                    continue
                for key in table.keys() - KEYS[name]:
                    yield f"unknown key {key} in [{title}]. {_suggest(key, name)}"


def _tables(name: str, section: dict[str, Any]) -> dict[str, Any]:
    if name in _NAMED:
        return {f"{name}.{key}": each for key, each in section.items()}
    return {name: section}


def _suggest(key: str, section: str) -> str:
    if homes := [
        f"[{name}.NAME]" if name in _NAMED else f"[{name}]"
        for name, keys in KEYS.items()
        if key in keys
    ]:
        return f"It belongs in {' or '.join(homes)}."
    known = KEYS.get(section) or [key for keys in KEYS.values() for key in keys]
    return f"Did you mean {_nearest(key, known)}?"


def _nearest(word: str, known: Collection[str]) -> str:
    return closest(word.lower(), known, least_likeness=0)


def _unset(name: str, sections: dict[str, Any], environment: Mapping[str, str]) -> Iterator[str]:
    for title, table in _tables(name, sections[name]).items():
        for key, value in table.items():
            for variable in _VARIABLE.findall(str(value)):
                if variable not in environment:
                    yield (
                        f"{variable} is not set, and [{title}] {key} needs it. "
                        f"Put {variable}=... in {env_file.FILE_NAME}, or export it."
                    )


def _expand(value: Any, environment: Mapping[str, str]) -> Any:
    match value:
        case str():
            return _VARIABLE.sub(lambda found: environment.get(found[1], ""), value)
        case list():
            return [_expand(each, environment) for each in value]
        case dict():
            return {key: _expand(each, environment) for key, each in value.items()}
    return value


def _invalid_values(error: ValidationError) -> Iterator[str]:
    for each in error.errors():
        section, *path = each["loc"] or [""]
        if section in _NAMED and path:
            section = f"{section}.{path[0]}"
            path = path[1:]
        if path[-1:] == ["[key]"]:
            path = path[:-2]
        key = ".".join(part for part in path if isinstance(part, str))
        problem = each["msg"].removeprefix("Value error, ").removeprefix("Input ")
        problem = problem.replace("a valid dictionary", 'a table, such as { key = "value" }')
        problem = problem.replace("Field required", "it is missing")
        if key:
            problem = f"{key}: {problem}"
        if section:
            problem = f"[{section}] {problem}"
        yield f"{problem}."
