/* The store in a directory. Each cap has a folder there, and each member two files in that: its
 * row, and a named pipe that wakes it.
 *
 * A member holds a lock on its own row, which only shows that it is alive. Nobody ever waits for a
 * lock, so a stopped process holds up no other.
 *
 * A row is given up only when it is known to be lost. A member that merely cannot look at it, as
 * after it has become another user, keeps it locked and goes on writing it. roster.c guards against
 * rows that are deleted. */
#include <errno.h>
#include <string.h>

#include "store.h"

#define LOOK_FOR_LOSS_EVERY (100 * ANP_MILLISECOND)
/* A row that is read during a write may seem damaged, so it is read up to this many times. */
#define READS 5
/* A join fails if the folder is being deleted just then. */
#define JOINS 3

static anp_file *own_row(anp_directory_session *self)
{
    return &self->rows[self->second_is_current];
}

static anp_file *former_row(anp_directory_session *self)
{
    return &self->rows[!self->second_is_current];
}

static void remove_other_files(anp_directory_session *self, uint64_t id)
{
    anp_path_remove(anp_cap_path(self, id, ".wake"));
    anp_path_remove(anp_cap_path(self, id, ".new"));
}

static void remove_member(anp_directory_session *self, uint64_t id)
{
    anp_note_departure(self, id);
    remove_other_files(self, id);
    anp_path_remove(anp_cap_path(self, id, ".row"));
}

static void close_files(anp_directory_session *self)
{
    anp_file_close(own_row(self));
    anp_file_close(&self->pipe);
}

static void leave(anp_directory_session *self, uint64_t id)
{
    if (own_row(self)->is_open) {
        remove_member(self, id);
    }
    close_files(self);
    anp_file_close(former_row(self));
}

static int make_pipe(anp_directory_session *self, uint64_t id)
{
    anp_file_close(&self->pipe);
    anp_path_remove(anp_cap_path(self, id, ".wake"));
    return anp_pipe_make(&self->pipe, anp_cap_path(self, id, ".wake"), self->for_group);
}

/* The row gets its name last, so that nobody sees it empty or unlocked. */
static int make_files(anp_directory_session *self, const anp_exchange *exchange)
{
    uint64_t id = exchange->id;
    const char *draft = anp_cap_other_path(self, id, ".new");
    int failure = make_pipe(self, id);
    failure =
        failure ? failure : anp_path_touch(anp_cap_path(self, 0, "departed"), self->for_group);
    failure = failure ? failure : anp_file_make_locked(own_row(self), draft, self->for_group);
    failure = failure ? failure : anp_file_overwrite(own_row(self), &exchange->row);
    return failure ? failure : anp_path_rename(draft, anp_cap_path(self, id, ".row"));
}

static anp_store_status try_to_join(anp_session *session, anypool_error *reason)
{
    anp_directory_session *self = &session->directory;
    const anp_exchange *exchange = &session->member.exchange;
    anp_store_status status = anp_cap_folder_enter(session, true, reason);
    int failure = status == ANP_STORE_OK ? make_files(self, exchange) : 0;
    if (failure) {
        remove_other_files(self, exchange->id);
        close_files(self);
    }
    return failure ? anp_directory_failure(reason, "write to the directory", failure) : status;
}

static void set_lost_row_aside(anp_directory_session *self)
{
    if (!anp_file_is_deleted(own_row(self))) {
        self->second_is_current = !self->second_is_current;
    }
    close_files(self);
}

static anp_store_status join(anp_session *session, anypool_error *reason)
{
    anp_directory_session *self = &session->directory;
    anp_exchange *exchange = &session->member.exchange;
    if (own_row(self)->is_open) {
        exchange->lost_data = self->owes_pause = true;
        set_lost_row_aside(self);
    }
    anp_store_status status = ANP_STORE_UNUSABLE;
    for (int tries = 0; tries < JOINS && status == ANP_STORE_UNUSABLE; tries++) {
        status = try_to_join(session, reason);
    }
    /* A holder starts the pause again. A member without permits does not, since it may notice the
     * deletion seconds after the pause has ended. */
    if (self->owes_pause && exchange->holds && status == ANP_STORE_OK) {
        anp_begin_pause(self);
    }
    self->owes_pause = self->owes_pause && status != ANP_STORE_OK;
    return status;
}

