/* Every thread primitive and system call that the core and the C host use. Deadlines are on the
 * clock of anp_now, and a call that returns an int returns an errno value, on Windows too.
 *
 * The folder os/ has three back ends, and each of its files is empty where it does not apply:
 *
 *   Linux        posix.c, posix_files.c and linux.c
 *   plain POSIX  posix.c, posix_files.c and plain_posix.c; ANP_PLAIN_POSIX chooses it on Linux too
 *   Windows      win32.c and win32_files.c
 *
 * common.c and files.c are for all three. */
#ifndef ANP_OS_H
#define ANP_OS_H

#include <stdatomic.h>

#include "buffer.h"
#include "list.h"
#include "numbers.h"

/* These define the types, and those calls that are inline or macros on that system:
 *
 *   anp_now        the monotonic clock
 *   anp_wall_time  the same for all processes, but it may jump
 *   anp_tick       a number that changes every 1 to 16 ms, and is as cheap to read as can be
 *   anp_mutex_init, _destroy, _lock and _unlock, and ANP_MUTEX_INIT
 *   anp_cond_destroy and anp_cond_signal
 *   anp_thread_self, which is valid only on a thread of anp_thread_start's, _join and _detach
 *   anp_signal_mask_get and _set
 *   anp_aligned_alloc and anp_aligned_free
 *   anp_fork_generation, which grows in each forked child once anp_watch_forks has succeeded */
#ifdef _WIN32
#include "os/win32.h"
#else
#include "os/posix.h"
#endif

#define ANP_CACHE_LINE 64

/* --- Clocks --- */

/* How long the system has been suspended in all, as far as anp_now leaves that out. It may be an
 * underestimate, by the time between two readings of a clock. */
int64_t anp_time_suspended(void);

/* Rounded up, and at most an hour. */
static inline int anp_milliseconds_until(int64_t deadline)
{
    int64_t span = anp_min(anp_max(deadline - anp_now(), 0), 3600 * ANP_SECOND);
    return (int)((span + ANP_MILLISECOND - 1) / ANP_MILLISECOND);
}

/* --- Condition variables --- */

void anp_cond_init(anp_cond *cond);
/* May return early. A deadline of ANYPOOL_NEVER means none. The thread can be cancelled here. */
void anp_cond_wait_until(anp_cond *cond, anp_mutex *mutex, int64_t deadline);

/* --- Threads --- */

/* The new thread has every signal blocked. */
int anp_thread_start(anp_thread *thread, void *(*run)(void *), void *argument);
/* Detaches the thread if it has not ended within that time. */
void anp_thread_join_within(anp_thread thread, int64_t span);

/* May return early. The thread cannot be cancelled here. */
void anp_thread_sleep(int64_t span);

/* A number for this thread: the kernel's, if that is to be had. It is not reused at once. */
uint64_t anp_thread_id(void);
void anp_thread_set_name(const char *pool, const char *purpose);
/* The name is empty if the thread has ended, or the system cannot tell. */
void anp_thread_get_name(uint64_t id, char name[16]);

/* Returns the state to restore. */
int anp_cancellation_disable(void);
void anp_cancellation_restore(int state);
/* Runs 'call'. If the thread is cancelled or exits inside it, 'clean_up' runs before it ends. On
 * Windows it never does. */
void anp_call_with_cleanup(void (*call)(void *), void (*clean_up)(void *), void *argument);

/* --- Forks --- */

bool anp_watch_forks(void);
/* Has 'handler' run in each forked child, unless '*registered' says that it does already. Threads
 * that race here register it twice, so it must be safe to repeat. False if out of memory. */
bool anp_on_fork(void (*handler)(void), atomic_bool *registered);

/* --- A descriptor that is readable from when it is signalled until it is cleared --- */

/* On Windows it is a socket, whose number always fits an int. */
typedef struct anp_descriptor {
    int reader;
    int writer; /* the same, unless it is a pipe */
} anp_descriptor;

#define ANP_NO_DESCRIPTOR ((anp_descriptor){-1, -1})

/* The last three are called with a lock held, so the thread cannot be cancelled in them. They do
 * nothing to ANP_NO_DESCRIPTOR. */
int anp_descriptor_open(anp_descriptor *descriptor);
void anp_descriptor_signal(anp_descriptor descriptor);
void anp_descriptor_clear(anp_descriptor descriptor);
void anp_descriptor_close(anp_descriptor descriptor);

