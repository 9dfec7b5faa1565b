#include "counter.h"

#include <stdlib.h>

#include "report.h"

static _Atomic uint64_t freed_uses;

counter *counter_new(void)
{
    counter *made = aligned_alloc(alignof(counter), sizeof *made);
    bench_require(made != NULL, "out of memory");
    made->uses = 0;
    return made;
}

void counter_free(counter *self)
{
    atomic_fetch_add(&freed_uses, self->uses);
    free(self);
}

void counter_check(uint64_t uses)
{
    bench_require(atomic_exchange(&freed_uses, 0) == uses, "a resource had two holders at once");
}
