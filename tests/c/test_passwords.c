/* A callback's error may quote a password, which no message of the pool's may repeat. */
#include <stdio.h>
#include <string.h>

#include "fixture.h"
#include "passwords.h"

static void check_shown(const char *text, const char *expected)
{
    char shown[256];
    anp_hide_passwords(text, shown, sizeof shown);
    if (strcmp(shown, expected) != 0) {
        FAIL("<%s> is shown as <%s>, not <%s>", text, shown, expected);
    }
}

TEST(a_password_is_hidden_in_each_usual_form)
{
    static const char *const cases[][2] = {
        {"postgresql+psycopg://app:hunter2@/db", "postgresql+psycopg://app:***@/db"},
        {"bad \"redis://:hunter2@host:6379/0\"", "bad \"redis://:***@host:6379/0\""},
        {"amqp://app:p@ss/word@host", "amqp://app:***@host"},
        {"https://app:two words@host", "https://app:***@host"},
        {"mysql://app:cut-sho", "mysql://app:***"},
        {"app:hunter2@tcp(host)/db", "app:***@tcp(host)/db"},
        {"host=db password=hunter2 user=app", "host=db password=*** user=app"},
        {"password = 'it\\'s long' user=app", "password = '***' user=app"},
        {"Server=db;PWD={a b};", "Server=db;PWD={***};"},
        {"{'user': 'app', 'password': 'hunter2'}", "{'user': 'app', 'password': '***'}"},
        {"['tool', '--password', 'hunter2']", "['tool', '--password', '***']"},
        {"tool --api-key sk-123 run", "tool --api-key *** run"},
        {"GET /v1?access_token=abc", "GET /v1?access_token=***"},
        {"Authorization: Bearer abc.def", "Authorization: Bearer ***"},
        {"Authorization: Basic YTpi", "Authorization: Basic ***"},
        {"X-API-Key: sk-123", "X-API-Key: ***"},
        {"client_secret: abc", "client_secret: ***"},
        {"DB_PASS=abc", "DB_PASS=***"},
        {"AccountName=a;AccountKey=abc", "AccountName=a;AccountKey=***"},
        {"https://host/maps?key=abc", "https://host/maps?key=***"},
        {"https://ghp_abc@host/repo", "https://***@host/repo"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        check_shown(cases[i][0], cases[i][1]);
    }
}

TEST(other_text_stays_as_it_is)
{
    static const char *const cases[] = {
        "",
        "password authentication failed for user \"app\"",
        "bad token: expired",
        "https://host:8443/path refused it",
        "postgresql://app@host:5432",
        "http://[::1]:8080/",
        "at 12:30, write to admin@example.com",
        "password=",
        "duplicate key=5",
        "https://host/@user",
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        check_shown(cases[i], cases[i]);
    }
}

TEST(a_copy_that_is_cut_short_shows_no_part_of_the_password)
{
    static const char whole[] = "ftp://app:***@host";
    for (size_t size = 1; size <= sizeof whole; size++) {
        char shown[sizeof whole];
        anp_hide_passwords("ftp://app:hunter2@host", shown, size);
        CHECK(strlen(shown) == size - 1 && strncmp(shown, whole, size - 1) == 0);
    }
}

static bool fail_with_a_password(void *context, void **made, anypool_error *reason)
{
    (void)context;
    (void)made;
    snprintf(reason->message, sizeof reason->message, "cannot reach ftp://app:hunter2@host");
    return false;
}

TEST(neither_an_error_nor_an_event_repeats_a_callbacks_password)
{
    factory.create = fail_with_a_password;
    open_pool();
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CREATE_FAILED);
    CHECK_CONTAINS(error.message, "cannot reach ftp://app:***@host");
    CHECK_CONTAINS(first_event(ANYPOOL_EVENT_CREATE_FAILED)->text.message, "app:***@host");
}
