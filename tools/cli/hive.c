/* Records gather by folder in memory, and when that is full each folder's are appended to its
 * file. So neither the partitioner nor the order matters. */
#include "hive.h"

#include "destination.h"

#include "base/table.h"
#include "model/field_list.h"
#include "record/format.h"
#include "record/header.h"
#include "record/parser.h"

#include <inttypes.h>
#include <strings.h>
#include <sys/stat.h>

#define MOST_GATHERED (16 * SFS_MIB)
#define NO_VALUE "__HIVE_DEFAULT_PARTITION__"

struct group {
    UT_hash_handle hh;
    struct sfs_buffer records;
    char folder[];
};

struct table {
    const struct sfs_result *result;
    int fd;
    struct sfs_recipe *recipe;
    struct sfs_parser *parser;               /* of the partition that is being read */
    struct sfs_buffer names[SFS_MAX_FIELDS]; /* of the key fields */
    size_t name_count;
    struct sfs_buffer header, folder;
    struct group *groups;
    size_t gathered;
    struct sfs_progress progress;
};

static void drop_groups(struct table *table)
{
    struct group *group = table->groups;
    HASH_CLEAR(hh, table->groups);
    for (struct group *next; group; group = next) {
        next = group->hh.next;
        sfs_buffer_free(&group->records);
        free(group);
    }
    table->gathered = 0;
}

static void free_table(struct table *table)
{
    drop_groups(table);
    sfs_scope_close(&table->fd);
    sfs_recipe_release(table->recipe);
    for (size_t i = 0; i < SFS_MAX_FIELDS; i++)
        sfs_buffer_free(&table->names[i]);
    sfs_buffer_free(&table->header);
    sfs_buffer_free(&table->folder);
}

static bool is_word(struct sfs_slice text, const char *word)
{
    return text.length == strlen(word) && strncasecmp(text.bytes, word, text.length) == 0;
}

/* Text that readers would take for no value has its first letter escaped too. */
static void put_escaped(struct sfs_slice text, struct sfs_buffer *out)
{
    bool looks_null = is_word(text, "null") || is_word(text, NO_VALUE);
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.bytes[i];
        if (byte < ' ' || strchr("\"#%'*/:=?\\\x7f{[]^", byte) || (i == 0 && looks_null))
            sfs_buffer_printf(out, "%%%02X", byte);
        else
            sfs_buffer_put(out, (char)byte);
    }
}

static int name_folder(struct table *table, const struct sfs_field *fields, struct sfs_error *err)
{
    struct sfs_buffer *folder = &table->folder;
    bool is_json = table->result->settings.format == SFS_JSONL;
    folder->length = 0;
    for (size_t i = 0; i < table->name_count; i++) {
        struct sfs_field field = fields[i];
        size_t start = folder->length;
        put_escaped(sfs_buffer_slice(&table->names[i]), folder);
        sfs_buffer_put(folder, '=');
        if (is_json ? field.source.length == 0 || sfs_slice_is(field.source, "null")
                    : field.value.length == 0)
            sfs_buffer_add(folder, sfs_slice_of(NO_VALUE));
        else
            put_escaped(
                (struct sfs_slice){field.value.bytes, MIN(field.value.length, (size_t)NAME_MAX)},
                folder);
        if (folder->length - start > NAME_MAX)
            return SFS_FAIL(err, ENAMETOOLONG, "the key '%.*s...' is too long to name a folder",
                            SFS_EXCERPT(field.value));
        sfs_buffer_put(folder, '/');
    }
    return sfs_buffer_check(folder, err);
}

static int make_levels(int dir_fd, char *path, struct sfs_error *err)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdirat(dir_fd, path, 0777) < 0 && errno != EEXIST)
            return SFS_FAIL_ERRNO(err, "cannot make the folder %s", path);
    }
    return 0;
}

