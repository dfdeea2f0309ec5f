"""A dispatch's configuration stays well formed under edits."""

import pytest

from reducer.ir import Op, edits
from reducer.ir.attributes import Raw
from reducer.languages import registry
from reducer.languages.linalg import tuning

TUNED = """
#translation = #iree_codegen.translation_info<pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [64, 1, 1]>
func.func @main(%a: tensor<8x8xf32>) -> tensor<8x8xf32> attributes {translation_info = #translation} {
  %0 = linalg.matmul {lowering_config = #iree_gpu.lowering_config<{workgroup = [8, 8, 0]}>}
      ins(%a, %a : tensor<8x8xf32>, tensor<8x8xf32>) outs(%a : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "{promote_operands = [0, 1], reduction = [0, 0, 8], workgroup = [1, 64, 0]}",
            "{promote_operands = [0, 1], reduction = [0, 8], workgroup = [64, 0]}",
        ),
        ("tile_sizes = [[1, 4, 0], [0, [8], 2]]", "tile_sizes = [[4, 0], [[8], 2]]"),
        ("subgroup_basis = [[1, 4, 2], [0, 1, 2]]", "subgroup_basis = [[4, 2], [0, 1]]"),
        ("lane_basis = [[4, 2, 1], [2, 0, 1]]", "lane_basis = [[4, 2], [0, 1]]"),
        ("subgroup_basis = [[1, 4, 2], [0, 2]]", "subgroup_basis = [[4, 2], [1]]"),
        ("workgroup = [16, 64, 0]", None),
        ("subgroup_basis = [[2, 4, 1], [0, 1, 2]]", None),
        ("a_later_level = [1, 1, 1]", None),
    ],
)
def test_the_first_of_three_loops_goes_only_if_nothing_tiles_it(before, after):
    op = Op(0, "linalg.generic", (), (), {"lowering_config": Raw(f"#any.lowering_config<{before}>")})
    shorter = tuning.without_loops(op, frozenset({0}), 3)
    assert (shorter and shorter["lowering_config"].text) == (after and f"#any.lowering_config<{after}>")


def test_half_a_configuration_is_none():
    module = registry.read(TUNED)
    assert module.language.whole_or_untuned(module, module) is module
    half = edits.rewrite_ops(module, lambda op: [op.with_attrs(lowering_config=None)])
    assert "translation_info" in half.entry.attrs
    assert "translation_info" not in module.language.whole_or_untuned(half, module).entry.attrs
