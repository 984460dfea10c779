/* As much XML as S3 needs. */
#pragma once

#include "base/buffer.h"

/* Called at the end of each element, so children come before their parent, and the root last. The
 * text is that of an element without children. */
typedef int sfs_element_fn(void *context, const char *name, const char *text,
                           struct sfs_error *err);

/* EPROTO if it is not XML. */
int sfs_xml_walk(struct sfs_slice document, sfs_element_fn *visit, void *context,
                 struct sfs_error *err);
/* Appends <name>text</name>. */
void sfs_xml_put(struct sfs_buffer *out, const char *name, const char *text);
