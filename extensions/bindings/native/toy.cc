#include "toy.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/CAPI/Registration.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Pass/Pass.h"

#include "ToyDialect.h.inc"
#define GET_OP_CLASSES
#include "ToyOps.h.inc"

#include "ToyDialect.cpp.inc"
#define GET_OP_CLASSES
#include "ToyOps.cpp.inc"

namespace toy {

void ToyDialect::initialize() { addOperations<MarkOp>(); }

struct RemoveMarks : mlir::PassWrapper<RemoveMarks, mlir::OperationPass<>> {
  llvm::StringRef getArgument() const override { return "toy-remove-marks"; }

  void runOnOperation() override {
    getOperation()->walk([](MarkOp mark) { mark.erase(); });
  }
};

} // namespace toy

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Toy, toy, toy::ToyDialect)

void toyRegisterPasses() { mlir::PassRegistration<toy::RemoveMarks>(); }
