/* PoolBase: the base class of every pool. It points to the pool's present host, and has an acquire
 * that runs no Python code unless it must wait. */
#include "binding.h"

#include <math.h>

typedef struct pool_base {
    PyObject ob_base;
    PyObject *host;
    anp_py_core *owner; /* the host's core */
} pool_base;

/* Gives new references, since another thread may replace the host. */
static bool find_host(pool_base *self, PyObject **host, anp_py_core **owner)
{
    ANP_PY_LOCK(self)
    *host = Py_XNewRef(self->host);
    *owner = (anp_py_core *)Py_XNewRef((PyObject *)self->owner);
    ANP_PY_UNLOCK()
    bool found = *host && *owner;
    if (!found) {
        const anp_py_state *py = anp_py_state_of(Py_TYPE((PyObject *)self));
        PyErr_SetString(py->pool_error, "the pool's __init__ has not been called");
    }
    return found;
}

/* This function owns the ticket and cancels it on any failure. So an exception cannot leave the
 * ticket queued or holding a resource, however long a traceback keeps the ticket alive. */
static PyObject *wait_for_lease(anp_py_core *owner, PyObject *host, PyObject *token,
                                const anp_py_arguments *given)
{
    anp_py_ticket *ticket = anp_py_ticket_new(owner, token);
    if (!ticket) {
        return NULL;
    }
    PyObject *granted = PyObject_CallMethodObjArgs(
        host, owner->py->names[ANP_PY_WAIT_FOR_LEASE], ticket,
        given->timeout ? given->timeout : Py_Ellipsis, given->head_start, NULL);
    PyObject *lease = granted ? anp_py_ticket_collect(ticket, host) : NULL;
    if (!lease) {
        anp_py_ticket_cancel(ticket);
    }
    Py_XDECREF(granted);
    Py_DECREF((PyObject *)ticket);
    return lease;
}

static bool is_simple_timeout(PyObject *timeout)
{
    if (!timeout || timeout == Py_None || timeout == Py_Ellipsis) {
        return true;
    }
    if (PyLong_CheckExact(timeout)) {
        int overflow;
        return PyLong_AsLongAndOverflow(timeout, &overflow) >= 0;
    }
    return PyFloat_CheckExact(timeout) && PyFloat_AsDouble(timeout) >= 0;
}

static bool is_simple_head_start(PyObject *head_start)
{
    return !head_start || PyLong_CheckExact(head_start) ||
           (PyFloat_CheckExact(head_start) && isfinite(PyFloat_AsDouble(head_start)));
}

static bool prepare(PyObject *pool, const anp_py_arguments *given)
{
    PyObject *done =
        PyObject_CallMethod(pool, "_prepare", given->head_start ? "(OO)" : "(O)",
                            given->timeout ? given->timeout : Py_Ellipsis, given->head_start);
    Py_XDECREF(done);
    return done != NULL;
}

/* Calls the pool's _prepare if an argument is not a simple one, to check it, or to make a new host
 * if the process has forked or the event loop has ended. */
extern inline bool anp_py_find_own_host(PyObject *pool, const anp_py_arguments *given,
                                        PyObject **host, anp_py_core **owner)
{
    bool simple = is_simple_timeout(given->timeout) && is_simple_head_start(given->head_start);
    if (!simple && !prepare(pool, given)) {
        return false;
    }
    while (find_host((pool_base *)pool, host, owner)) {
        if (!anp_is_inherited((*owner)->core) &&
            !atomic_load_explicit(&(*owner)->outlived_loop, memory_order_relaxed)) {
            return true;
        }
        Py_CLEAR(*host);
        Py_CLEAR(*owner);
        if (!prepare(pool, given)) {
            break;
        }
    }
    return false;
}

bool anp_py_may_wait(const anp_core *core, PyObject *timeout)
{
    if (!timeout || timeout == Py_Ellipsis) {
        return anp_core_acquire_timeout_ms(core) != 0;
    }
    int truth = timeout == Py_None ? 1 : PyObject_IsTrue(timeout);
    if (truth < 0) {
        PyErr_Clear(); /* the wait will then read it as a number */
    }
    return truth > 0;
}

PyObject *anp_py_token_of(const anp_py_core *owner, PyObject *host, PyObject *key)
{
    if (owner->has_items) {
        return key == Py_None ? Py_NewRef(key) : anp_py_call_host(owner, host, ANP_PY_TOKEN, key);
    }
    PyObject *live = PyObject_GetAttr(host, owner->py->names[ANP_PY_LIVE_TOKENS]);
    PyObject *token = live ? anp_py_look_up_weakly(live, key) : NULL;
    Py_XDECREF(live);
    return token || PyErr_Occurred() ? token : anp_py_call_host(owner, host, ANP_PY_TOKEN, key);
}

