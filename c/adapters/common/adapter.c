#include "adapter.h"

#include <string.h>

#include "text.h"

/* No release has a struct near this size, so a larger one is uninitialised memory. */
enum { LARGEST_STRUCT = 4096 };

anypool_status anp_refuse(anypool_error *error, const char *format, ...)
{
    if (error) {
        *error = (anypool_error){0};
        va_list arguments;
        va_start(arguments, format);
        anp_add_list(error, format, arguments);
        va_end(arguments);
    }
    return ANYPOOL_INVALID_ARGUMENT;
}

bool anp_copy_versioned(void *own, const void *given, size_t own_size)
{
    size_t given_size = *(const size_t *)given;
    if (given_size <= sizeof given_size || given_size > LARGEST_STRUCT) {
        return false;
    }
    memcpy(own, given, given_size < own_size ? given_size : own_size);
    return true;
}

static bool can_take_callbacks(const anypool_factory *factory)
{
    size_t needed = offsetof(anypool_factory, dispose) + sizeof factory->dispose;
    return factory && factory->struct_size >= needed && factory->struct_size <= LARGEST_STRUCT;
}

anypool_status anp_hand_over(const anypool_factory *made, anypool_status status,
                             anypool_factory *factory, anypool_error *error)
{
    if (status == ANYPOOL_OK && can_take_callbacks(factory)) {
        size_t size = factory->struct_size;
        memcpy(factory, made, size < sizeof *made ? size : sizeof *made);
        factory->struct_size = size;
        return ANYPOOL_OK;
    }
    if (made->context) {
        made->dispose(made->context);
    }
    if (status == ANYPOOL_OK) {
        return anp_refuse(error, "factory must point to one that starts from ANYPOOL_FACTORY_INIT");
    }
    if (status == ANYPOOL_NO_MEMORY) {
        anp_say(error, "out of memory");
    }
    return status;
}
