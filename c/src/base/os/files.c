/* The calls on files that every system builds from its own simpler ones. */
#include "os.h"

#include <errno.h>

#define LARGEST_FILE ((size_t)256 * 1024 * 1024)

int anp_file_make_locked(anp_file *file, const char *path, bool for_group)
{
    int failure = anp_file_open(file, path, ANP_FILE_NEW, for_group);
    return failure ? failure : anp_file_lock(file, true);
}

int anp_file_overwrite(const anp_file *file, const anp_buffer *text)
{
    return anp_file_write(file, 0, text->text, text->size);
}

int anp_file_read_whole(const anp_file *file, anp_buffer *text)
{
    anp_buffer_clear(text);
    for (size_t more = 1024; more <= LARGEST_FILE; more *= 2) {
        char *end = anp_buffer_reserve(text, more);
        size_t count;
        int failure = end ? anp_file_read(file, text->size, end, more, &count) : ENOMEM;
        if (failure) {
            return failure;
        }
        text->size += count;
        end[count] = '\0';
        if (count < more) {
            break;
        }
    }
    return 0;
}

int anp_file_read_if_locked(const char *path, anp_buffer *text, bool *locked)
{
    *locked = false;
    anp_file file = {0};
    int failure = anp_file_open(&file, path, ANP_FILE_READ, false);
    if (!failure) {
        /* A shared lock, so that one reader never mistakes another's lock for the maker's. */
        failure = anp_file_lock(&file, false);
        *locked = failure == EAGAIN;
    }
    failure = *locked ? anp_file_read_whole(&file, text) : failure;
    anp_file_close(&file);
    return failure;
}

int anp_path_touch(const char *path, bool for_group)
{
    anp_file file = {0};
    int failure = anp_file_open(&file, path, ANP_FILE_NEW, for_group);
    anp_file_close(&file);
    return failure == EEXIST ? 0 : failure;
}

void anp_pipe_clear(const anp_file *pipe)
{
    anp_descriptor_clear((anp_descriptor){pipe->descriptor, pipe->descriptor});
}
