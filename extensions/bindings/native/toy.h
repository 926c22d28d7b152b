// The dialect's C API: all that its Python module may call.
#pragma once

#include "mlir-c/IR.h"

extern "C" {
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Toy, toy);
MLIR_CAPI_EXPORTED void toyRegisterPasses(void);
}
