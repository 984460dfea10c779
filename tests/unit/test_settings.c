#include "support.h"

static void load(struct sfs_settings *settings, struct sfs_slice text)
{
    sfs_settings_init(settings);
    SUCCEEDS(sfs_settings_apply(settings, text, &problem));
}

static int compare(const char *present, const char *wanted)
{
    SFS_AUTO_SETTINGS struct sfs_settings left;
    SFS_AUTO_SETTINGS struct sfs_settings right;
    load(&left, sfs_slice_of(present));
    load(&right, sfs_slice_of(wanted));
    return sfs_settings_compare(&left, &right, &problem);
}

TEST(defaults_are_as_documented)
{
    SUCCEEDS(compare("", "partitions=200\nformat=tsv\ncommit=close\ndelimiter=\\t\nheader=false\n"
                         "output_header=false\nlist_empty=false\nkey=1\npartitioner=hash\n"
                         "combine=none\nmap_side_combine=true\norder=none\nwriter=sort\n"
                         "bypass_threshold=200\nconsolidate=false\ncompress=lz4\nspill=true\n"
                         "spill_compress=true\nmerge_fan_in=64\nmax_record=16M\nsync=true\n"));
}

TEST(defaults_follow_other_keys_until_they_are_set)
{
    SUCCEEDS(compare("format=csv", "format=csv\ndelimiter=,\nheader=true\noutput_header=true"));
    SUCCEEDS(compare("combine=count", "order=key\ncombine=count"));
    SUCCEEDS(compare("order_by=2", "order=key\norder_by=2"));
    SUCCEEDS(compare("format=csv\npartitions=3\nformat=\npartitions=", ""));
    FAILS(compare("header=false\nformat=csv", "format=csv"), EEXIST);
    assert_problem_mentions("header=false");
}

TEST(spark_names_are_other_spellings)
{
    SUCCEEDS(compare("spark.shuffle.manager=hash\nspark.shuffle.consolidateFiles=true\n"
                     "spark.shuffle.compress=false\nspark.shuffle.spill=false\n"
                     "spark.shuffle.spill.compress=false\n"
                     "spark.shuffle.sort.bypassMergeThreshold=7",
                     "writer=hash\nconsolidate=true\ncompress=none\nspill=false\n"
                     "spill_compress=false\nbypass_threshold=7"));
}

TEST(comments_blank_lines_and_crlf_are_ignored)
{
    SUCCEEDS(compare("# a comment\r\n\r\n partitions = 4 \r\n", "partitions=4"));
}

static bool suits_first_edition(const char *text)
{
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    SFS_AUTO_BUFFER struct sfs_buffer printed = {0};
    load(&settings, sfs_slice_of(text));
    sfs_settings_renew(&settings);
    bool suits = sfs_settings_print_first_edition(&settings, &printed);
    assert_text(&printed, text);
    return suits;
}

TEST(a_first_edition_node_is_given_only_what_it_reads_alike)
{
    const char *alike[] = {"",
                           "format=csv\nkey=a.b\ncombine=count,sum:x:y\n",
                           "format=pairs\n",
                           "format=jsonl\nkey=id\n",
                           "format=csv\nkey=dc:title\ncombine=min:text\n",
                           "order_by=2:numeric:desc\n"};
    const char *unlike[] = {"skip=1\n",
                            "comment=#\n",
                            "format=files\n",
                            "null=NA\n",
                            "format=jsonl\nkey=a.b\n",
                            "format=jsonl\ncombine=first\n",
                            "format=jsonl\npartitioner=spark\n",
                            "format=csv\nkey=\"a,b\"\n",
                            "format=csv\norder_by=a:b\n",
                            "format=csv\nkey=Count\ncombine=count\n",
                            "key=1,2:desc\n",
                            "combine=count,avg:2\n",
                            "combine=min:2:text\n",
                            "combine=top:3\n",
                            "partitioner=random\n",
                            "order=random\n",
                            "seed=7\n",
                            "combine=first\norder_by=2\n"};
    for (size_t i = 0; i < SFS_COUNT(alike); i++)
        assert_true(suits_first_edition(alike[i]));
    for (size_t i = 0; i < SFS_COUNT(unlike); i++)
        assert_false(suits_first_edition(unlike[i]));
    SUCCEEDS(compare("partitions=4", "edition=2\npartitions=4"));
}

TEST(the_first_edition_takes_options_for_part_of_a_name)
{
    const char *text = "format=csv\nkey=a:desc\ncombine=min:b:text\n";
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = MADE(sfs_recipe_new(sfs_slice_of(text), &problem));
    assert_bytes(recipe->columns[0].name, BYTES("a:desc"));
    assert_bytes(recipe->columns[1].name, BYTES("b:text"));
    SFS_AUTO_BUFFER struct sfs_buffer printed = {0};
    assert_true(sfs_settings_print_first_edition(&recipe->settings, &printed));
}

