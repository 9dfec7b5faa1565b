/* Defines the module, and its function that fills in a factory. */
#include "session.h"

static PyObject *fill_factory(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *address;
    const char *conninfo;
    anypool_pq_options options = ANYPOOL_PQ_OPTIONS_INIT;
    long long timeout_ms;
    long long reset_session;
    if (!PyArg_ParseTuple(args, "O!yzLL", &PyLong_Type, &address, &conninfo, &options.connect_sql,
                          &timeout_ms, &reset_session)) {
        return NULL;
    }
    options.command_timeout_ms = timeout_ms;
    options.reset_session = reset_session;
    options.client_encoding = "UTF8";
    anypool_error error;
    switch (anypool_pq_factory(conninfo, &options, PyLong_AsVoidPtr(address), &error)) {
    case ANYPOOL_OK:
        Py_RETURN_NONE;
    case ANYPOOL_NO_MEMORY:
        return PyErr_NoMemory();
    default:
        return PyErr_Format(PyExc_ValueError, "%s", error.message);
    }
}

static int add(PyObject *module, const char *name, PyObject *made)
{
    int status = PyModule_AddObjectRef(module, name, made);
    Py_XDECREF(made);
    return status;
}

static int fill_module(PyObject *module)
{
    if (add(module, "Session", PyType_FromSpec(&anp_py_session_spec)) < 0) {
        return -1;
    }
    return add(module, "revoke",
               PyCapsule_New((void *)anp_py_session_revoke, ANP_PY_REVOKE_CAPSULE, NULL));
}

static PyMethodDef functions[] = {{"fill_factory", fill_factory, METH_VARARGS, NULL}, {0}};

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, (void *)fill_module},
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "anypool._pq",
    .m_methods = functions,
    .m_slots = slots,
};

/* NOLINTNEXTLINE(misc-use-internal-linkage,bugprone-reserved-identifier): Python looks it up */
PyMODINIT_FUNC PyInit__pq(void)
{
    return PyModuleDef_Init(&definition);
}
