/* A row as text. docs/global-cap.md gives the format. Stored rows must stay readable, so a field
 * may only be added at the end of a line, or on a new kind of line. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cap.h"
#include "siphash.h"

#define MICROSECOND ANP_ROW_TIME_STEP
#define LATEST_TIME (INT64_MAX / 2 / MICROSECOND)

static uint64_t checksum_of(const char *text, size_t size)
{
    return anp_siphash((const uint64_t[]){0, 0}, text, size);
}

uint64_t anp_key_hash(const void *bytes, size_t size)
{
    return checksum_of(bytes, size) | 1U;
}

anp_usage *anp_row_add_usage(anp_row *row)
{
    if (row->count == row->capacity) {
        uint32_t capacity = row->capacity ? 2 * row->capacity : 1;
        anp_usage *usages = realloc(row->usages, capacity * sizeof *usages);
        if (!usages) {
            return NULL;
        }
        row->usages = usages;
        row->capacity = capacity;
    }
    row->usages[row->count] = (anp_usage){0};
    return &row->usages[row->count++];
}

bool anp_row_add_page(anp_row *row, uint64_t checksum)
{
    uint64_t *checksums = realloc(row->page_checksums, (row->page_count + 1) * sizeof checksum);
    if (checksums) {
        row->page_checksums = checksums;
        checksums[row->page_count++] = checksum;
    }
    return checksums != NULL;
}

void anp_row_free(anp_row *row)
{
    free(row->usages);
    free(row->page_checksums);
    anp_buffer_free(&row->text);
}

bool anp_row_is_quiet(const anp_row *row)
{
    ANP_EACH (const anp_usage, usage, row->usages, row->count) {
        if (usage->claimed + usage->leaving + usage->wanted + usage->idle + usage->past_tenure >
            0) {
            return false;
        }
    }
    return anp_is_page(row->id);
}

void anp_row_add_up(anp_row *row)
{
    row->holder.held = row->holder.waiting = 0;
    row->holdings = 0;
    ANP_EACH (const anp_usage, usage, row->usages, row->count) {
        row->holdings += (uint64_t)usage->held * anp_scramble(usage->hash + 1);
        row->holder.held += usage->held + usage->claimed;
        row->holder.waiting += anp_max(usage->wanted - usage->claimed, 0);
    }
}

int64_t anp_row_time(int64_t time)
{
    return time / MICROSECOND * MICROSECOND;
}

static void write_name(anp_buffer *text, const char *name)
{
    anp_buffer_print(text, name[0] ? " " : " %%00");
    for (const unsigned char *next = (const unsigned char *)name; *next; next++) {
        if (*next > ' ' && *next <= '~' && *next != '%') {
            anp_buffer_append(text, next, 1);
        } else {
            anp_buffer_print(text, "%%%02x", *next);
        }
    }
}

/* With printf, this would be most of the cost of an exchange. */
static ANP_ALWAYS_INLINE void write_word(anp_buffer *text, uint64_t number, unsigned base,
                                         int least_digits)
{
    char word[24];
    char *start = word + sizeof word;
    for (; number > 0 || least_digits > 0; number /= base, least_digits--) {
        *--start = "0123456789abcdef"[number % base];
    }
    *--start = ' ';
    anp_buffer_append(text, start, (size_t)(word + sizeof word - start));
}

static void write_hash(anp_buffer *text, const char *before, uint64_t hash)
{
    anp_buffer_append(text, before, strlen(before));
    write_word(text, hash, 16, 16);
}

static void write_numbers(anp_buffer *text, const int64_t *numbers, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        write_word(text, (uint64_t)numbers[index], 10, 1);
    }
    anp_buffer_append(text, "\n", 1);
}

