/* A subcommand: its help, its flags, and what it does. */
#pragma once

#include "node/options.h"

enum { SFS_EXIT_DONE = 0, SFS_EXIT_FAILED = 1, SFS_EXIT_MISUSED = 2 };

struct sfs_flag {
    const char *name, *value; /* the name without dashes; the value is NULL for a switch */
};

struct sfs_arguments {
    const struct sfs_command_line *command;
    struct sfs_flag *flags;
    size_t flag_count;
    char **operands;
    size_t operand_count;
    size_t operands_before_dashes; /* SIZE_MAX without `--` */
};

struct sfs_command_line {
    const char *name, *operands, *summary;
    size_t least_operands, most_operands;
    /* Its own flags, ending with a NULL name. One without a `value` is a switch. */
    const struct sfs_option_help *flags;
    /* If set, prints the help for further flags, which all take a value and are its to check. */
    void (*print_other_flags)(void);
    bool (*is_other_switch)(const char *name); /* one of those that takes no value; may be NULL */
    /* Own flags whose initial stands for them, as -o for --output. It ends with NULL. */
    const char *const *short_flags;
    int (*run)(const struct sfs_arguments *arguments);
};

extern const struct sfs_command_line sfs_mount_command, sfs_unmount_command, sfs_create_command,
    sfs_map_command, sfs_put_command, sfs_seal_command, sfs_wait_command, sfs_rm_command,
    sfs_status_command, sfs_check_command, sfs_drain_command, sfs_reload_command, sfs_job_command,
    sfs_task_command, sfs_cat_command, sfs_export_command;

/* Parses the words after the command's name, and runs it. Returns the exit status. */
int sfs_run_command(const struct sfs_command_line *command, int count, char **words);

/* The last value of a flag, "" for a switch, or NULL if it was not given. */
const char *sfs_flag_value(const struct sfs_arguments *arguments, const char *name);
bool sfs_is_own_flag(const struct sfs_arguments *arguments, const char *name);
void sfs_print_flag(const char *name, const char *value, const char *meaning);

/* Leaves *number alone if the flag was not given. Returns an exit status. */
int sfs_flag_count(const struct sfs_arguments *arguments, const char *name, uint64_t least,
                   uint64_t most, uint64_t *number);

/* Prints one line on standard error. */
void sfs_tell(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Prints a map's warnings, which are a line each. */
void sfs_warn_of_map(const char *map, const char *warnings);

/* These print one line on standard error, and return the exit status. `subject` may be NULL. */
int sfs_misuse(const struct sfs_arguments *arguments, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
int sfs_complain(const char *subject, const struct sfs_error *err);

/* Prints to standard output with control characters and what is not UTF-8 escaped, and a newline.
 */
void sfs_print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
