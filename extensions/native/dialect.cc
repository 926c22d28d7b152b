// The `flow` dialect and its two passes.
#include "flow/dialect.h"

#include "flow/passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/PatternMatch.h"

#include "flow/FlowDialect.cpp.inc"
#define GET_OP_CLASSES
#include "flow/FlowOps.cpp.inc"

namespace flow {

void FlowDialect::initialize() { addOperations<SquareOp>(); }

#define GEN_PASS_DEF_FORMSQUARES
#define GEN_PASS_DEF_EXPANDSQUARES
#include "flow/Passes.h.inc"

namespace {

struct FormSquares : impl::FormSquaresBase<FormSquares> {
  void runOnOperation() override {
    mlir::IRRewriter rewriter(&getContext());
    getOperation()->walk([&](mlir::arith::MulIOp product) {
      if (product.getLhs() != product.getRhs() || !product.getType().isSignlessInteger()) return;
      rewriter.setInsertionPoint(product);
      rewriter.replaceOpWithNewOp<SquareOp>(product, product.getLhs());
    });
  }
};

struct ExpandSquares : impl::ExpandSquaresBase<ExpandSquares> {
  void runOnOperation() override {
    mlir::IRRewriter rewriter(&getContext());
    getOperation()->walk([&](SquareOp square) {
      rewriter.setInsertionPoint(square);
      rewriter.replaceOpWithNewOp<mlir::arith::MulIOp>(square, square.getValue(), square.getValue());
    });
  }
};

}  // namespace
}  // namespace flow
