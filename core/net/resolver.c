#include "net/resolver.h"

#include "base/buffer.h"
#include "base/pool.h"
#include "base/table.h"

#include <netdb.h>
#include <stdio.h>

/* How long a look-up is awaited when there is an older answer to go on with. */
enum { GRACE_MS = 50 };

struct host {
    struct sfs_resolver *resolver;
    struct sfs_ip_addresses addresses; /* the list is empty until a look-up has succeeded */
    int last_failure;                  /* from getaddrinfo */
    bool is_being_looked_up;
    int64_t asked_ms, answered_ms;
    UT_hash_handle hh;
    char name[];
};

struct sfs_resolver {
    pthread_mutex_t lock;
    pthread_cond_t answered;
    int64_t lifetime_ms;
    struct host *hosts;
    unsigned references; /* the owner's, and one for each running look-up */
};

struct sfs_resolver *sfs_resolver_new(int64_t lifetime_ms, struct sfs_error *err)
{
    struct sfs_resolver *resolver = sfs_calloc(1, sizeof *resolver, err);
    if (resolver)
        *resolver = (struct sfs_resolver){.lock = PTHREAD_MUTEX_INITIALIZER,
                                          .answered = PTHREAD_COND_INITIALIZER,
                                          .lifetime_ms = lifetime_ms,
                                          .references = 1};
    return resolver;
}

static void release(struct sfs_resolver *resolver)
{
    pthread_mutex_lock(&resolver->lock);
    bool is_last = --resolver->references == 0;
    pthread_mutex_unlock(&resolver->lock);
    if (!is_last)
        return;
    struct host *host = resolver->hosts;
    HASH_CLEAR(hh, resolver->hosts);
    for (struct host *next; host; host = next) {
        next = host->hh.next;
        free(host);
    }
    free(resolver);
}

void sfs_resolver_free(struct sfs_resolver *resolver)
{
    if (resolver)
        release(resolver);
}

/* Addresses that do not fit the list are left out of it. */
static void add_address(struct sfs_ip_addresses *addresses, const struct addrinfo *found)
{
    char text[INET6_ADDRSTRLEN];
    if (getnameinfo(found->ai_addr, found->ai_addrlen, text, sizeof text, NULL, 0,
                    NI_NUMERICHOST) != 0 ||
        strchr(text, '%'))
        return;
    addresses->fingerprint += sfs_hash(text, strlen(text));
    size_t used = strlen(addresses->list), room = sizeof addresses->list - used;
    if (strlen(text) + sizeof ",[]" <= room)
        (void)snprintf(addresses->list + used, room,
                       found->ai_family == AF_INET6 ? "%s[%s]" : "%s%s", used ? "," : "", text);
}

static void *look_up(void *argument)
{
    struct host *host = argument;
    struct sfs_resolver *resolver = host->resolver;
    struct sfs_ip_addresses addresses = {0};
    struct addrinfo *found;
    int code =
        getaddrinfo(host->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (code == 0) {
        for (const struct addrinfo *each = found; each; each = each->ai_next)
            add_address(&addresses, each);
        freeaddrinfo(found);
    }
    pthread_mutex_lock(&resolver->lock);
    if (addresses.list[0])
        host->addresses = addresses;
    else
        host->last_failure = code ?: EAI_NONAME;
    host->is_being_looked_up = false;
    host->answered_ms = sfs_now_ms();
    pthread_cond_broadcast(&resolver->answered);
    pthread_mutex_unlock(&resolver->lock);
    release(resolver);
    return NULL;
}

static struct host *find_or_add(struct sfs_resolver *resolver, const char *name,
                                struct sfs_error *err)
{
    size_t length = strlen(name);
    struct host *host;
    HASH_FIND(hh, resolver->hosts, name, length, host);
    if (host || !(host = sfs_calloc(1, sizeof *host + length + 1, err)))
        return host;
    host->resolver = resolver;
    memcpy(host->name, name, length + 1);
    HASH_ADD_KEYPTR(hh, resolver->hosts, host->name, length, host);
    if (SFS_HASH_ADDED(host))
        return host;
    free(host);
    (void)SFS_FAIL_MEMORY(err);
    return NULL;
}

int sfs_resolve(struct sfs_resolver *resolver, const char *host, const struct sfs_wait *wait,
                struct sfs_ip_addresses *addresses, struct sfs_error *err)
{
    SFS_LOCKED(&resolver->lock);
    struct host *entry = find_or_add(resolver, host, err);
    if (!entry)
        return -1;
    bool is_known = entry->addresses.list[0];
    if (!entry->is_being_looked_up &&
        (!is_known || sfs_now_ms() - entry->answered_ms > resolver->lifetime_ms)) {
        SFS_TRY(sfs_thread_start(NULL, look_up, entry, err));
        resolver->references++;
        entry->is_being_looked_up = true;
        entry->asked_ms = sfs_now_ms();
    }
    while (entry->is_being_looked_up &&
           !(entry->addresses.list[0] && sfs_now_ms() - entry->asked_ms >= GRACE_MS)) {
        SFS_TRY(sfs_wait_check(wait, "its name to be resolved", err));
        sfs_cond_wait_ms(&resolver->answered, &resolver->lock, SFS_WAIT_SLICE_MS);
    }
    if (!entry->addresses.list[0])
        return SFS_FAIL(err, EIO, "cannot resolve %s: %s", host, gai_strerror(entry->last_failure));
    *addresses = entry->addresses;
    return 0;
}
