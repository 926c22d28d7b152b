#pragma once

#include "flow/registry.h"
#include "mlir/IR/BuiltinOps.h"

namespace flow {

// Parses `text`, and returns what `action` makes of it or the diagnostics.
Result withGraph(const std::string &text,
                 llvm::function_ref<mlir::LogicalResult(mlir::ModuleOp, std::string &)> action);

// Writes a lowered copy of `graph` as LLVM IR.
mlir::LogicalResult lowerToLlvm(mlir::ModuleOp graph, std::string &output);

}  // namespace flow
