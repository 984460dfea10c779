#include "draft.h"

#include "base/hash.h"
#include "base/io.h"
#include "command.h"

#include <inttypes.h>
#include <stdio.h>

void sfs_own_draft_close(struct sfs_own_draft *draft)
{
    sfs_scope_close(&draft->fd);
    sfs_client_close(&draft->client);
}

int sfs_own_draft_open(struct sfs_own_draft *draft, const char *job, const char *map,
                       bool if_missing, struct sfs_error *err)
{
    struct sfs_client *client = &draft->client;
    SFS_TRY(sfs_client_open(client, job, err));
    struct sfs_control_request request = {.operation = SFS_CONTROL_HAS_MAP};
    sfs_name_copy(request.map, map);
    draft->map = map;
    if (if_missing && sfs_client_ask(client, request, err) == 0)
        return 1;
    if (if_missing && err->code != ENODATA)
        return -1;

    uint64_t id;
    SFS_TRY(sfs_random_id(&id, err));
    char name[SFS_NAME_SIZE], path[PATH_MAX];
    (void)snprintf(name, sizeof name, ".%.200s.%016" PRIx64, map, id);
    request.operation = SFS_CONTROL_ADOPT;
    request.draft = sfs_slice_of(name);
    SFS_TRY(sfs_client_ask(client, request, err));
    (void)snprintf(path, sizeof path, "%s/%s/%.255s/%s", client->mount_point, client->shuffle,
                   client->answer[0] ? client->answer : "map", name);
    draft->fd = sfs_open(AT_FDCWD, path, O_WRONLY, err);
    return draft->fd < 0 ? sfs_own_draft_fail(draft, err) : 0;
}

int sfs_own_draft_commit(struct sfs_own_draft *draft, struct sfs_error *err)
{
    SFS_TRY(sfs_client_ask(&draft->client,
                           (struct sfs_control_request){.operation = SFS_CONTROL_COMMIT}, err));
    sfs_warn_of_map(draft->map, draft->client.answer);
    return 0;
}

int sfs_own_draft_fail(struct sfs_own_draft *draft, struct sfs_error *err)
{
    struct sfs_error why = *err;
    struct sfs_control_request request = {.operation = SFS_CONTROL_FAIL,
                                          .failure = sfs_slice_of(why.message)};
    (void)sfs_client_ask(&draft->client, request, err);
    return -1;
}
