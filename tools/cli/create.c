#include "create.h"

#include "client.h"
#include "sampling.h"

#include "model/field_list.h"

#include <stdio.h>
#include <sys/stat.h>

/* The key's options that decide its partition, with a bit for each field. */
struct key_options {
    uint32_t numeric, descending;
};

static struct key_options options_of(struct sfs_slice key, const struct sfs_settings *settings)
{
    struct key_options options = {0};
    struct sfs_slice spelled;
    for (size_t i = 0; i < SFS_MAX_FIELDS && sfs_list_next(&key, &spelled); i++) {
        struct sfs_order_item item = sfs_order_item_parse(spelled);
        options.numeric |= (uint32_t)item.numeric << i;
        options.descending |= (uint32_t)(item.descending && settings->bound_count > 0) << i;
    }
    return options;
}

/* What decides a key's partition, apart from where the key stands in a record. */
static int copy_partitioning(const char *job, struct sfs_settings *settings,
                             struct key_options *options, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_TRY(sfs_read_in(job, "config", &text, err));
    bool is_range = memmem(text.bytes, text.length, "\npartitioner=range\n", 19) != NULL;
    bool is_spark = memmem(text.bytes, text.length, "\npartitioner=spark\n", 19) != NULL;
    struct sfs_slice key_fields = {0};
    for (struct sfs_slice rest = sfs_buffer_slice(&text), value, key = {0};
         sfs_split(&rest, '\n', &value);) {
        (void)sfs_split(&value, '=', &key);
        if (sfs_slice_is(key, "key"))
            key_fields = value;
        /* Bounds are compared as `order` says, so it is part of a range partitioning. */
        if (sfs_slice_is(key, "partitions") || sfs_slice_is(key, "partitioner") ||
            sfs_slice_is(key, "bound") || sfs_slice_is(key, "null_as_text") ||
            (is_spark && sfs_slice_is(key, "null")) ||
            (is_range && sfs_slice_is(key, "order") && !sfs_slice_is(value, "none") &&
             !sfs_slice_is(value, "random")))
            SFS_TRY(sfs_settings_set(settings, key, value, err));
    }
    *options = options_of(key_fields, settings);
    return 0;
}

/* How bounds compare: ordering by bytes and not ordering are alike in that. */
static uint64_t comparison(const struct sfs_settings *settings)
{
    return settings->bound_count > 0 && sfs_settings_orders_keys(settings) ? settings->order
                                                                           : SFS_ORDER_KEY;
}

static int apply_flags(const struct sfs_arguments *arguments, struct sfs_settings *settings,
                       struct sfs_error *err)
{
    for (const struct sfs_flag *flag = arguments->flags;
         flag < arguments->flags + arguments->flag_count; flag++) {
        if (sfs_is_own_flag(arguments, flag->name))
            continue;
        SFS_AUTO_FREE char *key = sfs_slice_copy(sfs_slice_of(flag->name), err);
        if (!key)
            return -1;
        for (char *dash = key; (dash = strchr(dash, '-'));)
            *dash = '_';
        if (!flag->value[0] && strcmp(key, "bound") != 0)
            return SFS_FAIL(err, EINVAL, "--%s needs a value", flag->name);
        SFS_TRY(sfs_settings_set(settings, sfs_slice_of(key), sfs_slice_of(flag->value), err));
    }
    return 0;
}

/* The shell makes operands of all but the first file of `--sample *.csv`. */
static const char *job_operand(const struct sfs_arguments *arguments)
{
    for (size_t i = 0; arguments->operand_count > 1 && i < arguments->operand_count; i++) {
        struct stat status;
        if (stat(arguments->operands[i], &status) < 0 || S_ISDIR(status.st_mode))
            return arguments->operands[i];
    }
    return arguments->operands[0];
}

static int sample(const struct sfs_arguments *arguments, struct sfs_settings *settings,
                  struct sfs_error *err)
{
    SFS_AUTO_FREE const char **paths =
        sfs_calloc(arguments->flag_count + arguments->operand_count, sizeof(char *), err);
    if (!paths)
        return -1;
    size_t count = 0;
    for (size_t i = 0; i < arguments->flag_count; i++)
        if (strcmp(arguments->flags[i].name, "sample") == 0)
            paths[count++] = arguments->flags[i].value;
    const char *job = job_operand(arguments);
    for (size_t i = 0; i < arguments->operand_count; i++)
        if (arguments->operands[i] != job)
            paths[count++] = arguments->operands[i];
    return sfs_sample_files(settings, paths, count, sfs_flag_value(arguments, "encoding"), 0, err);
}

