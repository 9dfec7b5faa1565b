/* A global cap's store, as a host sees it. The calls are for a host that brings its own client for
 * a Valkey server, as Python does. No lock is needed, but a session is for one thread at a time.
 *
 * The CFFI build reads this file with its preprocessor lines removed, so keep to plain C. */
#ifndef ANP_STORE_CALLS_H
#define ANP_STORE_CALLS_H

#include "protocol.h"

/* ANP_NO_LIMIT is the limit of a cap that has none, in rows and views. */
enum { ANP_MAX_PERMITS = 1000000, ANP_NO_LIMIT = 10000000 };

/* One reader's or member's use of a store. */
typedef struct anp_session anp_session;

/* How an exchange with the store ended. */
typedef enum anp_store_status {
    ANP_STORE_OK,
    ANP_STORE_UNREACHABLE, /* it may come back */
    ANP_STORE_UNUSABLE,    /* somebody must put it right, as with a wrong password */
    ANP_STORE_UNREADABLE,  /* it answers, but what it holds is damaged, or of an unknown version */
    ANP_STORE_NO_MEMORY
} anp_store_status;

/* A command for the server. Its words are ASCII. */
typedef struct anp_command {
    int count;
    const char **words;
} anp_command;

/* As anypool_global_cap_open, for a server that the host talks to. 'address' is for messages. */
anypool_status anp_global_cap_open_hosted(const char *name, int64_t limit,
                                          const anypool_global_cap_options *options,
                                          const char *address, anypool_global_cap **cap,
                                          anypool_error *error);
/* What the store knows a key by. Never 0. */
uint64_t anp_key_hash(const void *bytes, size_t size);

/* A session that only reads. NULL if out of memory. */
anp_session *anp_session_open(anypool_global_cap *cap);
void anp_session_free(anp_session *session);
/* One whole exchange, unless the cap is hosted. It blocks. */
anp_store_status anp_session_exchange(anp_session *session, anypool_error *reason);
/* The two halves of an exchange with a server. The command is NULL if out of memory, and is valid
 * until the next call. */
const anp_command *anp_session_command(anp_session *session);
anp_store_status anp_session_answer(anp_session *session, const char *reply, size_t size,
                                    anypool_error *reason);
/* After a reader's exchange: OK, or else the message for the user. 'reason' may be 'error'. */
anypool_status anp_session_check(const anp_session *session, anp_store_status status,
                                 const anypool_error *reason, anypool_error *error);
/* The next member, from a position that starts at 0. False after the last. */
bool anp_session_holder(const anp_session *session, uint32_t *position, anp_holder_info *holder);

#endif
