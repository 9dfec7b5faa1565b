/* Ticket: one wait, or one worker. Freeing a ticket gives back whatever it still holds. */
#include "binding.h"

#include <structmember.h>

anp_py_ticket *anp_py_ticket_new(anp_py_core *owner, PyObject *token)
{
    anp_py_ticket *self = (anp_py_ticket *)PyType_GenericAlloc(owner->py->ticket_type, 0);
    if (self) {
        self->owner = (anp_py_core *)Py_NewRef((PyObject *)owner);
        *(owner->has_items ? &self->choice : &self->token) =
            token == Py_None ? NULL : Py_XNewRef(token);
    }
    return self;
}

static PyObject *ticket_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    anp_py_core *owner;
    PyObject *token = NULL;
    if (!PyArg_ParseTuple(args, "O!|O", anp_py_state_of(type)->core_type, &owner, &token)) {
        return NULL;
    }
    return (PyObject *)anp_py_ticket_new(owner, token);
}

static void disarm(anp_py_ticket *self)
{
    Py_XDECREF((PyObject *)anp_ticket_disarm(self->owner->core, &self->ticket));
}

void anp_py_ticket_cancel(anp_py_ticket *self)
{
    if (!anp_is_inherited(self->owner->core)) {
        disarm(self);
        self->job = ANP_JOB_NONE;
        anp_ticket_cancel(self->owner->core, &self->ticket);
        anp_py_drop_jobs(self->owner, NULL);
    }
    if (self->waits_for_lease) {
        self->waits_for_lease = false;
        self->owner->lease_waits--;
    }
    /* Now, since an error's frames may keep the ticket alive. */
    Py_CLEAR(self->token);
    Py_CLEAR(self->choice);
}

static void ticket_dealloc(anp_py_ticket *self)
{
    anp_py_ticket_cancel(self);
    Py_DECREF((PyObject *)self->owner);
    anp_py_free(self);
}

/* A wait can continue in a forked child, if a signal handler, a greenlet or a task forked. */
static anp_core *usable_core(anp_py_ticket *self)
{
    anp_core *core = self->owner->core;
    if (anp_is_inherited(core)) {
        PyErr_Format(self->owner->py->pool_error, "%sthis wait began in the parent process",
                     anp_core_label(core));
        return NULL;
    }
    return core;
}

/* Every step of a ticket begins with this function, and ends with anp_py_unmute. */
static anp_core *begin_step(anp_py_ticket *self)
{
    anp_core *core = usable_core(self);
    if (core) {
        disarm(self);
        anp_py_mute(self->owner);
    }
    return core;
}

static int64_t limit_in_ms(double seconds)
{
    double ms = seconds * 1000;
    if (ms >= (double)ANYPOOL_NEVER) {
        return ANYPOOL_NEVER;
    }
    return ms > 0 ? anp_max(1, (int64_t)ms) : 0;
}

static PyObject *ticket_queue(anp_py_ticket *self, PyObject *args)
{
    int wait;
    unsigned long long caller;
    double limit;
    anp_key_name name = {0};
    bool parsed = PyArg_ParseTuple(args, "iKd", &wait, &caller, &limit) &&
                  (!self->token || anp_py_new_key_name(&self->token, &name));
    anp_core *core = parsed ? begin_step(self) : NULL;
    if (!core) {
        Py_XDECREF((PyObject *)name.tag);
        return NULL;
    }
    anp_request request = {
        .wait = (anp_wait)wait,
        .key = self->token ? &name : NULL,
        .choice = anp_py_choice_in(self->choice),
        .caller = caller ? caller : anp_this_thread()->id,
        .timeout_ms = limit_in_ms(limit),
        .head_start_ms = self->head_start_ms,
        .job_kinds = self->owner->native.c_host ? ANP_EVENT_JOBS : ANP_ALL_JOBS,
        .runs_inline = wait == ANP_WAIT_LEASE,
    };
    if (wait == ANP_WAIT_LEASE && !self->waits_for_lease) {
        self->waits_for_lease = true;
        self->owner->lease_waits++;
    }
    int status = anp_ticket_queue(core, &self->ticket, &request);
    anp_py_unmute(self->owner);
    Py_XDECREF((PyObject *)name.tag); /* NULL if the core has kept the token */
    return PyLong_FromLong(status);
}

static PyObject *ticket_poll(anp_py_ticket *self, PyObject *expired)
{
    anp_core *core = begin_step(self);
    if (!core) {
        return NULL;
    }
    int status = (expired == Py_True ? anp_ticket_expire : anp_ticket_poll)(core, &self->ticket);
    anp_py_unmute(self->owner);
    return PyLong_FromLong(status);
}

static PyObject *ticket_arm(anp_py_ticket *self, PyObject *wake)
{
    anp_core *core = usable_core(self);
    if (!core) {
        return NULL;
    }
    if (anp_ticket_arm(core, &self->ticket, Py_NewRef(wake))) {
        Py_RETURN_TRUE;
    }
    Py_DECREF(wake);
    Py_RETURN_FALSE;
}

static PyObject *ticket_cancel(anp_py_ticket *self, PyObject *Py_UNUSED(ignored))
{
    anp_py_ticket_cancel(self);
    Py_RETURN_NONE;
}

