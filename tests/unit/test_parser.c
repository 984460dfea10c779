#include "support.h"

/* Each record as `LINE<FIELD>...RECORD`. */
static int describe(void *out, struct sfs_batch *batch, struct sfs_error *err)
{
    for (size_t i = 0; i < batch->count; i++) {
        sfs_buffer_printf(out, "%u", (unsigned)batch->lines[i]);
        for (size_t column = 0; column < batch->columns; column++) {
            sfs_buffer_put(out, '<');
            sfs_buffer_add(out, sfs_batch_fields(batch, i)[column].value);
            sfs_buffer_put(out, '>');
        }
        sfs_buffer_add(out, batch->records[i]);
    }
    return sfs_buffer_check(out, err);
}

/* Framed records have no fields: `PARTITION:BYTES;`. */
static int describe_framed(void *out, struct sfs_batch *batch, struct sfs_error *err)
{
    for (size_t i = 0; i < batch->count; i++) {
        sfs_buffer_printf(out, "%u:", batch->partitions[i]);
        sfs_buffer_add(out, batch->records[i]);
        sfs_buffer_put(out, ';');
    }
    return sfs_buffer_check(out, err);
}

/* At every byte, with the rest in one piece and then byte by byte. */
static void assert_parses(const char *settings, struct sfs_slice map, struct sfs_slice expected)
{
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = recipe_of(settings);
    sfs_batch_fn *sink = recipe->settings.format == SFS_FRAMED ? describe_framed : describe;
    for (size_t i = 0; i <= 2 * map.length + 1; i++) {
        SFS_AUTO_BUFFER struct sfs_buffer out = {0};
        SUCCEEDS(parse_in_pieces(recipe, map, i / 2, i % 2 ? 1 : SIZE_MAX, sink, &out));
        assert_bytes(sfs_buffer_slice(&out), expected);
    }
}

static void assert_refused(const char *settings, struct sfs_slice map, const char *where,
                           const char *why)
{
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = recipe_of(settings);
    for (size_t i = 0; i <= 2 * map.length + 1; i++) {
        SFS_AUTO_BUFFER struct sfs_buffer out = {0};
        FAILS(parse_in_pieces(recipe, map, i / 2, i % 2 ? 1 : SIZE_MAX, describe_framed, &out),
              EINVAL);
        assert_problem_mentions(where);
        assert_problem_mentions(why);
    }
}

TEST(tsv_drops_a_bom_skips_empty_lines_and_adds_the_last_newline)
{
    assert_parses("key=2,1",
                  BYTES("\xef\xbb\xbf"
                        "a\tb\r\n\n\r\n\"c\t\t\"\nd\0\t\xff"),
                  BYTES("1<b><a>a\tb\r\n4<><\"c>\"c\t\t\"\n5<\xff><d\0>d\0\t\xff\n"));
    assert_parses("", BYTES(""), BYTES(""));
    assert_parses("", BYTES("\xef\xbb\xbf"), BYTES(""));
    assert_parses("", BYTES("a"), BYTES("1<a>a\n"));
}

TEST(field_zero_is_the_record_without_its_line_end)
{
    assert_parses("key=0", BYTES("a\tb\r\n"), BYTES("1<a\tb>a\tb\r\n"));
}

TEST(csv_values_are_unquoted_and_records_keep_their_bytes)
{
    assert_parses("format=csv\nheader=false\nkey=1,2",
                  BYTES("\"a,\"\"\r\nb\",\"\"\r\n\n5\" nail,\n\"\"\"\",\"x\""),
                  BYTES("1<a,\"\r\nb><>\"a,\"\"\r\nb\",\"\"\r\n"
                        "4<5\" nail><>5\" nail,\n"
                        "5<\"><x>\"\"\"\",\"x\"\n"));
}

TEST(csv_reads_the_backslashes_that_spark_writes)
{
    assert_parses("format=csv\nheader=false\nescape=\\", BYTES("\"a\\\"b\\\\\",1\nc\\d,2\n"),
                  BYTES("1<a\"b\\>\"a\\\"b\\\\\",1\n2<c\\d>c\\d,2\n"));
}

TEST(header_names_match_whatever_their_case_and_spaces)
{
    assert_parses("format=csv\nkey=user", BYTES("n,\" USER \"\r\n1,ann\n"), BYTES("2<ann>1,ann\n"));
    assert_parses("format=csv\nkey=user", BYTES("n,user"), BYTES(""));
}

