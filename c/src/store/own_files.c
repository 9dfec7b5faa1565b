/* A member's own files in a cap's folder: its row, its pages, and the named pipe that wakes it.
 *
 * A file is given up only when it is known to be lost. A member that merely cannot look at it, as
 * after it has become another user, keeps it locked and goes on writing it. */
#include <errno.h>
#include <stdlib.h>

#include "store.h"

/* A write fails if the folder is being deleted just then. */
#define TRIES 3

static anp_file *current(anp_row_file *file)
{
    return &file->copies[file->second_is_current];
}

static anp_file *former(anp_row_file *file)
{
    return &file->copies[!file->second_is_current];
}

/* 0 if the file is in place, ENOENT if it is not, and otherwise why that cannot be told. */
static int find(anp_directory_session *self, anp_row_file *file, uint64_t id)
{
    return anp_file_find(current(file), anp_cap_path(self, id, ".row"));
}

bool anp_has_own_row(anp_directory_session *self)
{
    return current(&self->row)->is_open;
}

int anp_find_own_row(anp_session *session)
{
    return find(&session->directory, &session->directory.row, session->member.exchange.id);
}

static void remove_other_files(anp_directory_session *self, uint64_t id)
{
    anp_path_remove(anp_cap_path(self, id, ".wake"));
    anp_path_remove(anp_cap_path(self, id, ".new"));
}

void anp_remove_row(anp_directory_session *self, uint64_t id)
{
    anp_note_departure(self, id);
    remove_other_files(self, id);
    anp_path_remove(anp_cap_path(self, id, ".row"));
}

static void withdraw(anp_directory_session *self, anp_row_file *file, uint64_t id)
{
    if (current(file)->is_open) {
        anp_remove_row(self, id);
    }
    anp_file_close(current(file));
    anp_file_close(former(file));
}

/* The row goes first, so that it never lists a page that is gone. */
void anp_remove_own_files(anp_directory_session *self, uint64_t id)
{
    withdraw(self, &self->row, id);
    anp_file_close(&self->pipe);
    for (uint32_t index = 0; index < self->page_count; index++) {
        withdraw(self, self->pages[index], anp_page_id(id, index));
        free(self->pages[index]);
    }
    free((void *)self->pages);
    self->pages = NULL;
    self->page_count = 0;
}

static int make_pipe(anp_directory_session *self, uint64_t id)
{
    anp_file_close(&self->pipe);
    anp_path_remove(anp_cap_path(self, id, ".wake"));
    return anp_pipe_make(&self->pipe, anp_cap_path(self, id, ".wake"), self->for_group);
}

/* The file gets its name last, so that nobody sees it empty or unlocked. */
static int make(anp_directory_session *self, anp_file *file, uint64_t id, const anp_buffer *text)
{
    const char *draft = anp_cap_other_path(self, id, ".new");
    int failure = anp_is_page(id) ? 0 : make_pipe(self, id);
    failure =
        failure ? failure : anp_path_touch(anp_cap_path(self, 0, "departed"), self->for_group);
    failure = failure ? failure : anp_file_make_locked(file, draft, self->for_group);
    failure = failure ? failure : anp_file_overwrite(file, text);
    failure = failure ? failure : anp_path_rename(draft, anp_cap_path(self, id, ".row"));
    if (failure) {
        remove_other_files(self, id);
        anp_file_close(file);
    }
    return failure;
}

static void set_aside(anp_session *session, anp_row_file *lost)
{
    session->member.exchange.lost_data = session->directory.owes_pause = true;
    if (!anp_file_is_deleted(current(lost))) {
        lost->second_is_current = !lost->second_is_current;
    }
    anp_file_close(current(lost));
}

