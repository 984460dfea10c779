#include "record/utf8.h"

#include "base/hash.h"
#include "base/text.h"

#include <locale.h>
#include <wchar.h>
#include <wctype.h>

static locale_t utf8;

static void load_locale(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* Returns the locale that this thread had. */
static locale_t use_utf8(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_locale);
    return uselocale(utf8);
}

bool sfs_is_utf8(struct sfs_slice text)
{
    locale_t before = use_utf8();
    mbstate_t state = {0};
    bool valid = mbsnrtowcs(NULL, &text.bytes, text.length, 0, &state) != (size_t)-1;
    uselocale(before);
    return valid;
}

uint64_t sfs_fold_name(struct sfs_slice name)
{
    locale_t before = use_utf8();
    uint64_t hash = 0;
    for (name = sfs_trim(name); name.length > 0;) {
        mbstate_t state = {0};
        wchar_t letter;
        size_t length = mbrtowc(&letter, name.bytes, name.length, &state);
        bool valid = length > 0 && length <= name.length;
        hash = sfs_mix(hash ^ (valid ? towlower((wint_t)letter) : ~(uint64_t)(uint8_t)*name.bytes));
        name = sfs_slice_after(name, valid ? length : 1);
    }
    uselocale(before);
    return hash;
}
