"""Keeps a path that an input names inside that input's own folder."""

from pathlib import Path

from reducer.errors import BadInput


def is_inside(path: Path, folder: Path) -> bool:
    """Says whether a path lies in a folder or below it, once all links are resolved."""
    try:
        return path.resolve().is_relative_to(folder.resolve())
    except (OSError, RuntimeError, ValueError):
        # A loop of links, or a name that no file can have.
        return False


def confined(name: str | Path, folder: Path, named_by: str) -> Path:
    """Gives the file in a folder that the input `named_by` calls `name`. Raises `BadInput` if it lies outside."""
    if not is_inside(path := folder / name, folder):
        raise BadInput(f"{named_by} names {name}, which lies outside its folder and is not read")
    return path