/* 0 if the row is in place, ENOENT if it is not, and otherwise why that cannot be told. */
static int find_own_row(anp_session *session)
{
    anp_directory_session *self = &session->directory;
    return anp_file_find(own_row(self), anp_cap_path(self, session->member.exchange.id, ".row"));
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
    if (former_row(self)->is_open) {
        (void)anp_file_overwrite(former_row(self), &exchange->row);
    }
    int unseen = find_own_row(session);
    if (unseen == ENOENT) {
        return join(session, reason);
    }
    int failure = anp_file_overwrite(own_row(self), &exchange->row);
    if (failure || unseen) {
        return failure ? anp_directory_failure(reason, "write this member's row", failure)
                       : anp_directory_failure(reason, "read the directory", unseen);
    }
    /* To a cleaner of temporary files, a pipe that is seldom used looks old. */
    if (anp_file_find(&self->pipe, anp_cap_path(self, exchange->id, ".wake")) == ENOENT) {
        (void)make_pipe(self, exchange->id); /* without it, the member still polls */
    }
    return ANP_STORE_OK;
}

static int read_row(void *context, const char *name)
{
    anp_session *session = context;
    anp_directory_session *self = &session->directory;
    anp_exchange *exchange = &session->member.exchange;
    uint64_t id = strlen(name) == ANP_ID_DIGITS + strlen(".row") ? anp_read_id(name, ".row") : 0;
    for (int reads = 0; id && id != exchange->id && reads < READS; reads++) {
        if (reads > 0) {
            anp_thread_sleep(reads * ANP_MILLISECOND / 2);
        }
        bool alive;
        int failure = anp_file_read_if_locked(anp_cap_path(self, id, ".row"), &self->text, &alive);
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

/* The listing is complete if no pause was due before it, and this member's row is in place after
 * it. */
static int read_rows(anp_session *session)
{
    anp_directory_session *self = &session->directory;
    anp_exchange *exchange = &session->member.exchange;
    bool is_member = own_row(self)->is_open;
    anp_table_begin_listing(&exchange->table);
    int failure = is_member ? anp_roster_read(self, &exchange->pause) : 0;
    failure = failure ? failure : anp_folder_visit(self->folder.text, read_row, session);
    failure = failure || !is_member ? failure : anp_roster_compare(self, exchange);
    anp_file_close(&self->roster.file);
    if (failure) {
        return failure;
    }
    anp_table_end_listing(&exchange->table);
    if (is_member && find_own_row(session) != 0) {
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
    return ANP_STORE_OK;
}

bool anp_directory_wait(anp_session *session, int descriptor, int64_t deadline)
{
    anp_directory_session *self = &session->directory;
    bool looks_for_loss = own_row(self)->is_open && session->member.exchange.holds;
    if (looks_for_loss) {
        deadline = anp_min(deadline, anp_now() + LOOK_FOR_LOSS_EVERY);
    }
    if (anp_descriptors_wait(descriptor, self->pipe.is_open ? self->pipe.descriptor : -1,
                             deadline)) {
        anp_pipe_clear(&self->pipe);
        return true;
    }
    return looks_for_loss && find_own_row(session) == ENOENT;
}

void anp_directory_free(anp_session *session)
{
    anp_directory_session *self = &session->directory;
    leave(self, session->member.exchange.id);
    anp_buffer_free(&self->directory);
    anp_buffer_free(&self->folder);
    anp_buffer_free(&self->path);
    anp_buffer_free(&self->other_path);
    anp_buffer_free(&self->text);
    anp_buffer_free(&self->roster.text);
}
