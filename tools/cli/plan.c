#include "plan.h"

#include "base/text.h"
#include "record/format.h"

#include <inttypes.h>

#define PLAN "plan"

enum { STAMP_LENGTH = 17 }; /* with its space */

static void put_value(struct sfs_buffer *out, const char *key, const char *value)
{
    sfs_buffer_printf(out, "%s=", key);
    sfs_bound_escape(sfs_slice_of(value ?: ""), out);
}

void sfs_job_plan_print(const struct sfs_job *job, const struct sfs_sources *sources,
                        const char *place, const struct sfs_node_options *node,
                        struct sfs_buffer *out)
{
    put_value(out, "place", place);
    put_value(out, "\nreduce", job->reduce_command);
    put_value(out, "\nmap", job->map_command);
    put_value(out, "\nencoding", job->encoding);
    put_value(out, "\nplugin", NULL);
    for (size_t i = 0; i < SFS_COUNT(node->plugins) && node->plugins[i]; i++)
        sfs_buffer_printf(out, "%016" PRIx64, sfs_stamp_of_file(node->plugins[i]));
    for (size_t i = 0; i < sources->count; i++) {
        put_value(out, "\ninput", sources->files[i].map);
        sfs_buffer_printf(out, " %016" PRIx64, sources->files[i].stamp);
    }
    sfs_buffer_put(out, '\n');
    sfs_settings_print(job->settings, false, out);
}

struct line {
    struct sfs_slice key, value;
};

static struct line take_line(struct sfs_slice *rest)
{
    struct line line = {sfs_slice_of(""), sfs_slice_of("")};
    if (sfs_split(rest, '\n', &line.value))
        (void)sfs_split(&line.value, '=', &line.key);
    line.value = line.value.bytes ? line.value : sfs_slice_of("");
    return line;
}

static struct sfs_slice map_of(struct line input)
{
    return (struct sfs_slice){input.value.bytes,
                              input.value.length - MIN(input.value.length, (size_t)STAMP_LENGTH)};
}

/* Of two lines that differ. `source` counts the inputs before them. */
static void note_difference(struct line then, struct line now, size_t source,
                            struct sfs_job_plan_comparison *comparison)
{
    struct sfs_error *words = &comparison->difference;
    bool was_input = sfs_slice_is(then.key, "input"), is_input = sfs_slice_is(now.key, "input");
    comparison->change = SFS_JOB_OTHER;
    if (was_input && is_input && sfs_slice_equal(map_of(then), map_of(now))) {
        comparison->change = SFS_JOB_EDITED;
        comparison->is_stale[source] = true;
        sfs_error_set(words, 0, "the input %.*s has changed", SFS_EXCERPT(map_of(now)));
    } else if (was_input || is_input) {
        sfs_error_set(words, 0, "the inputs are other files");
    } else if (sfs_slice_is(now.key, "reduce") || sfs_slice_is(now.key, "map") ||
               sfs_slice_is(now.key, "plugin")) {
        comparison->change = sfs_slice_is(now.key, "reduce") ? SFS_JOB_EDITED : SFS_JOB_OTHER;
        sfs_error_set(words, 0, "--%.*s has changed", SFS_EXCERPT(now.key));
    } else {
        sfs_error_set(words, 0, "it had %.*s=%.*s where it now has %.*s=%.*s",
                      SFS_EXCERPT(then.key), SFS_EXCERPT(then.value), SFS_EXCERPT(now.key),
                      SFS_EXCERPT(now.value));
    }
}

/* NULL if the plan names no format. */
static const char *extension_in(struct sfs_slice plan)
{
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    while (plan.bytes) {
        struct line line = take_line(&plan);
        struct sfs_error ignored;
        if (sfs_slice_is(line.key, "format") &&
            sfs_settings_set(&settings, line.key, line.value, &ignored) == 0)
            return sfs_format_of(settings.format)->extension;
    }
    return NULL;
}

int sfs_job_plan_compare(int work_fd, struct sfs_slice plan,
                         struct sfs_job_plan_comparison *comparison, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_TRY(sfs_read_file(work_fd, PLAN, SFS_GIB, &text, err));
    struct sfs_slice earlier = sfs_buffer_slice(&text);
    struct line first = take_line(&earlier);
    comparison->extension = extension_in(earlier);
    if (!sfs_slice_is(first.key, "shuffle") || first.value.length >= SFS_NAME_SIZE ||
        !comparison->extension)
        return SFS_FAIL(err, EIO, "the plan in the output folder is damaged; remove the folder");
    *(char *)mempcpy(comparison->shuffle, first.value.bytes, first.value.length) = '\0';
    comparison->has_moved = !sfs_slice_equal(take_line(&earlier).value, take_line(&plan).value);
    comparison->change = SFS_JOB_SAME;
    for (size_t source = 0; comparison->change != SFS_JOB_OTHER && (earlier.bytes || plan.bytes);) {
        struct line then = take_line(&earlier), now = take_line(&plan);
        if (!sfs_slice_equal(then.key, now.key) || !sfs_slice_equal(then.value, now.value))
            note_difference(then, now, source, comparison);
        source += sfs_slice_is(now.key, "input");
    }
    return 0;
}

int sfs_job_plan_save(int work_fd, const char *shuffle, struct sfs_slice plan,
                      struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    sfs_buffer_printf(&text, "shuffle=%s\n", shuffle);
    sfs_buffer_add(&text, plan);
    SFS_TRY(sfs_buffer_check(&text, err));
    return sfs_replace_file(work_fd, PLAN, sfs_buffer_slice(&text), err);
}
