/* What the main extension and the adapters' extensions have in common. */
#ifndef ANP_EXTENSION_H
#define ANP_EXTENSION_H

#include <Python.h>

/* Where there is a GIL, it is the lock. So nothing between these two may run Python code, or make
 * an object that could set the collector going. */
#ifdef Py_GIL_DISABLED
#define ANP_PY_LOCK(object) Py_BEGIN_CRITICAL_SECTION(object);
#define ANP_PY_UNLOCK() Py_END_CRITICAL_SECTION();
#else
#define ANP_PY_LOCK(object) {
#define ANP_PY_UNLOCK() }
#endif

#define ANP_PY_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* Parts a lease's resource from its handle as the lease ends. It is C, handed over in a capsule,
 * because it must neither fail nor be interrupted. */
typedef void anp_py_revoke(PyObject *resource);
#define ANP_PY_REVOKE_CAPSULE "anypool.revoke"

#endif
