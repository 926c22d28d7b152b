#include "flow/python.h"

#include <nanobind/stl/vector.h>

NB_MODULE(_pywrap_core, m) {
  m.def("passes", flow::passNames, "The names of the registered passes.");
  m.def(
      "run_pass",
      [](const std::string &name, const std::string &graph) {
        return flow::textOrRaise(flow::runPass(name, graph));
      },
      "The graph after the pass of that name.");
}
