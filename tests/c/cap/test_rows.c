/* The stored form of a row, and the table of rows. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cap.h"
#include "harness.h"
#include "siphash.h"

/* A later release must still read this, so it is never to change. */
static const char version_1[] = "anypool 1\n"
                                "member web-1 caf%c3%a9%20100%25%0a 4321 40 3 2 7000000\n"
                                "key 00000000000000a1 3 1 9 2 4 5 1 8 7 6 3 5000000 6000000\n"
                                "key ffffffffffffffff 0 0 1 0 0 0 0 0 0 0 0 0 0\n"
                                "end 9db2a3cfb785fb99\n";

/* The copy is no larger than it must be, so that a sanitizer catches a read past its end. */
static anp_row read_row(const char *text, size_t size)
{
    char *copy = calloc(1, size + 1);
    CHECK(copy);
    anp_row row = {0};
    CHECK(anp_row_read(&row, memcpy(copy, text, size), size));
    free(copy);
    return row;
}

static anp_row_status status_of(const char *text, size_t size)
{
    anp_row row = read_row(text, size);
    CHECK(row.status == ANP_ROW_OK || row.count == 0);
    free(row.usages);
    return row.status;
}

/* Valid until the next call. */
static const char *with_checksum(const char *lines)
{
    static char text[1024];
    uint64_t checksum = anp_siphash((const uint64_t[]){0, 0}, lines, strlen(lines));
    snprintf(text, sizeof text, "%send %016" PRIx64 "\n", lines, checksum);
    return text;
}

static anp_row_status status_with_checksum(const char *lines)
{
    const char *text = with_checksum(lines);
    return status_of(text, strlen(text));
}

TEST(version_1_is_read_field_by_field)
{
    anp_row row = read_row(version_1, strlen(version_1));
    CHECK_EQUAL(row.status, ANP_ROW_OK);
    CHECK(strcmp(row.holder.host, "web-1") == 0 && strcmp(row.holder.pool, "café 100%\n") == 0);
    CHECK(row.holder.pid == 4321 && row.holder.limit == 40 && row.per_key == 3 && row.room == 2);
    CHECK_EQUAL(row.active_until, 7 * ANP_SECOND);
    CHECK_EQUAL(row.count, 2);
    const anp_usage *usage = row.usages;
    CHECK(usage->hash == 0xa1 && usage->limit == 3 && usage->floor == 1);
    CHECK(usage->held == 9 && usage->claimed == 2 && usage->leaving == 4);
    CHECK(usage->wanted == 5 && usage->overdue == 1);
    CHECK(usage->idle == 8 && usage->long_idle == 7);
    CHECK(usage->past_tenure == 6 && usage->soon_free == 3);
    CHECK(usage->wanted_since == 5 * ANP_SECOND && usage->idle_since == 6 * ANP_SECOND);
    CHECK(row.usages[1].hash == UINT64_MAX);
    CHECK(row.holder.held == 12 && row.holder.waiting == 3);
    free(row.usages);
}

TEST(version_1_is_written_byte_for_byte)
{
    anp_row row = read_row(version_1, strlen(version_1));
    anp_buffer text = {0};
    anp_row_write(&row, &text);
    CHECK(strcmp(text.text, version_1) == 0);
    anp_buffer_free(&text);
    free(row.usages);
}

TEST(a_member_plans_with_its_times_as_the_others_read_them)
{
    anp_member member = {
        .ttl = ANP_SECOND, .answered_at = 1, .woken = true, .keys = 1, .clock_offset = 7};
    member.own.holder.limit = 2;
    anp_usage *own = anp_row_add_usage(&member.own);
    CHECK(own);
    *own = (anp_usage){
        .held = 1, .wanted = 1, .idle = 1, .wanted_since = 1234567, .idle_since = 7654321};
    CHECK(anp_member_prepare(&member, ANP_SECOND));

    anp_row published = {0};
    CHECK(anp_row_read(&published, member.exchange.row.text, member.exchange.row.size));
    CHECK_EQUAL(published.count, 1);
    CHECK_EQUAL(published.usages[0].wanted_since, own->wanted_since);
    CHECK_EQUAL(published.usages[0].idle_since, own->idle_since);
    CHECK(own->wanted_since > 0 && own->idle_since > 0);
    free(published.usages);
    anp_member_free(&member);
}

