/* The part of os.h that is particular to Windows. It leaves out <windows.h>, whose macros take many
 * ordinary names. */
#ifndef ANP_WIN32_H
#define ANP_WIN32_H

#include <stddef.h>
#include <stdint.h>

int64_t anp_now(void);
int64_t anp_wall_time(void);
int64_t anp_tick(void);

/* An SRWLOCK and a CONDITION_VARIABLE. Each is one pointer, which starts as NULL. */
typedef struct anp_mutex {
    void *state;
} anp_mutex;
typedef struct anp_cond {
    void *state;
} anp_cond;
typedef void *anp_thread; /* a HANDLE */
typedef char anp_signal_mask;

#define ANP_MUTEX_INIT {0}
#define anp_mutex_init(mutex) (*(mutex) = (anp_mutex)ANP_MUTEX_INIT)
#define anp_mutex_destroy(mutex) ((void)(mutex))
void anp_mutex_lock(anp_mutex *mutex);
void anp_mutex_unlock(anp_mutex *mutex);
#define anp_cond_destroy(cond) ((void)(cond))
void anp_cond_signal(anp_cond *cond);
anp_thread anp_thread_self(void);
void anp_thread_detach(anp_thread thread);
void anp_thread_join(anp_thread thread);
#define anp_signal_mask_get(mask) ((void)(mask))
#define anp_signal_mask_set(mask) ((void)(mask))
void *anp_aligned_alloc(size_t alignment, size_t size);
void anp_aligned_free(void *block);

#define anp_fork_generation 0U

/* For the two files of this back end. */
int anp_errno_for(unsigned long windows_error);
/* A socket for datagrams on the loopback interface, which never blocks and is not inherited. */
int anp_loopback_socket(int *opened, uint16_t *port);
void anp_loopback_signal(uint16_t port);

#endif
