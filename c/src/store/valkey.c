/* The store in a Valkey or Redis server: the script's arguments, and the meaning of its reply. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store.h"

bool anp_server_open(anp_session *session)
{
    anp_server_session *self = &session->server;
    anypool_store *transport = session->cap->transport;
    uint64_t id = session->member.exchange.id;
    snprintf(self->channel, sizeof self->channel, "anypool:{%s}:%016" PRIx64, session->cap->hash,
             id);
    self->connection = transport ? transport->open(transport, id ? self->channel : NULL) : NULL;
    return !transport || self->connection;
}

static void end_word(anp_server_session *self)
{
    anp_buffer_append(&self->words, "", 1);
    self->command.count++;
}

#define ADD_WORD(self, ...) (anp_buffer_print(&(self)->words, __VA_ARGS__), end_word(self))

static void add_pages(anp_server_session *self, const anp_exchange *exchange)
{
    const anp_table *pages = &exchange->pages;
    uint32_t sent = 0;
    ANP_EACH (const anp_row, page, pages->rows, exchange->row.size ? pages->count : 0) {
        sent += page->to_write;
    }
    ADD_WORD(self, "%" PRIu32, pages->count);
    ADD_WORD(self, "%" PRIu32, sent);
    ANP_EACH (const anp_row, page, pages->rows, sent ? pages->count : 0) {
        if (page->to_write) {
            ADD_WORD(self, "%016" PRIx64, page->id);
            anp_buffer_append(&self->words, page->text.text, page->text.size);
            end_word(self);
        }
    }
}

static void add_rest_changes(anp_server_session *self, const anp_exchange *exchange)
{
    const anp_cap_rests *changes = &exchange->rest_changes;
    ANP_EACH (const anp_cap_rest, change, changes->entries, changes->count) {
        int64_t span_ms = (anp_rest_span(exchange, change) + ANP_MILLISECOND - 1) / ANP_MILLISECOND;
        anp_buffer_print(&self->words, "%016" PRIx64 " %" PRId64 " %d ", change->hash, span_ms,
                         change->replaces);
    }
    end_word(self);
}

static void add_rows_to_restore(anp_server_session *self, const anp_table *table)
{
    int64_t life_ms = anp_max((self->restore_until - anp_now()) / ANP_MILLISECOND, 1);
    ANP_EACH (const anp_row, row, table->rows, table->count) {
        if (row->to_restore) {
            ADD_WORD(self, "%016" PRIx64, row->id);
            anp_row_write(row, &self->words);
            end_word(self);
            ADD_WORD(self, "%" PRId64, life_ms);
        }
    }
}

static void add_arguments(anp_session *session)
{
    anp_server_session *self = &session->server;
    const anp_exchange *exchange = &session->member.exchange;
    /* The braces keep all of a cap's keys on one node of a cluster. The last is the start of every
     * channel's name. */
    static const char *const keys[] = {"meta",     "rows",  "expiries", "changes",
                                       "renewals", "rests", ""};
    ADD_WORD(self, "6");
    for (size_t index = 0; index < sizeof keys / sizeof keys[0]; index++) {
        ADD_WORD(self, "anypool:{%s}:%s", session->cap->hash, keys[index]);
    }
    ADD_WORD(self, "%.*" PRIx64, exchange->id ? 16 : 0, exchange->id);
    ADD_WORD(self, "%" PRId64, ++self->sequence);
    ADD_WORD(self, "%s", exchange->row.size ? exchange->row.text : "");
    ADD_WORD(self, "%" PRId64, session->cap->ttl / ANP_MILLISECOND);
    ADD_WORD(self, "%s", self->epoch);
    ADD_WORD(self, "%" PRId64, self->cursor);
    /* After its ttl, a row that is missing is no sign that the store has lost anything. */
    ADD_WORD(self, "%d", self->registered && anp_now() < self->answered_at + session->cap->ttl);
    for (uint32_t index = 0; index < exchange->wake_count; index++) {
        anp_buffer_print(&self->words, "%016" PRIx64 " ", exchange->wakes[index]);
    }
    end_word(self);
    add_rest_changes(self, exchange);
    add_pages(self, exchange);
    add_rows_to_restore(self, &exchange->table);
}

