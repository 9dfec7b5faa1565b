/* What the parts of the simulation share. */
#ifndef WORLD_H
#define WORLD_H

#include "harness.h"
#include "simulation.h"

/* A resource, as the backend knows it. It is kept until the run ends. */
typedef struct sim_resource {
    anp_link link;
    int number, key;
    int borrowers;
    int64_t uses;
    bool in_callback, destroyed;
    bool is_item; /* it outlasts max_uses, and a callback that was written off */
} sim_resource;

typedef struct stored_row {
    anp_buffer text;
    int64_t changed_at; /* a version of the store */
} stored_row;

typedef struct stream {
    uint64_t number, draws;
} stream;

#define STORE_IS_AHEAD_BY SECONDS(1000000)

typedef struct member member;

/* A thread of a member's process. */
typedef struct task {
    actor actor;
    member *member;
    anp_link link; /* in the member's tasks */
    anp_thread_state thread;
    uint64_t number;

    anp_ticket ticket;
    bool is_waiting;
    int64_t gives_up_at;
    bool cancels; /* at that time, and does not time out */
    void (*after_wait)(struct task *self, int status);
    anp_job job;

    /* For a caller. */
    stream chance; /* its number is the caller's among its member's */
    char key;
    bool is_endless;
    int64_t asked_at; /* 0 while it has a lease, or rests */
    anypool_lease lease;
    anp_ending ending;
    int64_t tried_at; /* its latest try */
    anp_choice choice;
    anp_key_name names[MOST_KEYS];
    anypool_lease leases[3];
} task;

struct member {
    const group *group;
    anp_core *core;
    anypool_clock *clock;
    anp_wakeups inbox;
    anp_list tasks;
    task *evictor;
    bool evictor_has_ended;
    int64_t uses;
    int64_t workers_rest_until;

    /* The backend's side. */
    int64_t resources, weight;
    int64_t highest_max_size, highest_max_weight;
    int dead_up_to; /* the resources up to this number fail their checks */
    int64_t down_until[MOST_KEYS];
    sim_resource items[MOST_KEYS];
    int64_t rest_began[MOST_KEYS], rests_until[MOST_KEYS]; /* the second is in pool time */

    int64_t started_afresh_at[MOST_KEYS];

    /* With a cap. */
    anp_membership *membership;
    anp_session *session; /* NULL between exchanges */
    task *exchanger, *listener;
    int64_t sleeps_until; /* the exchanger's */
    /* What the store keeps for it. */
    uint64_t id;
    stored_row rows[MOST_KEYS];     /* its row, and then its pages */
    int64_t changed_at, read_up_to; /* versions of the store */
    /* The store's rests as it last read them, and whether another member had ended each. */
    int64_t rests_read[MOST_KEYS];
    bool rest_was_ended[MOST_KEYS], read_end_of_rest[MOST_KEYS];
};

typedef struct tally {
    int64_t creates, refusals;
    int64_t *waits;
    size_t wait_count;
} tally;

typedef struct sim_world {
    const scenario *setting;
    member *members;
    int member_count;
    uint64_t task_count;
    bool measuring;
    bool resting; /* no new acquire, command or fault begins */
    uint64_t decisions, order;
    stream chance_of_jobs[MOST_KEYS][ANP_JOB_KINDS];
    bool tracing;
    bool has_rests;                  /* so far */
    int64_t version;                 /* of the store */
    int64_t stored_rests[MOST_KEYS]; /* virtual time */
    int64_t free_since[MOST_KEYS];   /* 0 unless another member could have that item */
    int64_t longest_needless_wait;
    anp_list all_resources;
    int64_t resources, resources_of[MOST_KEYS], most_resources;
    int64_t exchanges, rows_sent;
    tally tallies[MOST_GROUPS];
} sim_world;

extern sim_world world;

static inline task *task_of(actor *self)
{
    return ANP_CONTAINER(self, task, actor);
}

static inline tally *tally_of(const member *owner)
{
    return &world.tallies[owner->group - world.setting->groups];
}

static inline anp_key_name name_of(const char *key)
{
    return (anp_key_name){.bytes = key, .size = 1, .weight = 1 + (*key % 3)};
}

static inline bool meets_trouble(void)
{
    return !world.resting && world.setting->trouble && random_below(1000) < world.setting->trouble;
}

/* tasks.c */
task *add_task(member *owner, void (*step)(actor *));
void then(task *self, void (*step)(actor *), int64_t after);
void record(const task *self, const char *format, ...) ANP_PRINTF(2, 3); /* a decision */
/* In a comparable run, makes what chance brings next depend only on the stream. */
void draw_from(stream *chance);
void sleep_on_ticket(task *self);

/* backend.c */
void borrow_resource(task *self);
void return_resource(const task *self);
int64_t begin_job(task *self); /* returns how long it takes */
anp_outcome end_job(task *self, bool interrupted);

/* waits.c. Waits on the task's ticket, runs its inline jobs, and then calls 'after'. */
void follow_ticket(task *self, int status, void (*after)(task *self, int status));
void cancel_wait(task *self);

/* callers.c */
void add_caller(member *owner, int index);
void note_wait(task *caller);
void end_endless_lease(task *caller);

/* workers.c */
int spawn_worker(void *owner); /* returns an errno value */
bool is_worker(const task *self);
void cancel_call(member *owner, uint64_t caller);

/* commands.c */
void add_operator(member *owner);

/* items.c */
anypool_status set_items(member *owner, bool all);
anypool_status rest_key(member *owner, int key);
void note_fresh_start(member *owner, const anp_key_name *name);
const anp_choice *make_choice(task *self);
void check_not_resting(const task *self, int key);
void borrow_items(task *self); /* learns its lease's key, and borrows any others that it got */
void return_items(task *self);
void watch_items(void); /* after each step, if members share items that are themselves lent */

/* rests.c: those in a cap's store. */
void write_rests(const member *owner, const anp_exchange *exchange);
void read_rests(member *owner, anp_exchange *exchange);
void expect_rests_as_read(member *owner, int64_t exchange_began);

/* store.c */
void join_cap(member *owner);
void attend_to_cap(member *owner);

#endif
