#include "record/combiner.h"

#include "base/text.h"
#include "record/wide.h"

static int count_update(struct sfs_fold *fold, void *state, const struct sfs_field *input,
                        struct sfs_error *err)
{
    (void)fold;
    (void)input;
    (void)err;
    ++*(uint64_t *)state;
    return 0;
}

static int count_merge(struct sfs_fold *fold, void *state, const struct sfs_field *input,
                       struct sfs_error *err)
{
    (void)fold;
    uint64_t count;
    if (!sfs_parse_count(input->value, &count))
        return SFS_FAIL(err, EIO, "a stored count is not a number");
    *(uint64_t *)state += count;
    return 0;
}

static void count_save(struct sfs_fold *fold, const void *state, struct sfs_buffer *out)
{
    (void)fold;
    sfs_small_print((struct sfs_small){*(const int64_t *)state, 0}, out);
}

struct sum {
    union {
        int64_t units; /* of 10^-places, for as long as they fit */
        struct sfs_wide *wide;
    };
    uint16_t places;
    bool started, is_wide;
};

static bool rescale(int64_t *units, unsigned from, unsigned to)
{
    for (; from < to; from++)
        if (__builtin_mul_overflow(*units, 10, units))
            return false;
    return true;
}

static inline bool add_small(struct sum *sum, struct sfs_small term)
{
    int64_t units = sum->units;
    uint16_t places = MAX(sum->places, term.places);
    if (sum->is_wide || !rescale(&units, sum->places, places) ||
        !rescale(&term.units, term.places, places) ||
        __builtin_add_overflow(units, term.units, &units))
        return false;
    sum->units = units;
    sum->places = places;
    sum->started = true;
    return true;
}

static int parse_term(struct sfs_slice text, int most_digits, struct sfs_number *term,
                      struct sfs_error *err)
{
    SFS_TRY(sfs_number_parse(text, term, err));
    if (term->magnitude > most_digits || term->places > SFS_TERM_PLACES)
        return SFS_FAIL(err, EINVAL,
                        "'%.*s' is out of range: sums take %d digits before the point and %d after",
                        SFS_EXCERPT(term->text), SFS_TERM_DIGITS, SFS_TERM_PLACES);
    return 0;
}

static __attribute__((noinline)) int add_wide(struct sfs_fold *fold, struct sum *sum,
                                              struct sfs_slice text, int most_digits,
                                              struct sfs_error *err)
{
    struct sfs_number term;
    SFS_TRY(parse_term(text, most_digits, &term, err));
    if (term.absent)
        return 0;
    const struct sfs_wide *before = sum->is_wide ? sum->wide : NULL;
    size_t size = sfs_wide_size_for(before, &term);
    if (size > 0) {
        struct sfs_wide *wide = sfs_arena_alloc(fold->arena, size, err);
        if (!wide)
            return -1;
        sfs_wide_widen(wide, before, &term);
        if (!before)
            sfs_wide_add_small(wide, (struct sfs_small){sum->units, (uint8_t)sum->places});
        sum->wide = wide;
        sum->is_wide = sum->started = true;
    }
    sfs_wide_add(sum->wide, &term);
    sum->places = (uint16_t)MAX(sum->places, term.places);
    return 1;
}

/* Returns 1, or 0 if the text stands for no value. */
static inline int add_term(struct sfs_fold *fold, struct sum *sum, struct sfs_slice text,
                           int most_digits, struct sfs_error *err)
{
    struct sfs_small term;
    if (sfs_small_parse(text, &term) && add_small(sum, term))
        return 1;
    return add_wide(fold, sum, text, most_digits, err);
}

static int sum_update(struct sfs_fold *fold, void *state, const struct sfs_field *input,
                      struct sfs_error *err)
{
    return add_term(fold, state, input->value, SFS_TERM_DIGITS, err) < 0 ? -1 : 0;
}

static int sum_merge(struct sfs_fold *fold, void *state, const struct sfs_field *input,
                     struct sfs_error *err)
{
    return add_term(fold, state, input->value, SFS_SUM_DIGITS, err) < 0 ? -1 : 0;
}

static size_t sum_whole_numbers(const struct sfs_batch *batch, size_t column, size_t first,
                                char *const *states, size_t offset)
{
    const size_t count = batch->count, columns = batch->columns;
    const struct sfs_field *field = sfs_batch_fields(batch, first) + column;
    for (size_t i = first; i < count; i++, field += columns) {
        struct sum *sum = (void *)(states[i] + offset);
        uint64_t term;
        int64_t units;
        if (!sfs_parse_count(field->value, &term) || sum->places || sum->is_wide ||
            __builtin_add_overflow(term, sum->units, &units))
            return i;
        sum->units = units;
        sum->started = true;
    }
    return count;
}

static void sum_save(struct sfs_fold *fold, const void *state, struct sfs_buffer *out)
{
    (void)fold;
    const struct sum *sum = state;
    if (sum->is_wide)
        sfs_wide_print(sum->wide, sum->places, out);
    else if (sum->started)
        sfs_small_print((struct sfs_small){sum->units, (uint8_t)sum->places}, out);
}

