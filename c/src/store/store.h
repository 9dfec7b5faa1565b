/* The store layer: where the members of a global cap keep their rows. A store holds no policy. It
 * writes one member's rests, pages and row, then lists all rests and the rows and pages of all live
 * members, and passes wake-ups on.
 *
 * Nothing here takes a core's lock, and a session is for one thread at a time. */
#ifndef ANP_STORE_H
#define ANP_STORE_H

#include "cap.h"
#include "transport.h"

typedef enum anp_store_kind { ANP_DIRECTORY, ANP_SERVER, ANP_HOSTED_SERVER } anp_store_kind;

/* Only 'references' ever changes. */
struct anypool_global_cap {
    _Atomic unsigned references;
    anp_store_kind kind;
    int64_t limit;
    int64_t per_key; /* 0 for none; ANYPOOL_AUTO if the host gives each key's */
    int64_t ttl;
    bool fail_open;
    char hash[33];      /* of the name, which is itself never part of a path or a command */
    char label[112];    /* for messages */
    anp_buffer address; /* the directory, or the server without its password */
    /* If so, 'address' is empty, since a process may become another user before it uses the cap. */
    bool is_default_directory;
    anypool_store *transport;
};

#define ANP_ID_DIGITS 16
/* How long nothing is granted from a directory that may have lost rows. */
#define ANP_DIRECTORY_PAUSE (300 * ANP_MILLISECOND)
#define ANP_LOOK_FOR_LOSS_EVERY (100 * ANP_MILLISECOND)

typedef struct anp_roster {
    anp_file file; /* open only during a listing */
    anp_buffer text;
    bool is_ready;
    int64_t began_at;     /* the last pause, on the wall clock */
    int64_t paused_until; /* because this member has missed a row */
} anp_roster;

/* A member's own row or page. If the copy that is not current is open, it was moved out of the
 * member's sight. Others may still see it, so it too is kept locked and up to date. */
typedef struct anp_row_file {
    anp_file copies[2];
    bool second_is_current;
} anp_row_file;

typedef struct anp_directory_session {
    anp_buffer directory; /* the store */
    anp_buffer folder;    /* the cap's own folder in that */
    bool for_group;
    anp_row_file row;
    anp_row_file **pages;
    uint32_t page_count;
    int64_t look_at; /* when it is next to check that its pages are in place */
    bool owes_pause; /* a file was lost, and it has not yet made another */
    anp_file pipe;
    anp_roster roster;
    anp_buffer path, other_path, text; /* for use within one call */
} anp_directory_session;

typedef struct anp_server_session {
    anp_connection *connection;
    char channel[64];
    char epoch[24]; /* which life of the store's data the table is from; empty before the first */
    int64_t cursor; /* the table has every change up to this one */
    int64_t sequence;
    int64_t answered_at;
    int64_t restore_until; /* when the rows that the store has lost would have expired */
    bool registered;       /* the store has confirmed a row of this member's */
    anp_buffer words;
    anp_command command;
} anp_server_session;

struct anp_session {
    anypool_global_cap *cap;
    anp_member member;
    union { /* by the cap's kind */
        anp_directory_session directory;
        anp_server_session server;
    };
};

/* global_cap.c */
anypool_global_cap *anp_global_cap_retain(anypool_global_cap *cap);
void anp_write_store_address(const anypool_global_cap *cap, anp_buffer *address);

/* session.c */
/* NULL if out of memory. */
anp_session *anp_session_join(anypool_global_cap *cap, const char *pool, uint64_t random_id);
/* Sleeps until 'descriptor' is readable, the deadline comes, or the store has news for this member.
 * Returns whether it has. May return early. */
bool anp_session_wait(anp_session *session, int descriptor, int64_t deadline);
/* Adds what is wrong, as in "its store ... is unreachable: ...". */
void anp_add_store_trouble(anypool_error *text, const anypool_global_cap *cap,
                           anp_store_status status, const anypool_error *reason);

/* folder.c */
/* Makes room for every path once, so that the next two cannot fail. False if out of memory. */
bool anp_cap_folder_name(anp_session *session);
/* Each is valid until its own next call. An id of 0 is left out. */
const char *anp_cap_path(anp_directory_session *self, uint64_t id, const char *ending);
const char *anp_cap_other_path(anp_directory_session *self, uint64_t id, const char *ending);
/* 0 unless the text begins with an id and then 'ending'. */
uint64_t anp_read_id(const char *text, const char *ending);
/* Checks who can change the folder. Without 'make', it may be missing. */
anp_store_status anp_cap_folder_enter(anp_session *session, bool make, anypool_error *reason);
/* For an errno value. */
anp_store_status anp_directory_failure(anypool_error *reason, const char *action, int number);

/* roster.c. The calls that return an int return an errno value. */
void anp_note_departure(anp_directory_session *self, uint64_t id); /* before its row is removed */
void anp_begin_pause(anp_directory_session *self);
/* Before a member's listing. It opens the roster's file, which the caller closes. */
int anp_roster_read(anp_directory_session *self, int64_t *pause);
/* Before the end of the listing. It pauses if a row has been deleted. */
int anp_roster_compare(anp_directory_session *self, anp_exchange *exchange);

/* own_files.c */
anp_store_status anp_write_own_files(anp_session *session, anypool_error *reason);
void anp_remove_own_files(anp_directory_session *self, uint64_t id);
void anp_remove_row(anp_directory_session *self, uint64_t id); /* or page, of any member */
bool anp_has_own_row(anp_directory_session *self);
int anp_find_own_row(anp_session *session); /* as anp_file_find */
/* Marks them to be written, and returns whether there are any. Unless 'at_once', it looks only if
 * that is due. */
bool anp_look_for_lost_pages(anp_session *session, bool at_once);

/* rest_files.c */
anp_store_status anp_write_rest_files(anp_session *session, anypool_error *reason);
int anp_read_rest_name(void *session, const char *name); /* of any file; returns an errno value */
void anp_remove_ended_rests(anp_session *session);       /* after a listing */

/* directory.c */
anp_store_status anp_directory_exchange(anp_session *session, anypool_error *reason);
bool anp_directory_wait(anp_session *session, int descriptor, int64_t deadline);
void anp_directory_free(anp_session *session);

/* valkey.c */
bool anp_server_open(anp_session *session); /* false if out of memory */
anp_store_status anp_server_exchange(anp_session *session, anypool_error *reason);
bool anp_server_wait(anp_session *session, int descriptor, int64_t deadline);
void anp_server_free(anp_session *session);

/* valkey_script.c */
extern const char anp_valkey_script[];

#endif
