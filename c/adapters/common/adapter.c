#include "adapter.h"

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
    return status == ANYPOOL_NO_MEMORY ? anp_lack_memory(error) : status;
}
