/* CFFI unloads a library when its 'lib' is collected, and a function does not keep that alive. */
#include "pin.h"

#include <dlfcn.h>
#include <stddef.h>

const char *anp_pin(const void *function)
{
    Dl_info found;
    if (!dladdr(function, &found)) {
        return NULL;
    }
    /* Never closed. It fails only for the program itself, which stays in any case. */
    dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    return found.dli_saddr == function ? found.dli_sname : "";
}
