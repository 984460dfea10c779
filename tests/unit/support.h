/* What the unit tests share. */
#pragma once

#include "base/buffer.h"
#include "base/io.h"
#include "base/scope.h"
#include "record/parser.h"
#include "store/store.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

/* The error to pass to calls within the macros below, on the main thread. */
extern struct sfs_error problem;

/* Unlike cmocka's own, this is known not to return, which the static analyzer needs. */
_Noreturn void fail_call(const char *call, const char *file, int line);

#define SUCCEEDS(call) ((call) >= 0 ? (void)0 : fail_call(#call, __FILE__, __LINE__))

/* The pointer that the call gives, which must not be NULL. */
#define MADE(call)                                                                                 \
    ({                                                                                             \
        __auto_type made = (call);                                                                 \
        if (!made)                                                                                 \
            fail_call(#call, __FILE__, __LINE__);                                                  \
        made;                                                                                      \
    })

#define FAILS(call, errno_value)                                                                   \
    (problem.code = 0, assert_true((call) < 0), assert_int_equal(problem.code, errno_value))

/* A string literal, with any NULs in it. */
#define BYTES(literal) ((struct sfs_slice){literal, sizeof(literal) - 1})

#define TEST(name) static void name(__attribute__((unused)) void **fixture)

/* Runs the test in an empty working directory of its own. */
#define IN_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, enter_directory, leave_directory)
int enter_directory(void **fixture);
int leave_directory(void **fixture);

void assert_bytes(struct sfs_slice actual, struct sfs_slice expected);
void assert_text(const struct sfs_buffer *actual, const char *expected);
void assert_problem_mentions(const char *words);

/* The same sequence in every run. */
uint64_t random_below(uint64_t limit);
void append_random(struct sfs_buffer *out, size_t length, unsigned different_bytes);

/* At most `length` bytes off the front. */
struct sfs_slice take(struct sfs_slice *rest, size_t length);

struct sfs_recipe *recipe_of(const char *settings);

/* Feeds a whole map: `first` bytes, then `step` at a time. Failures go to `problem`. */
int parse_in_pieces(const struct sfs_recipe *recipe, struct sfs_slice map, size_t first,
                    size_t step, sfs_batch_fn *sink, void *context);

/* In the working directory. */
struct sfs_store *bare_store(void);
SFS_DEFINE_SCOPED(sfs_store, sfs_store_close)
#define AUTO_STORE SFS_AUTO(sfs_store_close_scoped)
/* The next call makes it anew. */
struct sfs_footprint *footprint_in(struct sfs_store *store, uint64_t shuffle);

/* Paths are relative to the working directory. */
void read_file(const char *path, struct sfs_buffer *out);
void write_file(const char *path, struct sfs_slice content);
void flip_byte(const char *path, size_t offset);
size_t count_entries(const char *directory);
