// Nothing refers to this file: only its static initialiser makes the pass exist.
#include "flow/graph.h"
#include "flow/passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace {

flow::Result optimize(const std::string &text) {
  return flow::withGraph(text, [](mlir::ModuleOp graph, std::string &output) {
    mlir::PassManager passes(graph.getContext());
    passes.addPass(mlir::createCanonicalizerPass());
    passes.addPass(mlir::createCSEPass());
    passes.addPass(flow::createFormSquares());
    // An optimised graph that no longer lowers would fail much later, far from its cause.
    std::string lowered;
    if (mlir::failed(passes.run(graph)) || mlir::failed(flow::lowerToLlvm(graph, lowered)))
      return mlir::failure();
    llvm::raw_string_ostream stream(output);
    graph.print(stream);
    return mlir::success();
  });
}

flow::Registration registration("graph-optimization", optimize);

}  // namespace
