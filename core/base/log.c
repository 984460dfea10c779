#include "base/log.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static int log_fd = -1;

void sfs_log_to(int fd)
{
    log_fd = fd;
}

void sfs_log(const char *format, ...)
{
    if (log_fd < 0)
        return;
    char message[2048], stamp[32] = "";
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    time_t now = time(NULL);
    struct tm calendar;
    if (gmtime_r(&now, &calendar))
        (void)strftime(stamp, sizeof stamp, "%FT%TZ ", &calendar);
    SFS_AUTO_BUFFER struct sfs_buffer line = {0};
    sfs_buffer_add(&line, sfs_slice_of(stamp));
    sfs_text_printable(&line, sfs_slice_of(message));
    sfs_buffer_put(&line, '\n');
    /* One write, so that lines never mix. There is nowhere to report its failure. */
    if (!line.failed)
        (void)!TEMP_FAILURE_RETRY(write(log_fd, line.bytes, line.length));
}
