#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_cause(struct sfs_error *err, const char *cause)
{
    size_t used = strlen(err->message);
    (void)snprintf(err->message + used, sizeof err->message - used, ": %s", cause);
}

void sfs_error_set(struct sfs_error *err, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    err->code = code;
    err->is_final = false;
    err->culprit = 0;
}

void sfs_error_from_errno(struct sfs_error *err, const char *format, ...)
{
    err->code = errno ? errno : EIO;
    err->is_final = false;
    err->culprit = 0;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    char description[128];
    append_cause(err, strerror_r(err->code, description, sizeof description));
}

void sfs_error_prefix(struct sfs_error *err, const char *format, ...)
{
    struct sfs_error cause = *err;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    append_cause(err, cause.message);
}
