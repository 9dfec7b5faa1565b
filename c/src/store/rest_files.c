/* The rests in a cap's folder. Each is an empty file, whose name has the key's hash and the time at
 * which the rest ends. So a listing reads them all, and a longer rest needs no lock to replace a
 * shorter one. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "store.h"

#define NAME_LENGTH (ANP_ID_DIGITS + strlen(".") + ANP_ID_DIGITS + strlen(".rest"))
/* A rest that ends later than any could was written before the clock was set back. */
#define TOO_LONG (ANP_LONGEST_STORED_REST + (60 * ANP_SECOND))

static const char *path_of(anp_directory_session *self, const anp_cap_rest *rest)
{
    char ending[32];
    snprintf(ending, sizeof ending, ".%016" PRIx64 ".rest", (uint64_t)rest->until);
    return anp_cap_path(self, rest->hash, ending);
}

int anp_read_rest_name(void *session, const char *name)
{
    uint64_t hash = strlen(name) == NAME_LENGTH ? anp_read_id(name, ".") : 0;
    uint64_t until = hash ? anp_read_id(name + ANP_ID_DIGITS + 1, ".rest") : 0;
    anp_cap_rests *listed = &((anp_session *)session)->member.exchange.rests;
    bool is_rest = until > 0 && until <= INT64_MAX;
    return !is_rest || anp_rests_append(listed, (anp_cap_rest){hash, (int64_t)until, false})
               ? 0
               : ENOMEM;
}

static int end_replaced_rests(anp_session *session)
{
    anp_exchange *exchange = &session->member.exchange;
    bool replaces_any = false;
    ANP_EACH (const anp_cap_rest, change, exchange->rest_changes.entries,
              exchange->rest_changes.count) {
        replaces_any = replaces_any || change->replaces;
    }
    int failure =
        replaces_any ? anp_folder_visit(session->directory.folder.text, anp_read_rest_name, session)
                     : 0;
    ANP_EACH (const anp_cap_rest, rest, exchange->rests.entries, exchange->rests.count) {
        const anp_cap_rest *change = anp_rests_find(&exchange->rest_changes, rest->hash);
        if (change && change->replaces) {
            anp_path_remove(path_of(&session->directory, rest));
        }
    }
    exchange->rests.count = 0;
    return failure;
}

anp_store_status anp_write_rest_files(anp_session *session, anypool_error *reason)
{
    anp_directory_session *self = &session->directory;
    const anp_exchange *exchange = &session->member.exchange;
    const anp_cap_rests *changes = &exchange->rest_changes;
    anp_store_status status =
        changes->count ? anp_cap_folder_enter(session, true, reason) : ANP_STORE_OK;
    int failure = status == ANP_STORE_OK ? end_replaced_rests(session) : 0;
    ANP_EACH (const anp_cap_rest, change, changes->entries, changes->count) {
        int64_t span = anp_rest_span(exchange, change);
        if (span > 0 && status == ANP_STORE_OK && !failure) {
            anp_cap_rest rest = {change->hash, anp_wall_time() + span, false};
            failure = anp_path_touch(path_of(self, &rest), self->for_group);
        }
    }
    return failure ? anp_directory_failure(reason, "write a rest", failure) : status;
}

/* A key keeps its two latest files. If it kept one, a listing that was under way as that was
 * replaced could miss both the old and the new. */
void anp_remove_ended_rests(anp_session *session)
{
    anp_exchange *exchange = &session->member.exchange;
    anp_cap_rests *listed = &exchange->rests;
    anp_rests_sort(listed);
    for (uint32_t index = 0; index < listed->count; index++) {
        anp_cap_rest *rest = &listed->entries[index];
        if (rest->until <= exchange->time || rest->until > exchange->time + TOO_LONG ||
            (index + 2 < listed->count && rest[2].hash == rest->hash)) {
            anp_path_remove(path_of(&session->directory, rest));
            rest->until = 0;
        }
    }
}