static inline PyObject *lend(anp_py_core *owner, PyObject *host, PyObject *token,
                             const anp_py_arguments *given)
{
    anp_py_caller borrower;
    if (!anp_py_find_caller(owner, host, &borrower)) {
        return NULL;
    }
    anypool_lease taken;
    anp_py_taken result = anp_py_take(owner, &borrower, token, given->timeout, &taken);
    int usable =
        result == ANP_PY_UNCHECKED ? anp_py_check(owner, host, taken) : result == ANP_PY_READY;
    PyObject *lease = NULL;
    if (usable > 0) {
        lease = anp_py_lease_new(owner, host, &borrower, taken);
    } else if (usable == 0) {
        lease = wait_for_lease(owner, host, token, given);
    }
    Py_XDECREF(borrower.task);
    return lease;
}

static inline PyObject *acquire(PyObject *pool, const anp_py_arguments *given)
{
    PyObject *host;
    anp_py_core *owner;
    if (!anp_py_find_own_host(pool, given, &host, &owner)) {
        return NULL;
    }
    PyObject *token = given->key ? anp_py_token_of(owner, host, given->key) : NULL;
    PyObject *lease = token || !given->key ? lend(owner, host, token, given) : NULL;
    Py_XDECREF(token);
    Py_DECREF(host);
    Py_DECREF((PyObject *)owner);
    return lease;
}

/* A keyword that only one kind of pool takes. A list of them ends with one that has no name. */
typedef struct keyword {
    const char *name;
    PyObject **argument;
} keyword;

static PyObject **find_keyword(const keyword *list, PyObject *name)
{
    while (list->name && PyUnicode_CompareWithASCIIString(name, list->name) != 0) {
        list++;
    }
    return list->argument;
}

static bool read_keywords(PyObject *const *values, PyObject *names, const keyword *own,
                          anp_py_arguments *given)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(names); i++) {
        PyObject *name = PyTuple_GetItem(names, i);
        PyObject **argument;
        if (PyUnicode_CompareWithASCIIString(name, "timeout") == 0) {
            argument = &given->timeout;
        } else if (PyUnicode_CompareWithASCIIString(name, "head_start") == 0) {
            argument = &given->head_start;
        } else {
            argument = find_keyword(own, name);
        }
        if (!argument) {
            PyErr_Format(PyExc_TypeError, "acquire() got an unexpected keyword argument %R", name);
            return false;
        }
        if (*argument) {
            PyErr_Format(PyExc_TypeError, "acquire() got two values for %R", name);
            return false;
        }
        *argument = values[i];
    }
    return true;
}

/* For an acquire that takes no key. */
static inline bool read_arguments(PyObject *const *args, Py_ssize_t count, PyObject *names,
                                  const keyword *own, anp_py_arguments *given)
{
    if (count > 1) {
        PyErr_SetString(PyExc_TypeError,
                        "acquire() takes at most 1 argument by position, the timeout");
        return false;
    }
    *given = (anp_py_arguments){.timeout = count ? args[0] : NULL};
    return !names || read_keywords(args + count, names, own, given);
}

static PyObject *pool_acquire(PyObject *pool, PyObject *const *args, Py_ssize_t count,
                              PyObject *names)
{
    static const keyword own[] = {{0}};
    anp_py_arguments given;
    return read_arguments(args, count, names, own, &given) ? acquire(pool, &given) : NULL;
}

static PyObject *pool_acquire_item(PyObject *pool, PyObject *const *args, Py_ssize_t count,
                                   PyObject *names)
{
    PyObject *among = NULL;
    PyObject *prefer = NULL;
    const keyword own[] = {{"among", &among}, {"prefer", &prefer}, {0}};
    anp_py_arguments given;
    if (!read_arguments(args, count, names, own, &given)) {
        return NULL;
    }
    if (!among && !prefer) {
        return acquire(pool, &given);
    }
    given.key = PyTuple_Pack(2, among ? among : Py_None, prefer ? prefer : Py_None);
    PyObject *lease = given.key ? acquire(pool, &given) : NULL;
    Py_XDECREF(given.key);
    return lease;
}

static PyObject *pool_acquire_keyed(PyObject *pool, PyObject *const *args, Py_ssize_t count,
                                    PyObject *names)
{
    if (count > 2) {
        return PyErr_Format(PyExc_TypeError, "acquire() takes at most 2 positional arguments, the "
                                             "key and the timeout");
    }
    anp_py_arguments given = {.key = count ? args[0] : NULL, .timeout = count > 1 ? args[1] : NULL};
    if (names &&
        !read_keywords(args + count, names, (keyword[]){{"key", &given.key}, {0}}, &given)) {
        return NULL;
    }
    return given.key ? acquire(pool, &given)
                     : PyErr_Format(PyExc_TypeError, "acquire() missing required argument 'key'");
}

