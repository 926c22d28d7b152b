#include "flow/python.h"

#include "flow/graph.h"

static PyObject *lower(PyObject *, PyObject *graph) {
  const char *text = PyUnicode_AsUTF8(graph);
  return text ? flow::toPython(flow::withGraph(text, flow::lowerToLlvm)) : nullptr;
}

static PyMethodDef methods[] = {{"lower", lower, METH_O, "The graph as LLVM IR."}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_pywrap_mlir", nullptr, -1, methods};

PyMODINIT_FUNC PyInit__pywrap_mlir() { return PyModule_Create(&definition); }