static int sum_check(struct sfs_slice value, struct sfs_error *err)
{
    struct sfs_number term;
    return parse_term(value, SFS_TERM_DIGITS, &term, err);
}

/* Saved as SUM_COUNT, since no delimiter that combine allows can split that. */
struct mean {
    struct sum sum;
    uint64_t count;
};

static int mean_update(struct sfs_fold *fold, void *state, const struct sfs_field *input,
                       struct sfs_error *err)
{
    struct mean *mean = state;
    int added = add_term(fold, &mean->sum, input->value, SFS_TERM_DIGITS, err);
    SFS_TRY(added);
    mean->count += (uint64_t)added;
    return 0;
}

static int mean_merge(struct sfs_fold *fold, void *state, const struct sfs_field *input,
                      struct sfs_error *err)
{
    struct mean *mean = state;
    if (input->value.length == 0 || sfs_is_null_text(fold->recipe, input))
        return 0;
    struct sfs_slice rest = input->value, sum = {0};
    uint64_t count;
    if (!sfs_split(&rest, '_', &sum) || !sfs_parse_count(rest, &count) ||
        count > SFS_MOST_DIVISOR - mean->count)
        return SFS_FAIL(err, EIO, "a stored mean is not a sum and a count");
    mean->count += count;
    return add_term(fold, &mean->sum, sum, SFS_SUM_DIGITS, err) < 0 ? -1 : 0;
}

static void mean_save(struct sfs_fold *fold, const void *state, struct sfs_buffer *out)
{
    const struct mean *mean = state;
    if (mean->count == 0)
        return;
    size_t quotes = fold->recipe->settings.format == SFS_JSONL;
    sfs_buffer_append(out, "\"", quotes);
    sum_save(fold, &mean->sum, out);
    sfs_buffer_put(out, '_');
    count_save(fold, &mean->count, out);
    sfs_buffer_append(out, "\"", quotes);
}

static void mean_finish(struct sfs_fold *fold, const void *state, struct sfs_buffer *out)
{
    const struct mean *mean = state;
    if (mean->count == 0)
        return;
    fold->scratch.length = 0;
    sum_save(fold, &mean->sum, &fold->scratch);
    struct sfs_number sum;
    struct sfs_error no_memory; /* nothing else keeps a printed sum from being a number */
    if (fold->scratch.failed ||
        sfs_number_parse(sfs_buffer_slice(&fold->scratch), &sum, &no_memory) < 0)
        out->failed = true;
    else
        sfs_number_print_quotient(&sum, mean->count, out);
}

struct text {
    char *bytes;
    uint32_t length, capacity;
};

static struct sfs_slice text_slice(const struct text *text)
{
    return (struct sfs_slice){text->bytes ?: "", text->length};
}

static int keep_text(struct sfs_fold *fold, struct text *text, struct sfs_slice value,
                     struct sfs_error *err)
{
    if (!text->bytes || value.length > text->capacity) {
        size_t capacity = roundup(MAX(value.length, text->capacity + text->capacity / 2), 8);
        if (!(text->bytes = sfs_arena_alloc(fold->arena, capacity, err)))
            return -1;
        text->capacity = (uint32_t)capacity;
    }
    memcpy(text->bytes, value.bytes, value.length);
    text->length = (uint32_t)value.length;
    return 0;
}

static void text_save(struct sfs_fold *fold, const void *state, struct sfs_buffer *out)
{
    (void)fold;
    sfs_buffer_add(out, text_slice(state));
}

/* Keeps the winning number as it was spelled; among equals, the first. */
static int keep_extreme(struct sfs_fold *fold, struct text *kept, const struct sfs_field *input,
                        int direction, struct sfs_error *err)
{
    /* A JSON string keeps its quotes, since not every number is a JSON number. */
    size_t was_quoted = kept->length > 0 && kept->bytes[0] == '"';
    struct sfs_slice best_text = {text_slice(kept).bytes + was_quoted,
                                  kept->length - 2 * was_quoted};
    struct sfs_small small, small_best;
    if (sfs_small_parse(input->value, &small) && sfs_small_parse(best_text, &small_best) &&
        small.places == small_best.places && direction * (small.units - small_best.units) <= 0)
        return 0;

    struct sfs_number number, best;
    SFS_TRY(sfs_number_parse(input->value, &number, err));
    SFS_TRY(sfs_number_parse(best_text, &best, err));
    if (number.absent || (!best.absent && direction * sfs_number_compare(&number, &best) <= 0))
        return 0;
    if (fold->recipe->settings.format != SFS_JSONL || input->source.bytes[0] != '"')
        return keep_text(fold, kept, number.text, err);
    fold->scratch.length = 0;
    sfs_buffer_printf(&fold->scratch, "\"%.*s\"", (int)number.text.length, number.text.bytes);
    SFS_TRY(sfs_buffer_check(&fold->scratch, err));
    return keep_text(fold, kept, sfs_buffer_slice(&fold->scratch), err);
}