/* EVAL, since EVALSHA would need a second way for a server that has lost its scripts. The server
 * compiles the script only once either way. */
const anp_command *anp_session_command(anp_session *session)
{
    anp_server_session *self = &session->server;
    anp_command *command = &self->command;
    anp_buffer_clear(&self->words);
    command->count = 2;
    add_arguments(session);
    const char **words =
        (const char **)realloc((void *)command->words, (size_t)command->count * sizeof *words);
    command->words = words ? words : command->words;
    if (!words || self->words.failed) {
        return NULL;
    }
    words[0] = "EVAL";
    words[1] = anp_valkey_script;
    const char *word = self->words.text;
    for (int index = 2; index < command->count; index++, word += strlen(word) + 1) {
        words[index] = word;
    }
    return command;
}

/* Reads a number that follows a space. After a mistake '*next' is NULL. */
static int64_t read_number(const char **next)
{
    size_t digits = *next && **next == ' ' ? strspn(*next + 1, "0123456789") : 0;
    int64_t number = digits > 0 && digits <= 18 ? strtoll(*next + 1, NULL, 10) : -1;
    *next = number < 0 ? NULL : *next + 1 + digits;
    return anp_max(number, 0);
}

static anp_store_status read_rows(anp_table *table, const char *next, const char *end)
{
    while (next < end) {
        uint64_t id = strtoull(next, NULL, 16);
        next = strspn(next, "0123456789abcdef") == 16 ? next + 16 : NULL;
        int64_t size = read_number(&next);
        if (!next || *next != '\n' || size >= end - next) {
            return ANP_STORE_UNREADABLE;
        }
        next++;
        if (size == 0) {
            anp_table_remove(table, id);
        } else if (!anp_table_put(table, id, next, (size_t)size)) {
            return ANP_STORE_NO_MEMORY;
        }
        next += size;
    }
    return ANP_STORE_OK;
}

/* A member that is cut off still has its resources, but cannot say so to a store that has lost its
 * row. So the members that saw the row put it back, for the rest of its ttl. Only a member that
 * holds or wants permits does, because the table of any other may be seconds out of date. */
static void keep_lost_rows(anp_session *session)
{
    anp_server_session *self = &session->server;
    anp_exchange *exchange = &session->member.exchange;
    exchange->lost_data = true;
    self->restore_until = self->answered_at + session->cap->ttl;
    if (session->member.keys == 0 || anp_now() >= self->restore_until) {
        return;
    }
    ANP_EACH (anp_row, row, exchange->table.rows, exchange->table.count) {
        bool may_hold = row->holder.held > 0 || row->page_count > 0;
        if (!row->seen && row->status == ANP_ROW_OK && may_hold) {
            row->seen = row->to_restore = exchange->needs_another = true;
        }
    }
}

typedef struct heading {
    char epoch[sizeof((anp_server_session *)NULL)->epoch];
    int64_t version, time, pause;
    bool whole;
    bool refused; /* the member's row, because its pages may be missing */
} heading;

/* Returns where the rests begin, or NULL. */
static const char *read_heading(const char *reply, heading *read)
{
    const char *next = strncmp(reply, "rows", 4) == 0 ? reply + 4 : NULL;
    snprintf(read->epoch, sizeof read->epoch, "%" PRId64, read_number(&next));
    read->version = read_number(&next);
    read->whole = read_number(&next);
    read->time = anp_min(read_number(&next), INT64_MAX / 4 / ANP_SECOND) * ANP_SECOND;
    read->time += anp_min(read_number(&next), ANP_MILLISECOND) * 1000;
    read->pause = anp_from_ms(read_number(&next));
    read->refused = read_number(&next);
    return next;
}

