#include "flow/registry.h"

#include <utility>

namespace flow {

static std::vector<std::pair<std::string, Pass>> &registry() {
  static std::vector<std::pair<std::string, Pass>> passes;
  return passes;
}

Registration::Registration(const char *name, Pass pass) { registry().emplace_back(name, pass); }

std::vector<std::string> passNames() {
  std::vector<std::string> names;
  for (const auto &entry : registry()) names.push_back(entry.first);
  return names;
}

Result runPass(const std::string &name, const std::string &graph) {
  for (const auto &entry : registry())
    if (entry.first == name) return entry.second(graph);
  return {false, "no pass named '" + name + "' is registered"};
}

}  // namespace flow
