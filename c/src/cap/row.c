/* A row as text. docs/internals/formats.md gives the format. Stored rows must stay readable,
 * so a field may only be added at the end of a line, or on a new kind of line. */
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
    anp_usage *usages =
        anp_room_for_one_more(row->usages, row->count, &row->capacity, sizeof *usages);
    if (!usages) {
        return NULL;
    }
    row->usages = usages;
    usages[row->count] = (anp_usage){0};
    return &usages[row->count++];
}

bool anp_row_name_key(anp_row *row, uint64_t hash)
{
    uint64_t *named =
        anp_room_for_one_more(row->named, row->named_count, &row->named_capacity, sizeof hash);
    if (named) {
        row->named = named;
        named[row->named_count++] = hash;
    }
    return named != NULL;
}

bool anp_row_add_choice(anp_row *row, anp_row_choice choice)
{
    anp_row_choice *choices = anp_room_for_one_more(row->choices, row->choice_count,
                                                    &row->choice_capacity, sizeof choice);
    if (!choices) {
        return false;
    }
    row->choices = choices;
    anp_row_choice last = row->choice_count ? choices[row->choice_count - 1] : (anp_row_choice){0};
    choice.first = last.first + last.length;
    choice.length = row->named_count - choice.first;
    if (choice.length == 0 ||
        (choice.length == last.length && memcmp(&row->named[last.first], &row->named[choice.first],
                                                last.length * sizeof *row->named) == 0)) {
        row->named_count = choice.first;
        choice.first = last.first;
        choice.length = last.length;
    }
    choices[row->choice_count++] = choice;
    return true;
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
    free(row->choices);
    free(row->named);
    free(row->page_checksums);
    anp_buffer_free(&row->text);
}