PyObject *anp_py_ticket_collect(anp_py_ticket *self, PyObject *host)
{
    anp_py_caller borrower;
    anp_core *core = usable_core(self);
    if (!core || !anp_py_find_caller(self->owner, host, &borrower)) {
        return NULL;
    }
    anypool_lease taken = anp_ticket_collect(core, &self->ticket);
    const anp_choice *choice = anp_py_choice_in(self->choice);
    PyObject *lease = choice && choice->count
                          ? anp_py_lease_of_parts(self->owner, host, &borrower, choice)
                          : anp_py_lease_new(self->owner, host, &borrower, taken);
    Py_XDECREF(borrower.task);
    return lease;
}

static PyObject *ticket_report(anp_py_ticket *self, PyObject *Py_UNUSED(ignored))
{
    return PyBytes_FromStringAndSize((const char *)anp_ticket_report(&self->ticket),
                                     sizeof(anp_report));
}

static PyObject *subject_of(const anp_job *job)
{
    switch (job->kind) {
    case ANP_JOB_VALIDATE:
        return Py_NewRef((PyObject *)job->resource);
    case ANP_JOB_DESTROY:
        return job->resource; /* the core's own reference */
    case ANP_JOB_EVENT:
        return PyBytes_FromStringAndSize((const char *)&job->event, sizeof job->event);
    default:
        return Py_NewRef(Py_None);
    }
}

static PyObject *ticket_next_job(anp_py_ticket *self, PyObject *Py_UNUSED(ignored))
{
    anp_core *core = begin_step(self);
    if (!core) {
        return NULL;
    }
    anp_job job = {0};
    int status = anp_job_take(core, &self->ticket, &job);
    self->job = job.kind;
    anp_py_unmute(self->owner);
    if (status != ANP_PENDING) {
        Py_RETURN_NONE;
    }
    bool has_token = job.key.tag && (job.kind == ANP_JOB_CREATE || job.kind == ANP_JOB_EVENT);
    return Py_BuildValue("iNO", (int)job.kind, subject_of(&job), has_token ? job.key.tag : Py_None);
}

static PyObject *ticket_finish(anp_py_ticket *self, PyObject *args)
{
    PyObject *made;
    PyObject *failure;
    int permanent;
    int interrupted;
    anypool_error error;
    if (!PyArg_ParseTuple(args, "OOpp", &made, &failure, &permanent, &interrupted) ||
        (failure != Py_None && !anp_py_read_failure(failure, &error)) || !begin_step(self)) {
        return NULL;
    }
    bool failed = failure != Py_None;
    anp_job_kind job = self->job;
    self->job = ANP_JOB_NONE;
    if (job != ANP_JOB_NONE) {
        anp_outcome outcome = {.made = job == ANP_JOB_CREATE && !failed ? Py_NewRef(made) : NULL,
                               .failure = failed ? &error : NULL,
                               .permanent = permanent,
                               .interrupted = interrupted};
        anp_job_finish(self->owner->core, &self->ticket, &outcome);
    }
    anp_py_unmute(self->owner);
    Py_RETURN_NONE;
}

static PyObject *ticket_run_native_job(anp_py_ticket *self, PyObject *Py_UNUSED(ignored))
{
    anp_core *core = usable_core(self);
    if (!core) {
        return NULL;
    }
    anp_job job;
    anp_job_take(core, &self->ticket, &job);
    if (job.kind != ANP_JOB_NONE) {
        anypool_error error;
        anp_outcome outcome = anp_py_native_run(&self->owner->native, &job, &error);
        if (!anp_is_inherited(core)) {
            anp_job_finish(core, &self->ticket, &outcome);
        }
    }
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"queue", ANP_PY_METHOD(ticket_queue), METH_VARARGS, NULL},
    {"poll", ANP_PY_METHOD(ticket_poll), METH_O, NULL},
    {"arm", ANP_PY_METHOD(ticket_arm), METH_O, NULL},
    {"sleep", ANP_PY_METHOD(anp_py_ticket_sleep), METH_O, NULL},
    {"wake", ANP_PY_METHOD(anp_py_ticket_wake), METH_NOARGS, NULL},
    {"cancel", ANP_PY_METHOD(ticket_cancel), METH_NOARGS, NULL},
    {"collect", ANP_PY_METHOD(anp_py_ticket_collect), METH_O, NULL},
    {"report", ANP_PY_METHOD(ticket_report), METH_NOARGS, NULL},
    {"next_job", ANP_PY_METHOD(ticket_next_job), METH_NOARGS, NULL},
    {"finish", ANP_PY_METHOD(ticket_finish), METH_VARARGS, NULL},
    {"run_native_job", ANP_PY_METHOD(ticket_run_native_job), METH_NOARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"token", T_OBJECT, offsetof(anp_py_ticket, token), READONLY, NULL},
    {"head_start_ms", T_LONGLONG, offsetof(anp_py_ticket, head_start_ms), 0, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_members, members},
    {Py_tp_new, (void *)ticket_new},
    {Py_tp_dealloc, (void *)ticket_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec anp_py_ticket_spec = {
    .name = "anypool._binding.Ticket",
    .basicsize = sizeof(anp_py_ticket),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = slots,
};
