#pragma once

#include <Python.h>

#include "flow/registry.h"

namespace flow {

inline PyObject *toPython(const Result &result) {
  if (result.ok) return PyUnicode_FromString(result.text.c_str());
  PyErr_SetString(PyExc_ValueError, result.text.c_str());
  return nullptr;
}

}  // namespace flow
