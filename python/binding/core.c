/* Core: keeps a core alive for as long as any ticket, lease or worker needs it. */
#include "binding.h"
#include "text.h"

#include <structmember.h>

/* At the recursion limit a wake-up callback would fail, and its sleeper would never wake. */
static bool can_call(void)
{
    if (Py_EnterRecursiveCall("") != 0) {
        PyErr_Clear();
        return false;
    }
    Py_LeaveRecursiveCall();
    return true;
}

static void wake_sleepers(anp_core *core)
{
    anp_py_raised raised = anp_py_set_aside();
    if (can_call()) {
        for (PyObject *wake = anp_next_waker(core); wake; wake = anp_next_waker(core)) {
            PyObject *result = PyObject_CallNoArgs(wake);
            if (!result) {
                PyErr_WriteUnraisable(wake);
            }
            Py_XDECREF(result);
            Py_DECREF(wake);
        }
    } else {
        /* Whoever watches the wake-up descriptor will wake them. */
        anp_wakeups_resignal(core);
    }
    anp_py_raise_again(raised);
}

void anp_py_mute(anp_py_core *owner)
{
    anp_wakeups_mute(owner->core, true);
}

void anp_py_unmute(anp_py_core *owner)
{
    anp_wakeups_mute(owner->core, false);
    wake_sleepers(owner->core);
}

static void call_destroy(PyObject *destroy, PyObject *resource)
{
    PyObject *result = PyObject_CallFunctionObjArgs(destroy, resource, NULL);
    if (!result) {
        PyErr_WriteUnraisable(destroy);
    }
    Py_XDECREF(result);
}

/* Stands in for a worker, and calls only 'destroy', which may be NULL. The core is closed, so it
 * has no create to run. */
static void drop_jobs(anp_core *core, PyObject *destroy)
{
    anp_ticket worker;
    anp_job job;
    anp_request request = {
        .wait = ANP_WAIT_WORK, .caller = anp_this_thread()->id, .job_kinds = ANP_ALL_JOBS};
    anp_ticket_queue(core, &worker, &request);
    while (anp_job_take(core, &worker, &job) == ANP_PENDING && job.kind != ANP_JOB_NONE) {
        if (job.kind == ANP_JOB_DESTROY) {
            if (destroy) {
                call_destroy(destroy, job.resource);
            }
            Py_DECREF((PyObject *)job.resource);
        }
        if (anp_is_inherited(core)) {
            return;
        }
        anp_job_finish(core, &worker, &(anp_outcome){0});
    }
    anp_ticket_cancel(core, &worker);
}

static void drop_tokens(anp_core *core)
{
    for (PyObject *token = anp_next_tag(core); token; token = anp_next_tag(core)) {
        Py_DECREF(token);
    }
}

void anp_py_drop_jobs(anp_py_core *owner, PyObject *host)
{
    if (!owner->abandoned) {
        return;
    }
    anp_py_raised raised = anp_py_set_aside();
    PyObject *name = owner->py->names[ANP_PY_DESTROY_WITHOUT_LOOP];
    PyObject *destroy = host ? PyObject_GetAttr(host, name) : NULL;
    PyErr_Clear();
    drop_jobs(owner->core, destroy);
    Py_XDECREF(destroy);
    drop_tokens(owner->core);
    anp_py_raise_again(raised);
}

bool anp_py_read_failure(PyObject *failure, anypool_error *error)
{
    int code;
    const char *message;
    if (!PyArg_ParseTuple(failure, "iy", &code, &message)) {
        return false;
    }
    /* The core hides passwords too, but sees only as much of the message as fits. Cut off before
     * its '@', "user:password@server" would no longer look like a password. */
    char shown[sizeof error->message + 1];
    anp_hide_passwords(message, shown, sizeof shown);
    anp_say(error, "%s", shown);
    error->code = code;
    return true;
}

static PyObject *core_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *address;
    PyObject *caller_kind;
    int resets;
    int destroys_inline;
    if (!PyArg_ParseTuple(args, "O!Upp", &PyLong_Type, &address, &caller_kind, &resets,
                          &destroys_inline)) {
        return NULL;
    }
    anp_core *core = PyLong_AsVoidPtr(address);
    anp_py_core *self = (anp_py_core *)PyType_GenericAlloc(type, 0);
    if (!self) {
        anp_core_free(core);
        return NULL;
    }
    self->core = core;
    self->py = PyType_GetModuleState(type);
    self->caller_kind = Py_NewRef(caller_kind);
    self->resets = resets;
    self->destroys_inline = destroys_inline;
    anp_py_gate_init(&self->gate);
    self->origins = PyDict_New();
    self->dropped = self->origins ? PyList_New(0) : NULL;
    if (!self->dropped) {
        Py_DECREF((PyObject *)self);
        return NULL;
    }
    return (PyObject *)self;
}

