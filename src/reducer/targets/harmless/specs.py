"""Refuses a transform script that would make IREE write a file, read one from elsewhere, or start a program.

No op of the transform dialect names a file. But a script can run a pass, and can put any attribute on the module, also
by deserialising another module. So it is held to the rules for a module's own attributes, and must be all in view.
"""

import re
from pathlib import Path

from reducer.errors import BadInput
from reducer.targets.harmless import attributes

_OUT_OF_VIEW = re.compile(
    # A module as bytes; the name of an attribute as a string, which `annotate` would set; a letter in disguise.
    r"deserialize_module|tuning_spec_mlirbc|\{-#|static_library_output|\\[0-9A-Fa-f]{2}"
    # A reduction drops lines, and would join these to a later one.
    r"|(?:(?:pass|preprocessing)_pipeline|executable\.object)\s*$",
    re.MULTILINE,
)


def check(text: str, name: str, folder: Path) -> None:
    """Raises `BadInput` unless the script `name`, which lies in `folder`, is harmless."""
    if "\0" in text:
        raise BadInput(f"{name} is not text, and cannot be checked")
    if found := _OUT_OF_VIEW.search(text):
        raise BadInput(f"{name} has {found[0].strip()}, which is not known to be harmless")
    attributes.check(text, name, folder)
