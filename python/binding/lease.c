/* Lease: ends exactly once, whatever is raised on the way and even if it is only dropped. */
#include "binding.h"
#include "text.h"

/* What a live lease owns. Whoever moves it out of the lease must settle it. */
typedef struct loan {
    anp_py_core *owner; /* NULL once the lease has ended */
    PyObject *host;
    PyObject *resource;
    PyObject *task; /* kept so that no other task can get its address, by which the core knows it */
    PyObject *entry; /* its key in the owner's sites, if it is traced */
    uint64_t id;
    bool resetting;
} loan;

typedef struct lease {
    PyObject ob_base;
    loan loan;
} lease;

static bool claim(lease *self, loan *claimed)
{
    ANP_PY_LOCK(self)
    *claimed = self->loan;
    self->loan = (loan){0};
    ANP_PY_UNLOCK()
    const anp_py_core *owner = claimed->owner;
    if (owner && owner->native.revoke && !anp_is_inherited(owner->core)) {
        owner->native.revoke(claimed->resource);
    }
    return owner != NULL;
}

static void forget(loan *loan)
{
    Py_XDECREF(loan->resource);
    Py_XDECREF(loan->task);
    Py_XDECREF(loan->entry);
    Py_XDECREF(loan->host);
    Py_XDECREF((PyObject *)loan->owner);
}

static void settle(loan *loan, anp_ending ending, const anypool_error *error)
{
    anp_py_core *owner = loan->owner;
    if (loan->entry) {
        PyDict_DelItem(owner->sites, loan->entry); /* it is there, so this cannot fail */
    }
    if (!anp_is_inherited(owner->core) &&
        (ending != ANP_RETURNED || !anp_fast_release(owner->core, loan->id, loan->resetting))) {
        /* First, so that a resource that closes when it is freed has gone before its place has. */
        Py_CLEAR(loan->resource);
        anp_py_mute(owner);
        anp_lease_end(owner->core, loan->id, loan->resetting, ending, error);
        anp_py_unmute(owner);
    }
    forget(loan);
}

static uint64_t caller_of(PyObject *task)
{
    return task ? (uintptr_t)task : anp_this_thread()->id;
}

static bool find_task(anp_py_core *owner, PyObject *host, PyObject **task)
{
    if (!atomic_load_explicit(&owner->has_tasks, memory_order_relaxed)) {
        return true;
    }
    *task = PyObject_CallMethodObjArgs(host, anp_py.caller, NULL);
    return *task != NULL;
}

static bool take(anp_core *core, PyObject *token, anp_py_ticket *granted, PyObject *task,
                 anypool_lease *taken)
{
    if (granted) {
        *taken = anp_ticket_collect(core, &granted->ticket);
        return true;
    }
    const anp_thread *thread = anp_this_thread();
    uint64_t caller = task ? (uintptr_t)task : thread->id;
    if (token) {
        anp_key_name name = anp_py_key_name(&token);
        return anp_lease_take(core, &name, caller, taken);
    }
    return anp_fast_acquire(core, thread, caller, taken) ||
           anp_lease_take(core, NULL, caller, taken);
}

static bool trace(loan *loan)
{
    PyObject *site = PyObject_CallMethodObjArgs(loan->host, anp_py.site, NULL);
    loan->entry = site ? PyLong_FromUnsignedLongLong(loan->id) : NULL;
    if (loan->entry && PyDict_SetItem(loan->owner->sites, loan->entry, site) < 0) {
        Py_CLEAR(loan->entry);
    }
    Py_XDECREF(site);
    return loan->entry != NULL;
}

