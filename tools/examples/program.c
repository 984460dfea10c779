/* A shuffle with no mount: `example_program STORE FILE...` counts the first field of the files'
 * lines. Each file is a map. It prints block 0 of the first map, and then every partition. */
#include <shufflefs.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define SHUFFLE "counts"
enum { PARTITIONS = 2, PIECE_SIZE = 64 * 1024 };

static int fail_with_errno(const char *subject, struct shufflefs_error *error)
{
    error->code = errno;
    (void)snprintf(error->message, sizeof error->message, "%s: %s", subject, strerror(error->code));
    return -1;
}

/* Pieces may end in the middle of a record. */
static int copy_file(const char *path, struct shufflefs_writer *writer,
                     struct shufflefs_error *error)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return fail_with_errno(path, error);
    int result = 0;
    while (result == 0 && !feof(file)) {
        char piece[PIECE_SIZE];
        size_t length = fread(piece, 1, sizeof piece, file);
        if (ferror(file)) {
            result = fail_with_errno(path, error);
            break;
        }
        result = shufflefs_write(writer, piece, length, error);
    }
    (void)fclose(file);
    return result;
}

static int write_map(struct shufflefs_node *node, int number, const char *path,
                     struct shufflefs_error *error)
{
    char name[16];
    (void)snprintf(name, sizeof name, "%d", number);
    struct shufflefs_writer *writer = shufflefs_get_writer(node, SHUFFLE, name, error);
    if (!writer)
        return -1;
    if (copy_file(path, writer, error) == 0)
        return shufflefs_commit(writer, error);
    shufflefs_abort(writer);
    return -1;
}

static int print_bytes(struct shufflefs_reader *reader, struct shufflefs_error *error)
{
    for (uint64_t offset = 0; offset < shufflefs_size(reader); offset += PIECE_SIZE) {
        char piece[PIECE_SIZE];
        int64_t length = shufflefs_read(reader, piece, sizeof piece, offset, error);
        if (length < 0)
            return -1;
        if (fwrite(piece, 1, (size_t)length, stdout) != (size_t)length)
            return fail_with_errno("standard output", error);
    }
    return 0;
}

/* Closes the reader, which is NULL if it could not be opened. */
static int print(const char *kind, uint32_t number, struct shufflefs_reader *reader,
                 struct shufflefs_error *error)
{
    if (!reader)
        return -1;
    int result = printf("# %s %u\n", kind, number) < 0 ? fail_with_errno("standard output", error)
                                                       : print_bytes(reader, error);
    shufflefs_close_reader(reader);
    return result;
}

static int count(struct shufflefs_node *node, char **paths, struct shufflefs_error *error)
{
    for (int i = 0; paths[i]; i++)
        if (write_map(node, i, paths[i], error) < 0)
            return -1;
    if (print("block", 0, shufflefs_get_block(node, SHUFFLE, "0", 0, error), error) < 0 ||
        shufflefs_seal(node, SHUFFLE, error) < 0)
        return -1;
    for (uint32_t i = 0; i < PARTITIONS; i++)
        if (print("partition", i, shufflefs_get_reader(node, SHUFFLE, i, error), error) < 0)
            return -1;
    return fflush(stdout) == 0 ? 0 : fail_with_errno("standard output", error);
}

static int run(struct shufflefs_node *node, char **paths, struct shufflefs_error *error)
{
    char settings[64];
    (void)snprintf(settings, sizeof settings, "partitions=%d\ncombine=count\n", PARTITIONS);
    if (shufflefs_register(node, SHUFFLE, settings, error) < 0)
        return -1;
    if (count(node, paths, error) == 0)
        return shufflefs_unregister(node, SHUFFLE, error);
    (void)shufflefs_unregister(node, SHUFFLE, NULL);
    return -1;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        (void)fputs("Usage: example_program STORE FILE...\n", stderr);
        return 2;
    }
    struct shufflefs_error error;
    const char *const options[] = {"memory=64M", NULL};
    struct shufflefs_node *node = shufflefs_start(argv[1], options, &error);
    int result = node ? run(node, argv + 2, &error) : -1;
    shufflefs_stop(node);
    if (result < 0)
        (void)fprintf(stderr, "example_program: %s\n", error.message);
    return result < 0;
}