TEST(json_keys_are_unescaped_strings_source_text_or_null)
{
    assert_parses("format=jsonl\nkey=k",
                  BYTES("{\"k\":\"\\u00e9\\n\"}\r\n\n{\"x\":{\"k\":1}}\n{\"\\u006b\" : [1, 2.0]}"),
                  BYTES("1<é\n>{\"k\":\"\\u00e9\\n\"}\r\n"
                        "3<null>{\"x\":{\"k\":1}}\n"
                        "4<[1, 2.0]>{\"\\u006b\" : [1, 2.0]}\n"));
}

TEST(binary_records_may_hold_any_bytes_or_none)
{
    assert_parses("format=pairs\nkey=1,2", BYTES("\0\0\0\1\0\0\0\2\n\0\t\0\0\0\0\0\0\0\0"),
                  BYTES("1<\n><\0\t>\0\0\0\1\0\0\0\2\n\0\t2<><>\0\0\0\0\0\0\0\0"));
    assert_parses("format=framed", BYTES("\0\0\0\7\0\0\0\2\n\0\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0\1x"),
                  BYTES("7:\n\0;0:x;"));
}

TEST(bad_records_are_refused_with_their_place)
{
    assert_refused("key=2", BYTES("a\tb\n\nc\n"), "line 3", "missing");
    assert_refused("", BYTES("\xff\xfex\0\n\0"), "line 1", "UTF-16");
    assert_refused("format=csv", BYTES("k,v\n\"a\nb\",1\n\"c,2\n"), "line 4", "quote");
    assert_refused("format=csv", BYTES("k,v\n\"a\"b,1\n"), "line 2", "quote");
    assert_refused("format=csv\ndelimiter=,", BYTES("k;v\na;1\n"), "line 1", "delimiter=;");
    assert_refused("format=csv\nkey=user", BYTES("k,v\n"), "line 1", "user");
    assert_refused("format=jsonl\nkey=k", BYTES("{}\n{\"k\":1,}\n"), "line 2", "JSON");
    assert_refused("format=pairs", BYTES("\0\0\0\1\0\0\0\1k"), "record 1", "ends inside");
    assert_refused("format=framed", BYTES("\0\0\0\xc8\0\0\0\0"), "record 1", "partitions=200");
}

TEST(other_dialects_are_mended_and_keep_their_line_numbers)
{
    assert_parses("edition=2\nformat=csv\nkey=k",
                  BYTES("A \"title\"\rsep=;\rk;v\r\"a;\";1,5\r \r\"b\rc\";2"),
                  BYTES("4<a;>a;,\"1,5\"\n6<b\rc>\"b\rc\",2\n"));
    assert_parses("format=csv", BYTES("k\r\r\na\r\r\n\r\r\n"), BYTES("2<a>a\r\n"));
    assert_parses("format=csv\nheader=false", BYTES("\"a\nb\",1\rc,2\r"),
                  BYTES("1<a\nb>\"a\nb\",1\n3<c>c,2\n"));
    assert_parses("format=csv", BYTES("k,v\na,1,\r\nb,,\n"), BYTES("2<a>a,1\r\n3<b>b,\n"));
    assert_parses("skip=2\ncomment=//", BYTES("x\n\na\n//b\n/c\n//"), BYTES("3<a>a\n5</c>/c\n"));
    assert_parses("max_record=3", BYTES("a\rb\rccc\rd"), BYTES("1<a>a\n2<b>b\n3<ccc>ccc\n4<d>d\n"));
    assert_parses("header=true", BYTES(" \n\t\na\tb\n"), BYTES("3<a>a\tb\n"));
    assert_parses("", BYTES("a\rb\rc\n"), BYTES("1<a\rb\rc>a\rb\rc\n"));
    assert_refused("format=csv", BYTES("k;v\na;1\n\"b\"c;2\n"), "line 3", "closing quote");
}

