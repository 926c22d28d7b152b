"""Build a function with the toy dialect, and run its pass."""

from toy import ir, passmanager
from toy.dialects import arith, func, toy

with ir.Context(), ir.Location.unknown():
    module, integer = ir.Module.create(), ir.IntegerType.get_signless(32)
    with ir.InsertionPoint(module.body):
        answer = func.FuncOp("answer", ([], [integer]))
    with ir.InsertionPoint(answer.add_entry_block()):
        toy.MarkOp("start")
        func.ReturnOp([arith.ConstantOp(integer, 42)])
    assert 'toy.mark "start"' in str(module)
    passmanager.PassManager.parse("builtin.module(toy-remove-marks)").run(module.operation)
    assert "toy.mark" not in str(module)
    print(module)
