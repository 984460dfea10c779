/* Benchmark input: `gen wide|narrow|unique SEED ROWS` prints tab-separated records.
 * wide:   100 bytes; a uniform 10-letter key, then words that LZ4 shrinks to about 40%.
 * narrow: about 14 bytes; one of a million keys, skewed toward the first, then an integer.
 * unique: about 14 bytes; a random key of up to nine hex digits, then an integer. */
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KEY = 10, WIDE = 100, WORDS = 256, WORD = 11, KEYS = 1000000, UNIQUE_KEY_BITS = 36 };

static uint64_t next(uint64_t *state)
{
    uint64_t z = (*state += 0x9e3779b97f4a7c15U);
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

static void letters(char *out, int count, uint64_t *state)
{
    for (int i = 0; i < count; i++)
        out[i] = (char)('a' + next(state) % 26);
}

static bool wide(uint64_t *state, long rows)
{
    char words[WORDS][WORD];
    char line[WIDE];
    uint64_t fixed = 1;
    for (int i = 0; i < WORDS; i++) {
        letters(words[i], WORD - 1, &fixed);
        words[i][WORD - 1] = ' ';
    }
    while (rows-- > 0) {
        letters(line, KEY, state);
        line[KEY] = '\t';
        for (int at = KEY + 1; at < WIDE - 1; at += WORD)
            memcpy(line + at, words[next(state) % WORDS], WORD);
        line[WIDE - 2] = '.';
        line[WIDE - 1] = '\n';
        if (fwrite(line, 1, WIDE, stdout) != WIDE)
            return false;
    }
    return true;
}

static bool narrow(uint64_t *state, long rows)
{
    while (rows-- > 0) {
        double u = (double)(next(state) >> 11) / 0x1p53;
        if (printf("user%ld\t%d\n", (long)(u * u * u * KEYS), (int)(next(state) % 1000)) < 0)
            return false;
    }
    return true;
}

static bool unique(uint64_t *state, long rows)
{
    while (rows-- > 0) {
        uint64_t key = next(state) >> (64 - UNIQUE_KEY_BITS);
        if (printf("%" PRIx64 "\t%d\n", key, (int)(next(state) % 1000)) < 0)
            return false;
    }
    return true;
}

typedef bool generator(uint64_t *state, long rows);

static generator *find_generator(const char *name)
{
    return strcmp(name, "wide") == 0     ? wide
           : strcmp(name, "narrow") == 0 ? narrow
           : strcmp(name, "unique") == 0 ? unique
                                         : NULL;
}

static bool parse_count(const char *text, long *value)
{
    char *end = NULL;
    errno = 0;
    *value = strtol(text, &end, 10);
    return errno == 0 && end != text && *end == '\0' && *value >= 0;
}

int main(int argc, char **argv)
{
    long seed = 0;
    long rows = 0;
    generator *generate = argc == 4 ? find_generator(argv[1]) : NULL;
    if (!generate || !parse_count(argv[2], &seed) || !parse_count(argv[3], &rows)) {
        (void)fputs("usage: gen wide|narrow|unique SEED ROWS\n", stderr);
        return 2;
    }
    uint64_t mixer = (uint64_t)seed;
    uint64_t state = next(&mixer);
    bool written = generate(&state, rows);
    if (!written || fclose(stdout) != 0) {
        perror("gen");
        return 1;
    }
    return 0;
}