TEST(a_cr_in_tsv_is_data_unless_it_ends_every_line)
{
    assert_parses("", BYTES("a\rb"), BYTES("1<a\rb>a\rb\n"));
    assert_parses("", BYTES("a\r"), BYTES("1<a>a\r\n"));
    assert_parses("", BYTES("a\rb\r"), BYTES("1<a>a\n2<b>b\n"));
    assert_parses("header=true\nkey=v", BYTES("k\rx\tv\na\rb\t1\n"), BYTES("2<1>a\rb\t1\n"));
    assert_parses("header=true", BYTES("k\rx\tv\ry\r\na\t1\r\n"), BYTES("2<a>a\t1\r\n"));
    assert_parses("header=true", BYTES("k\tv\ra\t1"), BYTES("2<a>a\t1\n"));
    assert_parses("header=true", BYTES("k\ra\rb\n"), BYTES("2<a>a\n3<b>b\n"));
    assert_parses("header=true", BYTES("k\r\r\na\r\r\n"), BYTES("2<a>a\r\n"));
}

TEST(text_may_start_as_a_signature_does)
{
    assert_parses("", BYTES("ORCHID\t1\n\x1b[0m\n"),
                  BYTES("1<ORCHID>ORCHID\t1\n2<\x1b[0m>\x1b[0m\n"));
    assert_parses("", BYTES("ORC\n"), BYTES("1<ORC>ORC\n"));
    assert_refused("", BYTES("ORC\n\6\x12\4"), "line 1", "an ORC file");
    assert_refused("", BYTES("PGCOPY\n\xff\r\n\0"), "line 1", "PostgreSQL");
    assert_refused("", BYTES("\x80\2]q\0."), "line 1", "pickle");
    assert_refused("", BYTES("a\0\0\0\n\0\0\0"), "line 1", "UTF-32LE");
    assert_refused("", BYTES("\n\0a\0"), "line 1", "UTF-16LE");
}

TEST(a_stored_shuffle_keeps_its_meaning)
{
    assert_parses("format=jsonl\nkey=a.b", BYTES("{\"a\":{\"b\":1}}"),
                  BYTES("1<null>{\"a\":{\"b\":1}}\n"));
    assert_parses("edition=2\nformat=jsonl\nkey=a.b", BYTES("{\"a\":{\"b\":1}}"),
                  BYTES("1<1>{\"a\":{\"b\":1}}\n"));
    assert_parses("format=csv", BYTES("k\n\na\n"), BYTES("3<a>a\n"));
    assert_parses("edition=2\nformat=csv", BYTES("k\n\na\n"), BYTES("2<>\n3<a>a\n"));
}

/* `words` is NULL if there must be no warning. */
static void assert_warns(const char *settings, const char *map, const char *words, uint32_t absent)
{
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = recipe_of(settings);
    SFS_AUTO_BUFFER struct sfs_buffer out = {0};
    SFS_AUTO_PARSER struct sfs_parser *parser = MADE(sfs_parser_new(
        &(struct sfs_parser_options){recipe, SFS_STREAM_MAP, describe_framed, &out}, &problem));
    SUCCEEDS(sfs_parser_feed(parser, sfs_slice_of(map), &problem));
    SUCCEEDS(sfs_parser_finish(parser, &problem));
    struct sfs_slice warnings = sfs_parser_warnings(parser);
    if (words ? !memmem(warnings.bytes, warnings.length, words, strlen(words))
              : warnings.length > 0)
        fail_msg("%s gave '%.*s'", map, (int)warnings.length, warnings.bytes);
    assert_int_equal(sfs_parser_absent_keys(parser), absent);
}

#define NEW_JSON "edition=2\nformat=jsonl\n"

TEST(a_field_that_no_record_has_is_named_with_the_nearest)
{
    const char *map = "{\"id\":null}\n{\"user\":{\"name\":1},\"amount\":2}\n";
    assert_warns(NEW_JSON "key=id,user.name\ncombine=sum:amount", map, NULL, 0);
    assert_warns(NEW_JSON "key=id,ID", map, "'ID', which key names; the nearest is 'id'\n", 2);
    assert_warns(NEW_JSON "key=name", map, "the nearest is 'user.name'\n", 1);
    assert_warns(NEW_JSON "combine=sum:amont", map, "combine names; the nearest is 'amount'\n", 0);
    assert_warns(NEW_JSON "key=ID", "", NULL, 0);
    assert_warns("format=jsonl\nkey=ID", map, "'ID'", 0);
}

