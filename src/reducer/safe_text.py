"""Text from files and compilers, made fit to show and to publish."""

import getpass
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path


def printable(text: str) -> str:
    """Without the control characters that a terminal would obey."""
    text = without_colour(text).encode(errors="replace").decode()
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "\N{REPLACEMENT CHARACTER}", text)


def without_gpu_uuids(text: str) -> str:
    """Replaces the identifiers of single cards."""
    return re.sub(r"\b(GPU|MIG)-[0-9a-fA-F][0-9a-fA-F-]{15,}", r"\1-UUID", text)


def anonymous(text: str) -> str:
    """Without home folders, the user's name and the identifiers of cards."""
    text = without_gpu_uuids(text)
    with suppress(RuntimeError):
        if len(home := str(Path.home())) > 1:
            text = re.sub(rf"{re.escape(home)}(?![\w-])", "~", text)
    text = re.sub(r"/(?:home|Users)/[^/\s'\"]+", "~", text)
    with suppress(OSError, KeyError):
        user = re.escape(getpass.getuser())
        text = re.sub(rf"(?<=/)(?:[\w-]+-)?{user}(?=/)|\b{user}(?=@)", "USER", text)
    return text


def without_folders(text: str) -> str:
    """Leaves only the file's name of each path. A URL stays whole."""
    return re.sub(r"(https?://\S+)|[\w.+~-]*/(?:[^\s/'\"]+/)+(?=[\w.+-])", r"\1", text)


_SECRET_NAME = re.compile(
    r"TOKEN(?!IZER|S\b)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|"
    r"(^|_)(API_?KEY|KEY|PASS|PWD(?<=_PWD)|PAT|AUTH|AUTHORIZATION)(_|$)",
    re.I,
)
#: The tokens of well-known services, a password in a URL, a private key, a JSON web token, and a long random word.
_SECRET_VALUE = re.compile(
    r"\b(hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abp]-|AKIA|ASIA|AIza)[\w-]{12,}|"
    r"://[^/\s:]+:[^/\s]+@|PRIVATE KEY-----|"
    r"\beyJ[\w-]{8,}\.|\bBearer \S|^(?=.*\d)(?=.*[A-Za-z])[A-Za-z\d+=]{32,}$"
)
#: A word that announces a credential in a command, unless the name of a variable follows.
_SECRET_OPTION = re.compile(r"(token|secret|password|api[-_]?key)[= ]['\"]?[^$'\"\s]", re.I)
#: A shorter value would be found in text that has nothing to do with it.
_SHORTEST_SECRET = 6


def is_secret(name: str, value: str) -> bool:
    """Says whether a variable looks like a credential, by its name or by its value."""
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))


def holds_secret(command: str) -> bool:
    """Says whether a command or a flag seems to have a credential written into it."""
    return bool(_SECRET_OPTION.search(command) or _SECRET_VALUE.search(command))


def secrets(env: Mapping[str, str]) -> dict[str, str]:
    """Picks the variables that look like credentials."""
    return {name: value for name, value in env.items() if is_secret(name, value)}


def without_secrets(text: str, env: Mapping[str, str]) -> str:
    """Puts the name of each credential in the place of its value."""
    for name, value in secrets(env).items():
        text = (
            text.replace(value, f"${name}")
            if len(value) >= _SHORTEST_SECRET
            else text.replace(f"{name}={value}", f"{name}=${name}")
        )
    return text


def without_colour(text: str) -> str:
    """Takes out the codes that colour a terminal's text."""
    return re.sub(r"\x1b\[[\d;]*[mK]", "", text)
