#include "children.h"
#include "create.h"
#include "daemon.h"
#include "driver.h"
#include "input.h"
#include "workers.h"

#include "base/pool.h"
#include "record/format.h"
#include "record/sample.h"

#include <inttypes.h>

enum { DEFAULT_RETRIES = 2, MOST_RETRIES = 1000 };

static bool is_for_own_node(const char *flag)
{
    return strcmp(flag, "memory") == 0 || strcmp(flag, "store") == 0 || strcmp(flag, "plugin") == 0;
}

/* Returns an exit status. */
static int read_own_flags(const struct sfs_arguments *arguments, struct sfs_driver *driver)
{
    driver->job.output = sfs_flag_value(arguments, "output");
    driver->job.map_command = sfs_flag_value(arguments, "map");
    driver->job.reduce_command = sfs_flag_value(arguments, "reduce");
    driver->job.encoding = sfs_flag_value(arguments, "encoding");
    driver->mount_point = sfs_flag_value(arguments, "mount");
    driver->launcher = sfs_flag_value(arguments, "via");
    for (const struct sfs_flag *flag = arguments->flags;
         flag < arguments->flags + arguments->flag_count; flag++) {
        struct sfs_error err;
        if (sfs_is_own_flag(arguments, flag->name) && !flag->value[0])
            return sfs_misuse(arguments, "--%s needs a value", flag->name);
        if (is_for_own_node(flag->name) && driver->mount_point)
            return sfs_misuse(arguments, "with --mount, give --%s to the mount", flag->name);
        if (is_for_own_node(flag->name) &&
            sfs_node_options_set(driver->node, flag->name, flag->value, &err) < 0)
            return sfs_misuse(arguments, "%s", err.message);
    }
    if (!driver->job.output)
        return sfs_misuse(arguments, "run needs -o OUT, the folder for the result");
    if (driver->launcher && !driver->mount_point)
        return sfs_misuse(arguments,
                          "--via needs --mount, through which the hosts share the shuffle");
    if (driver->launcher && sfs_flag_value(arguments, "jobs"))
        return sfs_misuse(arguments, "with --via, that command decides how many tasks run at once");
    if (sfs_flag_value(arguments, "maps"))
        return sfs_misuse(arguments, "run takes no --maps, since each input file is one");
    return sfs_flag_count(arguments, "jobs", 1, SFS_MOST_WORKERS, &driver->threads)
               ?: sfs_flag_count(arguments, "retries", 0, MOST_RETRIES, &driver->retries);
}

static int add_defaults(const struct sfs_arguments *arguments, const struct sfs_sources *sources,
                        struct sfs_settings *settings, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer lines = {0};
    sfs_buffer_printf(&lines, "maps=%zu\n", sources->count);
    if (!sfs_flag_value(arguments, "format")) {
        const char *format = sfs_sources_format(sources, err);
        if (!format)
            return -1;
        sfs_buffer_printf(&lines, "format=%s\n", format);
    }
    /* Records that name their partitions count on the usual default. */
    bool is_named =
        settings->format == SFS_FRAMED || strncmp(settings->partitioner, "field:", 6) == 0;
    if (!sfs_flag_value(arguments, "partitions") && !sfs_flag_value(arguments, "like") && !is_named)
        sfs_buffer_printf(&lines, "partitions=%" PRIu64 "\n",
                          settings->bound_count ? settings->bound_count + 1
                                                : sfs_sources_partitions(sources));
    SFS_TRY(sfs_buffer_check(&lines, err));
    return sfs_settings_apply(settings, sfs_buffer_slice(&lines), err);
}

/* Before the output folder is touched, so that a slip of the hand costs no earlier work. */
static int check_settings(const struct sfs_driver *driver, struct sfs_error *err)
{
    struct sfs_settings renewed = *driver->settings;
    sfs_settings_renew(&renewed);
    SFS_TRY(sfs_check_has_records(&renewed, err));
    SFS_TRY(sfs_input_check_options(
        (struct sfs_input_options){sfs_format_of(renewed.format)->text, driver->job.encoding},
        err));
    /* Only the node knows the names of its plug-ins. */
    if (driver->mount_point || driver->node->plugins[0])
        return 0;
    if (sfs_lacks_bounds(&renewed)) {
        SFS_AUTO_SAMPLE struct sfs_sample *sample = sfs_sample_new(&renewed, err);
        return sample ? 0 : -1;
    }
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    sfs_settings_print(&renewed, true, &text);
    SFS_TRY(sfs_buffer_check(&text, err));
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = sfs_recipe_new(sfs_buffer_slice(&text), err);
    return recipe ? 0 : -1;
}

static int run_job(const struct sfs_arguments *arguments)
{
    SFS_AUTO(sfs_node_options_free) struct sfs_node_options node;
    sfs_node_options_init(&node);
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    SFS_AUTO(sfs_sources_free) struct sfs_sources sources = {0};
    struct sfs_driver driver = {.job.settings = &settings,
                                .sources = &sources,
                                .settings = &settings,
                                .node = &node,
                                .threads = MAX(sfs_core_count(), 2),
                                .retries = DEFAULT_RETRIES};
    int status =
        read_own_flags(arguments, &driver) ?: sfs_settings_from_flags(arguments, &settings);
    if (status != SFS_EXIT_DONE)
        return status;
    struct sfs_error err;
    if (sfs_sources_find(&sources, arguments->operands, arguments->operand_count, driver.job.output,
                         driver.mount_point ?: node.store, &err) < 0 ||
        add_defaults(arguments, &sources, &settings, &err) < 0 || check_settings(&driver, &err) < 0)
        return err.code == EINVAL ? sfs_misuse(arguments, "%s", err.message)
                                  : sfs_complain(NULL, &err);
    sfs_tune_process();
    if (sfs_children_guard("interrupted; the same command goes on from here", &err) < 0 ||
        sfs_drive(&driver, &err) < 0)
        return sfs_complain(NULL, &err);
    return SFS_EXIT_DONE;
}

static void print_flags(void)
{
    sfs_print_setting_flags(true);
}

const struct sfs_command_line sfs_job_command = {
    .name = "run",
    .operands = "[FLAG]... -o OUT INPUT...",
    .summary = "Do a whole job: shuffle files or folders into the folder OUT.\nIt needs no mount, "
               "and the same command resumes after a failure.\nThe format follows the inputs' "
               "names, and the partitions their size.",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .flags =
        (const struct sfs_option_help[]){
            {"output", "OUT", "the folder for the result; also -o"},
            {"map", "CMD", "pass each input through this; {} is its path"},
            {"reduce", "CMD", "pass each partition through this"},
            {"jobs", "N", "tasks at once (default: the cores); also -j"},
            {"retries", "N", "further tries at a failed task (default 2)"},
            {"encoding", "NAME", "that of the inputs, if it is not UTF-8"},
            {"like", "JOB", "partition keys as that shuffle does, for a join"},
            {"memory", "SIZE", "the budget for all buffers and caches"},
            {"store", "DIR", "keep the shuffle there (default: within OUT)"},
            {"plugin", "FILE.so", "load a plug-in; may be repeated"},
            {"mount", "DIR", "shuffle through that mount"},
            {"via", "CMD", "with --mount: give this the tasks, as shell lines"},
            {0}},
    .print_other_flags = print_flags,
    .short_flags = (const char *const[]){"output", "jobs", NULL},
    .run = run_job};
