/* The methods of Core that may add keys. They are in C since the core then takes over a reference
 * to each new key's token. Each returns a status, and is given the address of an anypool_error. */
#include "binding.h"

PyObject *anp_py_set_key_limits(anp_py_core *owner, PyObject *args)
{
    PyObject *token;
    long long min_idle;
    long long max_size;
    PyObject *error;
    anp_key_name name;
    if (!PyArg_ParseTuple(args, "OLLO!", &token, &min_idle, &max_size, &PyLong_Type, &error) ||
        !anp_py_new_key_name(&token, &name)) {
        return NULL;
    }
    anypool_status status =
        anp_core_set_key_limits(owner->core, &name, min_idle, max_size, PyLong_AsVoidPtr(error));
    Py_XDECREF((PyObject *)name.tag);
    return PyLong_FromLong(status);
}

PyObject *anp_py_rest(anp_py_core *owner, PyObject *args)
{
    PyObject *token;
    long long span_ms;
    PyObject *error;
    anp_key_name name;
    if (!PyArg_ParseTuple(args, "OLO!", &token, &span_ms, &PyLong_Type, &error) ||
        !anp_py_new_key_name(&token, &name)) {
        return NULL;
    }
    anypool_status status = anp_core_rest(owner->core, &name, span_ms, PyLong_AsVoidPtr(error));
    Py_XDECREF((PyObject *)name.tag);
    return PyLong_FromLong(status);
}

/* The list is also kept here, where no Ctrl-C can put it out of step with the core's. */
static void keep_items(anp_py_core *owner, PyObject *tokens)
{
    PyObject *old;
    ANP_PY_LOCK(owner)
    old = owner->items;
    owner->items = Py_NewRef(tokens);
    ANP_PY_UNLOCK()
    Py_XDECREF(old);
}

PyObject *anp_py_set_items(anp_py_core *owner, PyObject *args)
{
    PyObject *tokens;
    PyObject *error;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &tokens, &PyLong_Type, &error)) {
        return NULL;
    }
    uint32_t count = (uint32_t)PyTuple_Size(tokens);
    anp_key_name *names = PyMem_Calloc(count, sizeof *names);
    PyObject **addresses = (PyObject **)PyMem_Calloc(count, sizeof *addresses);
    bool named = names && addresses;
    if (!named) {
        PyErr_NoMemory();
    }
    for (uint32_t i = 0; named && i < count; i++) {
        addresses[i] = PyTuple_GetItem(tokens, i);
        named = anp_py_new_key_name(&addresses[i], &names[i]);
        names[i].item = addresses[i];
    }
    anypool_status status = ANYPOOL_NO_MEMORY;
    if (named) {
        status = anp_core_set_items(owner->core, names, count, PyLong_AsVoidPtr(error));
    }
    if (status == ANYPOOL_OK) {
        keep_items(owner, tokens);
    }
    for (uint32_t i = 0; names && i < count; i++) {
        Py_XDECREF((PyObject *)names[i].tag);
    }
    PyMem_Free(names);
    PyMem_Free((void *)addresses);
    return named ? PyLong_FromLong(status) : NULL;
}

PyObject *anp_py_items(anp_py_core *owner, PyObject *Py_UNUSED(ignored))
{
    PyObject *tokens;
    ANP_PY_LOCK(owner)
    tokens = Py_XNewRef(owner->items);
    ANP_PY_UNLOCK()
    return tokens ? tokens : PyTuple_New(0);
}
