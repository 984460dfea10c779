/* libshufflefs: a shuffle node inside your own process, with no mount. It keeps the same store as
 * `shufflefs mount`, and can join the same cluster.
 *
 * A function that fails returns NULL or -1 and fills *error, if that is not NULL. All are
 * thread-safe, except that one thread at a time uses a writer. */
#ifndef SHUFFLEFS_H
#define SHUFFLEFS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SHUFFLEFS_API __attribute__((visibility("default")))

struct shufflefs_error {
    int code; /* the errno that the mount would give */
    char message[768];
};

struct shufflefs_node;
struct shufflefs_writer;
struct shufflefs_reader;

SHUFFLEFS_API const char *shufflefs_version(void);

/* `options` is NULL, or a list that ends with NULL of `name=value`, named as the flags of
 * `shufflefs mount`: "memory=512M", "plugin=./mine.so". */
SHUFFLEFS_API struct shufflefs_node *shufflefs_start(const char *store, const char *const *options,
                                                     struct shufflefs_error *error);
/* Every writer and reader must have been ended first. The store is kept. Accepts NULL. */
SHUFFLEFS_API void shufflefs_stop(struct shufflefs_node *node);

/* `settings` is NULL or `key=value` lines. It succeeds again with the same settings. */
SHUFFLEFS_API int shufflefs_register(struct shufflefs_node *node, const char *shuffle,
                                     const char *settings, struct shufflefs_error *error);
/* Declares that no more maps will come; not needed if the settings give `maps`. */
SHUFFLEFS_API int shufflefs_seal(struct shufflefs_node *node, const char *shuffle,
                                 struct shufflefs_error *error);
SHUFFLEFS_API int shufflefs_unregister(struct shufflefs_node *node, const char *shuffle,
                                       struct shufflefs_error *error);

/* Starts an attempt at a map, which shufflefs_commit or shufflefs_abort ends and frees. */
SHUFFLEFS_API struct shufflefs_writer *shufflefs_get_writer(struct shufflefs_node *node,
                                                            const char *shuffle, const char *map,
                                                            struct shufflefs_error *error);
/* Records in the shuffle's format, cut at any byte. */
SHUFFLEFS_API int shufflefs_write(struct shufflefs_writer *writer, const void *bytes, size_t length,
                                  struct shufflefs_error *error);
/* Succeeds too if the map has committed with the same blocks. After EIO the outcome is unknown,
 * and writing the map again is safe. */
SHUFFLEFS_API int shufflefs_commit(struct shufflefs_writer *writer, struct shufflefs_error *error);
/* Accepts NULL. */
SHUFFLEFS_API void shufflefs_abort(struct shufflefs_writer *writer);

/* A partition, combined and ordered as the settings say. ENODATA until the shuffle is complete. */
SHUFFLEFS_API struct shufflefs_reader *shufflefs_get_reader(struct shufflefs_node *node,
                                                            const char *shuffle, uint32_t partition,
                                                            struct shufflefs_error *error);
/* One block, as soon as its map has committed. */
SHUFFLEFS_API struct shufflefs_reader *shufflefs_get_block(struct shufflefs_node *node,
                                                           const char *shuffle, const char *map,
                                                           uint32_t partition,
                                                           struct shufflefs_error *error);
SHUFFLEFS_API uint64_t shufflefs_size(const struct shufflefs_reader *reader);
/* Returns how many bytes it read: fewer than `length` only at the end. */
SHUFFLEFS_API int64_t shufflefs_read(struct shufflefs_reader *reader, void *bytes, size_t length,
                                     uint64_t offset, struct shufflefs_error *error);
/* Accepts NULL. */
SHUFFLEFS_API void shufflefs_close_reader(struct shufflefs_reader *reader);

#ifdef __cplusplus
}
#endif

#endif
