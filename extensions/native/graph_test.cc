// A test of the framework that, like most in a compiler project, links its own LLVM.
#include "flow/registry.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/raw_ostream.h"

static flow::Result emptyModule(const std::string &name) {
  llvm::LLVMContext context;
  llvm::Module module(name, context);
  return {!llvm::verifyModule(module), module.getModuleIdentifier()};
}

static flow::Registration registration("empty-module", emptyModule);

int main(int argc, char **argv) {
  llvm::cl::ParseCommandLineOptions(argc, argv);
  flow::Result result = flow::runPass("empty-module", "graph");
  bool passed = result.ok && result.text == "graph" && !flow::runPass("absent", "").ok;
  llvm::outs() << (passed ? "graph_test passed\n" : "graph_test FAILED\n");
  return !passed;
}
