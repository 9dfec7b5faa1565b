#include "members.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

anypool_global_cap_options cap_options;
anypool_options rival_options;
int most_allowed;
store_script store;

static const char *directory;
static anypool_global_cap *reader;
static anypool_global_cap *caps[4];
static size_t cap_count;

static anypool *rivals[8];
static char rival_names[LENGTH(rivals)][24];
static size_t rival_count;

static request requests[64];
static size_t request_count;

anp_store_status __real_anp_session_exchange(anp_session *session, anypool_error *reason);

/* NOLINTNEXTLINE(misc-use-internal-linkage): the linker calls for it */
anp_store_status __wrap_anp_session_exchange(anp_session *session, anypool_error *reason)
{
    while (store.hangs) {
        nap();
    }
    anp_store_status status = store.failure;
    if (status == ANP_STORE_OK) {
        status = __real_anp_session_exchange(session, reason);
    } else {
        *reason = (anypool_error){.message = "the test says so"};
    }
    store.exchanges++;
    return status;
}

__attribute__((destructor)) static void remove_directory(void)
{
    if (reader) {
        anypool_global_cap_free(reader);
        remove_folder(directory);
    }
}

void begin_cap_test(void)
{
    directory = directory ? directory : make_temporary_folder();
    cap_options = (anypool_global_cap_options)ANYPOOL_GLOBAL_CAP_OPTIONS_INIT;
    cap_options.directory = directory;
    if (!reader) {
        CHECK_OK(anypool_global_cap_open("orders", 1, &cap_options, &reader, NULL));
    }
    options.tenure_ms = MINUTE;
    options.idle_timeout_ms = HOUR;
    options.hard_idle_timeout_ms = HOUR;
    rival_options = options;
    rival_options.on_event = NULL;
    most_allowed = 0;
    cap_count = rival_count = request_count = 0;
}

static void end_requests(void)
{
    for (request *each = requests; each < requests + request_count; each++) {
        if (each->member && !each->done) {
            anypool_close(each->member, 0);
        }
    }
    for (request *each = requests; each < requests + request_count; each++) {
        if (each->member) {
            EVENTUALLY(each->done);
        }
        if (each->member && each->status == ANYPOOL_OK) {
            put_back(each);
        }
    }
}

void end_cap_test(void)
{
    store.failure = ANP_STORE_OK;
    store.hangs = false;
    let_go(&fake.create);
    let_go(&fake.destroy);
    end_requests();
    if (pool) { /* so that it takes none of the permits that the rivals give up */
        anypool_close(pool, 0);
    }
    for (size_t index = 0; index < rival_count; index++) {
        close_rival(rivals[index]);
    }
    tear_down();
    CHECK(fake.peak_open <= most_allowed);
    EVENTUALLY(count_members() == 0);
    while (cap_count > 0) {
        anypool_global_cap_free(caps[--cap_count]);
    }
    set_up(); /* for the harness to tear down */
}

void use_cap(int64_t limit)
{
    CHECK(cap_count < LENGTH(caps));
    CHECK_OK(anypool_global_cap_open("orders", limit, &cap_options, &caps[cap_count], NULL));
    options.global_cap = rival_options.global_cap = caps[cap_count++];
    most_allowed = limit > most_allowed ? (int)limit : most_allowed;
}

anypool *open_rival(void)
{
    CHECK(rival_count < LENGTH(rivals));
    anypool_factory own = factory;
    own.dispose = NULL;
    own.weigh = NULL;
    snprintf(rival_names[rival_count], sizeof rival_names[0], "rival-%d", (int)rival_count + 1);
    rival_options.name = rival_names[rival_count];
    CHECK_OK(anypool_open(&own, &rival_options, &rivals[rival_count], NULL));
    return rivals[rival_count++];
}

void close_rival(anypool *rival)
{
    for (size_t index = 0; rival && index < rival_count; index++) {
        if (rivals[index] == rival) {
            CHECK_OK(anypool_close(rival, PATIENCE));
            anypool_free(rival);
            rivals[index] = NULL;
        }
    }
}

anypool_stats stats_of(anypool *member)
{
    anypool_stats now = ANYPOOL_STATS_INIT;
    CHECK_OK(anypool_get_stats(member, &now));
    return now;
}

static void *run_request(void *argument)
{
    request *self = argument;
    anypool_request wish = {.struct_size = sizeof wish,
                            .timeout_ms = PATIENCE,
                            .key = self->key,
                            .key_size = self->key ? strlen(self->key) : 0};
    self->status = anypool_acquire_with(self->member, &wish, &self->lease, NULL);
    self->done = true;
    return NULL;
}

request *start_request(anypool *member, const char *key)
{
    CHECK(request_count < LENGTH(requests));
    request *self = &requests[request_count++];
    *self = (request){.member = member, .key = key};
    pthread_detach(start_thread(run_request, self));
    return self;
}

static const char *name_of(const anypool *member)
{
    for (size_t index = 0; index < rival_count; index++) {
        if (rivals[index] == member) {
            return rival_names[index];
        }
    }
    return options.name;
}

request *wait_for_permit(anypool *member, const char *key)
{
    int64_t before = wanted_by(name_of(member));
    request *self = start_request(member, key);
    EVENTUALLY(wanted_by(name_of(member)) > before || self->done);
    CHECK(!self->done);
    return self;
}

request *granted(request *self)
{
    EVENTUALLY(self->done);
    CHECK_OK(self->status);
    return self;
}

request *take(anypool *member, const char *key)
{
    return granted(start_request(member, key));
}

void put_back(request *self)
{
    CHECK_OK(anypool_release(self->member, self->lease));
    self->member = NULL;
}

typedef struct search {
    const char *name;
    int members;
    int64_t held, waiting;
} search;

static void look_at(void *context, const anypool_holder *holder)
{
    search *found = context;
    found->members++;
    if (strcmp(holder->pool, found->name) == 0) {
        found->held = holder->held;
        found->waiting = holder->waiting;
    }
}

static search search_for(const char *name)
{
    search found = {.name = name};
    CHECK_OK(anypool_global_cap_holders(reader, look_at, &found, NULL));
    return found;
}

int64_t held_by(const char *name)
{
    return search_for(name).held;
}

int64_t wanted_by(const char *name)
{
    return search_for(name).waiting;
}

int count_members(void)
{
    return search_for("").members;
}

void let_members_talk(void)
{
    sleep_us(60000);
    wait_for_change(&store.exchanges, store.exchanges);
    wait_for_change(&store.exchanges, store.exchanges);
    sleep_us(0);
}

static const logged_event *find_warning(const char *words)
{
    for (const logged_event *each = fake.events; each < fake.events + fake.logged; each++) {
        if (each->kind == ANYPOOL_EVENT_WARNING && strstr(each->text.message, words)) {
            return each;
        }
    }
    return NULL;
}

const logged_event *warning_about(const char *words)
{
    EVENTUALLY(find_warning(words));
    return find_warning(words);
}
