#include "net/refusal.h"

#include <errno.h>

enum { MALFORMED, UNAUTHORISED, NOT_FOUND, NOT_HELD, TOO_LARGE, UNAVAILABLE, KIND_COUNT };

static const struct sfs_refusal_kind kinds[KIND_COUNT] = {
    [MALFORMED] = {"malformed", 400},
    [UNAUTHORISED] = {"unauthorised", 401, .is_final = true},
    [NOT_FOUND] = {"not-found", 404, .is_final = true},
    [NOT_HELD] = {"not-held", 410},
    [TOO_LARGE] = {"too-large", 413},
    [UNAVAILABLE] = {"unavailable", 503}};

const struct sfs_refusal_kind *sfs_refusal_for_code(int code)
{
    switch (code) {
    case EINVAL:
    case EPROTO:
    case ENAMETOOLONG:
        return &kinds[MALFORMED];
    case EACCES:
        return &kinds[UNAUTHORISED];
    case ENOENT:
        return &kinds[NOT_FOUND];
    case ESTALE:
        return &kinds[NOT_HELD];
    case E2BIG:
        return &kinds[TOO_LARGE];
    default:
        return &kinds[UNAVAILABLE];
    }
}

const struct sfs_refusal_kind *sfs_refusal_by_name(struct sfs_slice name)
{
    for (int i = 0; i < KIND_COUNT; i++)
        if (sfs_slice_is(name, kinds[i].name))
            return &kinds[i];
    return NULL;
}

const struct sfs_refusal_kind *sfs_refusal_by_status(long status)
{
    for (int i = 0; i < KIND_COUNT; i++)
        if (kinds[i].status == status)
            return &kinds[i];
    return &kinds[UNAVAILABLE];
}
