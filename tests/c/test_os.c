/* What each back end of the OS layer must do alike. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "fixture.h"
#include "os.h"
#include "process.h"

static const char *folder;

/* Valid for the next three calls. */
static const char *path_to(const char *name)
{
    static char paths[4][512];
    static size_t calls;
    char *path = paths[calls++ % LENGTH(paths)];
    snprintf(path, sizeof paths[0], "%s/%s", folder, name);
    return path;
}

static int count_entry(void *count, const char *name)
{
    *(int *)count += name[0] != '.';
    return 0;
}

static int count_entries(const char *path)
{
    int count = 0;
    CHECK_EQUAL(anp_folder_visit(path, count_entry, &count), 0);
    return count;
}

static void make_locked(anp_file *file, const char *name, const char *text)
{
    anp_buffer buffer = {0};
    anp_buffer_print(&buffer, "%s", text);
    CHECK_EQUAL(anp_file_make_locked(file, path_to(name), false), 0);
    CHECK_EQUAL(anp_file_overwrite(file, &buffer), 0);
    anp_buffer_free(&buffer);
}

static bool is_locked_and_holds(const char *name, const char *expected)
{
    anp_buffer text = {0};
    bool locked;
    CHECK_EQUAL(anp_file_read_if_locked(path_to(name), &text, &locked), 0);
    CHECK(!locked || strcmp(text.text, expected) == 0);
    anp_buffer_free(&text);
    return locked;
}

TEST(a_file_keeps_its_lock_and_identity_when_it_is_renamed)
{
    folder = make_temporary_folder();
    anp_file file = {0};
    make_locked(&file, "draft", "words");
    CHECK_EQUAL(anp_path_rename(path_to("draft"), path_to("final")), 0);
    CHECK_EQUAL(anp_file_find(&file, path_to("final")), 0);
    CHECK(!anp_file_is_deleted(&file));
    CHECK_EQUAL(anp_file_find(&file, path_to("draft")), ENOENT);
    CHECK(is_locked_and_holds("final", "words"));
    CHECK(is_locked_and_holds("final", "words")); /* the first reader did not release the lock */
    anp_file_close(&file);
    CHECK(!is_locked_and_holds("final", ""));
    remove_folder(folder);
}

TEST(the_name_of_an_open_file_is_free_as_soon_as_it_is_removed)
{
    folder = make_temporary_folder();
    anp_file old = {0};
    anp_file fresh = {0};
    make_locked(&old, "row", "old");
    anp_path_remove(path_to("row"));
    CHECK_EQUAL(anp_file_read_if_locked(path_to("row"), &(anp_buffer){0}, &(bool){false}), ENOENT);
    make_locked(&fresh, "row", "fresh");
    CHECK_EQUAL(anp_file_find(&old, path_to("row")), ENOENT);
    anp_file_close(&old);
    CHECK(is_locked_and_holds("row", "fresh"));
    CHECK_EQUAL(count_entries(folder), 1);
    anp_file_close(&fresh);
    remove_folder(folder);
}

TEST(nested_folders_are_made_private_with_names_in_utf8)
{
    folder = make_temporary_folder();
    anp_access access;
    CHECK_EQUAL(anp_folder_make_last(path_to("a/b")), ENOENT);
    CHECK_EQUAL(anp_folder_access(path_to("a/b"), false, &access), ENOENT);
    CHECK_EQUAL(count_entries(path_to("a/b")), 0);
    CHECK_EQUAL(anp_folder_make(path_to("a/b")), 0);
    CHECK_EQUAL(anp_folder_make(path_to("a/b")), 0);
    CHECK_EQUAL(anp_folder_access(path_to("a/b"), false, &access), 0);
    CHECK_EQUAL(access, ANP_ACCESS_PRIVATE);

    const char *name = "a/b/\xE6\xB1\xA0";
    CHECK_EQUAL(anp_path_touch(path_to(name), false), 0);
    CHECK_EQUAL(anp_folder_access(path_to(name), false, &access), ENOTDIR);
    anp_path_remove(path_to(name));
    CHECK_EQUAL(count_entries(path_to("a/b")), 0);
    remove_folder(folder);
}

