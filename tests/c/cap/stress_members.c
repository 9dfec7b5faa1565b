/* Real threads in several pools with different options, on one cap. The argument is the number of
 * seconds. The count is the backend's own, and no caller may time out. */
#include <stdlib.h>
#include <string.h>

#include "members.h"

enum { LIMIT = 5, PER_KEY = 2, KEYS = 4, MEMBERS = 6, THREADS_IN_EACH = 3 };

static anypool *members[MEMBERS];
static atomic_int open_in_all, open_for[KEYS];
static atomic_int creates;
static atomic_bool has_been_full;
static int64_t ends_at;

static void destroy(void *context, void *made)
{
    (void)context;
    sleep_us(200);
    --*(atomic_int *)made;
    open_in_all--;
}

static bool create(void *context, const void *key, size_t size, void **made, anypool_error *reason)
{
    (void)size, (void)reason;
    atomic_int *count = &open_for[*(const unsigned char *)key];
    int open = ++open_in_all;
    CHECK(open <= LIMIT && ++*count <= PER_KEY);
    if (open == LIMIT) {
        has_been_full = true;
    }
    sleep_us(500);
    if (++creates % 17 == 0) {
        destroy(context, count);
        return false;
    }
    *made = count;
    return true;
}

/* A machine that stalls in the middle of an exchange makes the store seem silent. */
static void fail_on_warning(void *context, const anypool_event *event)
{
    (void)context;
    if (event->kind == ANYPOOL_EVENT_WARNING && !strstr(event->message, "it does not answer")) {
        FAIL("%s", event->message);
    }
}

static void use_once(anypool *member, unsigned *seed)
{
    char key = (char)(rand_r(seed) % KEYS);
    int choice = rand_r(seed) % 100;
    int64_t timeout_ms = choice < 10 ? choice % 3 : PATIENCE;
    anypool_lease lease;
    anypool_error reason;
    anypool_status status = anypool_acquire_keyed(member, &key, 1, timeout_ms, &lease, &reason);
    if (status == ANYPOOL_TIMEOUT && timeout_ms < PATIENCE) {
        return;
    }
    if (status != ANYPOOL_OK) {
        FAIL("%s", reason.message);
    }
    sleep_us(rand_r(seed) % 1000);
    CHECK_OK(choice >= 95 ? anypool_discard(member, lease) : anypool_release(member, lease));
    if (choice == 50) {
        CHECK_OK(anypool_refresh(member));
    } else if (choice == 51) {
        CHECK_OK(anypool_invalidate_keyed(member, &key, 1));
    } else if (choice == 52) {
        CHECK_OK(anypool_resize(member, 0, 2 + (rand_r(seed) % 4), NULL));
    }
}

static void *borrow(void *index)
{
    unsigned seed = (unsigned)*(int *)index;
    anypool *member = members[seed % MEMBERS];
    /* On a slow machine the cap takes longer to fill. */
    while (now_ms() < ends_at + (has_been_full ? 0 : PATIENCE)) {
        use_once(member, &seed);
    }
    return NULL;
}

CAP_TEST(the_limits_hold_and_nobody_starves)
{
    cap_options.per_key = PER_KEY;
    use_cap(LIMIT);
    factory = (anypool_factory){sizeof factory, .create_keyed = create, .destroy = destroy};
    rival_options.clock = NULL;
    rival_options.fail_fast = false;
    rival_options.max_backoff_ms = 5;
    rival_options.on_event = fail_on_warning;
    rival_options.tenure_ms = ANYPOOL_AUTO;
    for (int index = 0; index < MEMBERS; index++) {
        rival_options.max_shares = index == 1 ? 3 : 1;
        rival_options.spares = index == 2;
        rival_options.max_surge = index == 3;
        rival_options.max_uses = index == 3 ? 5 : ANYPOOL_NEVER;
        rival_options.inline_callbacks =
            index == 4 ? ANYPOOL_INLINE_CREATE | ANYPOOL_INLINE_DESTROY : 0;
        members[index] = open_rival();
    }
    CHECK_OK(anypool_set_key_limits(members[5], "", 1, 1, ANYPOOL_DEFAULT, NULL));
    CHECK_OK(anypool_wait_ready(members[5], PATIENCE, NULL));
    ends_at = now_ms() + (argument(1, 2) * SECOND);
    run_threads(MEMBERS * THREADS_IN_EACH, borrow);
    for (int index = 0; index < MEMBERS; index++) {
        CHECK(stats_of(members[index]).acquired > 0);
        close_rival(members[index]);
    }
    CHECK(has_been_full);
    CHECK_EQUAL(open_in_all, 0);
}
