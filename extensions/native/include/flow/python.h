#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include "flow/registry.h"

namespace flow {

inline std::string textOrRaise(const Result &result) {
  if (!result.ok) throw nanobind::value_error(result.text.c_str());
  return result.text;
}

}  // namespace flow
