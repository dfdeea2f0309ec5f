"""`cached_property` as Python 3.12 has it.

That of Python 3.11 holds one lock for all instances, so two threads deadlock on properties that read each other.
"""

import functools
from typing import TYPE_CHECKING, TypeVar

_T = TypeVar("_T")


class cached_property(functools.cached_property[_T]):
    """Computes a property at its first use, without a lock. Where threads race, all get the first result."""

    if not TYPE_CHECKING:

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))
