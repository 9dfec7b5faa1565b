#include "adapter.h"

#include "text.h"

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

static bool can_take_callbacks(const anypool_factory *factory)
{
    size_t needed = offsetof(anypool_factory, dispose) + sizeof factory->dispose;
    return factory && factory->struct_size >= needed;
}

anypool_status anp_hand_over(const anypool_factory *made, anypool_status status,
                             anypool_factory *factory, anypool_error *error)
{
    if (status == ANYPOOL_OK && can_take_callbacks(factory) &&
        anp_copy_shared_fields(factory, made, factory->struct_size, sizeof *made)) {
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
