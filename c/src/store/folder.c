/* Names and makes a cap's folder, and checks that only those who share the cap can change the rows
 * in it. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "store.h"

bool anp_cap_folder_name(anp_session *session)
{
    anp_directory_session *self = &session->directory;
    if (self->path.text) {
        return true;
    }
    anp_buffer_clear(&self->directory);
    anp_buffer_clear(&self->folder);
    anp_buffer_clear(&self->path);
    anp_buffer_clear(&self->other_path);
    anp_write_store_address(session->cap, &self->directory);
    if (self->directory.failed) {
        return false;
    }
    anp_buffer_print(&self->folder, "%s/anypool-%s", self->directory.text, session->cap->hash);
    size_t room = self->folder.size + 256;
    return !self->folder.failed && anp_buffer_reserve(&self->other_path, room) &&
           anp_buffer_reserve(&self->path, room);
}

static const char *print_path(anp_buffer *path, const char *folder, uint64_t id, const char *ending)
{
    anp_buffer_clear(path);
    anp_buffer_print(path, "%s/%.*" PRIx64 "%s", folder, id ? ANP_ID_DIGITS : 0, id, ending);
    return path->text;
}

const char *anp_cap_path(anp_directory_session *self, uint64_t id, const char *ending)
{
    return print_path(&self->path, self->folder.text, id, ending);
}

const char *anp_cap_other_path(anp_directory_session *self, uint64_t id, const char *ending)
{
    return print_path(&self->other_path, self->folder.text, id, ending);
}

uint64_t anp_read_id(const char *text, const char *ending)
{
    bool is_id = strspn(text, "0123456789abcdef") == ANP_ID_DIGITS &&
                 strncmp(text + ANP_ID_DIGITS, ending, strlen(ending)) == 0;
    return is_id ? strtoull(text, NULL, 16) : 0;
}

anp_store_status anp_directory_failure(anypool_error *reason, const char *action, int number)
{
    anp_say(reason, "cannot %s: %s", action, anp_errno_text(number));
    return anp_errno_is_shortage(number) ? ANP_STORE_UNREACHABLE : ANP_STORE_UNUSABLE;
}

static anp_store_status refuse(anypool_error *reason, const char *which, anp_access access)
{
    static const char *const faults[] = {
        [ANP_ACCESS_GROUP] = "can be written by a group",
        [ANP_ACCESS_PUBLIC] = "can be written by all users",
        [ANP_ACCESS_EVERYONE] = "can be written by all users",
        [ANP_ACCESS_FOREIGN] = "is controlled by another user",
        [ANP_ACCESS_LINK] = "is a symbolic link",
    };
    anp_say(reason,
            "%s %s, so others could break the cap; give as the store a directory that you or root "
            "own, and that at most a group can write to",
            which, faults[access]);
    return ANP_STORE_UNUSABLE;
}

static anp_store_status enter_own_folder(const anp_directory_session *self, bool make,
                                         anypool_error *reason)
{
    const char *path = self->folder.text;
    int failure = 0;
    if (make) {
        failure = self->for_group ? anp_folder_make_for_group(path, self->directory.text)
                                  : anp_folder_make(path);
    }
    anp_access access = ANP_ACCESS_PRIVATE;
    failure = failure ? failure : anp_folder_access(path, false, &access);
    if (failure && (make || failure != ENOENT)) {
        return anp_directory_failure(reason, make ? "write to the directory" : "read the directory",
                                     failure);
    }
    /* Any user in the group may have made it. */
    bool is_groups = access == ANP_ACCESS_GROUP || access == ANP_ACCESS_FOREIGN;
    return access == ANP_ACCESS_PRIVATE || (self->for_group && is_groups)
               ? ANP_STORE_OK
               : refuse(reason, "the cap's folder in it", access);
}

anp_store_status anp_cap_folder_enter(anp_session *session, bool make, anypool_error *reason)
{
    anp_directory_session *self = &session->directory;
    bool is_default = session->cap->is_default_directory;
    const char *directory = self->directory.text;
    int failure = 0;
    if (make) {
        /* The default is in a folder of the system's, which must not be made private. */
        failure = is_default ? anp_folder_make_last(directory) : anp_folder_make(directory);
    }
    anp_access access = ANP_ACCESS_PRIVATE;
    failure = failure ? failure : anp_folder_access(directory, !is_default, &access);
    if (failure && (make || failure != ENOENT)) {
        return anp_directory_failure(reason, "make or open the directory", failure);
    }
    if (access > (is_default ? ANP_ACCESS_PRIVATE : ANP_ACCESS_PUBLIC)) {
        return refuse(reason, "the directory", access);
    }
    self->for_group = access == ANP_ACCESS_GROUP;
    return enter_own_folder(self, make, reason);
}
