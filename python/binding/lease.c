/* Lease: ends exactly once, even if an exception is raised or the lease is only dropped. */
#include "binding.h"
#include "text.h"

#include <structmember.h>

/* What a live lease owns. Code that moves this state out of the lease must end the lease. */
typedef struct lease_state {
    anp_py_core *owner; /* NULL once the lease has ended */
    PyObject *host;
    PyObject *resource;
    PyObject *task;  /* kept alive, since the core identifies the task by its address */
    PyObject *entry; /* the lease's key in owner->origins, if the lease is traced */
    uint64_t id;
    bool resetting;
} lease_state;

typedef struct lease {
    PyObject ob_base;
    lease_state state;
    PyObject *parts; /* a lease of several items has a list of leases, and no state of its own */
    char rested;     /* its key rests for the error that left its block */
} lease;

static bool take_state(lease *self, lease_state *taken)
{
    ANP_PY_LOCK(self)
    *taken = self->state;
    self->state = (lease_state){0};
    ANP_PY_UNLOCK()
    const anp_py_core *owner = taken->owner;
    if (owner && owner->native.revoke && !anp_is_inherited(owner->core)) {
        owner->native.revoke(taken->resource);
    }
    return owner != NULL;
}

static void drop_references(lease_state *state)
{
    Py_XDECREF(state->resource);
    Py_XDECREF(state->task);
    Py_XDECREF(state->entry);
    Py_XDECREF(state->host);
    Py_XDECREF((PyObject *)state->owner);
}

static void forget_origin(const lease_state *state)
{
    if (state->entry) {
        PyDict_DelItem(state->owner->origins, state->entry); /* it exists, so this cannot fail */
    }
}

/* Whether the lease has now ended, with no need for the lock. */
static inline bool ends_quickly(const lease_state *state, anp_ending ending)
{
    anp_core *core = state->owner->core;
    forget_origin(state);
    return anp_is_inherited(core) ||
           (ending == ANP_RETURNED && anp_fast_release(core, state->id, state->resetting));
}

/* A caller that can run an inline destroy, and the ticket that is to hold that job. */
typedef struct destroyer {
    anp_py_ticket *ticket;
    uint64_t caller;
} destroyer;

/* Returns whether the destroyer has a job. Its ticket may be NULL. */
static bool end_under_lock(lease_state *state, anp_ending ending, const anypool_error *error,
                           destroyer by)
{
    anp_py_core *owner = state->owner;
    /* A resource that closes when it is freed must be freed before its place is. */
    Py_CLEAR(state->resource);
    anp_lease_ending how = {state->id, state->resetting, ending, error};
    /* Muting only makes a wake-up sooner, and every return of an item comes this way. */
    bool mutes = !owner->has_items || ending != ANP_RETURNED || owner->lease_waits > 0;
    if (mutes) {
        anp_py_mute(owner);
    }
    int status = by.ticket ? anp_lease_end_inline(owner->core, &by.ticket->ticket, by.caller, &how)
                           : (int)anp_lease_end(owner->core, how.id, how.resetting, ending, error);
    if (mutes) {
        anp_py_unmute(owner);
    }
    anp_py_drop_jobs(owner, state->host);
    return status == ANP_RUN_JOB;
}

/* False if an exception is being raised. The lease ends all the same. */
static bool end_and_destroy(lease_state *state, anp_ending ending, const anypool_error *error)
{
    anp_py_core *owner = state->owner;
    anp_py_caller caller = {0};
    bool found = !PyErr_Occurred() && anp_py_find_caller(owner, state->host, &caller);
    anp_py_ticket *ticket = found ? anp_py_ticket_new(owner, NULL) : NULL;
    if (end_under_lock(state, ending, error, (destroyer){ticket, caller.number})) {
        Py_XDECREF(anp_py_call_host(owner, state->host, ANP_PY_RUN_JOB, (PyObject *)ticket));
        anp_py_ticket_cancel(ticket); /* now, since a traceback may keep the ticket alive */
    }
    Py_XDECREF((PyObject *)ticket);
    Py_XDECREF(caller.task);
    return !PyErr_Occurred();
}