/* Waits until either descriptor is readable, and returns whether the second is. That one may be -1.
 * May return early. */
bool anp_descriptors_wait(int first, int second, int64_t deadline);

/* --- Files that processes share --- */

/* Who may change a folder. */
typedef enum anp_access {
    ANP_ACCESS_PRIVATE,  /* only this user, and the administrator */
    ANP_ACCESS_GROUP,    /* a group too, at the wish of one of those */
    ANP_ACCESS_PUBLIC,   /* anyone, though each only their own entries, as in /tmp */
    ANP_ACCESS_EVERYONE, /* anyone, and any entry */
    ANP_ACCESS_FOREIGN,  /* it belongs to another user */
    ANP_ACCESS_LINK      /* it is a symbolic link, which was not to be followed */
} anp_access;

/* It must stay at one address. A forked child does not inherit a file that is open for writing. */
typedef struct anp_file {
#ifdef _WIN32
    void *handle;
    uint64_t volume, index; /* which together identify the file */
#else
    anp_link link;
    bool is_listed; /* among those that a forked child closes */
#endif
    int descriptor;
    bool is_open;
} anp_file;

/* This user's own folder for files that need not outlast the system. It may not exist yet. */
void anp_runtime_folder(anp_buffer *path);
int anp_absolute_path(const char *path, anp_buffer *absolute);
/* Makes the folder, and any that lead to it, unless they exist. They are private. */
int anp_folder_make(const char *path);
int anp_folder_make_last(const char *path); /* and none that lead to it */
/* Makes the folder unless it exists, and opens it to the group of 'parent', which holds it. */
int anp_folder_make_for_group(const char *path, const char *parent);
int anp_folder_access(const char *path, bool follow, anp_access *access);
/* Stops at the first visit that does not return 0, and returns what that did. */
int anp_folder_visit(const char *path, int (*visit)(void *context, const char *name),
                     void *context);

typedef enum anp_file_mode {
    ANP_FILE_READ,
    ANP_FILE_WRITE, /* and read */
    ANP_FILE_NEW    /* as ANP_FILE_WRITE, but it makes the file, which must not exist */
} anp_file_mode;

/* 'file' starts zeroed, and must be closed even after a failure. */
int anp_file_open(anp_file *file, const char *path, anp_file_mode mode, bool for_group);
int anp_file_read(const anp_file *file, size_t offset, void *bytes, size_t size, size_t *count);
int anp_file_write(const anp_file *file, size_t offset, const void *bytes, size_t size);
/* Never waits. Returns EAGAIN if another lock is in the way. */
int anp_file_lock(const anp_file *file, bool exclusive);

/* Makes a file, and holds a lock on it until it is closed or the process dies. */
int anp_file_make_locked(anp_file *file, const char *path, bool for_group);
/* Writes over the start of the file. A reader may see part of the write. */
int anp_file_overwrite(const anp_file *file, const anp_buffer *text);
/* Reads a file if its maker still has the lock. Otherwise 'locked' is false. */
int anp_file_read_if_locked(const char *path, anp_buffer *text, bool *locked);
int anp_file_read_whole(const anp_file *file, anp_buffer *text);
/* 0 if the path names the file. ENOENT if it is known not to, or if the file is not open. */
int anp_file_find(const anp_file *file, const char *path);
bool anp_file_is_deleted(const anp_file *file);
void anp_file_close(anp_file *file); /* if it is open */
/* Makes an empty file, unless it exists. */
int anp_path_touch(const char *path, bool for_group);
bool anp_path_exists(const char *path);
int anp_path_rename(const char *from, const char *to);
void anp_path_remove(const char *path);

/* A named pipe, whose descriptor is readable from when it is signalled until it is cleared. */
int anp_pipe_make(anp_file *pipe, const char *path, bool for_group);
void anp_pipe_signal(const char *path); /* never blocks */
void anp_pipe_clear(const anp_file *pipe);

/* --- This process --- */

int64_t anp_process_id(void);
void anp_host_name(char *name, size_t size);

/* --- Randomness and errors --- */

/* Differs between calls and between processes. Not for secrets. */
uint64_t anp_random_seed(void);
/* Bytes that nobody can guess. False if the system has none to give. */
bool anp_random_secret(void *bytes, size_t size);

/* Whether the error is a shortage that may pass, such as of memory or descriptors. */
bool anp_errno_is_shortage(int number);

#endif
