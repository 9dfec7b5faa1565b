/* Folders, locked files and named pipes.
 *
 * The locks are flock's, which belong to the open file. A POSIX record lock would vanish when any
 * descriptor of the file was closed, as happens when two pools in one process read each other's. */
#include "os.h"

#ifndef _WIN32

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* So that nothing put in a shared folder can redirect an open, or block it. */
#define CAUTIOUS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

/* A child that kept these open would keep its parent's locks after the parent had died. It closes
 * them, and must not unlock them: that would free the parent's locks too. */
static anp_list open_files;
static anp_mutex open_files_lock = ANP_MUTEX_INIT;
static int fork_handlers_failure;

static int errno_if(bool failed)
{
    return failed ? errno : 0;
}

static void lock_open_files(void)
{
    anp_mutex_lock(&open_files_lock);
}

static void unlock_open_files(void)
{
    anp_mutex_unlock(&open_files_lock);
}

static void close_and_unlist(anp_file *file)
{
    anp_list_remove(&open_files, &file->link);
    close(file->descriptor);
    file->is_open = file->is_listed = false;
}

static void close_in_child(void)
{
    while (open_files.first) {
        close_and_unlist(ANP_CONTAINER(open_files.first, anp_file, link));
    }
    unlock_open_files();
}

static void add_fork_handlers(void)
{
    fork_handlers_failure = pthread_atfork(lock_open_files, unlock_open_files, close_in_child);
}

static int open_and_list(anp_file *file, const char *path, unsigned flags, bool for_group)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_fork_handlers);
    if (fork_handlers_failure) {
        return fork_handlers_failure;
    }
    lock_open_files();
    file->descriptor = open(path, (int)(flags | (unsigned)CAUTIOUS), 0600);
    int failure = errno_if(file->descriptor < 0);
    if (!failure) {
        file->is_open = file->is_listed = true;
        anp_list_append(&open_files, &file->link);
    }
    unlock_open_files();
    /* Not through the mode of 'open', which the umask would cut. */
    return failure ? failure : errno_if(for_group && fchmod(file->descriptor, 0660) != 0);
}

/* A file that is only read is not listed, so that reading the rows never holds up a fork. */
int anp_file_open(anp_file *file, const char *path, anp_file_mode mode, bool for_group)
{
    if (mode != ANP_FILE_READ) {
        return open_and_list(file, path, mode == ANP_FILE_NEW ? O_RDWR | O_CREAT | O_EXCL : O_RDWR,
                             for_group);
    }
    file->descriptor = open(path, O_RDONLY | CAUTIOUS);
    file->is_open = file->descriptor >= 0;
    return errno_if(!file->is_open);
}

void anp_file_close(anp_file *file)
{
    if (file->is_listed) {
        lock_open_files();
        close_and_unlist(file);
        unlock_open_files();
    } else if (file->is_open) {
        close(file->descriptor);
        file->is_open = false;
    }
}

int anp_absolute_path(const char *path, anp_buffer *absolute)
{
    char current[PATH_MAX] = "";
    if (path[0] != '/' && !getcwd(current, sizeof current)) {
        return errno;
    }
    anp_buffer_print(absolute, "%s%s%s", current, current[0] ? "/" : "", path);
    return absolute->failed ? ENOMEM : 0;
}

int anp_folder_make_last(const char *path)
{
    int failure = errno_if(mkdir(path, 0700) != 0);
    return failure && anp_path_exists(path) ? 0 : failure;
}

int anp_folder_make(const char *path)
{
    char start[PATH_MAX];
    size_t length = strlen(path);
    int failure = length < sizeof start ? 0 : ENAMETOOLONG;
    for (size_t end = 1; end <= length && !failure; end++) {
        if (path[end] == '/' || end == length) {
            snprintf(start, sizeof start, "%.*s", (int)end, path);
            failure = anp_folder_make_last(start);
        }
    }
    return failure;
}

/* Through a descriptor, since another member of the group could put a link in the folder's place.
 */
static int open_to_group(const char *path, const char *parent)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | CAUTIOUS);
    if (descriptor < 0) {
        return errno;
    }
    struct stat status;
    int failure =
        errno_if(stat(parent, &status) != 0 || fchown(descriptor, (uid_t)-1, status.st_gid) != 0 ||
                 fchmod(descriptor, S_ISGID | 0770) != 0);
    close(descriptor);
    return failure;
}

