#include "fast_path.h"

ANP_THREAD_LOCAL anp_thread_state anp_own_thread;

static void forget_own_thread(void)
{
    anp_own_thread = (anp_thread_state){0};
}

bool anp_threads_watch_forks(void)
{
    static atomic_bool registered;
    return anp_watch_forks() && anp_on_fork(forget_own_thread, &registered);
}

void anp_thread_register(anp_thread_state *thread)
{
    static atomic_uint registered;
    thread->id = anp_thread_id();
    thread->cache_set = atomic_fetch_add(&registered, 1) % ANP_CACHE_SETS;
}
