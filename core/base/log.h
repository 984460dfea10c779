#pragma once

/* Where log lines go; -1, the default, drops them. Call it before starting threads. */
void sfs_log_to(int fd);

/* Writes one line with the time. Control characters are escaped, so a name cannot forge a line. */
void sfs_log(const char *format, ...) __attribute__((format(printf, 1, 2)));
