#include "node/options.h"

#include "base/io.h"
#include "base/text.h"
#include "net/address.h"
#include "read/fetcher.h"
#include "store/merged_file.h"

#include <stdio.h>

enum type {
    PATH,
    ZONE,
    ADDRESS,
    TEXT,
    LIST,
    PLUGIN,
    DISK,
    SIZE,
    SIZE_OR_ZERO,
    FRACTION,
    PEERS,
    MAPS,
    DURATION,
    TRANSFER,
    SWITCH
};

struct option {
    struct sfs_option_help help;
    enum type type;
    size_t offset;
};

#define AT(field) offsetof(struct sfs_node_options, field)

static const struct option table[] = {
    {{"store", "DIR", "where map outputs are kept (default: in the user's state directory)"},
     PATH,
     AT(store)},
    {{"disk", "DIR", "a further disk for outputs and spills; may be repeated"}, DISK, AT(disks)},
    {{"reserve", "SIZE", "space left free on each disk (default: 1% of it, up to 1G)"},
     SIZE_OR_ZERO,
     AT(reserve)},
    {{"user-quota", "SIZE", "what each user's shuffles may store on this node (default: no limit)"},
     SIZE,
     AT(user_quota)},
    {{"private", NULL, "shuffles made here are private, unless they say otherwise"},
     SWITCH,
     AT(makes_private)},
    {{"object-store", "s3://BUCKET/PREFIX",
      "for tier=object, and for maps when the disks fill or are drained"},
     TEXT,
     AT(bucket.location)},
    {{"s3-endpoint", "URL", "where that is served; credentials come from the AWS_ variables"},
     TEXT,
     AT(bucket.endpoint)},
    {{"memory", "SIZE", "the budget for all buffers and caches (default: from the fractions)"},
     SIZE,
     AT(memory)},
    {{"memory-fraction", "F", "the share of RAM for shuffling (default 0.2)"},
     FRACTION,
     AT(memory_fraction)},
    {{"safety-fraction", "F", "the share of that which is used (default 0.8)"},
     FRACTION,
     AT(safety_fraction)},
    {{"cache-size", "SIZE",
      "disk for computed partitions (default: a quarter of what is free, up to 4G)"},
     SIZE,
     AT(cache_size)},
    {{"merge-maps", "N",
      "merge small maps so many at a time, 2 to 256, or 0 for never (default 128)"},
     MAPS,
     AT(merge_maps)},
    {{"listen", "HOST:PORT", "serve peers there"}, ADDRESS, AT(listen)},
    {{"advertise", "HOST:PORT", "the address that peers use (default: that of --listen)"},
     ADDRESS,
     AT(advertise)},
    {{"join", "HOST:PORT", "the tracker (default: this node is it)"}, ADDRESS, AT(join)},
    {{"zone", "NAME", "what fails together, such as a rack; copies go to different ones"},
     ZONE,
     AT(zone)},
    {{"repair-rate", "SIZE", "bytes a second that it takes in for repair and drain (default 100M)"},
     SIZE,
     AT(repair_rate)},
    {{"etcd", "URL[,URL]", "in place of --join: keep the tracker's state in etcd, and elect it"},
     LIST,
     AT(etcd.urls)},
    {{"cluster", "NAME", "the prefix of its keys in etcd (default: shufflefs)"},
     TEXT,
     AT(etcd.cluster)},
    {{"etcd-ca", "FILE", "verify etcd against this authority (default: the system's)"},
     PATH,
     AT(etcd.ca)},
    {{"etcd-cert", "FILE", "show etcd this certificate"}, PATH, AT(etcd.cert)},
    {{"etcd-key", "FILE", "its private key"}, PATH, AT(etcd.key)},
    {{"never-tracker", NULL, "with --etcd: this node is never elected"}, SWITCH, AT(never_tracker)},
    {{"secret-file", "FILE", "the cluster's shared secret; needed beyond loopback"},
     PATH,
     AT(secret_file)},
    {{"view-token-file", "FILE", "a second credential, only for the status page and the metrics"},
     PATH,
     AT(view_token_file)},
    {{"tls-cert", "FILE", "serve with TLS, with this certificate"}, PATH, AT(tls_cert)},
    {{"tls-key", "FILE", "its private key"}, PATH, AT(tls_key)},
    {{"tls-ca", "FILE", "verify peers against this authority (default: the system's)"},
     PATH,
     AT(tls_ca)},
    {{"max-in-flight", "SIZE", "what one reader fetches at once (default 48M)"},
     SIZE,
     AT(max_in_flight)},
    {{"max-peers", "N", "from how many peers at once, 1 to 256 (default 5)"}, PEERS, AT(max_peers)},
    {{"transfer", "threads|event", "a thread for each connection (default), or an epoll pool"},
     TRANSFER,
     AT(thread_per_connection)},
    {{"timeout", "SECONDS", "how long to retry a silent peer (default 30)"},
     DURATION,
     AT(timeout_ms)},
    {{"plugin", "FILE.so", "load a plug-in; may be repeated"}, PLUGIN, AT(plugins)},
};

