#include "numbers.h"

#define NAME_IN(names, value)                                                                      \
    ((size_t)(value) < sizeof(names) / sizeof((names)[0]) ? (names)[value] : "unknown")

const char *anypool_status_name(anypool_status status)
{
    static const char *const names[] = {
        [ANYPOOL_OK] = "ANYPOOL_OK",
        [ANYPOOL_TIMEOUT] = "ANYPOOL_TIMEOUT",
        [ANYPOOL_CLOSED] = "ANYPOOL_CLOSED",
        [ANYPOOL_TOO_MANY_WAITERS] = "ANYPOOL_TOO_MANY_WAITERS",
        [ANYPOOL_CREATE_FAILED] = "ANYPOOL_CREATE_FAILED",
        [ANYPOOL_STALE_LEASE] = "ANYPOOL_STALE_LEASE",
        [ANYPOOL_INVALID_ARGUMENT] = "ANYPOOL_INVALID_ARGUMENT",
        [ANYPOOL_NO_MEMORY] = "ANYPOOL_NO_MEMORY",
        [ANYPOOL_NO_ROOM] = "ANYPOOL_NO_ROOM",
        [ANYPOOL_STORE_FAILED] = "ANYPOOL_STORE_FAILED",
    };
    return NAME_IN(names, status);
}

const char *anypool_reason_name(anypool_reason reason)
{
    static const char *const names[ANP_REASONS] = {
        [ANYPOOL_REASON_IDLE] = "idle",         [ANYPOOL_REASON_HARD_IDLE] = "hard_idle",
        [ANYPOOL_REASON_LIFETIME] = "lifetime", [ANYPOOL_REASON_USES] = "uses",
        [ANYPOOL_REASON_INVALID] = "invalid",   [ANYPOOL_REASON_DISCARDED] = "discarded",
        [ANYPOOL_REASON_SURPLUS] = "surplus",   [ANYPOOL_REASON_INVALIDATED] = "invalidated",
        [ANYPOOL_REASON_LEAKED] = "leaked",     [ANYPOOL_REASON_CLOSED] = "closed",
        [ANYPOOL_REASON_REPLACED] = "replaced", [ANYPOOL_REASON_GAVE_WAY] = "gave_way",
    };
    return NAME_IN(names, reason);
}

const char *anypool_event_name(anypool_event_kind kind)
{
    static const char *const names[] = {
        [ANYPOOL_EVENT_CREATED] = "created",
        [ANYPOOL_EVENT_CREATE_FAILED] = "create_failed",
        [ANYPOOL_EVENT_DESTROYED] = "destroyed",
        [ANYPOOL_EVENT_VALIDATION_FAILED] = "validation_failed",
        [ANYPOOL_EVENT_TIMEOUT] = "timeout",
        [ANYPOOL_EVENT_LEAK] = "leak",
        [ANYPOOL_EVENT_CALLBACK_STUCK] = "callback_stuck",
        [ANYPOOL_EVENT_WARNING] = "warning",
    };
    return NAME_IN(names, kind);
}
