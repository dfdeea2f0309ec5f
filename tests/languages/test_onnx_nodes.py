import random

from support.onnx_nodes import node_tests, outcome


def test_a_seeded_sample_of_onnxs_node_tests_comes_through_our_ir(warm):
    outcomes = {test.name: outcome(test, warm) for test in random.Random(0).sample(node_tests(), 200)}
    in_scope = {name: text for name, text in outcomes.items() if text != "out of scope"}
    assert len(in_scope) > 50
    assert {name: text for name, text in in_scope.items() if text != "passes"} == {}