static int min_add(struct sfs_fold *fold, void *state, const struct sfs_field *input,
                   struct sfs_error *err)
{
    return keep_extreme(fold, state, input, -1, err);
}

static int max_add(struct sfs_fold *fold, void *state, const struct sfs_field *input,
                   struct sfs_error *err)
{
    return keep_extreme(fold, state, input, 1, err);
}

static int number_check(struct sfs_slice value, struct sfs_error *err)
{
    struct sfs_number number;
    return sfs_number_parse(value, &number, err);
}

struct spelled_text {
    struct text value;
    struct text source; /* empty if it is the value */
};

static int keep_extreme_text(struct sfs_fold *fold, struct spelled_text *kept,
                             const struct sfs_field *input, bool greatest, struct sfs_error *err)
{
    if (input->value.length == 0 || sfs_is_null_text(fold->recipe, input))
        return 0;
    int order = sfs_slice_compare(input->value, text_slice(&kept->value));
    if (kept->value.length > 0 && (greatest ? order <= 0 : order >= 0))
        return 0;
    kept->source.length = 0;
    if (input->source.length != input->value.length)
        SFS_TRY(keep_text(fold, &kept->source, input->source, err));
    return keep_text(fold, &kept->value, input->value, err);
}

static int min_text_add(struct sfs_fold *fold, void *state, const struct sfs_field *input,
                        struct sfs_error *err)
{
    return keep_extreme_text(fold, state, input, false, err);
}

static int max_text_add(struct sfs_fold *fold, void *state, const struct sfs_field *input,
                        struct sfs_error *err)
{
    return keep_extreme_text(fold, state, input, true, err);
}

static void spelled_text_save(struct sfs_fold *fold, const void *state, struct sfs_buffer *out)
{
    const struct spelled_text *kept = state;
    text_save(fold, kept->source.length > 0 ? &kept->source : &kept->value, out);
}

static int first_add(struct sfs_fold *fold, void *state, const struct sfs_field *input,
                     struct sfs_error *err)
{
    struct text *kept = state;
    return kept->bytes ? 0 : keep_text(fold, kept, input->value, err);
}

static int plugin_add(struct sfs_fold *fold, void *state, const struct sfs_field *input,
                      struct sfs_error *err)
{
    struct text *kept = state;
    if (!kept->bytes)
        return keep_text(fold, kept, input->value, err);
    const struct shufflefs_combiner *plugin = fold->recipe->plugin_combiner;
    struct shufflefs_bytes earlier = {kept->bytes, kept->length};
    struct shufflefs_bytes later = {input->value.bytes, input->value.length};
    fold->scratch.length = 0;
    for (size_t room = earlier.length + later.length;;) {
        char *out = sfs_buffer_room(&fold->scratch, room);
        if (!out)
            return SFS_FAIL_MEMORY(err);
        ptrdiff_t length = plugin->combine(earlier, later, out, room);
        if (length <= 0 || (uint64_t)length > fold->recipe->settings.max_record) {
            errno = length < 0 ? (int)-length : EINVAL;
            return SFS_FAIL_ERRNO(err, "the combiner %s gave no record within max_record",
                                  plugin->name);
        }
        if ((size_t)length <= room)
            return keep_text(fold, kept, (struct sfs_slice){out, (size_t)length}, err);
        room = (size_t)length;
    }
}

struct sfs_slice sfs_combiner_record(const void *state)
{
    return text_slice(state);
}

const struct sfs_combiner sfs_combiner_of_plugin = {
    "plug-in", SFS_READS_RECORD, sizeof(struct text), plugin_add, plugin_add, text_save};

const struct sfs_combiner *sfs_combiner_find(struct sfs_slice name, enum sfs_combiner_input input)
{
    static const struct sfs_combiner built_in[] = {
        {"count", SFS_READS_NOTHING, sizeof(uint64_t), count_update, count_merge, count_save},
        {"sum", SFS_READS_NUMBER, sizeof(struct sum), sum_update, sum_merge, sum_save,
         .check = sum_check, .add_quickly = sum_whole_numbers},
        {"avg", SFS_READS_NUMBER, sizeof(struct mean), mean_update, mean_merge, mean_save,
         mean_finish, sum_check},
        {"min", SFS_READS_NUMBER, sizeof(struct text), min_add, min_add, text_save,
         .check = number_check},
        {"max", SFS_READS_NUMBER, sizeof(struct text), max_add, max_add, text_save,
         .check = number_check},
        {"min", SFS_READS_TEXT, sizeof(struct spelled_text), min_text_add, min_text_add,
         spelled_text_save},
        {"max", SFS_READS_TEXT, sizeof(struct spelled_text), max_text_add, max_text_add,
         spelled_text_save},
        {"first", SFS_READS_RECORD, sizeof(struct text), first_add, first_add, text_save},
    };
    for (size_t i = 0; i < SFS_COUNT(built_in); i++)
        if (sfs_slice_is(name, built_in[i].name) && built_in[i].input == input)
            return &built_in[i];
    return NULL;
}
