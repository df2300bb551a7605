// A Python extension that leaks small objects.
#include <Python.h>

static __attribute__((noinline)) int print_receipt(void) {
    return PyBytes_FromStringAndSize(NULL, 167) != NULL;  // the leak, of 200 bytes
}

static PyObject *sell(PyObject *module, PyObject *unused) { return PyBool_FromLong(print_receipt()); }

static PyObject *call(PyObject *module, PyObject *function) {
    return PyBool_FromLong(PyObject_CallNoArgs(function) != NULL);
}

static PyMethodDef methods[] = {{"sell", sell, METH_NOARGS}, {"call", call, METH_O}, {NULL}};
static PyModuleDef receipts = {PyModuleDef_HEAD_INIT, "receipts", NULL, -1, methods};

PyMODINIT_FUNC PyInit_receipts(void) { return PyModule_Create(&receipts); }