#define WRITE_NUMBERS(text, ...)                                                                   \
    write_numbers(text, (int64_t[]){__VA_ARGS__},                                                  \
                  sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

uint64_t anp_row_write(const anp_row *row, anp_buffer *text)
{
    size_t start = text->size;
    anp_buffer_print(text, "anypool %d\nmember", ANP_ROW_VERSION);
    write_name(text, row->holder.host);
    write_name(text, row->holder.pool);
    WRITE_NUMBERS(text, row->holder.pid, row->holder.limit, row->per_key, row->room,
                  row->active_until / MICROSECOND);
    ANP_EACH (const anp_usage, usage, row->usages, row->count) {
        write_hash(text, "key", usage->hash);
        WRITE_NUMBERS(text, usage->limit, usage->floor, usage->held, usage->claimed, usage->leaving,
                      usage->wanted, usage->overdue, usage->idle, usage->long_idle,
                      usage->past_tenure, usage->soon_free, usage->wanted_since / MICROSECOND,
                      usage->idle_since / MICROSECOND);
    }
    ANP_EACH (const uint64_t, checksum, row->page_checksums, row->page_count) {
        write_hash(text, "page", *checksum);
        anp_buffer_append(text, "\n", 1);
    }
    uint64_t checksum = text->failed ? 0 : checksum_of(text->text + start, text->size - start);
    write_hash(text, "end", checksum);
    anp_buffer_append(text, "\n", 1);
    return checksum;
}

/* Reads the words of a line. After a mistake it stays failed, and gives zeros. */
typedef struct reader {
    const char *next;
    bool failed;
} reader;

static void require(reader *in, bool condition)
{
    in->failed = in->failed || !condition;
}

static bool skip(reader *in, const char *word)
{
    bool found = strncmp(in->next, word, strlen(word)) == 0;
    in->next += found ? strlen(word) : 0;
    return found;
}

static void skip_line(reader *in)
{
    in->next += strcspn(in->next, "\n");
    require(in, skip(in, "\n"));
}

static int digit_of(char character, unsigned base)
{
    if (character >= '0' && character <= '9') {
        return character - '0';
    }
    return base == 16 && character >= 'a' && character <= 'f' ? character - 'a' + 10 : -1;
}

static uint64_t read_digits(reader *in, unsigned base, int most_digits)
{
    uint64_t number = 0;
    require(in, digit_of(*in->next, base) >= 0);
    for (; most_digits > 0 && digit_of(*in->next, base) >= 0; most_digits--) {
        number = (number * base) + (unsigned)digit_of(*in->next++, base);
    }
    return number;
}

static int64_t read_number(reader *in, int64_t most)
{
    require(in, skip(in, " "));
    uint64_t number = read_digits(in, 10, 19);
    require(in, number <= (uint64_t)most && (*in->next == ' ' || *in->next == '\n'));
    return in->failed ? 0 : (int64_t)number;
}

/* With the calls that were written off, a pool can have more resources than any limit. */
static int64_t read_count(reader *in)
{
    return read_number(in, 10 * (int64_t)ANP_MAX_PERMITS);
}

static int64_t read_time(reader *in)
{
    return read_number(in, LATEST_TIME) * MICROSECOND;
}

static void read_name(reader *in, char *name, size_t size)
{
    size_t length = 0;
    while (*in->next > ' ') {
        char character = (char)(skip(in, "%") ? (char)read_digits(in, 16, 2) : *in->next++);
        name[length] = character;
        length += length < size - 1;
    }
    name[length] = '\0';
}

static void read_member(reader *in, anp_row *row)
{
    read_name(in, row->holder.host, sizeof row->holder.host);
    require(in, skip(in, " "));
    read_name(in, row->holder.pool, sizeof row->holder.pool);
    row->holder.pid = read_number(in, INT64_MAX);
    row->holder.limit = read_count(in);
    row->per_key = read_count(in);
    row->room = read_count(in);
    row->active_until = read_time(in);
}

static void read_usage(reader *in, anp_usage *usage)
{
    usage->hash = read_digits(in, 16, 16);
    int64_t *counts[] = {&usage->limit,     &usage->floor,       &usage->held,     &usage->claimed,
                         &usage->leaving,   &usage->wanted,      &usage->overdue,  &usage->idle,
                         &usage->long_idle, &usage->past_tenure, &usage->soon_free};
    for (size_t index = 0; index < sizeof counts / sizeof counts[0]; index++) {
        *counts[index] = read_count(in);
    }
    usage->wanted_since = read_time(in);
    usage->idle_since = read_time(in);
}

/* Reads up to the checksum. False if out of memory. */
static bool read_lines(reader *in, anp_row *row)
{
    for (skip_line(in); !in->failed && strncmp(in->next, "end ", 4) != 0; skip_line(in)) {
        if (skip(in, "member ")) {
            read_member(in, row);
        } else if (skip(in, "key ")) {
            anp_usage *usage = anp_row_add_usage(row);
            if (!usage) {
                return false;
            }
            read_usage(in, usage);
        } else if (skip(in, "page ") && !anp_row_add_page(row, read_digits(in, 16, 16))) {
            return false;
        }
    }
    return true;
}

bool anp_row_read(anp_row *row, const char *text, size_t size)
{
    reader in = {.next = text};
    row->holder = (anp_holder_info){0};
    row->count = row->page_count = 0;
    row->status = ANP_ROW_DAMAGED;
    in.failed = !skip(&in, "anypool");
    row->version = read_number(&in, INT32_MAX);
    if (!in.failed && row->version != ANP_ROW_VERSION) {
        row->status = ANP_ROW_UNKNOWN;
        return true;
    }
    bool had_memory = read_lines(&in, row);
    size_t checked = (size_t)(in.next - text);
    row->checksum = checksum_of(text, checked);
    bool is_whole = skip(&in, "end ") && read_digits(&in, 16, 16) == row->checksum &&
                    skip(&in, "\n") && (size_t)(in.next - text) <= size;
    if (had_memory && is_whole && !in.failed && row->holder.limit > 0) {
        row->status = ANP_ROW_OK;
        anp_row_add_up(row);
    } else {
        row->count = row->page_count = 0;
    }
    row->is_quiet = anp_row_is_quiet(row);
    return had_memory;
}

void anp_explain_unreadable(const anp_row *row, anypool_error *reason)
{
    anp_say(reason, "the row of member %016" PRIx64, row->id);
    if (row->status == ANP_ROW_UNKNOWN) {
        anp_add(reason, " has format version %" PRId64 ", and this release reads only version %d",
                row->version, ANP_ROW_VERSION);
    } else {
        anp_add(reason, " is damaged");
    }
}