TEST(a_bad_line_changes_nothing)
{
    const char *lines[] = {"partitions=0",   "partitions=1048577", "partitions=4x", "maps=1000001",
                           "format=xml",     "header=yes",         "delimiter=ab",  "delimiter=\"",
                           "merge_fan_in=1", "merge_fan_in=101",   "max_record=2G", "ttl=0",
                           "writer=../x",    "bound=\\q",          "colour=red",    "partitions"};
    SFS_AUTO_SETTINGS struct sfs_settings before;
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    load(&before, BYTES("partitions=4\nformat=csv"));
    load(&settings, BYTES("partitions=4\nformat=csv"));
    for (size_t i = 0; i < SFS_COUNT(lines); i++) {
        FAILS(sfs_settings_apply(&settings, sfs_slice_of(lines[i]), &problem), EINVAL);
        SUCCEEDS(sfs_settings_compare(&before, &settings, &problem));
    }
}

TEST(printed_settings_can_be_applied_again)
{
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    load(&settings, BYTES("format=csv\ndelimiter= \nescape=\\\nttl=1.5s\nmax_record=1K\n"
                          "partitions=3\npartitioner=range\nbound=\nbound= a\\x0a\tb \n"));
    for (int only_given = 0; only_given <= 1; only_given++) {
        SFS_AUTO_BUFFER struct sfs_buffer text = {0};
        SFS_AUTO_SETTINGS struct sfs_settings again;
        sfs_settings_print(&settings, only_given, &text);
        load(&again, sfs_buffer_slice(&text));
        assert_int_equal(again.delimiter, ' ');
        assert_int_equal(again.escape, '\\');
        assert_int_equal(again.ttl_ms, 1500);
        assert_int_equal(again.max_record, 1024);
        assert_text(&again.bounds, "\n a\\x0a\tb \n");
    }
}

TEST(a_bound_keeps_its_last_carriage_return)
{
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    SUCCEEDS(sfs_settings_apply(&settings, BYTES("bound=a\r\r\nbound=b\r\n"), &problem));
    assert_text(&settings.bounds, "a\\x0d\nb\n");
}

TEST(a_bound_can_hold_any_byte)
{
    SFS_AUTO_BUFFER struct sfs_buffer field = {0};
    SFS_AUTO_BUFFER struct sfs_buffer escaped = {0};
    SFS_AUTO_BUFFER struct sfs_buffer restored = {0};
    for (int byte = 0; byte < 256; byte++)
        sfs_buffer_put(&field, (char)byte);
    sfs_bound_escape(sfs_buffer_slice(&field), &escaped);
    assert_null(memchr(escaped.bytes, '\t', escaped.length));
    assert_true(sfs_bound_unescape(sfs_buffer_slice(&escaped), &restored));
    assert_bytes(sfs_buffer_slice(&restored), sfs_buffer_slice(&field));
}

TEST(settings_that_do_not_fit_together_name_the_culprit)
{
    static const char *const cases[][2] = {
        {"key=user", "header=true"},
        {"key=1,,2", "key"},
        {"format=jsonl\nheader=true", "header"},
        {"escape=\\", "format=csv"},
        {"format=framed\norder=key", "framed"},
        {"format=pairs\nkey=3", "pairs"},
        {"combine=sum", "combine"},
        {"combine=count,first", "combine"},
        {"order_by=2:sideways", "order_by"},
        {"order_by=2\norder=none", "order"},
        {"order_by=2\norder=random", "random"},
        {"partitioner=random\ncombine=count", "random"},
        {"order=random\ncombine=top:2", "random"},
        {"seed=7", "random"},
        {"consolidate=true", "writer=hash"},
        {"compress=gzip", "compress"},
        {"partitioner=field", "partitioner"},
        {"partitioner=range\npartitions=3\nbound=a", "2 bound"},
        {"partitioner=range\npartitions=3\nbound=b\nbound=a", "before"},
    };
    for (size_t i = 0; i < SFS_COUNT(cases); i++) {
        assert_null(sfs_recipe_new(sfs_slice_of(cases[i][0]), &problem));
        assert_int_equal(problem.code, EINVAL);
        assert_problem_mentions(cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_as_documented),
        cmocka_unit_test(defaults_follow_other_keys_until_they_are_set),
        cmocka_unit_test(spark_names_are_other_spellings),
        cmocka_unit_test(comments_blank_lines_and_crlf_are_ignored),
        cmocka_unit_test(a_first_edition_node_is_given_only_what_it_reads_alike),
        cmocka_unit_test(the_first_edition_takes_options_for_part_of_a_name),
        cmocka_unit_test(a_bad_line_changes_nothing),
        cmocka_unit_test(printed_settings_can_be_applied_again),
        cmocka_unit_test(a_bound_keeps_its_last_carriage_return),
        cmocka_unit_test(a_bound_can_hold_any_byte),
        cmocka_unit_test(settings_that_do_not_fit_together_name_the_culprit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
