#include "flow/registry.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/raw_ostream.h"

namespace {

flow::Result removeDeadCode(const std::string &text) {
  llvm::LLVMContext context;
  llvm::SMDiagnostic error;
  auto module = llvm::parseAssemblyString(text, error, context);
  if (!module) return {false, error.getMessage().str()};
  for (auto &function : *module)
    for (auto &block : function)
      for (auto &instruction : llvm::make_early_inc_range(llvm::reverse(block)))
        if (instruction.use_empty() && instruction.isSafeToRemove() &&
            !instruction.mayHaveSideEffects())
          instruction.eraseFromParent();
  std::string output;
  llvm::raw_string_ostream stream(output);
  module->print(stream, nullptr);
  return {true, output};
}

flow::Registration registration("llvm-dead-code", removeDeadCode);

}  // namespace
