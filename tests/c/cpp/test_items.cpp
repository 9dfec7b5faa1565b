/* Pools of items, through anypool.hpp. */
#include "kit.hpp"

TEST(items_that_the_user_has_are_lent_and_never_destroyed)
{
    widget first;
    widget second;
    {
        auto pool = widget_pool::of_items({{"a", &first}, {"b", &second}});
        thrown_by<int>([&] {
            auto lease = pool.acquire("a");
            CHECK(lease.get() == &first && lease.key() == "a");
            throw 1;
        });
        CHECK_EQUAL(pool.stats("a").failing, 1);
        auto both = pool.acquire_many(2);
        CHECK(both.size() == 2 && both[0].get() != both[1].get());
        CHECK(!pool.try_acquire(0s));
        both[0].blame(true);
        both[1].blame(true);
        both.clear();
        CHECK_EQUAL(pool.stats().failing, 2);
    }
    CHECK_EQUAL(widget::alive, 2);
}

TEST(a_request_chooses_among_items_that_have_resources_of_their_own)
{
    auto pool = widget_pool::of_items({{"a"}, {"b"}}, keyed_widgets());
    pool.set_items({{"a"}, {"b"}, {"c"}, {"d"}});
    anyp::request wanted;
    wanted.prefer = "d";
    CHECK(pool.acquire(wanted)->key() == "d");
    wanted.among = {"a", "b", "c"};
    wanted.avoid = {"a"};
    pool.rest("b", anyp::never);
    CHECK(pool.acquire(wanted)->key() == "c");
    wanted.among->clear();
    CHECK_EQUAL(thrown_by([&] { return pool.acquire(wanted); }).status(), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(thrown_by([&] { return pool.acquire_many(0); }).what(), "count");
    CHECK(pool.close());
    CHECK_EQUAL(widget::alive, 0);
    CHECK(anyp::lease<widget>().key().empty());
}
