/* Mortal: the base of a class whose finaliser must run to its end. Ctrl-C can cut a __del__ short
 * before its first statement, and nothing would ever call it again. */
#include "binding.h"

static bool try_to_finalise(PyObject *self)
{
    PyObject *result = PyObject_CallMethodObjArgs(self, anp_py.finalise, NULL);
    if (!result) {
        PyErr_WriteUnraisable((PyObject *)Py_TYPE(self));
        return false;
    }
    Py_DECREF(result);
    return true;
}

static void mortal_finalize(PyObject *self)
{
    /* By then the exit handler has closed what it could, and modules are losing their globals. */
    if (!Py_IsInitialized()) {
        return;
    }
    anp_py_raised raised = anp_py_set_aside();
    if (!try_to_finalise(self)) {
        try_to_finalise(self);
    }
    anp_py_raise_again(raised);
}

static PyType_Slot slots[] = {{Py_tp_finalize, (void *)mortal_finalize}, {0}};

PyType_Spec anp_py_mortal_spec = {
    .name = "anypool._core.Mortal",
    .basicsize = sizeof(PyObject),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_BASETYPE,
    .slots = slots,
};
