// MLIR's bindings import this module by its name, and add its dialects to every context.
#include "toy.h"

#include "mlir-c/Dialect/Arith.h"
#include "mlir-c/Dialect/Func.h"

#if __has_include("mlir/Bindings/Python/NanobindAdaptors.h")
#include "mlir/Bindings/Python/NanobindAdaptors.h"
#define TOY_MODULE NB_MODULE
#else
#include "mlir/Bindings/Python/PybindAdaptors.h"
#define TOY_MODULE PYBIND11_MODULE
#endif

TOY_MODULE(_site_initialize_0, module) {
  toyRegisterPasses();
  module.def("register_dialects", [](MlirDialectRegistry registry) {
    for (MlirDialectHandle dialect : {mlirGetDialectHandle__toy__(), mlirGetDialectHandle__func__(),
                                      mlirGetDialectHandle__arith__()})
      mlirDialectHandleInsertDialect(dialect, registry);
  });
}