const struct sfs_option_help *sfs_node_option_help(size_t index)
{
    return index < SFS_COUNT(table) ? &table[index].help : NULL;
}

void sfs_node_options_init(struct sfs_node_options *options)
{
    *options = (struct sfs_node_options){.memory_fraction = 0.2,
                                         .safety_fraction = 0.8,
                                         .max_in_flight = 48 * SFS_MIB,
                                         .max_peers = 5,
                                         .reserve = SFS_DEFAULT_RESERVE,
                                         .merge_maps = 128,
                                         .repair_rate = 100 * SFS_MIB,
                                         .timeout_ms = 30000,
                                         .thread_per_connection = true};
}

void sfs_node_options_free(struct sfs_node_options *options)
{
    for (const struct option *option = table; option < table + SFS_COUNT(table); option++)
        if (option->type < PLUGIN)
            free(SFS_TAKE(*(char **)((char *)options + option->offset)));
    for (size_t i = 0; i < SFS_MOST_PLUGINS; i++)
        free(SFS_TAKE(options->plugins[i]));
    for (size_t i = 0; i < SFS_MOST_DISKS; i++)
        free(SFS_TAKE(options->disks[i]));
}

static bool parse_number(enum type type, const char *value, void *field)
{
    struct sfs_slice text = sfs_slice_of(value);
    uint64_t *number = field;
    char *end;
    switch (type) {
    case SIZE:
        return sfs_parse_size(text, number) && *number > 0;
    case SIZE_OR_ZERO:
        return sfs_parse_size(text, number);
    case PEERS:
        return sfs_parse_count(text, number) && *number > 0 && *number <= SFS_MOST_PEERS;
    case MAPS:
        return sfs_parse_count(text, number) && *number != 1 && *number <= SFS_MOST_MEMBERS;
    case DURATION:
        return sfs_parse_duration(text, number) && *number > 0 && *number <= INT32_MAX;
    case FRACTION:
        *(double *)field = strtod(value, &end);
        return !*end && *(double *)field > 0 && *(double *)field <= 1;
    case SWITCH:
        *(bool *)field = strcmp(value, "true") == 0;
        return *(bool *)field || strcmp(value, "false") == 0;
    default:
        *(bool *)field = strcmp(value, "threads") == 0;
        return *(bool *)field || strcmp(value, "event") == 0;
    }
}

static int set(struct sfs_node_options *options, const struct option *option, const char *value,
               struct sfs_error *err)
{
    void *field = (char *)options + option->offset;
    if (!value[0] || (option->type > DISK && !parse_number(option->type, value, field)))
        return SFS_FAIL(err, EINVAL, "'%s' is not valid; expected %s: %s", value,
                        option->help.value ?: "true or false", option->help.meaning);
    if (option->type > DISK)
        return 0;
    if (option->type == ADDRESS)
        SFS_TRY(sfs_address_check(value, err));
    if (option->type == ZONE && strlen(value) >= SFS_ZONE_SIZE)
        return SFS_FAIL(err, EINVAL, "a zone's name has at most %d bytes", SFS_ZONE_SIZE - 1);
    char **text = field;
    while (option->type == PLUGIN && *text)
        if (++text == options->plugins + SFS_MOST_PLUGINS)
            return SFS_FAIL(err, EINVAL, "at most %d can be loaded", SFS_MOST_PLUGINS);
    while (option->type == DISK && *text)
        if (++text == options->disks + SFS_MOST_DISKS - 1)
            return SFS_FAIL(err, EINVAL, "a node has at most %d disks", SFS_MOST_DISKS);
    SFS_AUTO_FREE char *before = SFS_TAKE(*text);
    SFS_AUTO_BUFFER struct sfs_buffer whole = {0};
    if (option->type == LIST && before)
        sfs_buffer_printf(&whole, "%s,", before);
    sfs_buffer_add(&whole, sfs_slice_of(value));
    SFS_TRY(sfs_buffer_check(&whole, err));
    return (*text = sfs_slice_copy(sfs_buffer_slice(&whole), err)) ? 0 : -1;
}