static void core_dealloc(anp_py_core *self)
{
    /* At exit the core is not freed, since an abandoned worker may still be using it. */
    if (!anp_is_inherited(self->core) && Py_IsInitialized()) {
        drop_tokens(self->core);
        anp_py_gate_destroy(&self->gate);
        if (self->native.c_host) {
            anp_py_native_free(self);
        } else {
            anp_core_free(self->core);
        }
    }
    Py_DECREF(self->caller_kind);
    Py_XDECREF(self->items);
    Py_XDECREF(self->origins);
    Py_XDECREF(self->dropped);
    anp_py_free(self);
}

static PyObject *core_wake_and_forget(anp_py_core *self, PyObject *Py_UNUSED(ignored))
{
    wake_sleepers(self->core);
    drop_tokens(self->core);
    Py_RETURN_NONE;
}

static PyObject *core_run_destroys(anp_py_core *self, PyObject *destroy)
{
    drop_jobs(self->core, destroy);
    Py_RETURN_NONE;
}

static PyObject *core_abandon(anp_py_core *self, PyObject *outlived_loop)
{
    self->abandoned = true;
    anp_py_drop_jobs(self, NULL);
    self->outlived_loop = outlived_loop == Py_True;
    return Py_NewRef(Py_None);
}

static PyObject *core_set_tracing(anp_py_core *self, PyObject *on)
{
    self->tracing = on == Py_True;
    Py_RETURN_NONE;
}

static PyObject *core_use_tasks(anp_py_core *self, PyObject *Py_UNUSED(ignored))
{
    self->has_tasks = true;
    Py_RETURN_NONE;
}

static PyObject *core_hold_entries(anp_py_core *self, PyObject *Py_UNUSED(ignored))
{
    self->resource_attribute = self->py->names[ANP_PY_RESOURCE];
    Py_RETURN_NONE;
}

static PyObject *core_use_items(anp_py_core *self, PyObject *lends_them)
{
    self->has_items = true;
    if (lends_them == Py_True) {
        self->resource_attribute = self->py->names[ANP_PY_ITEM];
    }
    Py_RETURN_NONE;
}

static PyObject *core_report_loss(anp_py_core *self, PyObject *args)
{
    PyObject *entry;
    PyObject *failure;
    anypool_error error;
    if (!PyArg_ParseTuple(args, "OO", &entry, &failure) || !anp_py_read_failure(failure, &error)) {
        return NULL;
    }
    anp_core_report_loss(self->core, entry, &error);
    Py_RETURN_NONE;
}

static PyObject *core_is_on_loop(anp_py_core *self, PyObject *host)
{
    int on_loop = anp_py_is_on_loop(self, host);
    return on_loop < 0 ? NULL : PyBool_FromLong(on_loop);
}

static PyObject *core_inherited(anp_py_core *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(anp_is_inherited(self->core));
}

static PyObject *core_outlived_loop(anp_py_core *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(self->outlived_loop);
}

static PyMethodDef methods[] = {
    {"wake_and_forget", ANP_PY_METHOD(core_wake_and_forget), METH_NOARGS, NULL},
    {"set_key_limits", ANP_PY_METHOD(anp_py_set_key_limits), METH_VARARGS, NULL},
    {"rest", ANP_PY_METHOD(anp_py_rest), METH_VARARGS, NULL},
    {"set_items", ANP_PY_METHOD(anp_py_set_items), METH_VARARGS, NULL},
    {"items", ANP_PY_METHOD(anp_py_items), METH_NOARGS, NULL},
    {"use_items", ANP_PY_METHOD(core_use_items), METH_O, NULL},
    {"run_destroys", ANP_PY_METHOD(core_run_destroys), METH_O, NULL},
    {"abandon", ANP_PY_METHOD(core_abandon), METH_O, NULL},
    {"set_tracing", ANP_PY_METHOD(core_set_tracing), METH_O, NULL},
    {"use_tasks", ANP_PY_METHOD(core_use_tasks), METH_NOARGS, NULL},
    {"hold_entries", ANP_PY_METHOD(core_hold_entries), METH_NOARGS, NULL},
    {"report_loss", ANP_PY_METHOD(core_report_loss), METH_VARARGS, NULL},
    {"attach_factory", ANP_PY_METHOD(anp_py_native_attach), METH_VARARGS, NULL},
    {"join_workers", ANP_PY_METHOD(anp_py_native_join), METH_NOARGS, NULL},
    {"is_on_loop", ANP_PY_METHOD(core_is_on_loop), METH_O, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"origins", T_OBJECT_EX, offsetof(anp_py_core, origins), READONLY, NULL},
    {"dropped", T_OBJECT_EX, offsetof(anp_py_core, dropped), READONLY, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"inherited", (getter)core_inherited, NULL, NULL, NULL},
    {"outlived_loop", (getter)core_outlived_loop, NULL, NULL, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)core_new}, {Py_tp_dealloc, (void *)core_dealloc},
    {Py_tp_methods, methods},      {Py_tp_members, members},
    {Py_tp_getset, properties},    {0},
};

PyType_Spec anp_py_core_spec = {
    .name = "anypool._binding.Core",
    .basicsize = sizeof(anp_py_core),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = slots,
};
