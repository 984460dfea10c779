/* Input: a config file. What is accepted must print as text that means the same. */
#include "support.h"

#include "record/recipe.h"

static void check_reprint(const struct sfs_settings *settings, bool only_given, bool compiles)
{
    struct sfs_error err;
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_AUTO_SETTINGS struct sfs_settings again;
    sfs_settings_init(&again);
    /* `config` names no edition: that comes with the shuffle that it is written to. */
    if (!only_given && settings->edition == SFS_SECOND_EDITION)
        sfs_buffer_add(&text, sfs_slice_of("edition=2\n"));
    sfs_settings_print(settings, only_given, &text);
    REQUIRE(sfs_settings_apply(&again, sfs_buffer_slice(&text), &err) == 0);
    REQUIRE(sfs_settings_compare(settings, &again, &err) == 0);

    SFS_AUTO_RECIPE struct sfs_recipe *recipe = sfs_recipe_new(sfs_buffer_slice(&text), &err);
    REQUIRE((recipe != NULL) == compiles);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sfs_slice text = {(const char *)data, size};
    struct sfs_error err;
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    if (sfs_settings_apply(&settings, text, &err) < 0) {
        REQUIRE(err.code == EINVAL);
        return 0;
    }

    SFS_AUTO_RECIPE struct sfs_recipe *recipe = sfs_recipe_new(text, &err);
    REQUIRE(recipe || err.code == EINVAL);
    check_reprint(&settings, true, recipe != NULL);
    check_reprint(&settings, false, recipe != NULL);
    return 0;
}
