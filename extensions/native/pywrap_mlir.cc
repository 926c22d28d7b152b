#include "flow/python.h"

#include "flow/graph.h"

NB_MODULE(_pywrap_mlir, m) {
  m.def(
      "lower",
      [](const std::string &graph) {
        return flow::textOrRaise(flow::withGraph(graph, flow::lowerToLlvm));
      },
      "The graph as LLVM IR.");
}
