// Imported on first use. It hosts the dead-code pass, and says what that is called.
#include <Python.h>

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_pywrap_compile", nullptr, -1};

PyMODINIT_FUNC PyInit__pywrap_compile() {
  PyObject *module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "PASS", "llvm-dead-code") < 0) Py_CLEAR(module);
  return module;
}