TEST(what_is_accepted_but_odd_is_a_warning)
{
    assert_warns("format=csv\nkey=k", "Title\n# note\nk,v\na,1\n", "skipped 2 lines", 0);
    assert_warns("format=csv\nkey=k\nskip=1\ncomment=#", "Title\n# note\nk,v\na,1\n", NULL, 0);
    assert_warns("", "k,v\na,1\n", "format=csv with delimiter=,", 0);
    assert_warns("key=0", "k,v\na,1\n", NULL, 0);
    assert_warns("", "a,b\t1\n", NULL, 0);
    assert_warns("format=csv", "{\"a\": 1, \"b\": 2}\n{\"a\": 1, \"b\": 2}\n", "format=jsonl", 0);
    assert_warns("format=csv", "k,v\na,1\n```\n", "line 3 has fewer fields", 0);
    assert_warns("format=csv", "k,v\na,1\nTotal,1\n", "totals", 0);
    assert_warns("format=csv", "k,v\na,1\nk,v\nb,2\n", "line 3 repeats the header", 0);
    assert_warns("format=csv\nheader=false", "a;1,5\n\nb;2,5\n", "each holds ';'", 0);
    assert_warns("format=csv\nheader=false\ndelimiter=,", "a;1,5\nb;2,5\n", NULL, 0);
    assert_warns("format=csv", "k,v\na;1,5\nb;2,5\n", NULL, 0);
    assert_warns("", "Troms\xf8\t1\n", "--encoding", 0);
    assert_warns(NEW_JSON, "[{\"a\":1},{\"a\":2}]", "one JSON array", 0);
}

TEST(max_record_is_the_same_limit_however_the_input_is_cut)
{
    assert_parses("max_record=8", BYTES("1234567\n"), BYTES("1<1234567>1234567\n"));
    assert_refused("max_record=8", BYTES("a\n123456789\nb\n"), "line 2", "max_record");
    assert_refused("format=pairs\nmax_record=8", BYTES("\xff\xff\xff\xff\xff\xff\xff\xff"),
                   "record 1", "max_record");
}

TEST(records_longer_than_a_piece_and_more_than_a_batch_all_arrive)
{
    SFS_AUTO_BUFFER struct sfs_buffer map = {0};
    SFS_AUTO_BUFFER struct sfs_buffer expected = {0};
    for (int line = 1; line <= 5 * SFS_BATCH_SIZE; line++) {
        size_t start = map.length;
        sfs_buffer_printf(&map, "\"k\"\"%d\",\"", line);
        append_random(&map, random_below(line % 100 ? 130 : 40000), 26);
        sfs_buffer_add(&map, BYTES("\"\r\n"));
        sfs_buffer_printf(&expected, "%d<k\"%d>", line, line);
        sfs_buffer_add(&expected, sfs_slice_after(sfs_buffer_slice(&map), start));
    }
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = recipe_of("format=csv\nheader=false");
    for (size_t step = 1; step < 2 * map.length; step = 2 * step + 1) {
        SFS_AUTO_BUFFER struct sfs_buffer out = {0};
        SUCCEEDS(parse_in_pieces(recipe, sfs_buffer_slice(&map), step, step, describe, &out));
        assert_bytes(sfs_buffer_slice(&out), sfs_buffer_slice(&expected));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tsv_drops_a_bom_skips_empty_lines_and_adds_the_last_newline),
        cmocka_unit_test(field_zero_is_the_record_without_its_line_end),
        cmocka_unit_test(csv_values_are_unquoted_and_records_keep_their_bytes),
        cmocka_unit_test(csv_reads_the_backslashes_that_spark_writes),
        cmocka_unit_test(header_names_match_whatever_their_case_and_spaces),
        cmocka_unit_test(json_keys_are_unescaped_strings_source_text_or_null),
        cmocka_unit_test(binary_records_may_hold_any_bytes_or_none),
        cmocka_unit_test(bad_records_are_refused_with_their_place),
        cmocka_unit_test(other_dialects_are_mended_and_keep_their_line_numbers),
        cmocka_unit_test(a_cr_in_tsv_is_data_unless_it_ends_every_line),
        cmocka_unit_test(text_may_start_as_a_signature_does),
        cmocka_unit_test(a_stored_shuffle_keeps_its_meaning),
        cmocka_unit_test(a_field_that_no_record_has_is_named_with_the_nearest),
        cmocka_unit_test(what_is_accepted_but_odd_is_a_warning),
        cmocka_unit_test(max_record_is_the_same_limit_however_the_input_is_cut),
        cmocka_unit_test(records_longer_than_a_piece_and_more_than_a_batch_all_arrive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