static anp_store_status write_file(anp_session *session, anp_row_file *file, uint64_t id,
                                   const anp_buffer *text, anypool_error *reason)
{
    anp_directory_session *self = &session->directory;
    int unseen = find(self, file, id);
    if (unseen == ENOENT && current(file)->is_open) {
        set_aside(session, file);
    }
    if (former(file)->is_open) {
        (void)anp_file_overwrite(former(file), text);
    }
    if (unseen == ENOENT) {
        anp_store_status status = anp_cap_folder_enter(session, true, reason);
        int failure = status == ANP_STORE_OK ? make(self, current(file), id, text) : 0;
        return failure ? anp_directory_failure(reason, "write to the directory", failure) : status;
    }
    int failure = anp_file_overwrite(current(file), text);
    if (failure) {
        return anp_directory_failure(reason, "write this member's row", failure);
    }
    return unseen ? anp_directory_failure(reason, "read the directory", unseen) : ANP_STORE_OK;
}

bool anp_look_for_lost_pages(anp_session *session, bool at_once)
{
    anp_directory_session *self = &session->directory;
    if (!at_once && anp_now() < self->look_at) {
        return false;
    }
    self->look_at = anp_now() + ANP_LOOK_FOR_LOSS_EVERY;
    bool has_lost = false;
    for (uint32_t index = 0; index < self->page_count; index++) {
        anp_row *page = &session->member.exchange.pages.rows[index];
        if (find(self, self->pages[index], page->id) == ENOENT) {
            has_lost = page->to_write = true;
        }
    }
    return has_lost;
}

/* A row that lists a page with no file holds up every member, so such a row is not written. */
static anp_store_status write_files(anp_session *session, anypool_error *reason)
{
    anp_directory_session *self = &session->directory;
    anp_exchange *exchange = &session->member.exchange;
    if (self->page_count > 0) {
        anp_look_for_lost_pages(session, anp_find_own_row(session) == ENOENT);
    }
    anp_store_status status = ANP_STORE_OK;
    for (uint32_t index = 0; index < self->page_count; index++) {
        anp_row *page = &exchange->pages.rows[index];
        anp_row_file *file = self->pages[index];
        if (page->to_write) {
            anp_store_status written = write_file(session, file, page->id, &page->text, reason);
            page->to_write = written != ANP_STORE_OK;
            status = page->to_write ? written : status;
        }
        if (!current(file)->is_open && !former(file)->is_open) {
            return status;
        }
    }
    anp_store_status written =
        write_file(session, &self->row, exchange->id, &exchange->row, reason);
    return written == ANP_STORE_OK ? status : written;
}

static bool add_page(anp_directory_session *self)
{
    anp_row_file **pages =
        (anp_row_file **)realloc((void *)self->pages, (self->page_count + 1) * sizeof *pages);
    self->pages = pages ? pages : self->pages;
    anp_row_file *file = pages ? calloc(1, sizeof *file) : NULL;
    if (file) {
        pages[self->page_count++] = file;
    }
    return file != NULL;
}

anp_store_status anp_write_own_files(anp_session *session, anypool_error *reason)
{
    anp_directory_session *self = &session->directory;
    anp_exchange *exchange = &session->member.exchange;
    while (self->page_count < exchange->pages.count) {
        exchange->pages.rows[self->page_count].to_write = true;
        if (!add_page(self)) {
            return ANP_STORE_NO_MEMORY;
        }
    }
    anp_store_status status = ANP_STORE_UNUSABLE;
    for (int tries = 0; tries < TRIES && status == ANP_STORE_UNUSABLE; tries++) {
        status = write_files(session, reason);
    }
    if (status != ANP_STORE_OK) {
        return status;
    }
    /* A holder starts the pause again. A member without permits does not, since it may notice the
     * deletion seconds after the pause has ended. */
    if (self->owes_pause && exchange->holds) {
        anp_begin_pause(self);
    }
    self->owes_pause = false;
    /* To a cleaner of temporary files, a pipe that is seldom used looks old. */
    if (anp_file_find(&self->pipe, anp_cap_path(self, exchange->id, ".wake")) == ENOENT) {
        (void)make_pipe(self, exchange->id); /* without it, the member still polls */
    }
    return ANP_STORE_OK;
}