static int append_group(const struct table *table, const struct group *group, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer path = {0};
    sfs_buffer_printf(&path, "%spart.%s%c", group->folder,
                      sfs_format_of(table->result->settings.format)->extension, '\0');
    SFS_TRY(sfs_buffer_check(&path, err));
    SFS_AUTO_FD int fd = sfs_open(table->fd, path.bytes, O_WRONLY | O_APPEND, err);
    if (fd < 0) {
        SFS_TRY(err->code == ENOENT ? make_levels(table->fd, path.bytes, err) : -1);
        SFS_TRY(fd = sfs_create_file(table->fd, path.bytes, err));
        SFS_TRY(sfs_write_all(fd, sfs_buffer_slice(&table->header), path.bytes, err));
    }
    SFS_TRY(sfs_write_all(fd, sfs_buffer_slice(&group->records), path.bytes, err));
    return sfs_close_written(&fd, path.bytes, err);
}

static int append_groups(struct table *table, struct sfs_error *err)
{
    for (const struct group *group = table->groups; group; group = group->hh.next)
        SFS_TRY(append_group(table, group, err));
    drop_groups(table);
    return 0;
}

static struct group *find_group(struct table *table, struct sfs_error *err)
{
    struct sfs_slice folder = sfs_buffer_slice(&table->folder);
    struct group *group;
    HASH_FIND(hh, table->groups, folder.bytes, folder.length, group);
    if (group || !(group = sfs_calloc(1, sizeof *group + folder.length + 1, err)))
        return group;
    memcpy(group->folder, folder.bytes, folder.length);
    HASH_ADD_KEYPTR(hh, table->groups, group->folder, folder.length, group);
    table->gathered += sizeof *group + folder.length;
    if (SFS_HASH_ADDED(group))
        return group;
    free(group);
    (void)SFS_FAIL_MEMORY(err);
    return NULL;
}

static int take_names(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    struct table *table = context;
    for (size_t i = 0; i < table->name_count; i++) {
        struct sfs_slice name = sfs_trim(batch->fields[i].value);
        table->names[i].length = name.length > 0 ? 0 : table->names[i].length;
        sfs_buffer_add(&table->names[i], name);
        SFS_TRY(sfs_buffer_check(&table->names[i], err));
    }
    return 0;
}

/* Keeps the header, and names the key fields as it does, by reading it as a record. */
static int learn_header(struct table *table, struct sfs_error *err)
{
    uint64_t fingerprint;
    struct sfs_slice line = sfs_parser_header(table->parser, &fingerprint);
    struct sfs_header header;
    SFS_AUTO_BUFFER struct sfs_buffer key = {0};
    SFS_TRY(sfs_header_parse(table->recipe, line, &header, err));
    for (size_t i = 0; i < table->name_count; i++)
        sfs_buffer_printf(&key, "%" PRIu32 "%c", header.positions[i],
                          i + 1 < table->name_count ? ',' : '\0');
    sfs_buffer_add(&table->header, line);
    SFS_TRY(sfs_buffer_check(&table->header, err) ?: sfs_buffer_check(&key, err));
    SFS_AUTO_RECIPE struct sfs_recipe *recipe =
        sfs_result_recipe(table->result, key.bytes, false, err);
    struct sfs_parser_options options = {recipe, SFS_STREAM_STORED, take_names, table};
    SFS_AUTO_PARSER struct sfs_parser *parser = recipe ? sfs_parser_new(&options, err) : NULL;
    return parser ? sfs_parser_feed(parser, line, err) : -1;
}

static int gather(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    struct table *table = context;
    if (sfs_result_has_header(table->result) && table->header.length == 0)
        SFS_TRY(learn_header(table, err));
    for (size_t i = 0; i < batch->count; i++) {
        SFS_TRY(name_folder(table, sfs_batch_fields(batch, i), err));
        struct group *group = find_group(table, err);
        if (!group)
            return -1;
        table->gathered -= group->records.capacity;
        sfs_buffer_add(&group->records, batch->records[i]);
        table->gathered += group->records.capacity;
        SFS_TRY(sfs_buffer_check(&group->records, err));
        if (table->gathered > MOST_GATHERED)
            SFS_TRY(append_groups(table, err));
    }
    return 0;
}