/* The folder gets its name last, so that the group never finds it closed. */
int anp_folder_make_for_group(const char *path, const char *parent)
{
    char draft[PATH_MAX];
    if (anp_path_exists(path)) {
        return 0;
    }
    if (snprintf(draft, sizeof draft, "%s.XXXXXX", path) >= (int)sizeof draft) {
        return ENAMETOOLONG;
    }
    if (!mkdtemp(draft)) {
        return errno;
    }
    int failure = open_to_group(draft, parent);
    failure = failure ? failure : anp_path_rename(draft, path);
    if (failure) {
        rmdir(draft);
    }
    return failure && anp_path_exists(path) ? 0 : failure;
}

int anp_folder_access(const char *path, bool follow, anp_access *access)
{
    struct stat status;
    if ((follow ? stat(path, &status) : lstat(path, &status)) != 0) {
        return errno;
    }
    if (S_ISLNK(status.st_mode)) {
        *access = ANP_ACCESS_LINK;
    } else if (status.st_uid != geteuid() && status.st_uid != 0) {
        *access = ANP_ACCESS_FOREIGN;
    } else if (status.st_mode & S_IWOTH) {
        *access = status.st_mode & S_ISVTX ? ANP_ACCESS_PUBLIC : ANP_ACCESS_EVERYONE;
    } else {
        *access = status.st_mode & S_IWGRP ? ANP_ACCESS_GROUP : ANP_ACCESS_PRIVATE;
    }
    return S_ISDIR(status.st_mode) || S_ISLNK(status.st_mode) ? 0 : ENOTDIR;
}

int anp_folder_visit(const char *path, int (*visit)(void *context, const char *name), void *context)
{
    DIR *folder = opendir(path);
    if (!folder) {
        return errno == ENOENT ? 0 : errno;
    }
    int failure = 0;
    const struct dirent *entry;
    do {
        errno = 0;
        entry = readdir(folder); /* NOLINT(concurrency-mt-unsafe): no other thread has the stream */
        failure = entry ? visit(context, entry->d_name) : errno;
    } while (entry && !failure);
    closedir(folder);
    return failure;
}

int anp_file_read(const anp_file *file, size_t offset, void *bytes, size_t size, size_t *count)
{
    ssize_t result = pread(file->descriptor, bytes, size, (off_t)offset);
    *count = (size_t)anp_max(result, 0);
    return errno_if(result < 0);
}

int anp_file_write(const anp_file *file, size_t offset, const void *bytes, size_t size)
{
    ssize_t written = pwrite(file->descriptor, bytes, size, (off_t)offset);
    if (written < 0) {
        return errno;
    }
    return (size_t)written < size ? ENOSPC : 0;
}

int anp_file_lock(const anp_file *file, bool exclusive)
{
    return errno_if(flock(file->descriptor, exclusive ? LOCK_EX | LOCK_NB : LOCK_SH | LOCK_NB) !=
                    0);
}

int anp_file_find(const anp_file *file, const char *path)
{
    struct stat own;
    struct stat named;
    if (!file->is_open) {
        return ENOENT;
    }
    if (fstat(file->descriptor, &own) != 0 || lstat(path, &named) != 0) {
        return errno == ENOTDIR ? ENOENT : errno;
    }
    return own.st_dev == named.st_dev && own.st_ino == named.st_ino ? 0 : ENOENT;
}

bool anp_file_is_deleted(const anp_file *file)
{
    struct stat status;
    return fstat(file->descriptor, &status) == 0 && status.st_nlink == 0;
}

bool anp_path_exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

int anp_path_rename(const char *from, const char *to)
{
    return errno_if(rename(from, to) != 0);
}

void anp_path_remove(const char *path)
{
    unlink(path);
}

/* Both ends open the pipe for reading and writing. So the reader never sees an end of file, and a
 * writer never gets SIGPIPE. */
int anp_pipe_make(anp_file *pipe, const char *path, bool for_group)
{
    return mkfifo(path, 0600) != 0 ? errno : anp_file_open(pipe, path, ANP_FILE_WRITE, for_group);
}

void anp_pipe_signal(const char *path)
{
    int descriptor = open(path, O_RDWR | CAUTIOUS);
    struct stat status;
    if (descriptor >= 0 && fstat(descriptor, &status) == 0 && S_ISFIFO(status.st_mode)) {
        (void)!write(descriptor, "", 1); /* if the pipe is full, it is readable already */
    }
    if (descriptor >= 0) {
        close(descriptor);
    }
}

#endif
