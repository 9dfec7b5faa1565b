/* The store in a directory. Each cap has a folder there, and each member two files in that: its
 * row, and a named pipe that wakes it.
 *
 * A member holds a lock on its own row, which only shows that it is alive. Nobody ever waits for a
 * lock, so a stopped process holds up no other.
 *
 * If the folder is deleted, the rows go but the resources do not. So nothing is taken from a folder
 * until it has a file named 'ready', which is made only after the holders have had time to notice
 * the loss and write their rows again.
 *
 * A deletion goes one file at a time, so a row may be gone while 'ready' is still there. To tell
 * that from a member's departure, whoever removes a row on purpose first notes it in the file
 * 'departed'. A member that misses a row, and finds no note of it, pauses too. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store.h"

#define LOOK_FOR_LOSS_EVERY (100 * ANP_MILLISECOND)
#define READY_AFTER (300 * ANP_MILLISECOND)
/* A row that is read during a write may seem damaged, so it is read up to this many times. */
#define READS 5
/* A join fails if the folder is being deleted just then. */
#define JOINS 3
#define ID_DIGITS 16
/* How many notes 'departed' holds. If one overwrites another, that costs only a needless pause. */
#define NOTES 1021

/* Valid until the next call. An id of 0 is left out. */
static const char *path_of(anp_directory_session *self, uint64_t id, const char *ending)
{
    anp_buffer_clear(&self->path);
    anp_buffer_print(&self->path, "%s/%.*" PRIx64 "%s", self->folder.text, id ? ID_DIGITS : 0, id,
                     ending);
    return self->path.text;
}

/* Makes room for every path once, so that path_of cannot fail. */
static bool name_folder(anp_session *session)
{
    anp_directory_session *self = &session->directory;
    if (self->path.text) {
        return true;
    }
    anp_buffer_clear(&self->directory);
    anp_buffer_clear(&self->folder);
    anp_buffer_clear(&self->path);
    anp_write_store_address(session->cap, &self->directory);
    if (self->directory.failed) {
        return false;
    }
    anp_buffer_print(&self->folder, "%s/anypool-%s", self->directory.text, session->cap->hash);
    return !self->folder.failed && anp_buffer_reserve(&self->path, self->folder.size + 256);
}

typedef struct note {
    size_t offset;
    char text[ID_DIGITS + 1];
} note;

static note note_of(uint64_t id)
{
    note made = {.offset = (size_t)(id % NOTES) * ID_DIGITS};
    snprintf(made.text, sizeof made.text, "%016" PRIx64, id);
    return made;
}

static bool has_departed(anp_directory_session *self, uint64_t id)
{
    note expected = note_of(id);
    char found[ID_DIGITS + 1] = "";
    anp_file notes = {0};
    if (anp_file_open(&notes, path_of(self, 0, "departed"), ANP_FILE_READ, false) == 0) {
        (void)anp_file_read(&notes, expected.offset, found, ID_DIGITS, &(size_t){0});
    }
    anp_file_close(&notes);
    return strcmp(found, expected.text) == 0;
}

static void remove_files_of(anp_directory_session *self, uint64_t id)
{
    anp_path_remove(path_of(self, id, ".wake"));
    anp_path_remove(path_of(self, id, ".new"));
    anp_path_remove(path_of(self, id, ".row"));
}

static void remove_member(anp_directory_session *self, uint64_t id)
{
    note own = note_of(id);
    anp_file notes = {0};
    if (anp_file_open(&notes, path_of(self, 0, "departed"), ANP_FILE_WRITE, false) == 0) {
        (void)anp_file_write(&notes, own.offset, own.text, ID_DIGITS);
    }
    anp_file_close(&notes);
    remove_files_of(self, id);
}

static void close_files(anp_directory_session *self)
{
    anp_file_close(&self->row);
    anp_file_close(&self->pipe);
}

static void leave(anp_directory_session *self, uint64_t id)
{
    if (self->row.is_open) {
        remove_member(self, id);
    }
    close_files(self);
}