/* Ends a lease for a caller that can block. False if an inline destroy was interrupted. */
static inline bool end_in_core(lease_state *state, anp_ending ending, const anypool_error *error)
{
    bool finished = true;
    if (!ends_quickly(state, ending)) {
        if (state->owner->destroys_inline) {
            finished = end_and_destroy(state, ending, error);
        } else {
            end_under_lock(state, ending, error, (destroyer){0});
        }
    }
    drop_references(state);
    return finished;
}

static bool trace(lease_state *state, const anp_py_caller *borrower)
{
    PyObject *origin = anp_py_origin_new(state->owner, state->host, borrower);
    state->entry = origin ? PyLong_FromUnsignedLongLong(state->id) : NULL;
    if (state->entry && PyDict_SetItem(state->owner->origins, state->entry, origin) < 0) {
        Py_CLEAR(state->entry);
    }
    Py_XDECREF(origin);
    return state->entry != NULL;
}

static lease_state new_state(anp_py_core *owner, PyObject *host, uint64_t id)
{
    return (lease_state){
        .owner = (anp_py_core *)Py_NewRef((PyObject *)owner), .host = Py_NewRef(host), .id = id};
}

/* What the user knows as the resource, given what the core holds. */
static inline PyObject *resource_in(const anp_py_core *owner, void *held)
{
    return owner->resource_attribute ? PyObject_GetAttr(held, owner->resource_attribute)
                                     : Py_NewRef((PyObject *)held);
}

