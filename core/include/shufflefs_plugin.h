/* Plug-ins: partitioners, combiners, codecs and writers that a shuffle's settings can name.
 *
 * A plug-in is a shared object that exports one `const struct shufflefs_plugin shufflefs_plugin`.
 * It is loaded once and never unloaded. Its functions are called from many threads at once, and
 * must give the same result for the same input on every node and in every run. */
#ifndef SHUFFLEFS_PLUGIN_H
#define SHUFFLEFS_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SHUFFLEFS_PLUGIN_VERSION 1

/* Borrowed for the length of the call, and not NUL-terminated. */
struct shufflefs_bytes {
    const char *bytes;
    size_t length;
};

struct shufflefs_partitioner {
    const char *name;
    /* `key` holds the unquoted value of each key field. A result of `partitions` or more fails
     * the attempt. */
    uint32_t (*partition)(const struct shufflefs_bytes *key, size_t fields, uint32_t partitions);
};

struct shufflefs_combiner {
    const char *name;
    /* Folds two whole records of one key, line end included, into a record of the same format
     * and key. It must be associative, since it also folds its own results.
     * Returns the result's length, having written it to `out` if `capacity` allows (it is called
     * again if not), or a negative errno to refuse the records. */
    ptrdiff_t (*combine)(struct shufflefs_bytes earlier, struct shufflefs_bytes later, char *out,
                         size_t capacity);
};

struct shufflefs_codec {
    const char *name;
    /* The most that `encode` writes for this many bytes; at most twice as many plus 1 KiB. */
    size_t (*bound)(size_t raw_length);
    /* Encodes one frame of 1 to 65,536 bytes. Returns the stored length, or 0 on failure. */
    size_t (*encode)(const char *raw, size_t raw_length, char *stored);
    /* Returns 0 if the frame decodes to exactly `raw_length` bytes. */
    int (*decode)(const char *stored, size_t stored_length, char *raw, size_t raw_length);
};

/* Returns 0, or a negative errno that the writer must pass on. */
typedef int shufflefs_emit_fn(void *sink, uint32_t partition, struct shufflefs_bytes record);

/* Groups one map's records by partition. One thread at a time uses a state. Its memory is its
 * own affair, outside the node's budget. */
struct shufflefs_map_writer {
    const char *name;
    /* NULL if memory runs out. */
    void *(*open)(uint32_t partitions);
    /* These two return 0 or a negative errno. `finish` emits every record: partitions in
     * ascending order, and within one in the order of arrival. */
    int (*add)(void *state, uint32_t partition, struct shufflefs_bytes record);
    int (*finish)(void *state, shufflefs_emit_fn *emit, void *sink);
    void (*close)(void *state);
};

/* Each list is NULL, or ends with an entry whose name is NULL. A name has up to 63 letters,
 * digits, '_', '-' or '.', and a built-in name cannot be replaced. */
struct shufflefs_plugin {
    int version; /* SHUFFLEFS_PLUGIN_VERSION */
    const struct shufflefs_partitioner *partitioners;
    const struct shufflefs_combiner *combiners;
    const struct shufflefs_codec *codecs;
    const struct shufflefs_map_writer *writers;
};

extern __attribute__((visibility("default"))) const struct shufflefs_plugin shufflefs_plugin;

#ifdef __cplusplus
}
#endif

#endif
