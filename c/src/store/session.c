/* A reader's or a member's use of a store, whichever kind that is. */
#include <stdio.h>
#include <stdlib.h>

#include "store.h"

static anp_session *open_as(anypool_global_cap *cap, uint64_t id)
{
    anp_session *session = calloc(1, sizeof *session);
    if (!session) {
        return NULL;
    }
    session->cap = anp_global_cap_retain(cap);
    session->member.own.id = session->member.exchange.id = id;
    if (cap->kind != ANP_DIRECTORY && !anp_server_open(session)) {
        anp_session_free(session);
        return NULL;
    }
    return session;
}

anp_session *anp_session_open(anypool_global_cap *cap)
{
    return open_as(cap, 0);
}

anp_session *anp_session_join(anypool_global_cap *cap, const char *pool, uint64_t random_id)
{
    anp_session *session = open_as(cap, anp_member_id(random_id));
    if (!session) {
        return NULL;
    }
    anp_member *member = &session->member;
    anp_holder_info *holder = &member->own.holder;
    member->ttl = cap->kind == ANP_DIRECTORY ? 30 * ANP_SECOND : cap->ttl;
    member->own.per_key = cap->per_key == ANYPOOL_AUTO ? 0 : cap->per_key;
    holder->limit = cap->limit;
    holder->pid = anp_process_id();
    anp_host_name(holder->host, sizeof holder->host);
    snprintf(holder->pool, sizeof holder->pool, "%.*s",
             anp_fitting_length(pool, sizeof holder->pool - 1), pool);
    return session;
}

void anp_session_free(anp_session *session)
{
    if (session->cap->kind == ANP_DIRECTORY) {
        anp_directory_free(session);
    } else {
        anp_server_free(session);
    }
    anp_member_free(&session->member);
    anypool_global_cap_free(session->cap);
    free(session);
}

anp_store_status anp_session_exchange(anp_session *session, anypool_error *reason)
{
    return session->cap->kind == ANP_DIRECTORY ? anp_directory_exchange(session, reason)
                                               : anp_server_exchange(session, reason);
}

bool anp_session_wait(anp_session *session, int descriptor, int64_t deadline)
{
    return session->cap->kind == ANP_DIRECTORY ? anp_directory_wait(session, descriptor, deadline)
                                               : anp_server_wait(session, descriptor, deadline);
}

void anp_add_store_trouble(anypool_error *text, const anypool_global_cap *cap,
                           anp_store_status status, const anypool_error *reason)
{
    static const char *const troubles[] = {
        [ANP_STORE_UNREACHABLE] = "is unreachable",
        [ANP_STORE_UNUSABLE] = "cannot be used",
        [ANP_STORE_UNREADABLE] = "cannot be read",
        [ANP_STORE_NO_MEMORY] = "cannot be read",
    };
    anp_buffer address = {0};
    anp_write_store_address(cap, &address);
    const char *place = address.failed ? "" : address.text;
    anp_add(text, "its store %.*s %s: %s", anp_fitting_length(place, 150), place, troubles[status],
            (status == ANP_STORE_NO_MEMORY ? &anp_out_of_memory : reason)->message);
    anp_buffer_free(&address);
}

anypool_status anp_session_check(const anp_session *session, anp_store_status status,
                                 const anypool_error *reason, anypool_error *error)
{
    anypool_error cause = *reason;
    const anp_row *unreadable = anp_table_find_unreadable(&session->member.exchange.table);
    if (status == ANP_STORE_OK && unreadable) {
        status = ANP_STORE_UNREADABLE;
        anp_explain_unreadable(unreadable, &cause);
    }
    if (status == ANP_STORE_OK || status == ANP_STORE_NO_MEMORY) {
        return status == ANP_STORE_OK ? ANYPOOL_OK : anp_lack_memory(error);
    }
    if (error) {
        anp_say(error, "%s: ", session->cap->label);
        anp_add_store_trouble(error, session->cap, status, &cause);
    }
    return ANYPOOL_STORE_FAILED;
}

bool anp_session_holder(const anp_session *session, uint32_t *position, anp_holder_info *holder)
{
    return anp_table_next_holder(&session->member.exchange.table, position, holder);
}

anypool_status anypool_global_cap_holders(anypool_global_cap *cap,
                                          void (*visit)(void *context,
                                                        const anypool_holder *holder),
                                          void *context, anypool_error *error)
{
    if (!cap || !visit) {
        return anp_refuse(error, "cap and visit must not be NULL");
    }
    anp_session *session = anp_session_open(cap);
    if (!session) {
        return anp_lack_memory(error);
    }
    int cancellation = anp_cancellation_disable();
    anypool_error reason = {0};
    anp_store_status outcome = anp_session_exchange(session, &reason);
    anypool_status status = anp_session_check(session, outcome, &reason, error);
    anp_holder_info info;
    for (uint32_t i = 0; status == ANYPOOL_OK && anp_session_holder(session, &i, &info);) {
        visit(context, &(anypool_holder){info.host, info.pool, info.pid, info.held, info.waiting,
                                         info.limit == ANP_NO_LIMIT ? ANYPOOL_NEVER : info.limit});
    }
    anp_session_free(session);
    anp_cancellation_restore(cancellation);
    return status;
}