PyObject *anp_py_lend(anp_py_core *owner, PyObject *host, PyObject *token, anp_py_ticket *granted)
{
    loan loan = {0};
    anypool_lease taken;
    if (!find_task(owner, host, &loan.task)) {
        return NULL;
    }
    if (!take(owner->core, token, granted, loan.task, &taken)) {
        forget(&loan);
        Py_RETURN_NONE;
    }
    loan.owner = (anp_py_core *)Py_NewRef((PyObject *)owner);
    loan.host = Py_NewRef(host);
    loan.resource = owner->native.runner ? anp_py_native_wrap(&owner->native, taken.resource)
                                         : Py_NewRef((PyObject *)taken.resource);
    loan.id = taken.id;

    bool tracing = atomic_load_explicit(&owner->tracing, memory_order_relaxed);
    bool ready = loan.resource && (!tracing || trace(&loan));
    lease *self = ready ? PyObject_GC_New(lease, anp_py.lease_type) : NULL;
    if (!self) {
        settle(&loan, ANP_RETURNED, NULL);
        return NULL;
    }
    self->loan = loan;
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

/* False if the reset is another borrower's to run. The core has then ended the lease, and takes no
 * notice when the loan is settled. */
static bool begin_reset(loan *loan, uint64_t caller, anp_ending ending, anypool_lease *held)
{
    held->id = loan->id;
    loan->resetting = anp_lease_begin_reset(loan->owner->core, caller, held, ending) == ANP_PENDING;
    return loan->resetting;
}

/* False if the host's reset was interrupted. */
static bool run_reset(const loan *loan, void *handle, bool *clean, anypool_error *error)
{
    if (loan->owner->native.runner) {
        *clean = anp_py_native_reset(&loan->owner->native, handle, error);
        return true;
    }
    PyObject *failure = PyObject_CallMethodObjArgs(loan->host, anp_py.reset, loan->resource, NULL);
    *clean = failure == Py_None;
    bool finished = *clean || (failure && anp_py_read_failure(failure, error));
    Py_XDECREF(failure);
    return finished;
}

/* False if the reset was interrupted, which leaves an exception for the caller. */
static bool reset(loan *loan, anp_ending *ending, anypool_error *error)
{
    PyObject *task = NULL;
    anypool_lease held = {0};
    bool finished = find_task(loan->owner, loan->host, &task);
    bool clean = finished;
    if (finished && begin_reset(loan, caller_of(task), *ending, &held)) {
        finished = run_reset(loan, held.resource, &clean, error);
    }
    if (!finished) {
        anp_say(error, "it was interrupted");
    }
    if (!clean) {
        *ending = ANP_RESET_FAILED;
    }
    Py_XDECREF(task);
    return finished;
}

static bool judge(const loan *loan, PyObject *raised, anp_ending *ending)
{
    PyObject *verdict = PyObject_CallMethodObjArgs(loan->host, anp_py.judge, raised, NULL);
    *ending = verdict ? (anp_ending)PyLong_AsLong(verdict) : ANP_DISCARDED;
    Py_XDECREF(verdict);
    return verdict != NULL;
}

static PyObject *end(lease *self, anp_ending ending, PyObject *raised)
{
    loan loan;
    if (!claim(self, &loan)) {
        Py_RETURN_NONE;
    }
    anypool_error error;
    bool quiet = true;
    if (!anp_is_inherited(loan.owner->core)) {
        quiet = raised == Py_None || judge(&loan, raised, &ending);
        if (loan.owner->resets && ending != ANP_DISCARDED) {
            quiet = reset(&loan, &ending, &error);
        }
    }
    settle(&loan, ending, ending == ANP_RESET_FAILED ? &error : NULL);
    return quiet ? Py_NewRef(Py_None) : NULL;
}

static PyObject *lease_release(lease *self, PyObject *Py_UNUSED(ignored))
{
    return end(self, ANP_RETURNED, Py_None);
}

static PyObject *lease_discard(lease *self, PyObject *Py_UNUSED(ignored))
{
    return end(self, ANP_DISCARDED, Py_None);
}

static PyObject *lease_exit(lease *self, PyObject *const *args, Py_ssize_t count)
{
    if (count != 3) {
        return PyErr_Format(PyExc_TypeError, "__exit__ takes 3 arguments (%zd given)", count);
    }
    return end(self, ANP_RETURNED, args[1]);
}

/* These two are for a host that runs the reset itself, in between. */
static PyObject *lease_begin_reset(lease *self, PyObject *const *args, Py_ssize_t Py_UNUSED(count))
{
    uint64_t caller = PyLong_AsUnsignedLongLongMask(args[0]);
    anp_ending ending = (anp_ending)PyLong_AsLong(args[1]);
    return PyBool_FromLong(begin_reset(&self->loan, caller, ending, &(anypool_lease){0}));
}

static PyObject *lease_end(lease *self, PyObject *const *args, Py_ssize_t Py_UNUSED(count))
{
    anypool_error error;
    loan loan;
    if (args[1] != Py_None && !anp_py_read_failure(args[1], &error)) {
        return NULL;
    }
    if (claim(self, &loan)) {
        settle(&loan, (anp_ending)PyLong_AsLong(args[0]), &error);
    }
    Py_RETURN_NONE;
}

static PyObject *lease_resource(lease *self, void *Py_UNUSED(closure))
{
    PyObject *resource;
    ANP_PY_LOCK(self)
    resource = Py_XNewRef(self->loan.resource);
    ANP_PY_UNLOCK()
    if (!resource) {
        PyErr_SetString(anp_py.pool_error, "the lease has ended: acquire another");
    }
    return resource;
}

/* Returns false if the warning was turned into an error. */
static bool report_drop(const loan *loan)
{
    anp_py_core *owner = loan->owner;
    if (loan->entry && PyList_Append(owner->dropped, loan->entry) < 0) {
        return false;
    }
    PyObject *site =
        loan->entry ? PyObject_GetItem(owner->sites, loan->entry) : PyUnicode_FromString("");
    bool warned = site && PyErr_ResourceWarning(NULL, 1,
                                                "%sa lease%s%U was dropped without release() or "
                                                "discard(), so its resource is destroyed",
                                                owner->core->label, loan->entry ? " taken by " : "",
                                                site) == 0;
    Py_XDECREF(site);
    return warned;
}

static void lease_finalize(lease *self)
{
    loan loan;
    if (!claim(self, &loan)) {
        return;
    }
    if (!anp_is_inherited(loan.owner->core) && Py_IsInitialized()) {
        anp_py_raised raised = anp_py_set_aside();
        Py_CLEAR(loan.resource);
        anp_lease_end(loan.owner->core, loan.id, loan.resetting, ANP_DROPPED, NULL);
        if (!report_drop(&loan)) {
            PyErr_WriteUnraisable((PyObject *)anp_py.lease_type);
        }
        anp_py_raise_again(raised);
    }
    forget(&loan);
}

static int lease_traverse(lease *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->loan.host);
    Py_VISIT(self->loan.resource);
    Py_VISIT(self->loan.task);
    return 0;
}

