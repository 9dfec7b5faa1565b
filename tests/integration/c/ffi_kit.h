/* Shorthand for the tests of the libffi adapter. */
#ifndef TEST_FFI_KIT_H
#define TEST_FFI_KIT_H

#include <anypool_ffi.h>

#include "checks.h"

/* A call of 'callee' with one or more arguments, which lives to the end of the block. */
#define CALL(returns, callee, ...)                                                                 \
    (&(anypool_ffi_call){.struct_size = sizeof(anypool_ffi_call),                                  \
                         .name = #callee,                                                          \
                         .function = FFI_FN(callee),                                               \
                         .result = &ffi_type_##returns,                                            \
                         .arguments = (anypool_ffi_argument[]){__VA_ARGS__},                       \
                         .argument_count = sizeof((anypool_ffi_argument[]){__VA_ARGS__}) /         \
                                           sizeof(anypool_ffi_argument)})

#define FIELD(type, structure, member)                                                             \
    (&(anypool_ffi_call){.struct_size = sizeof(anypool_ffi_call),                                  \
                         .name = #member,                                                          \
                         .result = &ffi_type_##type,                                               \
                         .field_offset = offsetof(structure, member)})

#define OPTIONS(...)                                                                               \
    (&(anypool_ffi_options){.struct_size = sizeof(anypool_ffi_options), __VA_ARGS__})

#endif
