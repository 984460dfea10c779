/* The JSON scanner, against jansson. */
#include "support.h"

#include "record/json_syntax.h"

#include <jansson.h>

static const char *const samples[] = {
    "{\"a\":[1,-0.5e+3,true,false,null],\"b\" : {\"c\":{}} , \"\":[[],[ ]]}",
    "[0,10,1.25,2E-2,\"a string long enough to fill two vectors\\n\\\\\",\"\"]",
    "\"\\\"\\\\\\/\\b\\f\\n\\r\\t\\u0041\\u00e9\\u20ac\\ud83d\\ude00\"",
    "-0",
};

static bool scanner_accepts(struct sfs_slice text)
{
    SFS_AUTO_FREE char *line = MADE(malloc(text.length + 1));
    memcpy(line, text.bytes, text.length);
    line[text.length] = '\n';
    const char *at = sfs_json_skip_space(line);
    return sfs_json_skip_value(&at, line + text.length + 1) && *sfs_json_skip_space(at) == '\n';
}

static void assert_agrees(struct sfs_slice text)
{
    json_error_t error;
    json_t *value = json_loadb(text.bytes, text.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    /* The grammar allows huge numbers and lone surrogates, which jansson cannot represent. */
    if (!value && (json_error_code(&error) == json_error_numeric_overflow ||
                   strstr(error.text, "invalid Unicode")))
        return;
    if (scanner_accepts(text) != (value != NULL))
        fail_msg("jansson %s %.*s", value ? "accepts" : "refuses", (int)text.length, text.bytes);

    if (json_is_string(value) && text.bytes[0] == '"' && text.bytes[text.length - 1] == '"') {
        SFS_AUTO_FREE char *out = MADE(malloc(text.length));
        assert_bytes((struct sfs_slice){out, sfs_json_unescape(text, out)},
                     (struct sfs_slice){json_string_value(value), json_string_length(value)});
    }
    json_decref(value);
}

TEST(every_part_of_a_sample_is_judged_as_jansson_does)
{
    for (size_t i = 0; i < SFS_COUNT(samples); i++) {
        assert_true(scanner_accepts(sfs_slice_of(samples[i])));
        for (const char *start = samples[i]; *start; start++)
            for (size_t length = 0; length <= strlen(start); length++)
                assert_agrees((struct sfs_slice){start, length});
    }
}

TEST(every_change_of_one_byte_is_judged_as_jansson_does)
{
    for (size_t i = 0; i < SFS_COUNT(samples); i++) {
        SFS_AUTO_FREE char *text = MADE(strdup(samples[i]));
        for (size_t at = 0; text[at]; at++) {
            for (int byte = 1; byte < 0x80; byte++) {
                text[at] = (char)(byte == '\n' ? ' ' : byte);
                assert_agrees(sfs_slice_of(text));
            }
            text[at] = samples[i][at];
        }
    }
}

TEST(random_tokens_are_judged_as_jansson_does)
{
    static const char *const tokens[] = {"[", "]", "{", "}",     ",", ":", "\"k\"", "\"k\":",
                                         "0", "1", "-", "false", ".", "e", " ",     "]"};
    for (int round = 0; round < 100000; round++) {
        SFS_AUTO_BUFFER struct sfs_buffer text = {0};
        for (uint64_t count = 1 + random_below(7); count > 0; count--)
            sfs_buffer_add(&text, sfs_slice_of(tokens[random_below(SFS_COUNT(tokens))]));
        assert_agrees(sfs_buffer_slice(&text));
    }
}

TEST(nesting_is_bounded)
{
    static char text[2 * 2049];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    assert_false(scanner_accepts((struct sfs_slice){text, sizeof text}));
    assert_true(scanner_accepts((struct sfs_slice){text + 1, sizeof text - 2}));
}

TEST(lone_surrogates_stay_different_keys)
{
    char out[16];
    assert_bytes((struct sfs_slice){out, sfs_json_unescape(BYTES("\"\\ud800\\ud801\""), out)},
                 BYTES("\xed\xa0\x80\xed\xa0\x81"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_part_of_a_sample_is_judged_as_jansson_does),
        cmocka_unit_test(every_change_of_one_byte_is_judged_as_jansson_does),
        cmocka_unit_test(random_tokens_are_judged_as_jansson_does),
        cmocka_unit_test(nesting_is_bounded),
        cmocka_unit_test(lone_surrogates_stay_different_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