static int make_pipe(anp_directory_session *self, uint64_t id)
{
    anp_file_close(&self->pipe);
    anp_path_remove(path_of(self, id, ".wake"));
    return anp_pipe_make(&self->pipe, path_of(self, id, ".wake"), self->for_group);
}

/* The row gets its name last, so that nobody sees it empty or unlocked. */
static int make_files(anp_directory_session *self, const anp_exchange *exchange)
{
    uint64_t id = exchange->id;
    anp_buffer_clear(&self->text);
    anp_buffer_print(&self->text, "%s", path_of(self, id, ".new"));
    const char *draft = self->text.text;
    int failure = self->text.failed ? ENOMEM : make_pipe(self, id);
    failure = failure ? failure : anp_path_touch(path_of(self, 0, "departed"), self->for_group);
    failure = failure ? failure : anp_file_make_locked(&self->row, draft, self->for_group);
    failure = failure ? failure : anp_file_overwrite(&self->row, &exchange->row);
    return failure ? failure : anp_path_rename(draft, path_of(self, id, ".row"));
}

static anp_store_status try_to_join(anp_session *session, anypool_error *reason)
{
    anp_directory_session *self = &session->directory;
    const anp_exchange *exchange = &session->member.exchange;
    anp_store_status status = anp_cap_folder_enter(session, true, reason);
    int failure = status == ANP_STORE_OK ? make_files(self, exchange) : 0;
    if (failure) {
        remove_files_of(self, exchange->id);
        close_files(self);
    }
    return failure ? anp_directory_failure(reason, "write to the directory", failure) : status;
}

static anp_store_status join(anp_session *session, anypool_error *reason)
{
    anp_directory_session *self = &session->directory;
    anp_exchange *exchange = &session->member.exchange;
    bool was_deleted = self->row.is_open;
    exchange->lost_data = exchange->lost_data || was_deleted;
    close_files(self);
    self->unready_since = 0;
    anp_store_status status = ANP_STORE_UNUSABLE;
    for (int tries = 0; tries < JOINS && status == ANP_STORE_UNUSABLE; tries++) {
        status = try_to_join(session, reason);
    }
    /* A holder starts the pause again. A member without permits does not, since it may notice the
     * deletion seconds after the pause has ended. */
    if (was_deleted && exchange->holds && status == ANP_STORE_OK) {
        anp_path_remove(path_of(self, 0, "ready"));
    }
    return status;
}

static bool row_is_in_place(anp_session *session)
{
    anp_directory_session *self = &session->directory;
    return anp_file_is_at(&self->row, path_of(self, session->member.exchange.id, ".row"));
}

static anp_store_status publish(anp_session *session, anypool_error *reason)
{
    anp_directory_session *self = &session->directory;
    const anp_exchange *exchange = &session->member.exchange;
    if (exchange->row.size == 0) {
        /* A reader makes nothing: a folder of root's would keep the cap's own users out. */
        leave(self, exchange->id);
        return exchange->id ? ANP_STORE_OK : anp_cap_folder_enter(session, false, reason);
    }
    if (!row_is_in_place(session)) {
        return join(session, reason);
    }
    /* To a cleaner of temporary files, a pipe that is seldom used looks old. */
    if (!anp_file_is_at(&self->pipe, path_of(self, exchange->id, ".wake"))) {
        (void)make_pipe(self, exchange->id); /* without it, the member still polls */
    }
    int failure = anp_file_overwrite(&self->row, &exchange->row);
    return failure ? anp_directory_failure(reason, "write this member's row", failure)
                   : ANP_STORE_OK;
}

/* How long it is until the folder is ready. */
static int64_t time_until_ready(anp_directory_session *self)
{
    int64_t now = anp_now();
    if (!self->row.is_open || anp_path_exists(path_of(self, 0, "ready"))) {
        self->unready_since = 0;
        return 0;
    }
    self->unready_since = self->unready_since ? self->unready_since : now;
    int64_t left = self->unready_since + READY_AFTER - now;
    if (left <= 0) {
        /* If this fails, the only harm is that each newcomer has to wait too. */
        (void)anp_path_touch(path_of(self, 0, "ready"), self->for_group);
    }
    return anp_max(left, 0);
}