static int parse_piece(void *context, struct sfs_slice bytes, struct sfs_error *err)
{
    struct table *table = context;
    table->progress.bytes += bytes.length;
    return sfs_parser_feed(table->parser, bytes, err);
}

static int read_partitions(struct table *table, struct sfs_error *err)
{
    const struct sfs_job_tasks *parts = &table->result->parts;
    struct sfs_site *site = table->result->job.site;
    struct sfs_parser_options options = {table->recipe, SFS_STREAM_STORED, gather, table};
    for (size_t i = 0; i < parts->count; i++, table->progress.done++) {
        SFS_AUTO_PARSER struct sfs_parser *parser = table->parser = sfs_parser_new(&options, err);
        if (!parser)
            return -1;
        SFS_TRY(site->kind->read_partition(site, parts->tasks[i].partition,
                                           (struct sfs_sink){parse_piece, table}, err));
        SFS_TRY(sfs_parser_finish(parser, err));
    }
    SFS_TRY(append_groups(table, err));
    /* One call, in place of one for each key. */
    if (table->result->settings.sync && syncfs(table->fd) < 0)
        return SFS_FAIL_ERRNO(err, "cannot sync the table");
    return 0;
}

/* Whether a partition's records are the key fields and then totals, and not whole records. */
static bool has_totals(const char *combine)
{
    return strcmp(combine, "count") == 0 ||
           (strpbrk(combine, ":,") && strncmp(combine, "top:", 4) != 0);
}

static int find_key(struct table *table, struct sfs_error *err)
{
    const struct sfs_settings *settings = &table->result->settings;
    SFS_AUTO_BUFFER struct sfs_buffer leading = {0};
    if (settings->format == SFS_FRAMED)
        return SFS_FAIL(err, EINVAL, "format=framed has no key");
    for (struct sfs_slice rest = sfs_slice_of(settings->key), item;
         table->name_count < SFS_MAX_FIELDS && sfs_list_next(&rest, &item);) {
        struct sfs_slice field = sfs_trim(sfs_order_item_parse(item).field);
        struct sfs_buffer *name = &table->names[table->name_count++];
        uint64_t number = 1;
        if (sfs_parse_count(field, &number))
            sfs_buffer_printf(name, "field");
        if (number == 0)
            return SFS_FAIL(err, EINVAL, "key=0 is the whole record, and not a field");
        sfs_name_unquote(field, name);
        SFS_TRY(sfs_buffer_check(name, err));
        sfs_buffer_printf(&leading, "%zu%c", table->name_count, rest.bytes ? ',' : '\0');
    }
    SFS_TRY(sfs_buffer_check(&leading, err));
    table->recipe = sfs_result_recipe(table->result,
                                      has_totals(settings->combine) ? leading.bytes : settings->key,
                                      sfs_result_has_header(table->result), err);
    if (!table->recipe && settings->header && !settings->output_header)
        return SFS_FAIL(err, EINVAL,
                        "with output_header=false, the key's fields cannot be found by name");
    return table->recipe ? 0 : -1;
}

int sfs_hive_write(const struct sfs_result *result, const char *folder, struct sfs_error *err)
{
    SFS_AUTO(free_table) struct table table = {result, -1};
    if (find_key(&table, err) < 0)
        return SFS_FAIL_WITHIN(err, "--by-key");
    SFS_TRY(table.fd = sfs_open(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY, err));
    sfs_job_size_up(&result->parts, &table.progress);
    sfs_progress_start(&table.progress);
    int outcome = read_partitions(&table, err);
    sfs_progress_end(&table.progress);
    return outcome;
}
