#include "kit.h"

#include <string.h>
#include <unistd.h>

anypool_loop *loop;

anypool_loop *new_loop(void)
{
    anypool_loop *made;
    CHECK_OK(anypool_loop_open(pool, &made, NULL));
    return made;
}

void open_loop_of(uint32_t max_size)
{
    open_pool_of(max_size);
    loop = new_loop();
}

void free_loop(void)
{
    anypool_loop_free(loop);
    loop = NULL;
}

void record_answer(void *context, anypool_status status, anypool_lease lease,
                   const anypool_error *reason)
{
    query *self = context;
    CHECK_EQUAL(++self->calls, 1);
    self->status = status;
    if (status == ANYPOOL_OK) {
        CHECK(!reason);
        self->held = hold(self->key, lease);
    } else {
        CHECK(reason && !lease.resource && !lease.id);
        self->error = *reason;
    }
    if (self->then) {
        self->then(self);
    }
}

void ask(query *self, int64_t timeout_ms)
{
    anypool_request request = {.struct_size = sizeof request,
                               .timeout_ms = timeout_ms,
                               .head_start_ms = self->head_start_ms,
                               .key = self->key,
                               .key_size = self->key ? strlen(self->key) : 0};
    self->through = self->through ? self->through : loop;
    self->calls = 0;
    CHECK_OK(anypool_loop_acquire(self->through, &request, record_answer, self, &self->id));
    CHECK(self->id != 0);
    CHECK_EQUAL(self->calls, 0);
}

bool is_readable(const anypool_loop *watched, int64_t within_ms)
{
    return becomes_readable(anypool_loop_fd(watched), within_ms);
}

anypool_status answer(query *self)
{
    while (!self->calls) {
        CHECK(is_readable(self->through, PATIENCE));
        anypool_loop_run(self->through);
    }
    return self->status;
}

resource *granted(query *self)
{
    if (answer(self) != ANYPOOL_OK) {
        FAIL("the request failed: %s", self->error.message);
    }
    return self->held;
}

void release_later(resource *held)
{
    CHECK_OK(anypool_release_later(pool, *lease_of(held, --held->lent)));
}

void check_on_worker(void)
{
    CHECK(!on_main_thread());
}
