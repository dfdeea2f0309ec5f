"""How much of the user's own data a reproducer still holds."""

import numpy as np

from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.reduction.order import constants, value_cost


def private_values(case: Case, original: Case, inputs_are_the_users: bool) -> int:
    """Counts the values that may be the user's own, or computed from them. Made-up data is small whole numbers."""
    had_weights = any(data.array.size > 1 and not data.is_splat for data in constants(original.module))
    if not inputs_are_the_users and not had_weights:
        return 0
    return sum(data.array.size for data in (*case.inputs, *constants(case.module)) if not _is_plain(data))


def _is_plain(data: Data) -> bool:
    if data.is_splat and not np.isfinite(complex(data.array.flat[0])):
        return True
    return value_cost(data) <= data.array.size * value_cost(Data(np.float32(-32)))
