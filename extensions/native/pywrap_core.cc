#include "flow/python.h"

static PyObject *passes(PyObject *, PyObject *) {
  PyObject *list = PyList_New(0);
  for (const auto &name : flow::passNames()) {
    PyObject *item = list ? PyUnicode_FromString(name.c_str()) : nullptr;
    if (!item || PyList_Append(list, item) < 0) Py_CLEAR(list);
    Py_XDECREF(item);
  }
  return list;
}

static PyObject *runPass(PyObject *, PyObject *args) {
  const char *name, *graph;
  if (!PyArg_ParseTuple(args, "ss", &name, &graph)) return nullptr;
  return flow::toPython(flow::runPass(name, graph));
}

static PyMethodDef methods[] = {
    {"passes", passes, METH_NOARGS, "The names of the registered passes."},
    {"run_pass", runPass, METH_VARARGS, "run_pass(name, graph): the graph after the pass."},
    {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_pywrap_core", nullptr, -1, methods};

PyMODINIT_FUNC PyInit__pywrap_core() { return PyModule_Create(&definition); }
