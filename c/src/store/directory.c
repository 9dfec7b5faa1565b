/* The store in a directory. Each cap has a folder there, in which each row and page is a file.
 *
 * A member holds a lock on each of its own, which only shows that it is alive. Nobody ever waits
 * for a lock, so a stopped process holds up no other. own_files.c writes the files, and roster.c
 * guards against rows that are deleted. */
#include <errno.h>
#include <string.h>

#include "store.h"

/* A row that is read during a write may seem damaged, so it is read up to this many times. */
#define READS 5

static anp_store_status publish(anp_session *session, anypool_error *reason)
{
    const anp_exchange *exchange = &session->member.exchange;
    anp_store_status status = anp_write_rest_files(session, reason);
    if (exchange->row.size > 0) {
        anp_store_status of_row = anp_write_own_files(session, reason);
        return of_row == ANP_STORE_OK ? status : of_row;
    }
    /* A reader makes nothing: a folder of root's would keep the cap's own users out. */
    anp_remove_own_files(&session->directory, exchange->id);
    return exchange->id ? status : anp_cap_folder_enter(session, false, reason);
}

/* NULL unless this listing has it already. */
static const anp_row *seen_row(const anp_session *session, uint64_t id)
{
    const anp_row *row = anp_table_find(&session->member.exchange.table, id);
    return row && row->seen ? row : NULL;
}

static int read_file(anp_session *session, uint64_t id)
{
    anp_directory_session *self = &session->directory;
    anp_table *table = &session->member.exchange.table;
    for (int reads = 0; reads < READS; reads++) {
        if (reads > 0) {
            anp_thread_sleep(reads * ANP_MILLISECOND / 2);
        }
        bool alive;
        int failure = anp_file_read_if_locked(anp_cap_path(self, id, ".row"), &self->text, &alive);
        if (failure) {
            return failure == ENOENT ? 0 : failure;
        }
        if (!alive) {
            anp_table_remove(table, id);
            anp_remove_row(self, id);
            return 0;
        }
        const anp_row *row = anp_table_put(table, id, self->text.text, self->text.size);
        if (!row || row->status != ANP_ROW_DAMAGED) {
            return row ? 0 : ENOMEM;
        }
    }
    return 0;
}

/* A page is written before the row that lists it, and read after, so it is never older than the row
 * says. While one is missing, nothing is granted. */
static int read_member(anp_session *session, uint64_t id)
{
    anp_exchange *exchange = &session->member.exchange;
    int failure = read_file(session, id);
    const anp_row *row = seen_row(session, id); /* reading a page may move it */
    const uint64_t *checksums = row ? row->page_checksums : NULL;
    uint32_t count = row ? row->page_count : 0;
    for (uint32_t index = 0; index < count && !failure; index++) {
        uint64_t page_id = anp_page_id(id, index);
        anp_row *page = anp_table_find(&exchange->table, page_id);
        if (page && page->status == ANP_ROW_OK && page->checksum == checksums[index]) {
            page->seen = true;
            continue;
        }
        failure = read_file(session, page_id);
        if (!seen_row(session, page_id)) {
            exchange->pause = anp_max(exchange->pause, ANP_POLL);
        }
    }
    return failure;
}

/* A page that no row lists counts too, for as long as it is locked. */
static int read_entry(void *context, const char *name)
{
    anp_session *session = context;
    uint64_t id = strlen(name) == ANP_ID_DIGITS + strlen(".row") ? anp_read_id(name, ".row") : 0;
    uint64_t member = anp_is_page(id) ? anp_member_id(id) : id;
    if (!id) {
        return anp_read_rest_name(session, name);
    }
    if (member == session->member.exchange.id) {
        return 0;
    }
    int failure = seen_row(session, member) ? 0 : read_member(session, member);
    return failure || id == member || seen_row(session, id) ? failure : read_file(session, id);
}

/* The listing is complete if no pause was due before it, and this member's row is in place after
 * it. */
static int read_rows(anp_session *session)
{
    anp_directory_session *self = &session->directory;
    anp_exchange *exchange = &session->member.exchange;
    bool is_member = anp_has_own_row(self);
    anp_table_begin_listing(&exchange->table);
    int failure = is_member ? anp_roster_read(self, &exchange->pause) : 0;
    failure = failure ? failure : anp_folder_visit(self->folder.text, read_entry, session);
    failure = failure || !is_member ? failure : anp_roster_compare(self, exchange);
    anp_file_close(&self->roster.file);
    if (failure) {
        return failure;
    }
    anp_table_end_listing(&exchange->table);
    if (is_member && anp_find_own_row(session) != 0) {
        exchange->pause = ANP_DIRECTORY_PAUSE;
        exchange->needs_another = true;
    }
    return 0;
}

anp_store_status anp_directory_exchange(anp_session *session, anypool_error *reason)
{
    anp_directory_session *self = &session->directory;
    anp_exchange *exchange = &session->member.exchange;
    anp_store_status status =
        anp_cap_folder_name(session) ? publish(session, reason) : ANP_STORE_NO_MEMORY;
    if (status != ANP_STORE_OK) {
        return status;
    }
    for (uint32_t index = 0; index < exchange->wake_count; index++) {
        anp_pipe_signal(anp_cap_path(self, exchange->wakes[index], ".wake"));
    }
    int failure = read_rows(session);
    if (failure) {
        /* The others can still read this member's row, so the store is not out of reach. */
        anp_directory_failure(reason, "read the rows", failure);
        return failure == ENOMEM ? ANP_STORE_NO_MEMORY : ANP_STORE_UNREADABLE;
    }
    exchange->time = anp_wall_time();
    if (exchange->id) {
        anp_remove_ended_rests(session);
    }
    return ANP_STORE_OK;
}

bool anp_directory_wait(anp_session *session, int descriptor, int64_t deadline)
{
    anp_directory_session *self = &session->directory;
    bool looks_for_loss =
        anp_has_own_row(self) && (session->member.exchange.holds || self->page_count > 0);
    if (looks_for_loss) {
        deadline = anp_min(deadline, self->page_count > 0 ? self->look_at
                                                          : anp_now() + ANP_LOOK_FOR_LOSS_EVERY);
    }
    if (anp_descriptors_wait(descriptor, self->pipe.is_open ? self->pipe.descriptor : -1,
                             deadline)) {
        anp_pipe_clear(&self->pipe);
        return true;
    }
    return looks_for_loss &&
           (anp_look_for_lost_pages(session, false) || anp_find_own_row(session) == ENOENT);
}

void anp_directory_free(anp_session *session)
{
    anp_directory_session *self = &session->directory;
    anp_remove_own_files(self, session->member.exchange.id);
    anp_buffer_free(&self->directory);
    anp_buffer_free(&self->folder);
    anp_buffer_free(&self->path);
    anp_buffer_free(&self->other_path);
    anp_buffer_free(&self->text);
    anp_buffer_free(&self->roster.text);
}
