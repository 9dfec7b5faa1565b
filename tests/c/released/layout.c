/* The numbers that released programs have compiled into them, on 64-bit Linux. It is enough that
 * this file compiles.
 *
 * Lines may be added. The only number that may change is the SIZE of a struct that the header lets
 * grow, when a FIELD is added at its end. */
#include <anypool.h>
#include <anypool_ffi.h>
#include <anypool_pq.h>

#define SIZE(type, size) _Static_assert(sizeof(type) == (size), #type " has changed size")
#define VALUE(name, value) _Static_assert((name) == (value), #name " has changed")
#define FIELD(type, field, offset, size)                                                           \
    _Static_assert(offsetof(type, field) == (offset) && sizeof(((type *)NULL)->field) == (size),   \
                   #type "." #field " has moved or changed size")

/* NOLINTBEGIN(bugprone-sizeof-expression,misc-redundant-expression): both are meant */
VALUE(ANYPOOL_NEVER, INT64_MAX);
VALUE(ANYPOOL_DEFAULT, INT64_MIN);
VALUE(ANYPOOL_AUTO, INT64_MIN + 1);
VALUE(ANYPOOL_MAX_KEY_SIZE, 4096);
VALUE(ANYPOOL_INLINE_CREATE, 1);
VALUE(ANYPOOL_INLINE_VALIDATE, 2);
VALUE(ANYPOOL_INLINE_DESTROY, 4);

SIZE(anypool_status, 4);
VALUE(ANYPOOL_OK, 0);
VALUE(ANYPOOL_TIMEOUT, 1);
VALUE(ANYPOOL_CLOSED, 2);
VALUE(ANYPOOL_TOO_MANY_WAITERS, 3);
VALUE(ANYPOOL_CREATE_FAILED, 4);
VALUE(ANYPOOL_STALE_LEASE, 5);
VALUE(ANYPOOL_INVALID_ARGUMENT, 6);
VALUE(ANYPOOL_NO_MEMORY, 7);
VALUE(ANYPOOL_NO_ROOM, 8);
VALUE(ANYPOOL_STORE_FAILED, 9);

SIZE(anypool_error, 512);
FIELD(anypool_error, code, 0, 4);
FIELD(anypool_error, message, 4, 508);

SIZE(anypool_lease, 16);
FIELD(anypool_lease, resource, 0, 8);
FIELD(anypool_lease, id, 8, 8);

SIZE(anypool_factory, 80);
FIELD(anypool_factory, struct_size, 0, 8);
FIELD(anypool_factory, context, 8, 8);
FIELD(anypool_factory, create, 16, 8);
FIELD(anypool_factory, destroy, 24, 8);
FIELD(anypool_factory, validate, 32, 8);
FIELD(anypool_factory, reset, 40, 8);
FIELD(anypool_factory, dispose, 48, 8);
FIELD(anypool_factory, create_keyed, 56, 8);
FIELD(anypool_factory, is_permanent, 64, 8);
FIELD(anypool_factory, weigh, 72, 8);

SIZE(anypool_reason, 4);
VALUE(ANYPOOL_REASON_NONE, -1);
VALUE(ANYPOOL_REASON_IDLE, 0);
VALUE(ANYPOOL_REASON_HARD_IDLE, 1);
VALUE(ANYPOOL_REASON_LIFETIME, 2);
VALUE(ANYPOOL_REASON_USES, 3);
VALUE(ANYPOOL_REASON_INVALID, 4);
VALUE(ANYPOOL_REASON_DISCARDED, 5);
VALUE(ANYPOOL_REASON_SURPLUS, 6);
VALUE(ANYPOOL_REASON_INVALIDATED, 7);
VALUE(ANYPOOL_REASON_LEAKED, 8);
VALUE(ANYPOOL_REASON_CLOSED, 9);
VALUE(ANYPOOL_REASON_REPLACED, 10);
VALUE(ANYPOOL_REASON_GAVE_WAY, 11);

SIZE(anypool_event_kind, 4);
VALUE(ANYPOOL_EVENT_CREATED, 0);
VALUE(ANYPOOL_EVENT_CREATE_FAILED, 1);
VALUE(ANYPOOL_EVENT_DESTROYED, 2);
VALUE(ANYPOOL_EVENT_VALIDATION_FAILED, 3);
VALUE(ANYPOOL_EVENT_TIMEOUT, 4);
VALUE(ANYPOOL_EVENT_LEAK, 5);
VALUE(ANYPOOL_EVENT_CALLBACK_STUCK, 6);
VALUE(ANYPOOL_EVENT_WARNING, 7);

SIZE(anypool_event, 48);
FIELD(anypool_event, kind, 0, 4);
FIELD(anypool_event, reason, 4, 4);
FIELD(anypool_event, pool, 8, 8);
FIELD(anypool_event, message, 16, 8);
FIELD(anypool_event, error, 24, 8);
FIELD(anypool_event, key, 32, 8);
FIELD(anypool_event, key_size, 40, 8);

SIZE(anypool_options, 232);
FIELD(anypool_options, struct_size, 0, 8);
FIELD(anypool_options, name, 8, 8);
FIELD(anypool_options, max_size, 16, 4);
FIELD(anypool_options, min_idle, 20, 4);
FIELD(anypool_options, acquire_timeout_ms, 24, 8);
FIELD(anypool_options, max_waiters, 32, 8);
FIELD(anypool_options, idle_timeout_ms, 40, 8);
FIELD(anypool_options, hard_idle_timeout_ms, 48, 8);
FIELD(anypool_options, eviction_interval_ms, 56, 8);
FIELD(anypool_options, keepalive_interval_ms, 64, 8);
FIELD(anypool_options, validate_after_ms, 72, 8);
FIELD(anypool_options, max_lifetime_ms, 80, 8);
FIELD(anypool_options, max_uses, 88, 8);
FIELD(anypool_options, max_creating, 96, 8);
FIELD(anypool_options, fail_fast, 104, 8);
FIELD(anypool_options, max_backoff_ms, 112, 8);
FIELD(anypool_options, callback_timeout_ms, 120, 8);
FIELD(anypool_options, leak_timeout_ms, 128, 8);
FIELD(anypool_options, on_event, 136, 8);
FIELD(anypool_options, on_event_context, 144, 8);
FIELD(anypool_options, clock, 152, 8);
FIELD(anypool_options, max_shares, 160, 8);
FIELD(anypool_options, max_per_key, 168, 8);
FIELD(anypool_options, spares, 176, 8);
FIELD(anypool_options, max_surge, 184, 8);
FIELD(anypool_options, spread, 192, 8);
FIELD(anypool_options, max_weight, 200, 8);
FIELD(anypool_options, tenure_ms, 208, 8);
FIELD(anypool_options, global_cap, 216, 8);
FIELD(anypool_options, inline_callbacks, 224, 8);

SIZE(anypool_global_cap_options, 48);
FIELD(anypool_global_cap_options, struct_size, 0, 8);
FIELD(anypool_global_cap_options, directory, 8, 8);
FIELD(anypool_global_cap_options, store, 16, 8);
FIELD(anypool_global_cap_options, per_key, 24, 8);
FIELD(anypool_global_cap_options, ttl_ms, 32, 8);
FIELD(anypool_global_cap_options, fail_open, 40, 8);

SIZE(anypool_holder, 48);
FIELD(anypool_holder, host, 0, 8);
FIELD(anypool_holder, pool, 8, 8);
FIELD(anypool_holder, pid, 16, 8);
FIELD(anypool_holder, held, 24, 8);
FIELD(anypool_holder, waiting, 32, 8);
FIELD(anypool_holder, limit, 40, 8);

SIZE(anypool_item, 24);
FIELD(anypool_item, key, 0, 8);
FIELD(anypool_item, key_size, 8, 8);
FIELD(anypool_item, resource, 16, 8);

SIZE(anypool_request, 96);
FIELD(anypool_request, struct_size, 0, 8);
FIELD(anypool_request, timeout_ms, 8, 8);
FIELD(anypool_request, head_start_ms, 16, 8);
FIELD(anypool_request, key, 24, 8);
FIELD(anypool_request, key_size, 32, 8);
FIELD(anypool_request, among, 40, 8);
FIELD(anypool_request, among_count, 48, 8);
FIELD(anypool_request, avoid, 56, 8);
FIELD(anypool_request, avoid_count, 64, 8);
FIELD(anypool_request, prefer, 72, 8);
FIELD(anypool_request, leases, 80, 8);
FIELD(anypool_request, count, 88, 8);

SIZE(anypool_stats, 504);
FIELD(anypool_stats, struct_size, 0, 8);
FIELD(anypool_stats, size, 8, 4);
FIELD(anypool_stats, idle, 12, 4);
FIELD(anypool_stats, in_use, 16, 4);
FIELD(anypool_stats, creating, 20, 4);
FIELD(anypool_stats, validating, 24, 4);
FIELD(anypool_stats, destroying, 28, 4);
FIELD(anypool_stats, waiting, 32, 4);
FIELD(anypool_stats, min_idle, 36, 4);
FIELD(anypool_stats, max_size, 40, 4);
FIELD(anypool_stats, peak_size, 44, 4);
FIELD(anypool_stats, acquired, 48, 8);
FIELD(anypool_stats, waited, 56, 8);
FIELD(anypool_stats, wait_time_ms, 64, 8);
FIELD(anypool_stats, timeouts, 72, 8);
FIELD(anypool_stats, rejected, 80, 8);
FIELD(anypool_stats, created, 88, 8);
FIELD(anypool_stats, create_failures, 96, 8);
FIELD(anypool_stats, validation_failures, 104, 8);
FIELD(anypool_stats, leaks, 112, 8);
FIELD(anypool_stats, destroyed, 120, 8);
FIELD(anypool_stats, destroyed_by, 128, 128);
FIELD(anypool_stats, wait_histogram, 256, 192);
FIELD(anypool_stats, spares_target, 448, 8);
FIELD(anypool_stats, weight, 456, 8);
FIELD(anypool_stats, max_weight, 464, 8);
FIELD(anypool_stats, backing_off, 472, 8);
FIELD(anypool_stats, resting, 480, 8);
FIELD(anypool_stats, failing, 488, 8);
FIELD(anypool_stats, slow, 496, 8);

SIZE(anypool_pq_options, 56);
FIELD(anypool_pq_options, struct_size, 0, 8);
FIELD(anypool_pq_options, connect_sql, 8, 8);
FIELD(anypool_pq_options, command_timeout_ms, 16, 8);
FIELD(anypool_pq_options, reset_session, 24, 8);
FIELD(anypool_pq_options, get_password, 32, 8);
FIELD(anypool_pq_options, get_password_context, 40, 8);
FIELD(anypool_pq_options, client_encoding, 48, 8);

SIZE(anypool_ffi_kind, 4);
VALUE(ANYPOOL_FFI_KIND_VALUE, 0);
VALUE(ANYPOOL_FFI_KIND_BUFFER, 1);
VALUE(ANYPOOL_FFI_KIND_HANDLE, 2);
VALUE(ANYPOOL_FFI_KIND_OUT, 3);

SIZE(anypool_ffi_argument, 32);
FIELD(anypool_ffi_argument, kind, 0, 4);
FIELD(anypool_ffi_argument, type, 8, 8);
FIELD(anypool_ffi_argument, data, 16, 8);
FIELD(anypool_ffi_argument, size, 24, 8);

SIZE(anypool_ffi_success, 4);
VALUE(ANYPOOL_FFI_EQUALS, 0);
VALUE(ANYPOOL_FFI_DIFFERS, 1);
VALUE(ANYPOOL_FFI_AT_LEAST, 2);

SIZE(anypool_ffi_call, 72);
FIELD(anypool_ffi_call, struct_size, 0, 8);
FIELD(anypool_ffi_call, name, 8, 8);
FIELD(anypool_ffi_call, function, 16, 8);
FIELD(anypool_ffi_call, arguments, 24, 8);
FIELD(anypool_ffi_call, argument_count, 32, 8);
FIELD(anypool_ffi_call, field_offset, 40, 8);
FIELD(anypool_ffi_call, result, 48, 8);
FIELD(anypool_ffi_call, success, 56, 4);
FIELD(anypool_ffi_call, status, 64, 8);

SIZE(anypool_ffi_options, 56);
FIELD(anypool_ffi_options, struct_size, 0, 8);
FIELD(anypool_ffi_options, create, 8, 8);
FIELD(anypool_ffi_options, destroy, 16, 8);
FIELD(anypool_ffi_options, accept, 24, 8);
FIELD(anypool_ffi_options, validate, 32, 8);
FIELD(anypool_ffi_options, reset, 40, 8);
FIELD(anypool_ffi_options, explain, 48, 8);
/* NOLINTEND(bugprone-sizeof-expression,misc-redundant-expression) */