TEST(any_name_comes_back_as_it_was)
{
    for (int byte = 0; byte < 256; byte++) {
        anp_row row = {.holder.limit = 1};
        memset(row.holder.host, byte, sizeof row.holder.host - 1);
        memset(row.holder.pool, byte, sizeof row.holder.pool - 1);
        anp_buffer text = {0};
        anp_row_write(&row, &text);
        anp_row again = read_row(text.text, text.size);
        CHECK_EQUAL(again.status, ANP_ROW_OK);
        CHECK(strcmp(again.holder.host, row.holder.host) == 0);
        CHECK(strcmp(again.holder.pool, row.holder.pool) == 0);
        anp_buffer_free(&text);
    }
}

TEST(no_truncation_is_taken_for_a_row)
{
    for (size_t size = 0; size < strlen(version_1); size++) {
        CHECK_EQUAL(status_of(version_1, size), ANP_ROW_DAMAGED);
    }
}

TEST(a_row_does_not_run_on_into_the_text_that_follows_it)
{
    anp_row row = {0};
    CHECK(anp_row_read(&row, version_1, strlen(version_1) - 5));
    CHECK_EQUAL(row.status, ANP_ROW_DAMAGED);
    free(row.usages);
}

TEST(no_change_of_one_byte_is_taken_for_a_row)
{
    char text[sizeof version_1];
    for (size_t position = 0; position < strlen(version_1); position++) {
        for (int change = 1; change < 256; change++) {
            memcpy(text, version_1, sizeof text);
            text[position] = (char)(text[position] + change);
            CHECK(status_of(text, strlen(version_1)) != ANP_ROW_OK);
        }
    }
}

TEST(what_is_left_of_a_longer_row_after_the_end_is_ignored)
{
    char text[2 * sizeof version_1];
    snprintf(text, sizeof text, "%s%s", version_1, version_1 + 50);
    CHECK_EQUAL(status_of(text, strlen(text)), ANP_ROW_OK);
}

TEST(lines_and_words_of_a_later_release_are_skipped)
{
    const char *text = with_checksum("anypool 1 more\nmembership 3\nmember a b 1 5 0 0 0 more\n"
                                     "key 1 0 0 2 0 0 0 0 0 0 0 0 0 0 7 more\nkeys 9\nending\n");
    anp_row row = read_row(text, strlen(text));
    CHECK(row.status == ANP_ROW_OK && row.holder.limit == 5 && row.holder.held == 2);
    free(row.usages);
}

TEST(a_right_checksum_does_not_excuse_a_wrong_field)
{
    const char *const rows[] = {
        "anypool 1\n",
        "anypool 1\nmember a b 1 0 0 0 0\n",
        "anypool 1\nmember a b 1 5 0 0\n",
        "anypool 1\nmember a b 1 -5 0 0 0\n",
        "anypool 1\nmember a b 1 5 0 0 9999999999999999999\n",
        "anypool 1\nmember a b 1 5 0 0 00000000000000000009\n",
        "anypool 1\nmember a%zz b 1 5 0 0 0\n",
        "anypool 1\nmember a b 1 5 0 0 0\nkey 1 0 0 2\n",
        "anypool 1\nmember a b 1 5 0 0 0\nkey 1 0 0 99999999999 0 0 0 0 0 0 0 0 0 0\n",
    };
    for (size_t index = 0; index < LENGTH(rows); index++) {
        CHECK_EQUAL(status_with_checksum(rows[index]), ANP_ROW_DAMAGED);
    }
}

TEST(an_unknown_version_is_told_from_damage)
{
    anypool_error reason;
    anp_row row = read_row("anypool 2\nanything", 18);
    CHECK_EQUAL(row.status, ANP_ROW_UNKNOWN);
    anp_explain_unreadable(&row, &reason);
    CHECK_CONTAINS(reason.message, "has format version 2, and this release reads only version 1");
    row = read_row("rubbish", 7);
    anp_explain_unreadable(&row, &reason);
    CHECK_CONTAINS(reason.message, "is damaged");
    CHECK_EQUAL(status_of("anypool 12", 10), ANP_ROW_DAMAGED);
}

TEST(a_table_keeps_the_rows_of_its_last_listing_in_order)
{
    anp_table table = {0};
    for (uint64_t step = 1; step <= 10; step++) {
        CHECK(anp_table_put(&table, step * 7 % 11, version_1, strlen(version_1)));
    }
    anp_table_remove(&table, 11);
    CHECK(table.count == 10 && !anp_table_find_unreadable(&table));
    anp_table_begin_listing(&table);
    CHECK(anp_table_put(&table, 9, "rubbish", 7));
    CHECK(anp_table_put(&table, 2, version_1, strlen(version_1)));
    anp_table_end_listing(&table);
    CHECK(table.count == 2 && table.rows[0].id == 2 && table.rows[1].id == 9);
    CHECK(anp_table_find_unreadable(&table) == &table.rows[1]);
    anp_table_free(&table);
}
