#include "net/keyring.h"

#include "base/pool.h"
#include "base/region.h"
#include "net/address.h"

struct sfs_keyring {
    struct sfs_key_files files; /* absolute, in the region */
    struct sfs_region region;
    struct sfs_endpoint own;
    pthread_mutex_t reloading, lock;
    struct sfs_keys *current;
};

struct sfs_keys *sfs_keyring_hold(struct sfs_keyring *keyring)
{
    SFS_LOCKED(&keyring->lock);
    keyring->current->users++;
    return keyring->current;
}

void sfs_keys_release(struct sfs_keys *keys)
{
    if (!keys || --keys->users > 0)
        return;
    sfs_secret_free(&keys->secret);
    sfs_secret_free(&keys->view_token);
    for (size_t i = 0; i < SFS_COUNTERPARTS; i++)
        sfs_certificates_free(&keys->tls[i]);
    free(keys);
}

static int read_keys(const struct sfs_key_files *files, struct sfs_keys *keys,
                     struct sfs_error *err)
{
    if (files->secret)
        SFS_TRY(sfs_secret_read(files->secret, &keys->secret, err));
    if (files->view_token)
        SFS_TRY(sfs_secret_read(files->view_token, &keys->view_token, err));
    if (sfs_secret_accepts(&keys->secret, keys->view_token.first) ||
        sfs_secret_accepts(&keys->secret, keys->view_token.second))
        return SFS_FAIL(err, EINVAL, "the view token must differ from the secret");
    for (size_t i = 0; i < SFS_COUNTERPARTS; i++)
        SFS_TRY(sfs_certificates_read(files->tls[i], &keys->tls[i], err));
    return 0;
}

int sfs_keyring_reload(struct sfs_keyring *keyring, struct sfs_error *err)
{
    SFS_LOCKED(&keyring->reloading);
    SFS_AUTO_KEYS struct sfs_keys *keys = sfs_calloc(1, sizeof *keys, err);
    if (!keys)
        return -1;
    keys->users = 1;
    SFS_TRY(read_keys(&keyring->files, keys, err));
    const char *host = keyring->own.host[0] ? keyring->own.host : NULL;
    struct sfs_error flaw;
    keys->is_sound = sfs_certificates_judge(&keys->tls[SFS_PEERS], host, &flaw) == 0;
    /* Peers may trust other authorities than this node does, so only a change for the worse counts.
     */
    if (!keys->is_sound && keyring->current && keyring->current->is_sound)
        return SFS_FAIL(err, flaw.code, "peers would refuse %s: %s",
                        keyring->files.tls[SFS_PEERS].cert, flaw.message);
    pthread_mutex_lock(&keyring->lock);
    struct sfs_keys *old = keyring->current;
    keyring->current = SFS_TAKE(keys);
    pthread_mutex_unlock(&keyring->lock);
    sfs_keys_release(old);
    return 0;
}

/* The daemon leaves its working directory. Links stay, since swapping one is how files change. */
static int anchor(struct sfs_keyring *keyring, const char **path, struct sfs_error *err)
{
    if (!*path)
        return 0;
    SFS_AUTO_FREE char *here = **path == '/' ? NULL : getcwd(NULL, 0);
    if (!here && **path != '/')
        return SFS_FAIL_ERRNO(err, "cannot use %s", *path);
    SFS_AUTO_BUFFER struct sfs_buffer whole = {0};
    sfs_buffer_printf(&whole, "%s%s%s%c", here ?: "", here ? "/" : "", *path, '\0');
    SFS_TRY(sfs_buffer_check(&whole, err));
    *path = sfs_region_text(&keyring->region, whole.bytes);
    return sfs_region_check(&keyring->region, err);
}

static int configure(struct sfs_keyring *keyring, const char *address, struct sfs_error *err)
{
    struct sfs_key_files *files = &keyring->files;
    SFS_TRY(anchor(keyring, &files->secret, err) ?: anchor(keyring, &files->view_token, err));
    for (struct sfs_certificate_files *tls = files->tls; tls < files->tls + SFS_COUNTERPARTS; tls++)
        SFS_TRY(anchor(keyring, &tls->cert, err)
                    ?: anchor(keyring, &tls->key, err)
                    ?: anchor(keyring, &tls->ca, err));
    if (address[0])
        SFS_TRY(sfs_address_parse(address, &keyring->own, err));
    return sfs_keyring_reload(keyring, err);
}

struct sfs_keyring *sfs_keyring_new(const struct sfs_key_files *files, const char *address,
                                    struct sfs_error *err)
{
    struct sfs_keyring *keyring = sfs_calloc(1, sizeof *keyring, err);
    if (!keyring)
        return NULL;
    *keyring = (struct sfs_keyring){*files, .reloading = PTHREAD_MUTEX_INITIALIZER,
                                    .lock = PTHREAD_MUTEX_INITIALIZER};
    if (configure(keyring, address, err) == 0)
        return keyring;
    sfs_keyring_free(keyring);
    return NULL;
}

void sfs_keyring_free(struct sfs_keyring *keyring)
{
    if (!keyring)
        return;
    sfs_keys_release(keyring->current);
    sfs_region_free(&keyring->region);
    free(keyring);
}
