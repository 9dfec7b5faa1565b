/* anypool_ffi: a factory made of any C library's own functions, described at run time and called
 * through libffi. Each resource is the library's handle, a pointer.
 * docs/reference/libffi.md has examples.
 *
 * Nothing can check a description against its function: a wrong description is undefined behaviour,
 * as a wrong prototype is. A variadic function cannot be described. Calls have no deadline. */
#ifndef ANYPOOL_FFI_H
#define ANYPOOL_FFI_H

#include <anypool.h>
#include <ffi.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef ANYPOOL_EXPORT /* only while the shared library is built */
#pragma GCC visibility push(default)
#endif

typedef enum anypool_ffi_kind {
    ANYPOOL_FFI_KIND_VALUE,  /* the 'size' bytes at 'data', as a 'type' */
    ANYPOOL_FFI_KIND_BUFFER, /* a pointer to a copy of those bytes, which calls share read-only */
    ANYPOOL_FFI_KIND_HANDLE, /* the handle */
    ANYPOOL_FFI_KIND_OUT     /* the address of a variable for the handle; create and destroy only */
} anypool_ffi_kind;

/* A 'type' is an integer, a float, a pointer, or a struct of those. List an array's elements one by
 * one. Unions, bit-fields and packed structs cannot be passed by value, and a struct is refused if
 * its members do not add up to 'size', or if libffi before 3.4.7 would pass it wrongly. */
typedef struct anypool_ffi_argument {
    anypool_ffi_kind kind;
    const ffi_type *type;
    const void *data;
    size_t size;
} anypool_ffi_argument;

/* Initialisers of an argument. ANYPOOL_FFI_VALUE takes a variable, not an expression. */
#define ANYPOOL_FFI_VALUE(type, variable)                                                          \
    {ANYPOOL_FFI_KIND_VALUE, (type), &(variable), sizeof(variable)}
#define ANYPOOL_FFI_BUFFER(data, size) {ANYPOOL_FFI_KIND_BUFFER, NULL, (data), (size)}
#define ANYPOOL_FFI_HANDLE {ANYPOOL_FFI_KIND_HANDLE, NULL, NULL, 0}
#define ANYPOOL_FFI_OUT {ANYPOOL_FFI_KIND_OUT, NULL, NULL, 0}

/* How a result, taken as an int64_t, compares with 'status' when the call has succeeded. */
typedef enum anypool_ffi_success {
    ANYPOOL_FFI_EQUALS,
    ANYPOOL_FFI_DIFFERS,
    ANYPOOL_FFI_AT_LEAST
} anypool_ffi_success;

/* A function with its arguments bound: at most 32, with 4096 bytes of values. With no function it
 * stands for a field of the handle's struct, which is read in place of a result; create and destroy
 * cannot be fields. Start from ANYPOOL_FFI_CALL_INIT, which makes a result of 0 mean success. */
typedef struct anypool_ffi_call {
    size_t struct_size;
    const char *name; /* for errors, such as "sqlite3_open"; may be NULL */
    void (*function)(void);
    const anypool_ffi_argument *arguments;
    size_t argument_count;
    size_t field_offset;
    const ffi_type *result; /* an integer, a pointer, or void, which always succeeds */
    anypool_ffi_success success;
    int64_t status;
} anypool_ffi_call;

#define ANYPOOL_FFI_CALL_INIT                                                                      \
    {sizeof(anypool_ffi_call), NULL, NULL, NULL, 0, 0, NULL, ANYPOOL_FFI_EQUALS, 0}

/* Start from ANYPOOL_FFI_OPTIONS_INIT. 'create' and 'destroy' are required. Every function but
 * 'create' takes the handle. An error's code is the result that failed, or errno if no handle was
 * made. */
typedef struct anypool_ffi_options {
    size_t struct_size;
    /* Returns the handle, or has one ANYPOOL_FFI_OUT and returns a status. A NULL handle is
     * failure. A handle that comes with a failing status is destroyed. */
    const anypool_ffi_call *create;
    /* Its result is ignored. */
    const anypool_ffi_call *destroy;
    /* Tests each new handle, for libraries that return an object even when they fail. A handle that
     * does not pass is destroyed. */
    const anypool_ffi_call *accept;
    /* As in anypool_factory. */
    const anypool_ffi_call *validate;
    const anypool_ffi_call *reset;
    /* Gives the library's error message for a handle that has just failed: a string, which is not
     * freed. For a field that is an array of char, give ffi_type_schar as the result. */
    const anypool_ffi_call *explain;
} anypool_ffi_options;

#define ANYPOOL_FFI_OPTIONS_INIT {sizeof(anypool_ffi_options), NULL, NULL, NULL, NULL, NULL, NULL}

/* Fills in 'factory', which starts from ANYPOOL_FACTORY_INIT, for one anypool_open. The pool then
 * owns the factory, even if anypool_open fails. If you do not call anypool_open, call
 * factory->dispose(factory->context).
 *
 * The options are copied with their calls, names, types, values and buffers. The functions, and
 * whatever a value or buffer points to, must last until the pool's last callback has returned.
 * 'error' may be NULL. Does not block, and calls none of the functions.
 * Returns OK, INVALID_ARGUMENT (the error names the call and the argument) or NO_MEMORY. */
anypool_status anypool_ffi_factory(const anypool_ffi_options *options, anypool_factory *factory,
                                   anypool_error *error);

#ifdef ANYPOOL_EXPORT
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
