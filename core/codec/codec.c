#include "codec/codec.h"

#include "base/hash.h"
#include "base/scope.h"
#include "model/plugins.h"

static size_t none_bound(size_t raw_length)
{
    return raw_length;
}

static size_t none_encode(const char *raw, size_t raw_length, char *stored)
{
    memcpy(stored, raw, raw_length);
    return raw_length;
}

static int none_decode(const char *stored, size_t stored_length, char *raw, size_t raw_length)
{
    if (stored_length != raw_length)
        return -1;
    if (raw != stored)
        memcpy(raw, stored, raw_length);
    return 0;
}

const struct shufflefs_codec sfs_codec_none = {"none", none_bound, none_encode, none_decode};

const struct shufflefs_codec *sfs_codec_find(const char *name, struct sfs_error *err)
{
    static const struct shufflefs_codec *const built_in[] = {&sfs_codec_lz4, &sfs_codec_none,
                                                             &sfs_codec_zstd};
    for (size_t i = 0; i < SFS_COUNT(built_in); i++)
        if (strcmp(built_in[i]->name, name) == 0)
            return built_in[i];
    const struct shufflefs_codec *codec = sfs_plugins_find(SFS_PLUGIN_CODEC, name);
    if (codec && codec->bound(SFS_FRAME_SIZE) <= SFS_MAX_STORED_FRAME)
        return codec;
    sfs_error_set(err, EINVAL, "compress=%s: %s", name,
                  codec ? "the codec's bound is too large"
                        : "expected lz4, zstd, none or a codec loaded with --plugin");
    return NULL;
}

int sfs_frame_decode(const struct shufflefs_codec *codec, struct sfs_slice stored, uint64_t hash,
                     char *raw, size_t raw_length, struct sfs_error *err)
{
    if (sfs_hash(stored.bytes, stored.length) != hash)
        return SFS_FAIL(err, EIO, "a frame does not match its checksum");
    if (codec->decode(stored.bytes, stored.length, raw, raw_length) != 0)
        return SFS_FAIL(err, EIO, "a frame does not decode as %s", codec->name);
    return 0;
}
