/* Standard zstd frames, as Spark writes them. */
#include "codec/codec.h"

#include "base/scope.h"

#include <zstd.h>

enum {
    LEVEL = 1,     /* Spark's default */
    CONTEXTS = 32, /* shared, since one for each of hundreds of threads would outgrow the budget */
};

struct context {
    ZSTD_CCtx *encoder;
    ZSTD_DCtx *decoder;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
static struct context idle[CONTEXTS];
static size_t idle_count = CONTEXTS;

static struct context borrow(void)
{
    SFS_LOCKED(&lock);
    while (idle_count == 0)
        pthread_cond_wait(&returned, &lock);
    return idle[--idle_count];
}

static void give_back(const struct context *context)
{
    SFS_LOCKED(&lock);
    idle[idle_count++] = *context;
    pthread_cond_signal(&returned);
}

static size_t bound(size_t raw_length)
{
    return ZSTD_compressBound(raw_length);
}

static size_t encode(const char *raw, size_t raw_length, char *stored)
{
    SFS_AUTO(give_back) struct context context = borrow();
    if (!context.encoder && !(context.encoder = ZSTD_createCCtx()))
        return 0;
    size_t length =
        ZSTD_compressCCtx(context.encoder, stored, bound(raw_length), raw, raw_length, LEVEL);
    return ZSTD_isError(length) ? 0 : length;
}

static int decode(const char *stored, size_t stored_length, char *raw, size_t raw_length)
{
    SFS_AUTO(give_back) struct context context = borrow();
    if (!context.decoder && !(context.decoder = ZSTD_createDCtx()))
        return -1;
    size_t length = ZSTD_decompressDCtx(context.decoder, raw, raw_length, stored, stored_length);
    return length == raw_length ? 0 : -1;
}

const struct shufflefs_codec sfs_codec_zstd = {"zstd", bound, encode, decode};