int sfs_node_options_set(struct sfs_node_options *options, const char *name, const char *value,
                         struct sfs_error *err)
{
    for (const struct option *option = table; option < table + SFS_COUNT(table); option++)
        if (strcmp(option->help.name, name) == 0)
            return set(options, option, value, err) < 0 ? SFS_FAIL_WITHIN(err, "--%s", name) : 0;
    return SFS_FAIL(err, EINVAL, "unknown option '%s'", name);
}

int sfs_node_options_check(const struct sfs_node_options *options, struct sfs_error *err)
{
    if (!options->store)
        return SFS_FAIL(err, EINVAL, "a node needs --store");
    if (options->advertise && !options->listen)
        return SFS_FAIL(err, EINVAL, "--advertise needs --listen");
    if (options->view_token_file && !(options->listen && options->secret_file))
        return SFS_FAIL(err, EINVAL, "--view-token-file needs --listen and --secret-file");
    if (!options->tls_cert != !options->tls_key)
        return SFS_FAIL(err, EINVAL, "--tls-cert and --tls-key go together");
    if (options->tls_ca && options->listen && !options->tls_cert)
        return SFS_FAIL(err, EINVAL,
                        "with --tls-ca, a node that listens needs --tls-cert and --tls-key");
    if (options->etcd.urls && options->join)
        return SFS_FAIL(err, EINVAL, "--etcd takes the place of --join; give only one");
    if (options->never_tracker && !options->etcd.urls)
        return SFS_FAIL(err, EINVAL, "--never-tracker needs --etcd");
    if (options->bucket.location || options->bucket.endpoint)
        SFS_TRY(sfs_bucket_location_parse(&options->bucket, &(struct sfs_bucket_location){0}, err));
    return sfs_etcd_options_check(&options->etcd, err);
}

/* The lowest limit from the process's own group up to the root. No limit is not a number. */
static uint64_t lowest_limit(const char *root, struct sfs_slice group, const char *file,
                             uint64_t limit)
{
    for (const char *end = group.bytes + group.length; end;
         end = memrchr(group.bytes, '/', (size_t)(end - group.bytes))) {
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%s%.*s/%s", root, (int)(end - group.bytes), group.bytes,
                       file);
        SFS_AUTO_BUFFER struct sfs_buffer text = {0};
        struct sfs_error absent;
        uint64_t found;
        if (sfs_read_file(AT_FDCWD, path, SFS_KIB, &text, &absent) == 0 && text.length > 1 &&
            sfs_parse_count((struct sfs_slice){text.bytes, text.length - 1}, &found))
            limit = MIN(limit, found);
    }
    return limit;
}

static uint64_t usable_ram(void)
{
    uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    SFS_AUTO_BUFFER struct sfs_buffer groups = {0};
    struct sfs_error absent;
    if (sfs_read_file(AT_FDCWD, "/proc/self/cgroup", SFS_MIB, &groups, &absent) < 0)
        return ram;
    for (struct sfs_slice rest = sfs_buffer_slice(&groups), line, number, kind;
         sfs_split(&rest, '\n', &line);) {
        if (!sfs_split(&line, ':', &number) || !sfs_split(&line, ':', &kind) || !line.bytes)
            continue;
        if (kind.length == 0)
            ram = lowest_limit("/sys/fs/cgroup", line, "memory.max", ram);
        else if (sfs_slice_is(kind, "memory"))
            ram = lowest_limit("/sys/fs/cgroup/memory", line, "memory.limit_in_bytes", ram);
    }
    return ram;
}

size_t sfs_node_options_budget(const struct sfs_node_options *options)
{
    return options->memory
               ?: (size_t)((double)usable_ram() * options->memory_fraction *
                           options->safety_fraction);
}
