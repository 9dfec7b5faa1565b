/* Tells whether a listing of a cap's folder may lack the row of a live member.
 *
 * If files are deleted, the rows go but the resources do not. So one file, the roster, names the
 * members, and whoever removes a row on purpose first notes that in the file 'departed'. If the
 * roster is missing, or names a member with neither a row nor a note, nothing is granted until the
 * holders have had time to notice the loss and write their rows again. Pages are left out, since
 * each row lists its own.
 *
 * During that pause the roster is named 'paused', and afterwards 'ready'. It begins with the time
 * at which the pause began, so that no process has to stay for all of it. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store.h"

/* How many notes 'departed' holds. If one overwrites another, that costs only a needless pause. */
#define NOTES 1021
#define LINE (ANP_ID_DIGITS + 1)

typedef struct note {
    size_t offset;
    char text[ANP_ID_DIGITS + 1];
} note;

static note note_of(uint64_t id)
{
    note made = {.offset = (size_t)(id % NOTES) * ANP_ID_DIGITS};
    snprintf(made.text, sizeof made.text, "%016" PRIx64, id);
    return made;
}

static bool has_departed(anp_directory_session *self, uint64_t id)
{
    note expected = note_of(id);
    char found[ANP_ID_DIGITS + 1] = "";
    anp_file notes = {0};
    if (anp_file_open(&notes, anp_cap_path(self, 0, "departed"), ANP_FILE_READ, false) == 0) {
        (void)anp_file_read(&notes, expected.offset, found, ANP_ID_DIGITS, &(size_t){0});
    }
    anp_file_close(&notes);
    return strcmp(found, expected.text) == 0;
}

void anp_note_departure(anp_directory_session *self, uint64_t id)
{
    note own = note_of(id);
    anp_file notes = {0};
    if (anp_file_open(&notes, anp_cap_path(self, 0, "departed"), ANP_FILE_WRITE, false) == 0) {
        (void)anp_file_write(&notes, own.offset, own.text, ANP_ID_DIGITS);
    }
    anp_file_close(&notes);
}

void anp_begin_pause(anp_directory_session *self)
{
    anp_path_remove(anp_cap_path(self, 0, "paused"));
    anp_path_remove(anp_cap_path(self, 0, "ready"));
}

/* Each line is a number in hex. Past the last, this is 0. */
static uint64_t number_at(const anp_buffer *text, size_t line)
{
    return (line + 1) * LINE <= text->size ? anp_read_id(text->text + (line * LINE), "\n") : 0;
}

static int open_roster(anp_directory_session *self, anp_roster *roster)
{
    int failure =
        anp_file_open(&roster->file, anp_cap_path(self, 0, "ready"), ANP_FILE_WRITE, false);
    if (!failure && !roster->is_ready) {
        /* It may have been made just as the pause ended, and must not shorten a later one. */
        anp_path_remove(anp_cap_path(self, 0, "paused"));
    }
    roster->is_ready = !failure;
    if (failure == ENOENT) {
        const char *path = anp_cap_path(self, 0, "paused");
        failure = anp_path_touch(path, self->for_group);
        failure = failure ? failure : anp_file_open(&roster->file, path, ANP_FILE_WRITE, false);
    }
    return failure ? failure : anp_file_read_whole(&roster->file, &roster->text);
}

int anp_roster_read(anp_directory_session *self, int64_t *pause)
{
    anp_roster *roster = &self->roster;
    int failure = open_roster(self, roster);
    if (failure) {
        anp_file_close(&roster->file);
        *pause = ANP_DIRECTORY_PAUSE;
        return failure == ENOENT ? 0 : failure; /* it is being deleted, or renamed */
    }
    int64_t now = anp_wall_time();
    uint64_t began_at = number_at(&roster->text, 0);
    /* A time that is still to come means that the clock has been set back. */
    roster->began_at = began_at && began_at <= (uint64_t)now ? (int64_t)began_at : now;
    int64_t left = roster->is_ready ? 0 : roster->began_at + ANP_DIRECTORY_PAUSE - now;
    *pause = anp_max(anp_max(left, roster->paused_until - anp_now()), 0);
    if (!roster->is_ready && left <= 0) {
        const char *paused = anp_cap_other_path(self, 0, "paused");
        (void)anp_path_rename(paused, anp_cap_path(self, 0, "ready"));
    }
    return 0;
}

/* The roster and the table are both in order of id. */
static bool names_deleted_row(anp_directory_session *self, const anp_exchange *exchange)
{
    const anp_table *table = &exchange->table;
    uint32_t index = 0;
    uint64_t id;
    for (size_t line = 1; (id = number_at(&self->roster.text, line)) != 0; line++) {
        while (index < table->count && table->rows[index].id < id) {
            index++;
        }
        bool is_listed = index < table->count && table->rows[index].id == id;
        if (!(is_listed && table->rows[index].seen) && id != exchange->id &&
            !has_departed(self, id)) {
            return true;
        }
    }
    return false;
}

/* Of two members that write the roster at once, one may leave out a member that this one saw. */
static bool misses_known_row(anp_directory_session *self, const anp_table *table)
{
    ANP_EACH (const anp_row, row, table->rows, table->count) {
        if (!row->seen && !anp_is_page(row->id) && !has_departed(self, row->id)) {
            return true;
        }
    }
    return false;
}

static void print_ids(const anp_table *table, uint64_t from, uint64_t to, anp_buffer *text)
{
    ANP_EACH (const anp_row, row, table->rows, table->count) {
        if (row->seen && !anp_is_page(row->id) && from <= row->id && row->id <= to) {
            anp_buffer_print(text, "%016" PRIx64 "\n", row->id);
        }
    }
}

/* The file is never cut short, so an empty line ends it. */
static int write_if_changed(anp_directory_session *self, const anp_exchange *exchange)
{
    const anp_roster *roster = &self->roster;
    anp_buffer *text = &self->text;
    anp_buffer_clear(text);
    anp_buffer_print(text, "%016" PRIx64 "\n", (uint64_t)roster->began_at);
    print_ids(&exchange->table, 0, exchange->id, text);
    anp_buffer_print(text, "%016" PRIx64 "\n", exchange->id);
    print_ids(&exchange->table, exchange->id, UINT64_MAX, text);
    anp_buffer_print(text, "\n");
    if (text->failed) {
        return ENOMEM;
    }
    bool is_same = strncmp(text->text, roster->text.text, text->size) == 0;
    return is_same ? 0 : anp_file_overwrite(&roster->file, text);
}

int anp_roster_compare(anp_directory_session *self, anp_exchange *exchange)
{
    anp_roster *roster = &self->roster;
    bool is_news = roster->file.is_open && names_deleted_row(self, exchange);
    if (is_news) {
        anp_begin_pause(self);
    }
    if (is_news || misses_known_row(self, &exchange->table)) {
        roster->paused_until = anp_now() + ANP_DIRECTORY_PAUSE;
        exchange->pause = ANP_DIRECTORY_PAUSE;
    }
    return roster->file.is_open ? write_if_changed(self, exchange) : 0;
}
