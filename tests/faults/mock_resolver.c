/* Preloaded into a daemon, this answers getaddrinfo from the folder $MOCK_RESOLVER, and never asks
 * a real resolver. The file of a host's name holds a delay in seconds, a space and an IP address.
 */
#include <dlfcn.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((visibility("default"))) int getaddrinfo(const char *name, const char *service,
                                                       const struct addrinfo *req,
                                                       struct addrinfo **pai)
{
    char path[PATH_MAX], line[128];
    (void)snprintf(path, sizeof path, "%s/%s", getenv("MOCK_RESOLVER") ?: "", name);
    FILE *file = fopen(path, "re");
    if (file) {
        char *rest = fgets(line, sizeof line, file);
        if (fclose(file) != 0 || !rest)
            return EAI_FAIL;
        (void)sleep((unsigned)strtoul(line, &rest, 10));
        name = rest + 1;
    }
    struct addrinfo numeric = req ? *req : (struct addrinfo){0};
    numeric.ai_flags |= AI_NUMERICHOST;
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    return real ? real(name, service, &numeric, pai) : EAI_FAIL;
}
