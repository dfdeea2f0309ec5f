"""Refuses a module whose own attributes would make IREE write a file, read one from elsewhere, or start a program.

Each mention of such an attribute must have its harmless form, so an odd spelling is refused and not overlooked.
"""

import os
import re
from pathlib import Path

from reducer.confinement import is_inside
from reducer.errors import BadInput
from reducer.targets.harmless import pipelines

_WORDS = ("_pipeline", "executable.object", "static_library_output", "apply_registered_pass", "\\")
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n\r]*')
#: MLIR reads `\5F` in a string as `_`, also in the name of an op or of an attribute.
_ESCAPED_LETTER = re.compile(r"\\\\|\\(2E|3\d|[46][1-9A-F]|[57][\dA]|5F)", re.IGNORECASE)
_PIPELINE = re.compile(r'(?<![@%])\b(?:preprocessing|pass)_pipeline\s*<\s*(?:"([^"\\]*)")?')
_OBJECT = re.compile(r'\bexecutable\.object\s*<\s*(?:\{\s*path\s*=\s*"([^"\\]*)")?')
_LIBRARY = re.compile(r'(?<![@%#])\bstatic_library_output"?\s*=(?!\s*"")')
#: Inside a sequence, the name of an op may lack its dialect.
_APPLIED_PASS = re.compile(r'(?<![@%])\bapply_registered_pass\b(?:\s*"([\w-]+)"\s+to\s+%[\w#]+\s*:)?')


def check(text: str, name: str, folder: Path) -> None:
    """Raises `BadInput` unless the MLIR text of the module `name`, which lies in `folder`, is harmless to compile."""
    if not any(word in text for word in _WORDS):
        return
    text = _STRING_OR_COMMENT.sub(lambda match: match[1] or " ", text)
    text = _ESCAPED_LETTER.sub(lambda match: chr(int(match[1], 16)) if match[1] else match[0], text)
    if _LIBRARY.search(text):
        raise BadInput(f"{name} would make the compiler write a file; take static_library_output out of its target")
    left_out: list[str] = []
    for match in (*_PIPELINE.finditer(text), *_APPLIED_PASS.finditer(text)):
        left_out += ["a pass with unusual options"] if match[1] is None else pipelines.objections(match[1])
    if left_out:
        raise BadInput(
            f"{name} would make the compiler run {', '.join(dict.fromkeys(left_out))}, which is not known to be "
            "harmless; take that out of the module, and give it with --flag if you trust it"
        )
    for match in _OBJECT.finditer(text):
        if match[1] is None or not _is_own_object(match[1], folder):
            raise BadInput(
                f"{name} links the object file {match[1] or 'of an unusual attribute'}, which lies outside its folder "
                "or has an odd name, and is not read; put it beside the module"
            )


def _is_own_object(path: str, folder: Path) -> bool:
    """Says whether an object file is the module's own. IREE searches for it, and hands its name to a shell."""
    if not re.fullmatch(r"[\w./+][\w./+-]*", path, re.ASCII):
        return False
    return is_inside(Path(path), folder) if os.path.exists(path) else ".." not in Path(path).parts
