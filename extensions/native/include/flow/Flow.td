include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Flow_Dialect : Dialect {
  let name = "flow";
  let summary = "The operations of a graph that `arith` has no word for";
  let cppNamespace = "::flow";
}

def Flow_SquareOp : Op<Flow_Dialect, "square", [Pure, SameOperandsAndResultType]> {
  let summary = "An integer times itself";
  let arguments = (ins AnySignlessInteger:$value);
  let results = (outs AnySignlessInteger:$result);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}