bool anp_row_is_quiet(const anp_row *row)
{
    ANP_EACH (const anp_usage, usage, row->usages, row->count) {
        if (usage->claimed + usage->leaving + usage->wanted + usage->idle + usage->past_tenure >
                0 ||
            usage->named_since) {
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
    ANP_EACH (const anp_row_choice, choice, row->choices, row->choice_count) {
        row->holder.waiting += choice->need.wanted;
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

static void write_text(anp_buffer *text, const char *words)
{
    anp_buffer_append(text, words, strlen(words));
}

static void write_hash(anp_buffer *text, const char *before, uint64_t hash)
{
    write_text(text, before);
    write_word(text, hash, 16, 16);
}

static void write_numbers(anp_buffer *text, const int64_t *numbers, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        write_word(text, (uint64_t)numbers[index], 10, 1);
    }
}

#define WRITE_NUMBERS(text, ...)                                                                   \
    write_numbers(text, (int64_t[]){__VA_ARGS__},                                                  \
                  sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Release 0.2 knows nothing of choices. So that its members give way to them, a key that is only
 * named is written as wanted, with a last word that says otherwise. */
static void write_usage(anp_buffer *text, const anp_usage *usage)
{
    bool only_named = usage->named_since && !usage->wanted;
    write_hash(text, "key", usage->hash);
    WRITE_NUMBERS(text, usage->limit, usage->floor, usage->held, usage->claimed, usage->leaving,
                  usage->wanted + only_named, usage->overdue, usage->idle, usage->long_idle,
                  usage->past_tenure, usage->soon_free,
                  (only_named ? usage->named_since : usage->wanted_since) / MICROSECOND,
                  usage->idle_since / MICROSECOND);
    write_text(text, only_named ? " named\n" : "\n");
}

static void write_choices(anp_buffer *text, const anp_row *row)
{
    ANP_EACH (const anp_row_choice, choice, row->choices, row->choice_count) {
        const anp_usage *need = &choice->need;
        write_text(text, "choice");
        WRITE_NUMBERS(text, need->wanted, need->overdue, need->wanted_since / MICROSECOND,
                      choice->in_turn, choice->spreads);
        bool repeats = choice > row->choices && choice->first == choice[-1].first;
        for (uint32_t index = 0; !repeats && index < choice->length; index++) {
            write_hash(text, "", row->named[choice->first + index]);
        }
        write_text(text, "\n");
    }
}

uint64_t anp_row_write(const anp_row *row, anp_buffer *text)
{
    size_t start = text->size;
    anp_buffer_print(text, "anypool %d\nmember", ANP_ROW_VERSION);
    write_name(text, row->holder.host);
    write_name(text, row->holder.pool);
    WRITE_NUMBERS(text, row->holder.pid, row->holder.limit, row->per_key, row->room,
                  row->active_until / MICROSECOND);
    write_text(text, "\n");
    ANP_EACH (const anp_usage, usage, row->usages, row->count) {
        write_usage(text, usage);
    }
    write_choices(text, row);
    ANP_EACH (const uint64_t, checksum, row->page_checksums, row->page_count) {
        write_hash(text, "page", *checksum);
        write_text(text, "\n");
    }
    uint64_t checksum = text->failed ? 0 : checksum_of(text->text + start, text->size - start);
    write_hash(text, "end", checksum);
    write_text(text, "\n");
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

static bool comes_next(const reader *in, const char *word)
{
    return strncmp(in->next, word, strlen(word)) == 0;
}

static bool skip(reader *in, const char *word)
{
    bool found = comes_next(in, word);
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
    return read_number(in, ANP_NO_LIMIT);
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

/* This and the next two return false if out of memory. */
static bool read_usage(reader *in, anp_row *row)
{
    anp_usage *usage = anp_row_add_usage(row);
    if (!usage) {
        return false;
    }
    usage->hash = read_digits(in, 16, 16);
    int64_t *counts[] = {&usage->limit,     &usage->floor,       &usage->held,     &usage->claimed,
                         &usage->leaving,   &usage->wanted,      &usage->overdue,  &usage->idle,
                         &usage->long_idle, &usage->past_tenure, &usage->soon_free};
    for (size_t index = 0; index < sizeof counts / sizeof counts[0]; index++) {
        *counts[index] = read_count(in);
    }
    usage->wanted_since = read_time(in);
    usage->idle_since = read_time(in);
    if (skip(in, " named")) {
        usage->named_since = usage->wanted_since;
        usage->wanted = usage->wanted_since = 0;
    }
    return true;
}

static bool read_choice(reader *in, anp_row *row)
{
    anp_row_choice choice = {0};
    skip(in, "choice");
    choice.need.wanted = read_count(in);
    choice.need.overdue = read_count(in);
    choice.need.wanted_since = read_time(in);
    choice.in_turn = read_count(in);
    choice.spreads = read_count(in);
    while (in->next[0] == ' ' && strspn(in->next + 1, "0123456789abcdef") == 16) {
        in->next++;
        if (!anp_row_name_key(row, read_digits(in, 16, 16))) {
            return false;
        }
    }
    return anp_row_add_choice(row, choice);
}

/* Reads up to the checksum. */
static bool read_lines(reader *in, anp_row *row)
{
    bool had_memory = true;
    for (skip_line(in); had_memory && !in->failed && !comes_next(in, "end "); skip_line(in)) {
        if (skip(in, "member ")) {
            read_member(in, row);
        } else if (skip(in, "key ")) {
            had_memory = read_usage(in, row);
        } else if (comes_next(in, "choice ")) {
            had_memory = read_choice(in, row);
        } else if (skip(in, "page ")) {
            had_memory = anp_row_add_page(row, read_digits(in, 16, 16));
        }
    }
    return had_memory;
}

bool anp_row_read(anp_row *row, const char *text, size_t size)
{
    reader in = {.next = text};
    row->holder = (anp_holder_info){0};
    row->count = row->page_count = row->choice_count = row->named_count = 0;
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
        row->count = row->page_count = row->choice_count = row->named_count = 0;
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