static int read_row(void *context, const char *name)
{
    anp_session *session = context;
    anp_directory_session *self = &session->directory;
    anp_exchange *exchange = &session->member.exchange;
    bool is_row =
        strspn(name, "0123456789abcdef") == ID_DIGITS && strcmp(name + ID_DIGITS, ".row") == 0;
    uint64_t id = is_row ? strtoull(name, NULL, 16) : 0;
    for (int reads = 0; id && id != exchange->id && reads < READS; reads++) {
        if (reads > 0) {
            anp_thread_sleep(reads * ANP_MILLISECOND / 2);
        }
        bool alive;
        int failure = anp_file_read_if_locked(path_of(self, id, ".row"), &self->text, &alive);
        if (failure) {
            return failure == ENOENT ? 0 : failure;
        }
        if (!alive) {
            anp_table_remove(&exchange->table, id);
            remove_member(self, id);
            return 0;
        }
        const anp_row *row = anp_table_put(&exchange->table, id, self->text.text, self->text.size);
        if (!row || row->status != ANP_ROW_DAMAGED) {
            return row ? 0 : ENOMEM;
        }
    }
    return 0;
}

static int read_rows(anp_session *session)
{
    anp_directory_session *self = &session->directory;
    anp_table *table = &session->member.exchange.table;
    anp_table_begin_listing(table);
    int failure = anp_folder_visit(self->folder.text, read_row, session);
    if (failure) {
        return failure;
    }
    ANP_EACH (const anp_row, row, table->rows, table->count) {
        if (!row->seen && !has_departed(self, row->id)) {
            self->paused_until = anp_now() + READY_AFTER;
        }
    }
    anp_table_end_listing(table);
    return 0;
}

anp_store_status anp_directory_exchange(anp_session *session, anypool_error *reason)
{
    anp_directory_session *self = &session->directory;
    anp_exchange *exchange = &session->member.exchange;
    anp_store_status status = name_folder(session) ? publish(session, reason) : ANP_STORE_NO_MEMORY;
    if (status != ANP_STORE_OK) {
        return status;
    }
    for (uint32_t index = 0; index < exchange->wake_count; index++) {
        anp_pipe_signal(path_of(self, exchange->wakes[index], ".wake"));
    }
    /* The listing is complete if no pause was due before it, and this member's row is in place
     * after it. */
    int64_t began_at = anp_now();
    exchange->pause = time_until_ready(self);
    int failure = read_rows(session);
    if (failure) {
        /* The others can still read this member's row, so the store is not out of reach. */
        anp_directory_failure(reason, "read the rows", failure);
        return failure == ENOMEM ? ANP_STORE_NO_MEMORY : ANP_STORE_UNREADABLE;
    }
    exchange->pause = anp_max(exchange->pause, self->paused_until - began_at);
    if (self->row.is_open && !row_is_in_place(session)) {
        exchange->pause = READY_AFTER;
        exchange->needs_another = true;
    }
    exchange->time = anp_wall_time();
    return ANP_STORE_OK;
}

bool anp_directory_wait(anp_session *session, int descriptor, int64_t deadline)
{
    anp_directory_session *self = &session->directory;
    bool looks_for_loss = self->row.is_open && session->member.exchange.holds;
    if (looks_for_loss) {
        deadline = anp_min(deadline, anp_now() + LOOK_FOR_LOSS_EVERY);
    }
    if (anp_descriptors_wait(descriptor, self->pipe.is_open ? self->pipe.descriptor : -1,
                             deadline)) {
        anp_pipe_clear(&self->pipe);
        return true;
    }
    return looks_for_loss && !row_is_in_place(session);
}

void anp_directory_free(anp_session *session)
{
    anp_directory_session *self = &session->directory;
    leave(self, session->member.exchange.id);
    anp_buffer_free(&self->directory);
    anp_buffer_free(&self->folder);
    anp_buffer_free(&self->path);
    anp_buffer_free(&self->text);
}
