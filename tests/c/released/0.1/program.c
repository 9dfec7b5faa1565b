/* Calls every function of release 0.1, in the C that is also C++. It needs no server.
 *
 * Nothing in this directory may change. Built with the headers beside it, this shows that an old
 * binary runs on today's libraries; built with today's, that old source still compiles. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <anypool.h>
#include <anypool_ffi.h>
#include <anypool_pq.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define CHECK_OK(call) CHECK((call) == ANYPOOL_OK)

static void check(bool holds, const char *condition, int line)
{
    if (!holds) {
        fprintf(stderr, "program.c:%d: %s\n", line, condition);
        abort();
    }
}

typedef struct calls {
    int validated, reset, disposed, evictions_heard;
} calls;

static bool create_keyed(void *context, const void *key, size_t key_size, void **resource,
                         anypool_error *error)
{
    (void)context;
    if (key_size == 0) {
        error->code = 42;
        snprintf(error->message, sizeof error->message, "an empty key");
        return false;
    }
    *resource = malloc(key_size + 1);
    CHECK(*resource != NULL);
    memcpy(*resource, key, key_size + 1);
    return true;
}

static bool create(void *context, void **resource, anypool_error *error)
{
    return create_keyed(context, "plain", 5, resource, error);
}

static void destroy(void *context, void *resource)
{
    (void)context;
    free(resource);
}

static bool validate(void *context, void *resource, anypool_error *error)
{
    (void)error;
    ((calls *)context)->validated++;
    return resource != NULL;
}

static bool reset(void *context, void *resource, anypool_error *error)
{
    (void)error;
    ((calls *)context)->reset++;
    return resource != NULL;
}

static void dispose(void *context)
{
    ((calls *)context)->disposed++;
}

static void on_event(void *context, const anypool_event *event)
{
    CHECK(strcmp(event->pool, "old") == 0 && event->message[0] && !event->error);
    if (event->kind == ANYPOOL_EVENT_DESTROYED && event->reason == ANYPOOL_REASON_IDLE) {
        ((calls *)context)->evictions_heard++;
    }
}

static void use_leases(anypool *pool, anypool_clock *clock)
{
    anypool_lease lease;
    anypool_lease second;
    anypool_error error;
    CHECK_OK(anypool_wait_ready(pool, ANYPOOL_NEVER, &error));
    CHECK_OK(anypool_clock_advance(clock, 600));
    CHECK(anypool_clock_now_ms(clock) == 600);
    CHECK_OK(anypool_acquire(pool, ANYPOOL_DEFAULT, &lease, &error));
    CHECK(strcmp((const char *)lease.resource, "plain") == 0);
    CHECK(anypool_acquire(pool, 0, &second, &error) == ANYPOOL_TIMEOUT);
    CHECK(strstr(error.message, "'old'") != NULL);
    CHECK_OK(anypool_release(pool, lease));
    CHECK(anypool_release(pool, lease) == ANYPOOL_STALE_LEASE);

    CHECK_OK(anypool_resize(pool, 0, 3, &error));
    CHECK_OK(anypool_clock_advance(clock, 2000));
    CHECK_OK(anypool_acquire(pool, ANYPOOL_DEFAULT, &lease, &error));
    CHECK_OK(anypool_discard(pool, lease));
    CHECK_OK(anypool_invalidate(pool));
    CHECK_OK(anypool_evict(pool, ANYPOOL_DEFAULT));
}

static void use_a_pool(void)
{
    static calls seen;
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    factory.context = &seen;
    factory.create = create;
    factory.destroy = destroy;
    factory.validate = validate;
    factory.reset = reset;
    factory.dispose = dispose;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.name = "old";
    options.min_idle = options.max_size = 1;
    options.idle_timeout_ms = 1000;
    options.on_event = on_event;
    options.on_event_context = &seen;
    options.clock = anypool_clock_new();
    anypool *pool;
    CHECK_OK(anypool_open(&factory, &options, &pool, NULL));
    use_leases(pool, options.clock);

    anypool_stats stats = ANYPOOL_STATS_INIT;
    CHECK_OK(anypool_get_stats(pool, &stats));
    CHECK(stats.size == 0 && stats.max_size == 3 && stats.peak_size == 1);
    CHECK(stats.acquired == 2 && stats.timeouts == 1 && stats.created == 2);
    CHECK(stats.destroyed_by[ANYPOOL_REASON_IDLE] == 1);
    CHECK(stats.destroyed_by[ANYPOOL_REASON_DISCARDED] == 1);
    CHECK_OK(anypool_close(pool, ANYPOOL_DEFAULT));
    anypool_free(pool);
    anypool_clock_free(options.clock);
    CHECK(seen.validated == 1 && seen.reset == 1 && seen.evictions_heard == 1);
    CHECK(seen.disposed == 1);
}

static void use_keys_and_shares(void)
{
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    factory.create_keyed = create_keyed;
    factory.destroy = destroy;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.max_per_key = 1;
    options.max_shares = 2;
    anypool *pool;
    anypool_lease leases[3];
    anypool_error error;
    CHECK_OK(anypool_open(&factory, &options, &pool, &error));
    CHECK_OK(anypool_acquire_keyed(pool, "eu", 2, ANYPOOL_DEFAULT, &leases[0], &error));
    CHECK_OK(anypool_acquire_keyed(pool, "eu", 2, ANYPOOL_DEFAULT, &leases[1], &error));
    CHECK(leases[0].resource == leases[1].resource);
    CHECK(strcmp((const char *)leases[0].resource, "eu") == 0);
    CHECK(anypool_acquire_keyed(pool, "eu", 2, 0, &leases[2], &error) == ANYPOOL_TIMEOUT);
    CHECK(anypool_acquire_keyed(pool, "", 0, ANYPOOL_DEFAULT, &leases[2], &error) ==
          ANYPOOL_CREATE_FAILED);
    CHECK(error.code == 42 && strstr(error.message, "an empty key") != NULL);

    anypool_stats stats = ANYPOOL_STATS_INIT;
    CHECK_OK(anypool_get_stats_keyed(pool, "eu", 2, &stats));
    CHECK(stats.in_use == 1 && stats.acquired == 2);
    CHECK_OK(anypool_invalidate_keyed(pool, "eu", 2));
    CHECK_OK(anypool_release(pool, leases[0]));
    CHECK_OK(anypool_release(pool, leases[1]));
    anypool_free(pool);
}

static void use_names(void)
{
    CHECK(strcmp(anypool_status_name(ANYPOOL_NO_MEMORY), "ANYPOOL_NO_MEMORY") == 0);
    CHECK(strcmp(anypool_reason_name(ANYPOOL_REASON_CLOSED), "closed") == 0);
    CHECK(strcmp(anypool_event_name(ANYPOOL_EVENT_WARNING), "warning") == 0);
    CHECK(anypool_wait_bucket_ms(0) < anypool_wait_bucket_ms(1));
    CHECK(anypool_wait_bucket_ms(23) == ANYPOOL_NEVER);
}

static void use_libffi(void)
{
    static const char mode[] = "r";
    const void *path = "/dev/null";
    anypool_ffi_argument path_and_mode[] = {ANYPOOL_FFI_VALUE(&ffi_type_pointer, path),
                                            ANYPOOL_FFI_BUFFER(mode, sizeof mode)};
    anypool_ffi_call open_file = ANYPOOL_FFI_CALL_INIT;
    open_file.function = FFI_FN(fopen);
    open_file.result = &ffi_type_pointer;
    open_file.arguments = path_and_mode;
    open_file.argument_count = 2;
    anypool_ffi_argument handle = ANYPOOL_FFI_HANDLE;
    anypool_ffi_call close_file = ANYPOOL_FFI_CALL_INIT;
    close_file.function = FFI_FN(fclose);
    close_file.result = &ffi_type_sint;
    close_file.arguments = &handle;
    close_file.argument_count = 1;
    anypool_ffi_call has_position = close_file;
    has_position.function = FFI_FN(ftell);
    has_position.result = &ffi_type_slong;
    has_position.success = ANYPOOL_FFI_AT_LEAST;
    anypool_ffi_options options = ANYPOOL_FFI_OPTIONS_INIT;
    options.create = &open_file;
    options.destroy = &close_file;
    options.accept = &has_position;

    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    anypool *pool;
    anypool_lease lease;
    CHECK_OK(anypool_ffi_factory(&options, &factory, NULL));
    CHECK_OK(anypool_open(&factory, NULL, &pool, NULL));
    CHECK_OK(anypool_acquire(pool, ANYPOOL_DEFAULT, &lease, NULL));
    CHECK(fgetc((FILE *)lease.resource) == EOF);
    CHECK_OK(anypool_release(pool, lease));
    anypool_free(pool);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is get_password's type */
static bool refuse_password(void *context, char *password, size_t size, anypool_error *error)
{
    CHECK(password != NULL && size > 0);
    snprintf(error->message, sizeof error->message, "%s", (const char *)context);
    return false;
}

/* The password is asked for first, so no connection is tried. */
static void use_libpq(void)
{
    static char excuse[] = "the vault is shut";
    anypool_pq_options options = ANYPOOL_PQ_OPTIONS_INIT;
    options.get_password = refuse_password;
    options.get_password_context = excuse;
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    anypool *pool;
    anypool_lease lease;
    anypool_error error;
    CHECK_OK(anypool_pq_factory("host=/nonexistent", &options, &factory, &error));
    CHECK_OK(anypool_open(&factory, NULL, &pool, &error));
    CHECK(anypool_acquire(pool, ANYPOOL_DEFAULT, &lease, &error) == ANYPOOL_CREATE_FAILED);
    CHECK(strstr(error.message, excuse) != NULL);
    anypool_free(pool);
}

int main(void)
{
    use_a_pool();
    use_keys_and_shares();
    use_names();
    use_libffi();
    use_libpq();
    return 0;
}
