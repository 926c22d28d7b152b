include "mlir/IR/OpBase.td"

def Toy_Dialect : Dialect {
  let name = "toy";
  let cppNamespace = "::toy";
}

def MarkOp : Op<Toy_Dialect, "mark"> {
  let summary = "Labels a place in a function, and does nothing";
  let arguments = (ins StrAttr:$label);
  let assemblyFormat = "$label attr-dict";
}