PyObject *anp_py_lease_new(anp_py_core *owner, PyObject *host, const anp_py_caller *borrower,
                           anypool_lease taken)
{
    lease_state state = new_state(owner, host, taken.id);
    state.task = Py_XNewRef(borrower->task);
    state.resource = owner->native.c_host ? anp_py_native_wrap(&owner->native, taken.resource)
                                          : resource_in(owner, taken.resource);
    bool tracing = atomic_load_explicit(&owner->tracing, memory_order_relaxed);
    bool ready = state.resource && (!tracing || trace(&state, borrower));
    lease *self = ready ? PyObject_GC_New(lease, owner->py->lease_type) : NULL;
    if (!self) {
        end_in_core(&state, ANP_RETURNED, NULL);
        return NULL;
    }
    self->state = state;
    self->parts = NULL;
    self->rested = false;
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

/* Returns false if the resource is shared, and this borrower is not to run the reset. The core may
 * then have ended the lease, in which case it ignores the later end_in_core. */
static bool begin_reset(lease_state *state, uint64_t holder, anp_ending ending, anypool_lease *held)
{
    held->id = state->id;
    int status = anp_lease_begin_reset(state->owner->core, holder, held, ending);
    state->resetting = status == ANP_PENDING || status == ANP_RUN_JOB;
    return status == ANP_PENDING;
}

/* Runs the reset or the validate on this thread. Returns whether it succeeded, and otherwise fills
 * in 'error'. Returns -1 if it was interrupted. 'raised' is what left the block, or NULL. A reset
 * is given what was 'lent', since set_items may have replaced that in the core. */
static int run_callback(const anp_py_core *owner, PyObject *host, anp_job_kind kind, void *resource,
                        PyObject *lent, PyObject *raised, anypool_error *error)
{
    if (owner->native.c_host) {
        anp_job job = {.kind = kind, .resource = resource};
        return !anp_py_native_run(&owner->native, &job, error).failure;
    }
    anp_py_name method = kind == ANP_JOB_RESET ? ANP_PY_RESET : ANP_PY_VALIDATE;
    PyObject *subject = lent ? Py_NewRef(lent) : resource_in(owner, resource);
    PyObject *failure =
        subject ? PyObject_CallMethodObjArgs(host, owner->py->names[method], subject, raised, NULL)
                : NULL;
    Py_XDECREF(subject);
    int succeeded = failure == Py_None;
    if (!succeeded && !(failure && anp_py_read_failure(failure, error))) {
        succeeded = -1;
    }
    Py_XDECREF(failure);
    return succeeded;
}

static void note_interruption(anypool_error *error)
{
    anp_say(error, "it was interrupted");
}

int anp_py_check(anp_py_core *owner, PyObject *host, anypool_lease taken)
{
    anypool_error error;
    anp_slot_head *slot = anp_slot_head_for_lease(owner->core, taken.id);
    anp_mark_checking(slot, true);
    int passed = run_callback(owner, host, ANP_JOB_VALIDATE, taken.resource, NULL, NULL, &error);
    anp_mark_checking(slot, false);
    if (anp_is_inherited(owner->core)) {
        return passed < 0 ? passed : 0; /* the wait that follows says what has happened */
    }
    if (passed < 0) {
        note_interruption(&error);
    }
    if (passed <= 0) {
        lease_state state = new_state(owner, host, taken.id);
        passed = end_in_core(&state, ANP_CHECK_FAILED, &error) ? passed : -1;
    }
    return passed;
}

/* False if the reset was interrupted, which leaves an exception for the caller. */
static bool reset(lease_state *state, PyObject *raised, anp_ending *ending, anypool_error *error)
{
    anp_py_caller releaser;
    anypool_lease held = {0};
    int clean = anp_py_find_caller(state->owner, state->host, &releaser) ? 1 : -1;
    if (clean > 0 && begin_reset(state, releaser.number, *ending, &held)) {
        clean = run_callback(state->owner, state->host, ANP_JOB_RESET, held.resource,
                             state->resource, raised, error);
    }
    if (clean < 0) {
        note_interruption(error);
    }
    if (clean <= 0) {
        *ending = ANP_RESET_FAILED;
    }
    Py_XDECREF(releaser.task);
    return clean >= 0;
}

/* Asks the host what an error that has left the block means, and tells the core all but the ending.
 */
static bool ending_for(lease *self, const lease_state *state, PyObject *raised, anp_ending *ending)
{
    anp_core *core = state->owner->core;
    PyObject *result = anp_py_call_host(state->owner, state->host, ANP_PY_ENDING_FOR, raised);
    int chosen = ANP_DISCARDED;
    const char *error_class;
    int judgement = ANP_JUDGE_NOTHING;
    long long rest_ms = -1;
    bool known =
        result && PyArg_ParseTuple(result, "iyiL", &chosen, &error_class, &judgement, &rest_ms);
    *ending = (anp_ending)chosen;
    if (!anp_is_inherited(core)) {
        if (rest_ms >= 0) {
            anp_key_name name = anp_lease_key(core, state->id);
            anp_core_rest(core, &name, rest_ms, NULL);
            self->rested = (char)(chosen == ANP_RETURNED);
        }
        if (state->owner->has_items) {
            anp_lease_judge(core, state->id, (anp_judgement)judgement);
        }
        if (known && chosen == ANP_DISCARDED) {
            anp_lease_blame(core, state->id, error_class);
        }
    }
    Py_XDECREF(result);
    return known;
}

/* An item that is lent as it is cannot be destroyed, so it must be reset for its next borrower. */
static anp_ending ending_for_discard(const lease_state *state)
{
    const anp_py_core *owner = state->owner;
    if (owner->resource_attribute != owner->py->names[ANP_PY_ITEM] ||
        anp_is_inherited(owner->core)) {
        return ANP_DISCARDED;
    }
    anp_lease_judge(owner->core, state->id, ANP_JUDGE_FAILED);
    return ANP_SUSPECT;
}

static PyObject *end_one(lease *self, anp_ending ending, PyObject *raised)
{
    lease_state state;
    if (!take_state(self, &state)) {
        Py_RETURN_NONE;
    }
    anypool_error error;
    bool ok = true;
    if (!anp_is_inherited(state.owner->core)) {
        ending = ending == ANP_DISCARDED ? ending_for_discard(&state) : ending;
        ok = raised == Py_None || ending_for(self, &state, raised, &ending);
        if (state.owner->resets && ending != ANP_DISCARDED) {
            ok = reset(&state, raised == Py_None ? NULL : raised, &ending, &error);
        }
    }
    ok &= end_in_core(&state, ending, ending == ANP_RESET_FAILED ? &error : NULL);
    return ok ? Py_NewRef(Py_None) : NULL;
}

/* Ends them all, even if the reset of one is interrupted. The first such exception is raised. */
static PyObject *end_parts(PyObject *parts, anp_ending ending, PyObject *raised)
{
    anp_py_raised first = anp_py_set_aside();
    for (Py_ssize_t i = 0; i < PyList_Size(parts); i++) {
        Py_XDECREF(end_one((lease *)PyList_GetItem(parts, i), ending, raised));
        if (!first.type) {
            first = anp_py_set_aside();
        }
        PyErr_Clear();
    }
    anp_py_raise_again(first);
    return first.type ? NULL : Py_NewRef(Py_None);
}

static inline PyObject *end(lease *self, anp_ending ending, PyObject *raised)
{
    return self->parts ? end_parts(self->parts, ending, raised) : end_one(self, ending, raised);
}

PyObject *anp_py_lease_of_parts(anp_py_core *owner, PyObject *host, const anp_py_caller *borrower,
                                const anp_choice *choice)
{
    PyObject *parts = PyList_New(0);
    lease *self = parts ? (lease *)PyType_GenericAlloc(owner->py->lease_type, 0) : NULL;
    for (uint32_t i = 0; i < choice->count; i++) {
        if (!self) {
            lease_state state = new_state(owner, host, choice->leases[i].id);
            end_in_core(&state, ANP_RETURNED, NULL);
            continue;
        }
        PyObject *part = anp_py_lease_new(owner, host, borrower, choice->leases[i]);
        if (!part || PyList_Append(parts, part) < 0) {
            end_parts(parts, ANP_RETURNED, Py_None);
            Py_CLEAR(self);
        }
        Py_XDECREF(part);
    }
    if (self) {
        self->parts = Py_NewRef(parts);
    }
    Py_XDECREF(parts);
    return (PyObject *)self;
}

static PyObject *lease_release(lease *self, PyObject *Py_UNUSED(ignored))
{
    return end(self, ANP_RETURNED, Py_None);
}

static PyObject *lease_release_unless_surplus(lease *self, PyObject *Py_UNUSED(ignored))
{
    lease_state state;
    if (!take_state(self, &state)) {
        Py_RETURN_TRUE;
    }
    anp_core *core = state.owner->core;
    if (!anp_is_inherited(core) && !anp_fast_release(core, state.id, false)) {
        anp_py_mute(state.owner);
        bool returned = anp_lease_return_unless_surplus(core, state.id);
        anp_py_unmute(state.owner);
        if (!returned) {
            self->state = state;
            Py_RETURN_FALSE;
        }
        anp_py_drop_jobs(state.owner, state.host);
    }
    forget_origin(&state);
    drop_references(&state);
    Py_RETURN_TRUE;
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

/* The next four methods are for a host that runs the check or the reset itself. */
static PyObject *lease_ending_for(lease *self, PyObject *raised)
{
    anp_ending ending = ANP_DISCARDED;
    bool decided = true;
    for (Py_ssize_t i = 0; decided && i < (self->parts ? PyList_Size(self->parts) : 1); i++) {
        lease *part = self->parts ? (lease *)PyList_GetItem(self->parts, i) : self;
        if (!part->state.owner) {
            continue; /* the collector may finalise a lease before the coroutine that holds it */
        }
        if (raised == Py_None) {
            ending = ending_for_discard(&part->state);
        } else {
            decided = ending_for(part, &part->state, raised, &ending);
        }
    }
    return decided ? PyLong_FromLong(ending) : NULL;
}

static PyObject *lease_mark_checking(lease *self, PyObject *checking)
{
    const lease_state *state = &self->state;
    anp_mark_checking(anp_slot_head_for_lease(state->owner->core, state->id), checking == Py_True);
    Py_RETURN_NONE;
}

static PyObject *lease_begin_reset(lease *self, PyObject *const *args, Py_ssize_t Py_UNUSED(count))
{
    uint64_t holder = PyLong_AsUnsignedLongLongMask(args[0]);
    anp_ending ending = (anp_ending)PyLong_AsLong(args[1]);
    return PyBool_FromLong(begin_reset(&self->state, holder, ending, &(anypool_lease){0}));
}

static PyObject *lease_end(lease *self, PyObject *const *args, Py_ssize_t count)
{
    anp_ending ending = (anp_ending)PyLong_AsLong(args[0]);
    anypool_error error;
    if (args[1] != Py_None && !anp_py_read_failure(args[1], &error)) {
        return NULL;
    }
    destroyer by = {0};
    if (count > 2 && args[2] != Py_None) {
        by = (destroyer){(anp_py_ticket *)args[2], PyLong_AsUnsignedLongLongMask(args[3])};
    }
    lease_state state;
    bool has_job = false;
    if (take_state(self, &state)) {
        has_job = !ends_quickly(&state, ending) && end_under_lock(&state, ending, &error, by);
        drop_references(&state);
    }
    return PyBool_FromLong(has_job);
}

/* For a lease with no state: the list of an attribute of its parts, or else an error. */
static PyObject *from_parts(lease *self, anp_py_name attribute)
{
    const anp_py_state *py = anp_py_state_of(Py_TYPE((PyObject *)self));
    if (!self->parts) {
        return PyErr_Format(py->pool_error, "the lease has ended: acquire another");
    }
    PyObject *values = PyList_New(PyList_Size(self->parts));
    for (Py_ssize_t i = 0; values && i < PyList_Size(values); i++) {
        PyObject *value = PyObject_GetAttr(PyList_GetItem(self->parts, i), py->names[attribute]);
        if (!value || PyList_SetItem(values, i, value) < 0) {
            Py_CLEAR(values);
        }
    }
    return values;
}

static PyObject *lease_resource(lease *self, void *Py_UNUSED(closure))
{
    PyObject *resource;
    ANP_PY_LOCK(self)
    resource = Py_XNewRef(self->state.resource);
    ANP_PY_UNLOCK()
    return resource ? resource : from_parts(self, ANP_PY_RESOURCE);
}

static PyObject *lease_key(lease *self, void *Py_UNUSED(closure))
{
    const anp_py_state *py = NULL;
    PyObject *token = NULL;
    ANP_PY_LOCK(self)
    const anp_py_core *owner = self->state.owner;
    py = owner ? owner->py : NULL;
    if (owner && anp_core_has_keys(owner->core)) {
        token = Py_NewRef((PyObject *)anp_lease_key(owner->core, self->state.id).tag);
    }
    ANP_PY_UNLOCK()
    if (!token) {
        return py ? PyErr_Format(PyExc_AttributeError,
                                 "the lease has no key, since its pool has no keys")
                  : from_parts(self, ANP_PY_KEY);
    }
    PyObject *key = PyObject_GetAttr(token, py->names[ANP_PY_KEY]);
    Py_DECREF(token);
    return key;
}

/* Shows neither the resource nor the key, since either may hold a secret. */
static PyObject *lease_repr(lease *self)
{
    if (self->parts) {
        return PyObject_Repr(PyList_GetItem(self->parts, 0));
    }
    PyObject *owner;
    ANP_PY_LOCK(self)
    owner = Py_XNewRef((PyObject *)self->state.owner);
    ANP_PY_UNLOCK()
    if (!owner) {
        return PyUnicode_FromString("<Lease, ended>");
    }
    PyObject *name = PyUnicode_FromFormat("%s", anp_core_name(((anp_py_core *)owner)->core));
    PyObject *text = name ? PyUnicode_FromFormat("<Lease from pool %R>", name) : NULL;
    Py_XDECREF(name);
    Py_DECREF(owner);
    return text;
}

static PyObject *describe_origin(const lease_state *state)
{
    if (!state->entry) {
        return PyUnicode_FromString("");
    }
    PyObject *origin = PyObject_GetItem(state->owner->origins, state->entry);
    PyObject *text = origin ? PyUnicode_FromFormat(" taken by %S", origin) : NULL;
    Py_XDECREF(origin);
    return text;
}

/* A dropped lease's origin is kept for its event. The core queues only so many events, so older
 * origins are no longer needed. */
static bool keep_origin(const lease_state *state)
{
    const anp_py_core *owner = state->owner;
    if (PyList_Append(owner->dropped, state->entry) < 0) {
        return false;
    }
    if (PyList_Size(owner->dropped) <= ANP_MAX_QUEUED_EVENTS) {
        return true;
    }
    PyObject *oldest = PyObject_CallMethod(owner->dropped, "pop", "i", 0);
    bool forgotten = oldest && PyDict_DelItem(owner->origins, oldest) == 0;
    Py_XDECREF(oldest);
    return forgotten;
}

/* Returns false if the warning was turned into an error. */
static bool report_drop(const lease_state *state)
{
    anp_py_core *owner = state->owner;
    if (state->entry && !keep_origin(state)) {
        return false;
    }
    PyObject *origin = describe_origin(state);
    bool warned = origin && PyErr_ResourceWarning(NULL, 1,
                                                  "%sa lease%U was dropped without release() or "
                                                  "discard(), so its resource is destroyed",
                                                  anp_core_label(owner->core), origin) == 0;
    Py_XDECREF(origin);
    return warned;
}

static void lease_finalize(lease *self)
{
    lease_state state;
    if (!take_state(self, &state)) {
        return;
    }
    if (!anp_is_inherited(state.owner->core) && Py_IsInitialized()) {
        anp_py_raised raised = anp_py_set_aside();
        Py_CLEAR(state.resource);
        anp_lease_end(state.owner->core, state.id, state.resetting, ANP_DROPPED, NULL);
        anp_py_drop_jobs(state.owner, state.host);
        if (!report_drop(&state)) {
            PyErr_WriteUnraisable((PyObject *)Py_TYPE((PyObject *)self));
        }
        anp_py_raise_again(raised);
    }
    drop_references(&state);
}

static int lease_traverse(lease *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->state.host);
    Py_VISIT(self->state.resource);
    Py_VISIT(self->state.task);
    Py_VISIT(self->parts);
    return 0;
}

static void lease_dealloc(lease *self)
{
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    PyObject_GC_UnTrack(self);
    if (self->state.owner) {
        lease_finalize(self);
    }
    Py_XDECREF(self->parts);
    PyObject_GC_Del(self);
    Py_DECREF((PyObject *)type);
}

static PyMethodDef methods[] = {
    {"release", ANP_PY_METHOD(lease_release), METH_NOARGS,
     "release($self, /)\n--\n\n"
     "Give the resource back, after running `reset` on it. Does nothing if the lease has ended."},
    {"discard", ANP_PY_METHOD(lease_discard), METH_NOARGS,
     "discard($self, /)\n--\n\n"
     "Have the resource destroyed. Does nothing if the lease has ended."},
    {"_release_unless_surplus", ANP_PY_METHOD(lease_release_unless_surplus), METH_NOARGS, NULL},
    {"_ending_for", ANP_PY_METHOD(lease_ending_for), METH_O, NULL},
    {"_mark_checking", ANP_PY_METHOD(lease_mark_checking), METH_O, NULL},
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
    {"key", (getter)lease_key, NULL,
     "Its key, or after acquire_many a list of them. Raises PoolError once the lease has ended.",
     NULL},
    {0},
};

static PyMemberDef members[] = {
    {"_parts", T_OBJECT, offsetof(lease, parts), READONLY, NULL},
    {"_rested", T_BOOL, offsetof(lease, rested), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "The right to use one resource, from Pool.acquire. It may end on any thread."},
    {Py_tp_repr, (void *)lease_repr},
    {Py_tp_finalize, (void *)lease_finalize},
    {Py_tp_traverse, (void *)lease_traverse},
    {Py_tp_dealloc, (void *)lease_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {Py_tp_members, members},
    {0},
};

PyType_Spec anp_py_lease_spec = {
    .name = "anypool.Lease",
    .basicsize = sizeof(lease),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE |
             Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};
