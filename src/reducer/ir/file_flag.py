"""A flag that names a file, where that file is part of the case."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path


class FileFlag(str):
    """The flag as a bundle spells it, with the text of its file. As a string it equals its reduced forms."""

    #: The file's name in a bundle, and its text.
    file: str
    text: str

    def at(self, folder: object) -> str:
        """Spells the flag for a copy of its file in a folder."""
        return self.replace(f"={self.file}", f"={folder}/{self.file}", 1)

    def with_text(self, text: str) -> "FileFlag":
        """Gives the same flag with another text in its file."""
        changed = type(self)(self)
        vars(changed).update(vars(self), text=text)
        return changed

    def cost(self) -> int:
        """Places the text in the total order."""
        return len(self.text)

    def reductions(self) -> Iterator[tuple[Hashable, Callable[[], str]]]:
        """Yields ways to make a text of less cost, boldest first, each with a key that names it."""
        return iter(())

    def retunings(self) -> Iterable[tuple[str, Callable[[str], str]]]:
        """Lists changes to the tile sizes that it sets, nearest first: how each is spelt, and the edit of a text."""
        return ()

    def private_names(self) -> list[str]:
        """Lists the user's own names in the text."""
        return []

    def remainder(self) -> str | None:
        """Tells the user which parts of their file are left, if some have gone."""
        return None


def file_flags(flags: Iterable[str]) -> list[FileFlag]:
    """Picks the flags that hold a file."""
    return [flag for flag in flags if isinstance(flag, FileFlag)]


def files_of(flags: Iterable[str]) -> dict[str, str]:
    """Gives the texts of the flags' files, by their names."""
    return {flag.file: flag.text for flag in file_flags(flags)}


def with_texts(flags: Sequence[str]) -> tuple[str, ...]:
    """Gives all that tells one set of flags from another."""
    return (*flags, *files_of(flags).values())


def with_flag(flags: Sequence[str], changed: FileFlag) -> tuple[str, ...]:
    """Puts another form of a flag in its place."""
    return tuple(changed if flag == changed else flag for flag in flags)


def in_folder(flags: Sequence[str], folder: object) -> list[str]:
    """Spells the flags for copies of their files in a folder."""
    return [flag.at(folder) if isinstance(flag, FileFlag) else flag for flag in flags]


def written(flags: Sequence[str], folder: Path) -> list[str]:
    """Writes the flags' files into a folder, and spells the flags for those."""
    for name, text in files_of(flags).items():
        (folder / name).write_text(text, "utf-8")
    return in_folder(flags, folder)
