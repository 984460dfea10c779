#include "node/watch/gist.h"

#include "base/scope.h"

#include <string.h>

static const struct {
    const char *mark, *gist;
} kinds[] = {
    {"fell silent before it committed", "its node fell silent before it committed"},
    {"its node restarted", "its node restarted, or lost the tracker, before it committed"},
    {"was killed", "its writer was killed"},
    {"exited with status", "its writer exited with an error"},
    {"No space left", "a disk is full"},
    {"is exceeded", "a quota is exceeded"},
    {"out of memory", "memory ran out"},
    {"Input/output error", "a disk failed"},
    {"object store", "the object store failed"},
    {"no record has the field", "no record has a field that the settings name"},
    {"counts as one record", "the whole map counts as one record"},
    {"the lines are split", "the delimiter seems wrong"},
    {"the lines seem split", "the delimiter seems wrong"},
    {"the lines look like JSON", "the lines look like JSON, but the format is another"},
    {"is not UTF-8", "the map is not UTF-8 text"},
    {"holds NUL bytes", "the map holds NUL bytes"},
    {"above the header", "lines above the header were skipped"},
    {"the header '", "the header looks like a title"},
};

const char *sfs_gist_of(const char *message)
{
    /* These come first, so that what they quote has no say in the choice. */
    if (strncmp(message, "line ", strlen("line ")) == 0 ||
        strncmp(message, "record ", strlen("record ")) == 0)
        return "a record does not fit the settings";
    for (size_t i = 0; i < SFS_COUNT(kinds); i++)
        if (strstr(message, kinds[i].mark))
            return kinds[i].gist;
    return "the message is withheld, since it may quote data";
}
