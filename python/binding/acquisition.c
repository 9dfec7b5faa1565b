/* AcquisitionBase: the base of what an async pool's acquire returns. It takes a lease that needs no
 * waiting, and notices if it is dropped unused. In Python, those would double a lease's cost. */
#include "binding.h"

#include <structmember.h>

typedef struct acquisition {
    PyObject ob_base;
    PyObject *pool; /* None once the object has been used */
    PyObject *host; /* NULL until then */
    anp_py_arguments given;
    PyObject *unchecked; /* a Lease that awaits an inline validate */
} acquisition;

/* Fails unless the pool belongs to the running loop, or to none yet. */
static bool find_task(anp_py_core *owner, PyObject *host, anp_py_caller *found)
{
    int on_loop = anp_py_is_on_loop(owner, host);
    if (on_loop < 0) {
        return false;
    }
    PyObject *task =
        anp_py_call_host(owner, host, on_loop ? ANP_PY_CALLER : ANP_PY_ENTER_LOOP, NULL);
    if (task && !on_loop && !anp_py_note_loop(owner, host)) {
        Py_CLEAR(task);
    }
    return anp_py_task_as_caller(owner->py, task, found);
}

static PyObject *lend_to(acquisition *self, anp_py_core *owner, const anp_py_caller *borrower)
{
    PyObject *key = self->given.key;
    PyObject *token = key ? anp_py_token_of(owner, self->host, key) : NULL;
    if (key && !token) {
        return NULL;
    }
    anypool_lease taken;
    anp_py_taken result = anp_py_take(owner, borrower, token, self->given.timeout, &taken);
    PyObject *lease = result == ANP_PY_NOTHING
                          ? Py_NewRef(Py_None)
                          : anp_py_lease_new(owner, self->host, borrower, taken);
    Py_XDECREF(token);
    if (lease && result == ANP_PY_UNCHECKED) {
        self->unchecked = lease;
        Py_RETURN_NONE;
    }
    return lease;
}

static PyObject *acquisition_lend(acquisition *self, PyObject *Py_UNUSED(ignored))
{
    PyObject *pool;
    ANP_PY_LOCK(self)
    pool = self->pool;
    self->pool = Py_NewRef(Py_None);
    ANP_PY_UNLOCK()
    PyObject *lease = NULL;
    anp_py_core *owner;
    if (!pool || pool == Py_None) {
        PyErr_SetString(anp_py_state_of(Py_TYPE((PyObject *)self))->pool_error,
                        "the result of acquire() can be used only once: call it again");
    } else if (anp_py_find_own_host(pool, &self->given, &self->host, &owner)) {
        anp_py_caller borrower;
        if (find_task(owner, self->host, &borrower)) {
            lease = lend_to(self, owner, &borrower);
            Py_DECREF(borrower.task);
        }
        Py_DECREF((PyObject *)owner);
    }
    Py_XDECREF(pool);
    return lease;
}

static void finalize(acquisition *self)
{
    if (!self->pool || self->pool == Py_None || !Py_IsInitialized()) {
        return;
    }
    anp_py_raised raised = anp_py_set_aside();
    PyObject *name = PyObject_GetAttrString(self->pool, "name");
    if (!name || PyErr_WarnFormat(PyExc_RuntimeWarning, 1,
                                  "pool %R: acquire() was never awaited, so it borrowed nothing: "
                                  "use `async with` or `await`",
                                  name) < 0) {
        PyErr_WriteUnraisable((PyObject *)Py_TYPE((PyObject *)self));
    }
    Py_XDECREF(name);
    anp_py_raise_again(raised);
}

static int traverse(acquisition *self, visitproc visit, void *arg)
{
    PyObject *held[] = {(PyObject *)Py_TYPE((PyObject *)self),
                        self->pool,
                        self->host,
                        self->given.key,
                        self->given.timeout,
                        self->given.head_start,
                        self->unchecked};
    for (size_t i = 0; i < sizeof held / sizeof held[0]; i++) {
        Py_VISIT(held[i]);
    }
    return 0;
}

static int clear(acquisition *self)
{
    Py_CLEAR(self->pool);
    Py_CLEAR(self->host);
    Py_CLEAR(self->given.key);
    Py_CLEAR(self->given.timeout);
    Py_CLEAR(self->given.head_start);
    Py_CLEAR(self->unchecked);
    return 0;
}

/* Only a subclass has instances, and its own dealloc has called the finaliser. */
static void dealloc(acquisition *self)
{
    PyObject_GC_UnTrack(self);
    clear(self);
    anp_py_free(self);
}

static PyMethodDef methods[] = {{"_lend", ANP_PY_METHOD(acquisition_lend), METH_NOARGS, NULL}, {0}};

static PyMemberDef members[] = {
    {"_pool", T_OBJECT_EX, offsetof(acquisition, pool), 0, NULL},
    {"_host", T_OBJECT_EX, offsetof(acquisition, host), READONLY, NULL},
    {"_key", T_OBJECT_EX, offsetof(acquisition, given.key), 0, NULL},
    {"_timeout", T_OBJECT_EX, offsetof(acquisition, given.timeout), 0, NULL},
    {"_head_start", T_OBJECT_EX, offsetof(acquisition, given.head_start), 0, NULL},
    {"_unchecked", T_OBJECT, offsetof(acquisition, unchecked), 0, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_finalize, (void *)finalize},
    {Py_tp_traverse, (void *)traverse},
    {Py_tp_clear, (void *)clear},
    {Py_tp_dealloc, (void *)dealloc},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

PyType_Spec anp_py_acquisition_spec = {
    .name = "anypool._binding.AcquisitionBase",
    .basicsize = sizeof(acquisition),
    .flags =
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_BASETYPE,
    .slots = slots,
};
