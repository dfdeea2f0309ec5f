"""Writes other element types into a case."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from reducer.ir import Case, Data, edits
from reducer.ir.data import cast, wide
from reducer.ir.types import integer_range, is_integer
from reducer.ir.verifier import stays_valid


def with_elements_mapped(case: Case, mapping: Mapping[str, str]) -> Case:
    """Gives every value of one element type another. The result need not be valid."""
    elements = {v.id: mapping[v.type.element] for v in case.module.values() if v.type.element in mapping}
    return with_elements(case, elements) if elements else case


def with_elements_mapped_if_valid(case: Case, mapping: Mapping[str, str]) -> Case:
    """Maps element types as `with_elements_mapped` does, unless that makes the module invalid."""
    mapped = with_elements_mapped(case, mapping)
    return mapped if mapped is case or stays_valid(mapped.module, case.module) else case


def with_elements(case: Case, elements: Mapping[int, str]) -> Case:
    """Gives other element types to some values, by id. The result need not be valid."""
    types = {v.id: v.type._replace(element=elements[v.id]) for v in case.module.values() if v.id in elements}
    module = edits.rewrite_ops(edits.retype(case.module, types), lambda op: [case.module.model(op).refit(op)])
    data = {id: _converted(case.known[id], element) for id, element in elements.items() if id in case.known}
    return replace(case, module=module).with_data(data)


def _converted(data: Data, element: str) -> Data:
    values = wide(data.array)
    if is_integer(element):
        # Saturating keeps the extremes extreme, and those are the identities of max and min.
        values = np.clip(np.nan_to_num(values.real.astype(np.float64)), *integer_range(element))
    return Data(cast(values, element))
