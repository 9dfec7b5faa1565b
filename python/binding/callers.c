/* The core knows the holder of a lease only by number. Each thread or task is noted here when it
 * first borrows, so that a message can name it without a search through all threads or tasks. */
#include "binding.h"

_Thread_local anp_py_noted_caller anp_py_noted_thread;

/* Counts freed callers. Until it changes, no task can have been given another's address. */
static atomic_uint callers_freed;

/* A weak reference's callback. 'entry' is the dict and the key. */
static PyObject *forget(PyObject *entry, PyObject *Py_UNUSED(reference))
{
    callers_freed++;
    if (PyDict_DelItem(PyTuple_GetItem(entry, 0), PyTuple_GetItem(entry, 1)) < 0) {
        return NULL;
    }
    return Py_NewRef(Py_None);
}

static bool remember(PyObject *callers, PyObject *number, PyObject *caller)
{
    static PyMethodDef method = {"forget", forget, METH_O, NULL};
    PyObject *entry = PyTuple_Pack(2, callers, number);
    PyObject *callback = entry ? PyCFunction_New(&method, entry) : NULL;
    PyObject *reference = callback ? PyWeakref_NewRef(caller, callback) : NULL;
    bool stored = reference && PyDict_SetItem(callers, number, reference) == 0;
    Py_XDECREF(reference);
    Py_XDECREF(callback);
    Py_XDECREF(entry);
    return stored;
}

static bool note_task(const anp_py_state *py, PyObject *task)
{
    static _Thread_local struct {
        anp_py_noted_caller caller;
        unsigned callers_freed;
    } last;
    unsigned freed = callers_freed;
    if (last.caller.number == (uintptr_t)task && last.caller.py == py &&
        last.callers_freed == freed) {
        return true;
    }
    PyObject *number = PyLong_FromVoidPtr(task);
    int known = number ? PyDict_Contains(py->callers, number) : -1;
    bool noted = known == 0 ? remember(py->callers, number, task) : known > 0;
    Py_XDECREF(number);
    if (noted) {
        last.caller = (anp_py_noted_caller){.py = py, .number = (uintptr_t)task};
        last.callers_freed = freed;
    }
    return noted;
}

/* A new reference to an object that stands for the event loop that this thread is running.
 *
 * On Python 3.11 it takes a system call to ask for the loop, which would cost half as much as the
 * rest of a lease. But there asyncio puts a new object in the thread's dict whenever a loop starts
 * or stops on the thread, so that object serves. */
static PyObject *loop_mark(const anp_py_core *owner, PyObject *host)
{
    PyObject *own = Py_Version < 0x030C0000 ? PyThreadState_GetDict() : NULL;
    PyObject *holder = own ? PyDict_GetItem(own, owner->py->names[ANP_PY_LOOP_HOLDER]) : NULL;
    return holder ? Py_NewRef(holder) : anp_py_call_host(owner, host, ANP_PY_RUNNING_LOOP, NULL);
}

/* The host keeps the mark alive, so that no other object can have its address. */
bool anp_py_note_loop(anp_py_core *owner, PyObject *host)
{
    PyObject *mark = loop_mark(owner, host);
    atomic_store_explicit(&owner->loop_mark, NULL, memory_order_relaxed);
    bool kept = mark && PyObject_SetAttr(host, owner->py->names[ANP_PY_LOOP_MARK], mark) == 0;
    if (kept) {
        atomic_store_explicit(&owner->loop_mark, mark, memory_order_relaxed);
    }
    Py_XDECREF(mark);
    return kept;
}

int anp_py_is_on_loop(anp_py_core *owner, PyObject *host)
{
    PyObject *mark = loop_mark(owner, host);
    if (!mark) {
        return -1;
    }
    bool is_own = mark == atomic_load_explicit(&owner->loop_mark, memory_order_relaxed);
    Py_DECREF(mark);
    return is_own;
}

bool anp_py_task_as_caller(const anp_py_state *py, PyObject *task, anp_py_caller *found)
{
    if (task && task != Py_None && !note_task(py, task)) {
        Py_CLEAR(task);
    }
    *found = (anp_py_caller){.thread = anp_this_thread(), .task = task, .number = (uintptr_t)task};
    return task != NULL;
}

bool anp_py_note_new_thread(const anp_py_state *py, PyObject *host, uint64_t id)
{
    PyObject *thread = PyObject_CallMethod(host, "own_thread", NULL);
    PyObject *number = thread ? PyLong_FromUnsignedLongLong(id) : NULL;
    bool noted = number && (thread == Py_None || remember(py->callers, number, thread));
    Py_XDECREF(number);
    Py_XDECREF(thread);
    if (noted) {
        anp_py_noted_thread = (anp_py_noted_caller){.py = py, .number = id};
    }
    return noted;
}

/* Reads the attribute behind Thread.name, which is a property in Python. */
PyObject *anp_py_thread_name(const anp_py_state *py, uint64_t id)
{
    PyObject *number = PyLong_FromUnsignedLongLong(id);
    PyObject *thread = number ? anp_py_look_up_weakly(py->callers, number) : NULL;
    PyObject *name = thread ? PyObject_GetAttr(thread, py->names[ANP_PY_THREAD_NAME]) : NULL;
    Py_XDECREF(thread);
    Py_XDECREF(number);
    return name;
}
