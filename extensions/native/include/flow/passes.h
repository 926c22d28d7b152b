#pragma once

#include "mlir/Pass/Pass.h"

namespace flow {
#define GEN_PASS_DECL
#include "flow/Passes.h.inc"
}  // namespace flow
