"""The ops and the type that IREE 3.4 moved from its flow dialect to iree_tensor_ext."""

import re

DIALECT = "iree_tensor_ext"
#: As the generic form has them: the name of an op follows a quote, and that of a type an exclamation mark.
_MOVED = r'(?<=["!]){dialect}(?=\.dispatch\.(?:tensor\b|workload\.ordinal"))'


def with_current_names(generic: str) -> str:
    """Gives the text of an older release with the names that the op models know."""
    return re.sub(_MOVED.format(dialect="flow"), DIALECT, generic)


def with_older_names(generic: str) -> str:
    """Undoes `with_current_names`."""
    return re.sub(_MOVED.format(dialect=DIALECT), "flow", generic)
