#include "command.h"

#include "progress.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum { FLAG_COLUMN = 30 };

/* A failed write shows when main closes the stream. */
static void print_escaped(FILE *stream, const char *lead, const char *format, va_list arguments)
{
    char text[2048];
    (void)vsnprintf(text, sizeof text, format, arguments);
    SFS_AUTO_BUFFER struct sfs_buffer line = {0};
    json_auto_t *as_utf8 = sfs_json_text(text);
    sfs_text_printable(&line, sfs_slice_of(json_string_value(as_utf8) ?: text));
    (void)fprintf(stream, "%s%s%.*s\n", sfs_progress_eraser(), lead, (int)line.length,
                  sfs_buffer_slice(&line).bytes);
}

void sfs_print_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_escaped(stdout, "", format, arguments);
    va_end(arguments);
}

void sfs_tell(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_escaped(stderr, "shufflefs: ", format, arguments);
    va_end(arguments);
}

void sfs_warn_of_map(const char *map, const char *warnings)
{
    for (struct sfs_slice rest = sfs_slice_of(warnings), line; sfs_split(&rest, '\n', &line);)
        if (line.length > 0)
            sfs_tell("warning: map '%s': %.*s", map, (int)line.length, line.bytes);
}

int sfs_complain(const char *subject, const struct sfs_error *err)
{
    sfs_tell("%s%s%s", subject ?: "", subject ? ": " : "", err->message);
    return SFS_EXIT_FAILED;
}

int sfs_misuse(const struct sfs_arguments *arguments, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_escaped(stderr, "shufflefs: ", format, values);
    va_end(values);
    (void)fprintf(stderr, "See 'shufflefs %s --help'.\n", arguments->command->name);
    return SFS_EXIT_MISUSED;
}

void sfs_print_flag(const char *name, const char *value, const char *meaning)
{
    int width = printf("  --%s %s", name, value ?: "");
    (void)printf("%*s%s\n", MAX(FLAG_COLUMN - width, 1), "", meaning);
}

static void print_help(const struct sfs_command_line *command)
{
    (void)printf("Usage: shufflefs %s %s\n\n%s\n\nFlags:\n", command->name, command->operands,
                 command->summary);
    for (const struct sfs_option_help *flag = command->flags; flag && flag->name; flag++)
        sfs_print_flag(flag->name, flag->value, flag->meaning);
    if (command->print_other_flags)
        command->print_other_flags();
    sfs_print_flag("help", NULL, "show this");
}

static const struct sfs_option_help *find_own(const struct sfs_command_line *command,
                                              const char *name)
{
    for (const struct sfs_option_help *flag = command->flags; flag && flag->name; flag++)
        if (strcmp(flag->name, name) == 0)
            return flag;
    return NULL;
}

bool sfs_is_own_flag(const struct sfs_arguments *arguments, const char *name)
{
    return find_own(arguments->command, name) != NULL;
}

const char *sfs_flag_value(const struct sfs_arguments *arguments, const char *name)
{
    for (size_t i = arguments->flag_count; i-- > 0;)
        if (strcmp(arguments->flags[i].name, name) == 0)
            return arguments->flags[i].value ?: "";
    return NULL;
}

int sfs_flag_count(const struct sfs_arguments *arguments, const char *name, uint64_t least,
                   uint64_t most, uint64_t *number)
{
    const char *value = sfs_flag_value(arguments, name);
    if (!value ||
        (sfs_parse_count(sfs_slice_of(value), number) && *number >= least && *number <= most))
        return SFS_EXIT_DONE;
    return sfs_misuse(arguments, "--%s: '%s' is not a number from %" PRIu64 " to %" PRIu64, name,
                      value, least, most);
}

/* Takes `-n value` or `-nvalue` off the words. Returns an exit status. */
static int take_short_flag(struct sfs_arguments *arguments, char ***words)
{
    const char *word = **words, *const *name = arguments->command->short_flags;
    while (name && *name && **name != word[1])
        name++;
    if (!name || !*name)
        return sfs_misuse(arguments, "unknown flag %s", word);
    const char *value = word[2] ? word + 2 : *++*words;
    if (!value)
        return sfs_misuse(arguments, "%s needs a value", word);
    arguments->flags[arguments->flag_count++] = (struct sfs_flag){*name, value};
    return SFS_EXIT_DONE;
}

/* Takes `--name`, `--name value` or `--name=value` off the words. Returns an exit status. */
static int take_flag(struct sfs_arguments *arguments, char ***words)
{
    char *value = **words + 2, *name = strsep(&value, "=");
    const struct sfs_option_help *own = find_own(arguments->command, name);
    if (!own && !arguments->command->print_other_flags)
        return sfs_misuse(arguments, "unknown flag --%s", name);
    bool (*is_other_switch)(const char *) = arguments->command->is_other_switch;
    bool is_switch = own ? !own->value : is_other_switch && is_other_switch(name);
    if (is_switch && value)
        return sfs_misuse(arguments, "--%s takes no value", name);
    if (!is_switch && !value && !(value = *++*words))
        return sfs_misuse(arguments,
                          own ? "--%s needs a value" : "--%s is unknown or needs a value", name);
    arguments->flags[arguments->flag_count++] = (struct sfs_flag){name, value};
    return SFS_EXIT_DONE;
}

int sfs_run_command(const struct sfs_command_line *command, int count, char **words)
{
    struct sfs_error err;
    SFS_AUTO_FREE struct sfs_flag *flags = sfs_calloc((size_t)count, sizeof *flags, &err);
    SFS_AUTO_FREE char **operands = sfs_calloc((size_t)count + 1, sizeof(char *), &err);
    if (!flags || !operands)
        return sfs_complain(NULL, &err);
    struct sfs_arguments arguments = {command, flags, 0, operands, 0, SIZE_MAX};
    for (; *words; words++) {
        char *word = *words;
        if (arguments.operands_before_dashes != SIZE_MAX || word[0] != '-' || !word[1]) {
            operands[arguments.operand_count++] = word;
        } else if (strcmp(word, "--") == 0) {
            arguments.operands_before_dashes = arguments.operand_count;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help(command);
            return SFS_EXIT_DONE;
        } else if ((word[1] == '-' ? take_flag : take_short_flag)(&arguments, &words) !=
                   SFS_EXIT_DONE) {
            return SFS_EXIT_MISUSED;
        }
    }
    if (arguments.operand_count < command->least_operands ||
        arguments.operand_count > command->most_operands)
        return sfs_misuse(&arguments, "expected: %s %s", command->name, command->operands);
    return command->run(&arguments);
}
