#include "net/certificates.h"

#include "base/io.h"

#include <time.h>

#define LONGEST_PEM (4 * SFS_MIB)

struct chain {
    gnutls_x509_crt_t *each;
    unsigned count;
};

static void free_chain(struct chain *chain)
{
    for (unsigned i = 0; chain->each && i < chain->count; i++)
        gnutls_x509_crt_deinit(chain->each[i]);
    gnutls_free(chain->each);
}

static gnutls_datum_t datum_of(const struct sfs_buffer *pem)
{
    return (gnutls_datum_t){(unsigned char *)pem->bytes, (unsigned)pem->length};
}

static int parse_chain(const struct sfs_buffer *pem, struct chain *chain)
{
    gnutls_datum_t text = datum_of(pem);
    return gnutls_x509_crt_list_import2(&chain->each, &chain->count, &text, GNUTLS_X509_FMT_PEM, 0);
}

static int read_chain(const char *path, struct sfs_buffer *pem, struct sfs_error *err)
{
    if (!path)
        return 0;
    SFS_TRY(sfs_read_file(AT_FDCWD, path, LONGEST_PEM, pem, err));
    SFS_AUTO(free_chain) struct chain chain = {0};
    int code = parse_chain(pem, &chain);
    return code < 0 ? SFS_FAIL(err, EINVAL, "%s does not hold PEM certificates: %s", path,
                               gnutls_strerror(code))
                    : 0;
}

static int check_pair(const struct sfs_certificates *certificates)
{
    gnutls_certificate_credentials_t trial;
    int code = gnutls_certificate_allocate_credentials(&trial);
    if (code < 0)
        return code;
    gnutls_datum_t cert = datum_of(&certificates->cert), key = datum_of(&certificates->key);
    code = gnutls_certificate_set_x509_key_mem(trial, &cert, &key, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(trial);
    return code;
}

int sfs_certificates_read(struct sfs_certificate_files files, struct sfs_certificates *certificates,
                          struct sfs_error *err)
{
    SFS_TRY(read_chain(files.ca, &certificates->ca, err));
    SFS_TRY(read_chain(files.cert, &certificates->cert, err));
    if (!files.cert)
        return 0;
    SFS_TRY(sfs_read_file(AT_FDCWD, files.key, LONGEST_PEM, &certificates->key, err));
    int code = check_pair(certificates);
    return code < 0 ? SFS_FAIL(err, EINVAL, "%s and %s are not a matching PEM pair: %s", files.cert,
                               files.key, gnutls_strerror(code))
                    : 0;
}

void sfs_certificates_free(struct sfs_certificates *certificates)
{
    sfs_buffer_free(&certificates->cert);
    sfs_buffer_free(&certificates->key);
    sfs_buffer_free(&certificates->ca);
}

int sfs_certificates_judge(const struct sfs_certificates *certificates, const char *host,
                           struct sfs_error *err)
{
    SFS_AUTO(free_chain) struct chain own = {0};
    SFS_AUTO(free_chain) struct chain trusted = {0};
    if (certificates->cert.length == 0)
        return 0;
    if (parse_chain(&certificates->cert, &own) < 0 ||
        (certificates->ca.length > 0 && parse_chain(&certificates->ca, &trusted) < 0))
        return SFS_FAIL_MEMORY(err);
    if (gnutls_x509_crt_get_expiration_time(own.each[0]) < time(NULL))
        return SFS_FAIL(err, EINVAL, "it has expired");
    if (gnutls_x509_crt_get_activation_time(own.each[0]) > time(NULL))
        return SFS_FAIL(err, EINVAL, "it is not valid yet");
    if (host && !gnutls_x509_crt_check_hostname(own.each[0], host))
        return SFS_FAIL(err, EINVAL, "it does not name the host %s", host);
    unsigned flaws = 0;
    if (trusted.count > 0 && (gnutls_x509_crt_list_verify(own.each, own.count, trusted.each,
                                                          trusted.count, NULL, 0, 0, &flaws) < 0 ||
                              flaws))
        return SFS_FAIL(err, EINVAL, "none of the trusted authorities vouches for it");
    return 0;
}

static int export_key(const struct sfs_buffer *pem, gnutls_privkey_t *key)
{
    gnutls_datum_t text = datum_of(pem);
    int code = gnutls_privkey_init(key);
    if (code == 0 &&
        (code = gnutls_privkey_import_x509_raw(*key, &text, GNUTLS_X509_FMT_PEM, NULL, 0)) < 0)
        gnutls_privkey_deinit(SFS_TAKE(*key));
    return code;
}

int sfs_certificates_export(const struct sfs_certificates *certificates, gnutls_pcert_st **chain,
                            unsigned *length, gnutls_privkey_t *key)
{
    SFS_AUTO(free_chain) struct chain own = {0};
    int code = parse_chain(&certificates->cert, &own);
    if (code < 0 || (code = export_key(&certificates->key, key)) < 0)
        return code;
    *length = own.count;
    *chain = gnutls_calloc(own.count, sizeof **chain);
    code =
        *chain ? gnutls_pcert_import_x509_list(*chain, own.each, length, 0) : GNUTLS_E_MEMORY_ERROR;
    if (code >= 0)
        return 0;
    gnutls_free(*chain);
    gnutls_privkey_deinit(SFS_TAKE(*key));
    return code;
}