/* They are on the rest of the first line. Moves '*next' to the rows. */
static anp_store_status read_rests(anp_cap_rests *rests, const char **next)
{
    while (*next && **next == ' ') {
        anp_cap_rest rest = {.hash = anp_read_id(*next + 1, " ")};
        *next = rest.hash ? *next + 1 + ANP_ID_DIGITS : NULL;
        rest.until = anp_min(anp_from_ms(read_number(next)), INT64_MAX / 2);
        if (!anp_rests_append(rests, rest)) {
            return ANP_STORE_NO_MEMORY;
        }
    }
    if (!*next || **next != '\n') {
        return ANP_STORE_UNREADABLE;
    }
    ++*next;
    return ANP_STORE_OK;
}

static anp_store_status read_listing(anp_session *session, const heading *read, const char *rows,
                                     const char *end)
{
    anp_server_session *self = &session->server;
    anp_exchange *exchange = &session->member.exchange;
    anp_table *table = &exchange->table;
    ANP_EACH (anp_row, row, table->rows, table->count) {
        row->to_restore = false;
    }
    if (read->whole) {
        anp_table_begin_listing(table);
    }
    anp_store_status status = read_rows(table, rows, end);
    if (status != ANP_STORE_OK) {
        return status;
    }
    if (self->epoch[0] && strcmp(self->epoch, read->epoch) != 0) {
        keep_lost_rows(session);
    }
    anp_table_end_listing(table);
    memcpy(self->epoch, read->epoch, sizeof self->epoch);
    self->cursor = read->version;
    self->registered = exchange->row.size > 0 && !read->refused;
    self->answered_at = anp_now();
    exchange->time = read->time;
    /* The claims of a row that was not written must not be kept. */
    exchange->pause = anp_max(read->pause, read->refused ? ANP_POLL : 0);
    exchange->needs_another = exchange->needs_another || read->refused;
    ANP_EACH (anp_row, page, exchange->pages.rows, exchange->pages.count) {
        page->to_write = read->refused;
    }
    return ANP_STORE_OK;
}

anp_store_status anp_session_answer(anp_session *session, const char *reply, size_t size,
                                    anypool_error *reason)
{
    heading read;
    const char *next = read_heading(reply, &read);
    anp_store_status status = read_rests(&session->member.exchange.rests, &next);
    status = status == ANP_STORE_OK ? read_listing(session, &read, next, reply + size) : status;
    const char *after_format = strncmp(reply, "format", 6) == 0 ? reply + 6 : NULL;
    int64_t format = read_number(&after_format);
    if (after_format) {
        anp_say(reason, "it has format version %" PRId64 ", and this release reads only version 1",
                format);
    } else if (status == ANP_STORE_UNREADABLE) {
        anp_say(reason, "the keys anypool:{%s}:* are damaged; deleting them is safe",
                session->cap->hash);
    }
    return status;
}

anp_store_status anp_server_exchange(anp_session *session, anypool_error *reason)
{
    const anp_command *command = anp_session_command(session);
    const char *reply;
    size_t size;
    anp_store_status status = command
                                  ? session->cap->transport->call(session->server.connection,
                                                                  command, &reply, &size, reason)
                                  : ANP_STORE_NO_MEMORY;
    return status == ANP_STORE_OK ? anp_session_answer(session, reply, size, reason) : status;
}

bool anp_server_wait(anp_session *session, int descriptor, int64_t deadline)
{
    const anypool_store *transport = session->cap->transport;
    anp_connection *connection = session->server.connection;
    bool woken = anp_descriptors_wait(descriptor, transport->descriptor(connection), deadline);
    if (woken) {
        transport->clear(connection);
    }
    return woken;
}

void anp_server_free(anp_session *session)
{
    anp_server_session *self = &session->server;
    if (self->connection) {
        session->cap->transport->close(self->connection);
    }
    anp_buffer_free(&self->words);
    free((void *)self->command.words);
}
