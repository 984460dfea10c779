#include "net/address.h"

#include "base/scope.h"
#include "base/text.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>

int sfs_address_parse(const char *address, struct sfs_endpoint *endpoint, struct sfs_error *err)
{
    const char *colon = strrchr(address, ':');
    bool bracketed = colon && address[0] == '[' && colon[-1] == ']';
    struct sfs_slice host =
        colon ? sfs_slice_between(address + bracketed, colon - bracketed) : sfs_slice_of("");
    const char *allowed = bracketed
                              ? "0123456789abcdefABCDEF:."
                              : "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-._";
    uint64_t port;
    if (host.length == 0 || host.length > SFS_LONGEST_HOST ||
        strspn(host.bytes, allowed) != host.length ||
        !sfs_parse_plain_count(sfs_slice_of(colon + 1), &port) || port > UINT16_MAX)
        return SFS_FAIL(err, EINVAL, "'%s' is not HOST:PORT", address);
    (void)snprintf(endpoint->host, sizeof endpoint->host, "%.*s", (int)host.length, host.bytes);
    endpoint->port = colon + 1;
    return 0;
}

int sfs_address_check(const char *address, struct sfs_error *err)
{
    struct sfs_endpoint endpoint;
    return sfs_address_parse(address, &endpoint, err);
}

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static int describe(const char *address, struct sfs_listener *listener, struct sfs_error *err)
{
    union socket_address bound = {0};
    if (getsockname(listener->fd, &bound.any, &(socklen_t){sizeof bound}) < 0)
        return SFS_FAIL_ERRNO(err, "cannot listen on %s", address);
    bool v4 = bound.any.sa_family == AF_INET;
    listener->is_loopback = v4 ? ntohl(bound.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                               : IN6_IS_ADDR_LOOPBACK(&bound.v6.sin6_addr);
    char host[SFS_LONGEST_HOST + 3] = "";
    if (!(v4 ? bound.v4.sin_addr.s_addr == INADDR_ANY
             : IN6_IS_ADDR_UNSPECIFIED(&bound.v6.sin6_addr)))
        (void)snprintf(host, sizeof host, "%.*s", (int)(strrchr(address, ':') - address), address);
    else if (gethostname(host, sizeof host - 1) < 0)
        return SFS_FAIL_ERRNO(err, "cannot find this host's name; give --advertise");
    (void)snprintf(listener->address, sizeof listener->address, "%s:%u", host,
                   ntohs(v4 ? bound.v4.sin_port : bound.v6.sin6_port));
    return 0;
}

static int bind_to(const struct addrinfo *found, const char *address, struct sfs_error *err)
{
    SFS_AUTO_FD int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return SFS_FAIL_ERRNO(err, "cannot listen on %s", address);
    return sfs_take_fd(&fd);
}

int sfs_listen(const char *address, struct sfs_listener *listener, struct sfs_error *err)
{
    struct sfs_endpoint endpoint;
    SFS_TRY(sfs_address_parse(address, &endpoint, err));
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int code = getaddrinfo(endpoint.host, endpoint.port, &hints, &found);
    if (code != 0)
        return SFS_FAIL(err, EINVAL, "cannot listen on %s: %s", address, gai_strerror(code));
    SFS_AUTO_FD int fd = -1;
    for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next)
        fd = bind_to(each, address, err);
    freeaddrinfo(found);
    SFS_TRY(listener->fd = fd);
    SFS_TRY(describe(address, listener, err));
    (void)sfs_take_fd(&fd);
    return 0;
}
