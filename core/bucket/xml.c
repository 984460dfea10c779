#include "bucket/xml.h"

#include <ctype.h>
#include <expat.h>

struct walk {
    XML_Parser parser;
    sfs_element_fn *visit;
    void *context;
    struct sfs_buffer text;
    struct sfs_error *err;
    bool has_failed;
};

static void on_start(void *walk, const XML_Char *name, const XML_Char **attributes)
{
    (void)name, (void)attributes;
    ((struct walk *)walk)->text.length = 0;
}

static void on_text(void *walk, const XML_Char *text, int length)
{
    sfs_buffer_append(&((struct walk *)walk)->text, text, (size_t)length);
}

static void on_end(void *context, const XML_Char *name)
{
    struct walk *walk = context;
    if (walk->has_failed)
        return;
    sfs_buffer_put(&walk->text, '\0');
    walk->has_failed = sfs_buffer_check(&walk->text, walk->err) < 0 ||
                       walk->visit(walk->context, name, walk->text.bytes, walk->err) < 0;
    walk->text.length = 0;
}

int sfs_xml_walk(struct sfs_slice document, sfs_element_fn *visit, void *context,
                 struct sfs_error *err)
{
    /* S3 sends blanks to keep a slow request alive. */
    while (document.length > 0 && isspace((unsigned char)document.bytes[0]))
        document = sfs_slice_after(document, 1);
    struct walk walk = {XML_ParserCreate(NULL), visit, context, .err = err};
    if (!walk.parser)
        return SFS_FAIL_MEMORY(err);
    XML_SetUserData(walk.parser, &walk);
    XML_SetElementHandler(walk.parser, on_start, on_end);
    XML_SetCharacterDataHandler(walk.parser, on_text);
    bool is_xml = XML_Parse(walk.parser, document.bytes, (int)document.length, true);
    if (!is_xml && !walk.has_failed)
        sfs_error_set(err, EPROTO, "its answer is not XML: %s",
                      XML_ErrorString(XML_GetErrorCode(walk.parser)));
    XML_ParserFree(walk.parser);
    sfs_buffer_free(&walk.text);
    return is_xml && !walk.has_failed ? 0 : -1;
}

void sfs_xml_put(struct sfs_buffer *out, const char *name, const char *text)
{
    sfs_buffer_printf(out, "<%s>", name);
    for (; *text; text++)
        if (strchr("<>&", *text))
            sfs_buffer_printf(out, "&#%d;", *text);
        else
            sfs_buffer_put(out, *text);
    sfs_buffer_printf(out, "</%s>", name);
}
