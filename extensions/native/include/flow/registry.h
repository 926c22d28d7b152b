// The framework's pass registry. It knows nothing of LLVM: a pass maps text to text.
#pragma once

#include <string>
#include <vector>

namespace flow {

struct Result {
  bool ok;
  std::string text;  // the graph, or the error
};

using Pass = Result (*)(const std::string &graph);

// Define one at namespace scope: the pass exists once the file that holds it is loaded.
struct Registration {
  Registration(const char *name, Pass pass);
};

// One entry for each registration, so that a doubled one shows.
std::vector<std::string> passNames();
Result runPass(const std::string &name, const std::string &graph);

}  // namespace flow