int sfs_settings_from_flags(const struct sfs_arguments *arguments, struct sfs_settings *settings)
{
    const char *like = sfs_flag_value(arguments, "like");
    struct sfs_error err;
    struct key_options theirs = {0};
    if (like && copy_partitioning(like, settings, &theirs, &err) < 0)
        return sfs_complain(like, &err);
    struct sfs_settings copied = *settings;
    if (apply_flags(arguments, settings, &err) < 0)
        return sfs_misuse(arguments, "%s", err.message);
    /* field:F may differ, since it says where a record has its partition and not which that is. */
    bool both_by_field = strncmp(copied.partitioner, "field:", 6) == 0 &&
                         strncmp(settings->partitioner, "field:", 6) == 0;
    if (like &&
        (copied.partitions != settings->partitions || copied.bound_count != settings->bound_count ||
         (strcmp(copied.partitioner, settings->partitioner) != 0 && !both_by_field) ||
         comparison(&copied) != comparison(settings) ||
         copied.null_as_text != settings->null_as_text))
        return sfs_misuse(arguments, "the flags would partition keys otherwise than %s does", like);
    struct key_options ours = options_of(sfs_slice_of(settings->key), settings);
    if (like && !both_by_field &&
        (ours.numeric != theirs.numeric || ours.descending != theirs.descending))
        return sfs_misuse(
            arguments,
            "--key needs :numeric and :desc where the key of %s has them, and nowhere else", like);
    return SFS_EXIT_DONE;
}

static int gather_settings(const struct sfs_arguments *arguments, struct sfs_settings *settings)
{
    const char *like = sfs_flag_value(arguments, "like"),
               *partitioner = sfs_flag_value(arguments, "partitioner");
    bool samples = sfs_flag_value(arguments, "sample");
    struct sfs_error err;
    if (!samples && arguments->operand_count > 1)
        return sfs_misuse(arguments, "expected: create %s", arguments->command->operands);
    if (!samples && sfs_flag_value(arguments, "encoding"))
        return sfs_misuse(arguments, "--encoding is that of --sample; put takes it for the maps");
    if (samples && (like || (partitioner && strcmp(partitioner, "range") != 0)))
        return sfs_misuse(
            arguments,
            "--sample finds bounds for partitioner=range, so it goes with no other partitioning");
    int status = sfs_settings_from_flags(arguments, settings);
    if (status != SFS_EXIT_DONE)
        return status;
    return samples && sample(arguments, settings, &err) < 0 ? sfs_complain(NULL, &err)
                                                            : SFS_EXIT_DONE;
}

static int ask_to_create(struct sfs_client *client, const struct sfs_buffer *text,
                         struct sfs_error *err)
{
    SFS_TRY(sfs_buffer_check(text, err));
    struct sfs_control_request request = {.operation = SFS_CONTROL_CREATE,
                                          .settings = sfs_buffer_slice(text)};
    return sfs_client_ask(client, request, err);
}

/* Said only after a refusal, since a daemon of the first release does not know the line. */
static bool differs_only_by_sampler(struct sfs_client *client, struct sfs_buffer *text)
{
    struct sfs_error ignored;
    sfs_buffer_printf(text, "bounds_sampled=true\n");
    return ask_to_create(client, text, &ignored) == 0;
}

static int run_create(const struct sfs_arguments *arguments)
{
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    int status = gather_settings(arguments, &settings);
    if (status != SFS_EXIT_DONE)
        return status;
    const char *job = job_operand(arguments);
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_AUTO_CLIENT struct sfs_client client = SFS_NO_CLIENT;
    struct sfs_error err;
    sfs_settings_print(&settings, true, &text);
    if (sfs_client_open(&client, job, &err) < 0)
        return sfs_complain(job, &err);
    if (ask_to_create(&client, &text, &err) == 0 ||
        (err.code == EEXIST && sfs_flag_value(arguments, "sample") &&
         differs_only_by_sampler(&client, &text)))
        return SFS_EXIT_DONE;
    return err.code == EINVAL ? sfs_misuse(arguments, "%s", err.message) : sfs_complain(job, &err);
}

void sfs_print_setting_flags(bool follow_inputs)
{
    const struct sfs_setting_help *setting;
    for (size_t i = 0; (setting = sfs_setting_help(i)); i++) {
        if (follow_inputs && strcmp(setting->name, "maps") == 0)
            continue;
        bool follows = follow_inputs && (strcmp(setting->name, "partitions") == 0 ||
                                         strcmp(setting->name, "format") == 0);
        char name[64], meaning[160];
        (void)snprintf(name, sizeof name, "%s", setting->name);
        for (char *underscore = name; (underscore = strchr(underscore, '_'));)
            *underscore = '-';
        (void)snprintf(meaning, sizeof meaning, setting->fallback ? "%s (default %s)" : "%s",
                       setting->values, follows ? "by the inputs" : setting->fallback);
        sfs_print_flag(name, "VALUE", meaning);
    }
}

static void print_flags(void)
{
    sfs_print_setting_flags(false);
}

const struct sfs_command_line sfs_create_command = {
    .name = "create",
    .operands = "JOB [--KEY VALUE]...",
    .summary = "Make a shuffle with these settings.\nIt succeeds again with the same settings, so "
               "every worker may call it.",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .flags =
        (const struct sfs_option_help[]){
            {"like", "JOB", "partition keys as that shuffle does, for a join"},
            {"sample", "FILE...", "choose range bounds from these files; may be repeated"},
            {"encoding", "NAME", "that of the samples, if it is not UTF-8"},
            {0}},
    .print_other_flags = print_flags,
    .run = run_create};