TEST(a_descriptor_takes_any_number_of_signals_and_one_clear_undoes_them)
{
    int descriptors = count_descriptors();
    anp_descriptor descriptor;
    CHECK_EQUAL(anp_descriptor_open(&descriptor), 0);
    CHECK(count_descriptors() > descriptors);
    CHECK(!is_inherited_by_programs(descriptor.reader));
    CHECK(!becomes_readable(descriptor.reader, 0));
    for (int signals = 0; signals < 10000; signals++) { /* more than a pipe holds */
        anp_descriptor_signal(descriptor);
    }
    CHECK(becomes_readable(descriptor.reader, PATIENCE));
    anp_descriptor_clear(descriptor);
    CHECK(!becomes_readable(descriptor.reader, 0));
    anp_descriptor_close(descriptor);
    CHECK_EQUAL(count_descriptors(), descriptors);
}

TEST(a_named_pipe_ends_a_wait_and_may_be_signalled_after_its_reader_has_gone)
{
    folder = make_temporary_folder();
    anp_descriptor quiet;
    anp_file pipe = {0};
    CHECK_EQUAL(anp_descriptor_open(&quiet), 0);
    CHECK_EQUAL(anp_pipe_make(&pipe, path_to("wake"), false), 0);
    anp_pipe_signal(path_to("wake"));
    CHECK(anp_descriptors_wait(quiet.reader, pipe.descriptor, anp_now() + anp_from_ms(PATIENCE)));
    anp_pipe_clear(&pipe);
    CHECK(!anp_descriptors_wait(quiet.reader, pipe.descriptor, anp_now()));
    anp_file_close(&pipe);
    anp_pipe_signal(path_to("wake"));
    anp_pipe_signal(path_to("nobody"));
    CHECK(!anp_descriptors_wait(quiet.reader, -1, anp_now()));
    anp_descriptor_close(quiet);
    remove_folder(folder);
}

/* A wait may return early, so its callers loop. That must not become a spin near the deadline. */
TEST(a_deadline_takes_few_waits_to_reach)
{
    anp_mutex mutex;
    anp_cond cond;
    anp_descriptor quiet;
    anp_mutex_init(&mutex);
    anp_cond_init(&cond);
    CHECK_EQUAL(anp_descriptor_open(&quiet), 0);
    anp_mutex_lock(&mutex);
    for (int64_t span = 1; span < 50 * ANP_MILLISECOND; span *= 7) {
        int waits = 0;
        for (int64_t end = anp_now() + span; anp_now() < end; waits++) {
            anp_cond_wait_until(&cond, &mutex, end);
        }
        for (int64_t end = anp_now() + span; anp_now() < end; waits++) {
            anp_descriptors_wait(quiet.reader, -1, end);
        }
        CHECK(waits <= 8);
    }
    anp_mutex_unlock(&mutex);
    anp_descriptor_close(quiet);
    anp_cond_destroy(&cond);
    anp_mutex_destroy(&mutex);
}

static atomic_bool may_end, has_ended;

static void *end_when_told(void *unused)
{
    EVENTUALLY(may_end);
    has_ended = true;
    return unused;
}

TEST(a_join_with_a_limit_leaves_a_slow_thread_running_and_waits_for_a_quick_one)
{
    anp_thread thread;
    CHECK_EQUAL(anp_thread_start(&thread, end_when_told, NULL), 0);
    anp_thread_join_within(thread, ANP_MILLISECOND);
    CHECK(!has_ended);
    may_end = true;
    EVENTUALLY(has_ended);

    has_ended = false;
    CHECK_EQUAL(anp_thread_start(&thread, end_when_told, NULL), 0);
    anp_thread_join_within(thread, anp_from_ms(PATIENCE));
    CHECK(has_ended);
}