static PyMethodDef plain_acquire = {
    "acquire", ANP_PY_METHOD(pool_acquire), METH_FASTCALL | METH_KEYWORDS,
    "acquire($self, /, timeout=..., *, head_start=0)\n--\n\n"
    "Borrow a resource, as a Lease.\n\n"
    "An omitted `timeout` means the pool's acquire_timeout, and None means no limit. 0 takes\n"
    "only a resource that needs no check or creation, but sets that work going.\n\n"
    "With a `head_start`, the caller queues as if it had come that many seconds earlier.\n\n"
    "Raises PoolTimeout, PoolClosed, TooManyWaiters or CreateError."};

static PyMethodDef keyed_acquire = {
    "acquire", ANP_PY_METHOD(pool_acquire_keyed), METH_FASTCALL | METH_KEYWORDS,
    "acquire($self, /, key, timeout=..., *, head_start=0)\n--\n\n"
    "Borrow a resource that was made for `key`, as a Lease. The rest is as in Pool.acquire."};

static PyMethodDef item_acquire = {
    "acquire", ANP_PY_METHOD(pool_acquire_item), METH_FASTCALL | METH_KEYWORDS,
    "acquire($self, /, timeout=..., *, among=None, prefer=None, head_start=0)\n--\n\n"
    "Borrow an item, or a resource that was made from one, as a Lease.\n\n"
    "`among` is the keys that will do. `prefer` is a key to use if it is healthy and has room\n"
    "now. The rest is as in Pool.acquire."};

/* The interpreter has a shortcut for calling a C method, but not one that is inherited. So the
 * method is made for the pool's own class. */
PyObject *anp_py_add_acquire(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyTypeObject *type;
    int has;
    if (!PyArg_ParseTuple(args, "O!i", &PyType_Type, &type, &has)) {
        return NULL;
    }
    PyMethodDef *with_keys = has == ANP_HAS_ITEMS ? &item_acquire : &keyed_acquire;
    PyObject *method = PyDescr_NewMethod(type, has ? with_keys : &plain_acquire);
    bool added = method && PyObject_SetAttrString((PyObject *)type, "acquire", method) == 0;
    Py_XDECREF(method);
    return added ? Py_NewRef(Py_None) : NULL;
}

static PyObject *pool_replace_host(pool_base *self, PyObject *args)
{
    PyObject *expected;
    PyObject *host;
    anp_py_core *owner;
    const anp_py_state *py = anp_py_state_of(Py_TYPE((PyObject *)self));
    if (!PyArg_ParseTuple(args, "OOO!", &expected, &host, py->core_type, &owner)) {
        return NULL;
    }
    PyObject *old_host = NULL;
    anp_py_core *old_owner = NULL;
    ANP_PY_LOCK(self)
    if (expected == Py_None || expected == self->host) {
        old_host = self->host;
        old_owner = self->owner;
        self->host = Py_NewRef(host);
        self->owner = (anp_py_core *)Py_NewRef((PyObject *)owner);
    }
    ANP_PY_UNLOCK()
    Py_XDECREF(old_host);
    Py_XDECREF((PyObject *)old_owner);
    Py_RETURN_NONE;
}

static PyObject *pool_host(pool_base *self, void *Py_UNUSED(closure))
{
    PyObject *host;
    anp_py_core *owner;
    find_host(self, &host, &owner);
    Py_XDECREF((PyObject *)owner);
    return host;
}

static int pool_traverse(pool_base *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->host);
    return 0;
}

static int pool_clear(pool_base *self)
{
    Py_CLEAR(self->host);
    Py_CLEAR(self->owner);
    return 0;
}

static void pool_dealloc(pool_base *self)
{
    PyObject_GC_UnTrack(self);
    pool_clear(self);
    anp_py_free(self);
}

static PyMethodDef methods[] = {
    {"_lease_for", ANP_PY_METHOD(pool_acquire_keyed), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_replace_host", ANP_PY_METHOD(pool_replace_host), METH_VARARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {{"_host", (getter)pool_host, NULL, NULL, NULL}, {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)PyType_GenericNew},
    {Py_tp_traverse, (void *)pool_traverse},
    {Py_tp_clear, (void *)pool_clear},
    {Py_tp_dealloc, (void *)pool_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

PyType_Spec anp_py_pool_base_spec = {
    .name = "anypool._binding.PoolBase",
    .basicsize = sizeof(pool_base),
    .flags =
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_BASETYPE,
    .slots = slots,
};
