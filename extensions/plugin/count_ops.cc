// A pass for `mlir-opt --load-pass-plugin`. It notes on a module how many operations that holds.
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

namespace counting {

struct CountOps : mlir::PassWrapper<CountOps, mlir::OperationPass<mlir::ModuleOp>> {
  llvm::StringRef getArgument() const override { return "count-ops"; }

  void runOnOperation() override {
    int64_t count = 0;
    getOperation().getBody()->walk([&](mlir::Operation *) { ++count; });
    getOperation()->setAttr("counting.ops", mlir::Builder(&getContext()).getI64IntegerAttr(count));
  }
};

} // namespace counting

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "CountOps", "1.0",
          [] { mlir::PassRegistration<counting::CountOps>(); }};
}
