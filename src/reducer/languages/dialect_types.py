"""The spelling of the tensor types of the torch dialect and of IREE's dispatches."""

import re

from reducer.ir import Form, Type
from reducer.ir.graph import NONE_TYPE
from reducer.ir.types import BINDING_FORMS, is_integer, shaped_type, spelled_sizes, type_named

_NONE = "!torch.none"
_BINDING = "!iree_tensor_ext.dispatch.tensor"


def signed(element: str) -> str:
    """Spells an element type as the torch dialect does."""
    return f"s{element}" if is_integer(element) and element.startswith("i") else element


class TorchTypes:
    """`!torch.vtensor` and `!torch.none`, which imported ONNX has too."""

    def spell(self, type: Type) -> str | None:
        if type.form in (Form.DIALECT, Form.UNRANKED):
            sizes = spelled_sizes(type) if type.form is Form.DIALECT else []
            return f"!torch.vtensor<[{','.join(sizes)}],{signed(type.element)}>"
        return _NONE if type == NONE_TYPE else None

    def parse(self, text: str) -> Type | None:
        if match := re.fullmatch(r"!torch\.vtensor<\[([\d?,]*)\],s?(.+)>", text):
            return shaped_type(re.findall(r"[\d?]+", match[1]), match[2], Form.DIALECT)
        return NONE_TYPE if text == _NONE else None


class BindingTypes:
    """What a dispatch loads its tensors from, and stores them to."""

    def spell(self, type: Type) -> str | None:
        is_binding = type.form in BINDING_FORMS
        return f"{_BINDING}<{type.form.value}:{type._replace(form=Form.TENSOR)}>" if is_binding else None

    def parse(self, text: str) -> Type | None:
        match = re.fullmatch(rf"{_BINDING}<(\w+):(tensor<.+>)>", text)
        return type_named(match[2])._replace(form=Form(match[1])) if match and type_named(match[2]).is_tensor else None
