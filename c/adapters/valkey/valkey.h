/* What the files of the Valkey adapter share. */
#ifndef ANP_VALKEY_H
#define ANP_VALKEY_H

#include <hiredis.h>

#include "adapter.h"
#include "list.h"
#include "transport.h"

/* url.c */

/* The parts are decoded, and point into the text that was read. Any may be NULL. */
typedef struct anp_valkey_url {
    const char *host, *port; /* or else the path */
    const char *path;
    const char *user, *password;
    const char *database;
    char address[320]; /* for messages, so without the user and the password */
} anp_valkey_url;

/* Cuts 'text' up in place. Returns what is wrong with it, without quoting it, or NULL. */
const char *anp_valkey_url_read(char *text, anp_valkey_url *url);

/* link.c */

/* One socket to the server. A zeroed link is closed. It must stay at one address. */
typedef struct anp_valkey_link {
    redisReader *reader; /* NULL while it is closed */
    int socket;
    anp_link place; /* among those that a forked child closes */
} anp_valkey_link;

/* After any of these has failed, the link must be closed. */
anp_store_status anp_valkey_connect(anp_valkey_link *link, const anp_valkey_url *url,
                                    anypool_error *reason);
/* The reply may be an error of the server's. The caller frees it. */
anp_store_status anp_valkey_ask(anp_valkey_link *link, const anp_command *command,
                                redisReply **reply, anypool_error *reason);
/* Discards what has arrived, without blocking. False if the link has broken. */
bool anp_valkey_discard(const anp_valkey_link *link);
void anp_valkey_close(anp_valkey_link *link); /* if it is open */

#endif
