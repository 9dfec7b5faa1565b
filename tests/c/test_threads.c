/* The pool's own threads: their names, signal masks and ends. */
#include <signal.h>
#include <unistd.h>

#include "fixture.h"
#include "process.h"

TEST(workers_take_the_openers_mask_and_the_evictor_blocks_all)
{
    NEEDS(SIGNALS);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    options.name = "masks";
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    open_pool();
    CHECK(!thread_blocks(gettid(), SIGTERM));
    pthread_sigmask(SIG_UNBLOCK, &blocked, NULL);

    pid_t worker = acquire()->maker;
    CHECK(thread_blocks(worker, SIGUSR1));
    CHECK(!thread_blocks(worker, SIGTERM));
    pid_t evictor = find_thread("masks-evict");
    CHECK(thread_blocks(evictor, SIGTERM) && thread_blocks(evictor, SIGINT));
}

static atomic_int signals_caught;

static void count_signal(int number)
{
    (void)number;
    signals_caught++;
}

TEST(a_signal_does_not_end_a_wait)
{
    NEEDS(SIGNALS);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = count_signal}, NULL);
    open_pool_of(1);
    resource *held = acquire();
    borrower waiter;
    start_waiting(&waiter, PATIENCE);
    pthread_kill(waiter.thread, SIGUSR2);
    EVENTUALLY(signals_caught == 1);
    CHECK_EQUAL(stats().waiting, 1);
    release(held);
    CHECK(served(&waiter) == held);
}

TEST(a_closed_pool_keeps_no_thread_or_descriptor)
{
    int descriptors = count_descriptors();
    options.name = "gone";
    open_pool_of(4);
    make_idle(4);
    CHECK(count_threads("gone-") >= 2);
    CHECK_OK(anypool_close(pool, PATIENCE));
    EVENTUALLY(count_threads("gone-") == 0);
    CHECK_EQUAL(count_descriptors(), descriptors);
}

static pthread_key_t per_thread_state;
static atomic_int states_made, states_freed;

static void free_state_slowly(void *state)
{
    (void)state;
    sleep_us(20000);
    states_freed++;
}

static void make_state(void)
{
    states_made += !pthread_getspecific(per_thread_state);
    pthread_setspecific(per_thread_state, &states_made);
}

TEST(free_waits_for_the_thread_local_destructors_of_its_workers)
{
    CHECK_EQUAL(pthread_key_create(&per_thread_state, free_state_slowly), 0);
    fake.create.hook = make_state;
    open_pool_of(3);
    make_idle(3);
    int64_t start = now_ms();
    free_pool();
    CHECK(states_made > 0);
    CHECK(states_freed == states_made || now_ms() - start >= SECOND); /* it waits no longer */
}