static void lease_dealloc(lease *self)
{
    PyObject_GC_UnTrack(self);
    lease_finalize(self);
    PyObject_GC_Del(self);
    Py_DECREF((PyObject *)anp_py.lease_type);
}

static PyMethodDef methods[] = {
    {"release", ANP_PY_METHOD(lease_release), METH_NOARGS,
     "release($self, /)\n--\n\n"
     "Give the resource back, after running `reset` on it. Does nothing if the lease has ended."},
    {"discard", ANP_PY_METHOD(lease_discard), METH_NOARGS,
     "discard($self, /)\n--\n\n"
     "Have the resource destroyed. Does nothing if the lease has ended."},
    {"_begin_reset", ANP_PY_METHOD(lease_begin_reset), METH_FASTCALL, NULL},
    {"_end", ANP_PY_METHOD(lease_end), METH_FASTCALL, NULL},
    {"__enter__", ANP_PY_METHOD(lease_resource), METH_NOARGS, NULL},
    {"__exit__", ANP_PY_METHOD(lease_exit), METH_FASTCALL, NULL},
    {"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"resource", (getter)lease_resource, NULL,
     "The resource. Raises PoolError once the lease has ended.", NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "The right to use one resource, from Pool.acquire. It may end on any thread."},
    {Py_tp_finalize, (void *)lease_finalize},
    {Py_tp_traverse, (void *)lease_traverse},
    {Py_tp_dealloc, (void *)lease_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

PyType_Spec anp_py_lease_spec = {
    .name = "anypool.Lease",
    .basicsize = sizeof(lease),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE |
             Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};
