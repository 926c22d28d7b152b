"""Run against the installed wheel: `python -m unittest discover -s extensions/tests`."""

import re
import unittest

import flow

GRAPH = """
func.func @main(%x: i32) -> i32 {
  %two = arith.constant 2 : i32
  %four = arith.muli %two, %two : i32
  %a = arith.xori %x, %four : i32
  %b = arith.xori %x, %four : i32
  %product = arith.muli %a, %b : i32
  return %product : i32
}"""


class Passes(unittest.TestCase):
    def test_optimising_folds_constants_and_forms_a_square(self):
        graph = flow.optimize(GRAPH)
        operations = re.findall(r"= (\w+\.\w+)", graph)
        assert operations == ["arith.constant", "arith.xori", "flow.square"]
        assert "arith.constant 4" in graph

    def test_a_square_compiles_to_a_product(self):
        code = flow.compile_graph(flow.optimize(GRAPH))
        assert re.search(r"mul i32 (%\d+), \1\n", code)
        assert flow.passes() == ["graph-optimization", "llvm-dead-code"]
