// Imported on first use. It hosts the dead-code pass, and says what that is called.
#include <nanobind/nanobind.h>

NB_MODULE(_pywrap_compile, m) { m.attr("PASS") = "llvm-dead-code"; }
