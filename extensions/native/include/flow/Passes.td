include "mlir/Pass/PassBase.td"

def FormSquares : Pass<"flow-form-squares"> {
  let summary = "Turn the product of a value with itself into flow.square";
  let dependentDialects = ["::flow::FlowDialect"];
}

def ExpandSquares : Pass<"flow-expand-squares"> {
  let summary = "Turn flow.square back into arith.muli, which LLVM has";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}
