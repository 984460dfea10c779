#include "net/lines.h"

#include "base/buffer.h"
#include "base/table.h"

enum {
    FEWEST_LINES = 3,
    MOST_IDLE_LINES = 16,
    MOST_CONNECTIONS_EACH = 8,
    WAKE_UP_DESCRIPTORS = 2, /* that every multi handle holds */
    DESCRIPTORS_FOR_ANOTHER_CONNECTION = 4 * MOST_IDLE_LINES,
};

void sfs_lines_init(struct sfs_lines *lines, size_t descriptors)
{
    size_t connections =
        MIN(MAX(descriptors / DESCRIPTORS_FOR_ANOTHER_CONNECTION, 1), MOST_CONNECTIONS_EACH);
    *lines = (struct sfs_lines){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .returned = PTHREAD_COND_INITIALIZER,
        .most_lent = MAX(descriptors / (connections + WAKE_UP_DESCRIPTORS), FEWEST_LINES),
        .connections_each = (long)connections};
}

static void free_line(struct sfs_line *line)
{
    curl_easy_cleanup(line->easy);
    (void)curl_multi_cleanup(line->multi);
    free(line);
}

void sfs_lines_destroy(struct sfs_lines *lines)
{
    struct sfs_line *line, *following;
    LL_FOREACH_SAFE (lines->idle, line, following)
        free_line(line);
}

static struct sfs_line *new_line(const struct sfs_lines *lines, struct sfs_error *err)
{
    struct sfs_line *line = sfs_calloc(1, sizeof *line, err);
    if (!line)
        return NULL;
    line->easy = curl_easy_init();
    line->multi = curl_multi_init();
    if (line->easy && line->multi &&
        curl_multi_setopt(line->multi, CURLMOPT_MAXCONNECTS, lines->connections_each) == CURLM_OK &&
        curl_easy_setopt(line->easy, CURLOPT_ERRORBUFFER, line->error) == CURLE_OK)
        return line;
    sfs_error_set(err, ENOMEM, "cannot set up a libcurl handle");
    free_line(line);
    return NULL;
}

struct sfs_line *sfs_line_take(struct sfs_lines *lines, struct sfs_wait *wait, int64_t timeout_ms,
                               struct sfs_error *err)
{
    SFS_LOCKED(&lines->lock);
    while (lines->lent_count == lines->most_lent) {
        if (sfs_wait_check(wait, "a free connection; a higher ulimit -n gives more", err) < 0)
            return NULL;
        uint64_t successes = lines->successes;
        sfs_cond_wait_ms(&lines->returned, &lines->lock, SFS_WAIT_SLICE_MS);
        if (wait->patient && lines->successes != successes)
            *wait = sfs_wait_renewed(wait, timeout_ms);
    }
    struct sfs_line *line = lines->idle;
    if (line) {
        lines->idle = line->next;
        lines->idle_count--;
    } else if (!(line = new_line(lines, err))) {
        return NULL;
    }
    lines->lent_count++;
    return line;
}

void sfs_line_return(struct sfs_lines *lines, struct sfs_line *line, bool succeeded)
{
    pthread_mutex_lock(&lines->lock);
    lines->lent_count--;
    lines->successes += succeeded;
    bool keeps = lines->idle_count < MOST_IDLE_LINES;
    if (keeps) {
        LL_PREPEND(lines->idle, line);
        lines->idle_count++;
    }
    pthread_cond_signal(&lines->returned);
    pthread_mutex_unlock(&lines->lock);
    if (!keeps)
        free_line(line);
}
