/* A global cap's store. Like a directory, it lets others in between a member's write and its read.
 * Like a server, it sends only the rows that have changed. */
#include <string.h>

#include "world.h"

static void begin_exchange(actor *running);

static int64_t third_of_latency(void)
{
    return random_about(world.setting->latency / 3);
}

static void end_with(task *self, anp_store_status status)
{
    anp_membership_end(self->member->membership, status, &(anypool_error){.message = "it is down"});
    const anp_core *core = self->member->core;
    CHECK(anp_timer_time(core, &core->features.permits->deadline) == ANYPOOL_NEVER);
    self->member->session = NULL;
    self->member->sleeps_until = 0;
    then(self, begin_exchange, 0);
}

static void end_exchange(actor *running)
{
    member *owner = task_of(running)->member;
    expect_rests_as_read(owner, owner->session->member.exchange.began_at);
    end_with(task_of(running), ANP_STORE_OK);
}

static void fail_exchange(actor *running)
{
    end_with(task_of(running), happens(25) ? ANP_STORE_UNUSABLE : ANP_STORE_UNREACHABLE);
}

static void read_rows(actor *running)
{
    member *owner = task_of(running)->member;
    anp_exchange *exchange = &owner->session->member.exchange;
    ANP_EACH (const member, other, world.members, world.member_count) {
        if (other == owner || other->changed_at <= owner->read_up_to) {
            continue;
        }
        for (uint32_t number = 0; number < MOST_KEYS; number++) {
            const stored_row *row = &other->rows[number];
            uint64_t id = number ? anp_page_id(other->id, number - 1) : other->id;
            world.rows_sent += row->changed_at > owner->read_up_to;
            if (row->changed_at > owner->read_up_to && row->text.size == 0) {
                anp_table_remove(&exchange->table, id);
            } else if (row->changed_at > owner->read_up_to) {
                CHECK(anp_table_put(&exchange->table, id, row->text.text, row->text.size));
            }
        }
    }
    owner->read_up_to = world.version;
    exchange->time = virtual_now + STORE_IS_AHEAD_BY;
    read_rests(owner, exchange);
    then(task_of(running), end_exchange, third_of_latency());
}

static void store(member *owner, uint32_t number, const anp_buffer *text)
{
    stored_row *row = &owner->rows[number];
    if (text->size != row->text.size ||
        (text->size && memcmp(text->text, row->text.text, text->size) != 0)) {
        anp_buffer_clear(&row->text);
        anp_buffer_append(&row->text, text->text, text->size);
        row->changed_at = owner->changed_at = ++world.version;
    }
}

static void write_row(actor *running)
{
    member *owner = task_of(running)->member;
    anp_exchange *exchange = &owner->session->member.exchange;
    owner->id = exchange->id;
    const anp_holder_info *holder = &owner->session->member.own.holder;
    record(task_of(running), "publishes %d held and %d wanted", (int)holder->held,
           (int)holder->waiting);
    write_rests(owner, exchange);
    for (uint32_t index = 0; index < exchange->pages.count; index++) {
        anp_row *page = &exchange->pages.rows[index];
        if (page->to_write || exchange->row.size == 0) {
            store(owner, index + 1, exchange->row.size ? &page->text : &exchange->row);
        }
        page->to_write = false;
    }
    store(owner, 0, &exchange->row);
    ANP_EACH (const uint64_t, id, exchange->wakes, exchange->wake_count) {
        ANP_EACH (member, other, world.members, world.member_count) {
            if (other->id == *id && !other->listener->actor.is_due) {
                run_at(&other->listener->actor, virtual_now + third_of_latency());
            }
        }
    }
    then(task_of(running), read_rows, third_of_latency());
}

static void begin_exchange(actor *running)
{
    task *self = task_of(running);
    member *owner = self->member;
    int64_t wait;
    owner->session = anp_membership_begin(owner->membership, &wait);
    if (!owner->session) {
        owner->sleeps_until = wait >= 0 ? owner->core->features.permits->sleeps_until : 0;
        then(self, begin_exchange, wait >= 0 ? wait : ANYPOOL_NEVER);
        return;
    }
    world.exchanges++;
    /* The real ones would make messages differ from run to run. */
    anp_holder_info *holder = &owner->session->member.own.holder;
    holder->pid = owner - world.members;
    strcpy(holder->host, "machine");
    if (meets_trouble()) {
        then(self, fail_exchange, happens(25) ? SECONDS(4) : third_of_latency());
    } else {
        then(self, write_row, third_of_latency());
    }
}

static void hear_wake_up(actor *running)
{
    member *owner = task_of(running)->member;
    anp_membership_wake(owner->membership);
    if (!owner->session) {
        wake(&owner->exchanger->actor);
    }
}

/* The core lowers sleeps_until whenever it signals the member's thread. */
void attend_to_cap(member *owner)
{
    if (!owner->session && owner->core->features.permits->sleeps_until < owner->sleeps_until) {
        owner->sleeps_until = owner->core->features.permits->sleeps_until;
        wake(&owner->exchanger->actor);
    }
}

void join_cap(member *owner)
{
    if (world.setting->keys_in_row) {
        owner->core->features.permits->keys_in_row = world.setting->keys_in_row;
    }
    owner->membership = anp_core_membership(owner->core);
    owner->exchanger = add_task(owner, begin_exchange);
    owner->listener = add_task(owner, hear_wake_up);
    int64_t delay = world.setting->comparable ? 0 : random_below(MILLISECONDS(100));
    run_at(&owner->exchanger->actor, virtual_now + delay);
}
