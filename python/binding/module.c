/* The module anypool._binding._types. It shares a library with CFFI's module, which can hold only
 * what CFFI generates, and which all interpreters share. */
#include "binding.h"

static PyModuleDef definition;

const anp_py_state *anp_py_state_of(PyTypeObject *type)
{
    /* This is PyType_GetModuleByDef, which the stable ABI has only from Python 3.13. */
    PyObject *module = PyType_GetModule(type);
    while (!module || PyModule_GetDef(module) != &definition) {
        PyErr_Clear();
        type = PyType_GetSlot(type, Py_tp_base);
        module = PyType_GetModule(type);
    }
    return PyModule_GetState(module);
}

void anp_py_free(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    freefunc free_object = (freefunc)PyType_GetSlot(type, Py_tp_free);
    free_object(object);
    Py_DECREF((PyObject *)type);
}

/* 'kept' may be NULL. */
static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **kept)
{
    PyObject *type = PyType_FromModuleAndSpec(module, spec, NULL);
    bool added = type && PyModule_AddType(module, (PyTypeObject *)type) == 0;
    if (kept) {
        *kept = (PyTypeObject *)type;
    } else {
        Py_XDECREF(type);
    }
    return added;
}

static bool add_types(PyObject *module, anp_py_state *py)
{
    return add_type(module, &anp_py_core_spec, &py->core_type) &&
           add_type(module, &anp_py_ticket_spec, &py->ticket_type) &&
           add_type(module, &anp_py_lease_spec, &py->lease_type) &&
           add_type(module, &anp_py_origin_spec, &py->origin_type) &&
           add_type(module, &anp_py_pool_base_spec, NULL) &&
           add_type(module, &anp_py_finalizable_spec, NULL) &&
           add_type(module, &anp_py_acquisition_spec, NULL);
}

static bool intern_names(anp_py_state *py)
{
    static const char *const spellings[ANP_PY_NAMES] = {
        [ANP_PY_CALLER] = "caller",
        [ANP_PY_DESTROY_WITHOUT_LOOP] = "destroy_without_loop",
        [ANP_PY_ENDING_FOR] = "ending_for",
        [ANP_PY_ENTER_LOOP] = "enter_loop",
        [ANP_PY_F_BACK] = "f_back",
        [ANP_PY_F_GLOBALS] = "f_globals",
        [ANP_PY_F_LASTI] = "f_lasti",
        [ANP_PY_ITEM] = "item",
        [ANP_PY_KEY] = "key",
        [ANP_PY_LIVE_TOKENS] = "live_tokens",
        [ANP_PY_LOOP_HOLDER] = "__asyncio_running_event_loop__",
        [ANP_PY_LOOP_MARK] = "loop_mark",
        [ANP_PY_MODULE_NAME] = "__name__",
        [ANP_PY_OWN_NAME] = "own_name",
        [ANP_PY_RESET] = "reset",
        [ANP_PY_RESOURCE] = "resource",
        [ANP_PY_RUN_JOB] = "run_job",
        [ANP_PY_RUNNING_LOOP] = "running_loop",
        [ANP_PY_THREAD_NAME] = "_name",
        [ANP_PY_TOKEN] = "token",
        [ANP_PY_VALIDATE] = "validate",
        [ANP_PY_WAIT_FOR_LEASE] = "wait_for_lease",
    };
    for (int name = 0; name < ANP_PY_NAMES; name++) {
        py->names[name] = PyUnicode_InternFromString(spellings[name]);
        if (!py->names[name]) {
            return false;
        }
    }
    return true;
}

static int fill(PyObject *module)
{
    anp_py_state *py = PyModule_GetState(module);
    PyObject *errors = PyImport_ImportModule("anypool._errors");
    py->pool_error = errors ? PyObject_GetAttrString(errors, "PoolError") : NULL;
    Py_XDECREF(errors);
    py->callers = py->pool_error ? PyDict_New() : NULL;
    bool is_main = PyInterpreterState_GetID(PyInterpreterState_Get()) == 0;
    bool filled =
        py->callers && intern_names(py) && add_types(module, py) &&
        PyModule_AddObjectRef(module, "callers", py->callers) == 0 &&
        PyModule_AddObjectRef(module, "IN_SUBINTERPRETER", is_main ? Py_False : Py_True) == 0;
    return filled ? 0 : -1;
}

/* There is no m_clear, since a finaliser may need the state. The types break the cycles. */
static int traverse(PyObject *module, visitproc visit, void *arg)
{
    const anp_py_state *py = PyModule_GetState(module);
    Py_VISIT(py->core_type);
    Py_VISIT(py->ticket_type);
    Py_VISIT(py->lease_type);
    Py_VISIT(py->origin_type);
    Py_VISIT(py->pool_error);
    Py_VISIT(py->callers);
    return 0;
}

static void free_state(void *module)
{
    const anp_py_state *py = PyModule_GetState(module);
    void *held[] = {py->core_type,   py->ticket_type, py->lease_type,
                    py->origin_type, py->pool_error,  py->callers};
    for (size_t i = 0; i < sizeof held / sizeof held[0]; i++) {
        Py_XDECREF((PyObject *)held[i]);
    }
    for (int name = 0; name < ANP_PY_NAMES; name++) {
        Py_XDECREF(py->names[name]);
    }
}

static PyMethodDef functions[] = {
    {"add_acquire", anp_py_add_acquire, METH_VARARGS, NULL},
    {"call_locked", anp_py_call_locked, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, (void *)fill},
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "anypool._binding._types",
    .m_size = sizeof(anp_py_state),
    .m_methods = functions,
    .m_slots = slots,
    .m_traverse = traverse,
    .m_free = free_state,
};

/* NOLINTNEXTLINE(misc-use-internal-linkage,bugprone-reserved-identifier): Python looks it up */
PyMODINIT_FUNC PyInit__types(void)
{
    return PyModuleDef_Init(&definition);
}
