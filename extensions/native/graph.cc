#include "flow/graph.h"

#include "flow/dialect.h"
#include "flow/passes.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"

namespace flow {

Result withGraph(const std::string &text,
                 llvm::function_ref<mlir::LogicalResult(mlir::ModuleOp, std::string &)> action) {
  mlir::DialectRegistry dialects;
  dialects.insert<FlowDialect, mlir::arith::ArithDialect, mlir::func::FuncDialect>();
  mlir::registerBuiltinDialectTranslation(dialects);
  mlir::registerLLVMDialectTranslation(dialects);
  mlir::MLIRContext context(dialects, mlir::MLIRContext::Threading::DISABLED);
  std::string errors, output;
  mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic &diagnostic) {
    errors += diagnostic.str() + "\n";
  });
  auto graph = mlir::parseSourceString<mlir::ModuleOp>(text, &context);
  if (!graph || mlir::failed(action(*graph, output))) return {false, errors};
  return {true, output};
}

mlir::LogicalResult lowerToLlvm(mlir::ModuleOp graph, std::string &output) {
  mlir::OwningOpRef<mlir::ModuleOp> copy = graph.clone();
  mlir::PassManager passes(graph.getContext());
  passes.addPass(createExpandSquares());
  passes.addPass(mlir::createArithToLLVMConversionPass());
  passes.addPass(mlir::createConvertFuncToLLVMPass());
  if (mlir::failed(passes.run(*copy))) return mlir::failure();
  llvm::LLVMContext context;
  auto module = mlir::translateModuleToLLVMIR(*copy, context);
  if (!module) return mlir::failure();
  llvm::raw_string_ostream stream(output);
  module->print(stream, nullptr);
  return mlir::success();
}

}  // namespace flow
