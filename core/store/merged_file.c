#include "store/merged_file.h"

#include <inttypes.h>

enum { VERSION = 1 };
#define MOST_STORED_BYTES ((uint64_t)1 << 48) /* so that those of all members can be added up */
static const char magic[] = "shufflefs merged";

void sfs_merged_head_free(struct sfs_merged_head *head)
{
    free(SFS_TAKE(head->members));
    free(SFS_TAKE(head->outline.marks));
}

static void encode_description(const struct sfs_merged_head *head, struct sfs_buffer *out)
{
    sfs_put_number(out, head->shuffle);
    sfs_put_number(out, head->generation);
    sfs_put_text(out, head->codec);
    sfs_put_number(out, head->partitions);
    sfs_put_number(out, head->member_count);
    for (size_t i = 0; i < head->member_count; i++) {
        const struct sfs_member *member = &head->members[i];
        sfs_put_number(out, member->attempt);
        sfs_put_text(out, member->name);
        sfs_put_number(out, member->digest.lanes[0]);
        sfs_put_number(out, member->digest.lanes[1]);
        sfs_put_number(out, member->frame_count);
        sfs_put_number(out, member->stored_bytes);
    }
    for (size_t page = 0; page < sfs_page_count(head->outline.frame_count); page++) {
        char mark[SFS_MARK_SIZE];
        sfs_mark_encode(head->outline.marks[page], mark);
        sfs_buffer_append(out, mark, sizeof mark);
    }
}

void sfs_merged_head_encode(const struct sfs_merged_head *head, struct sfs_buffer *out)
{
    size_t start = out->length;
    SFS_AUTO_BUFFER struct sfs_buffer description = {0};
    encode_description(head, &description);
    out->failed |= description.failed;
    sfs_put_text(out, magic);
    sfs_put_number(out, VERSION);
    sfs_put_bytes(out, sfs_buffer_slice(&description));
    sfs_checksum_append(out, start);
}

uint64_t sfs_merged_head_length(struct sfs_slice start)
{
    struct sfs_cursor in = {start};
    (void)sfs_get_bytes(&in);
    (void)sfs_get_number(&in);
    uint64_t description = sfs_get_at_most(&in, 16 * SFS_MIB);
    return start.length - in.rest.length + description + SFS_CHECKSUM_SIZE;
}

static int fail_malformed(struct sfs_error *err)
{
    return SFS_FAIL(err, EIO, "the head of the merged file is malformed");
}

static int decode_description(struct sfs_cursor *in, struct sfs_merged_head *head,
                              struct sfs_error *err)
{
    head->shuffle = sfs_get_number(in);
    head->generation = sfs_get_number(in);
    sfs_get_text(in, head->codec, sizeof head->codec);
    head->partitions = sfs_get_at_most(in, SFS_MAX_PARTITIONS);
    head->outline.partitions = head->partitions << SFS_MEMBER_BITS;
    head->member_count = sfs_get_at_most(in, SFS_MOST_MEMBERS);
    if (!(head->members = sfs_calloc(head->member_count, sizeof *head->members, err)))
        return -1;
    for (size_t i = 0; i < head->member_count; i++) {
        struct sfs_member *member = &head->members[i];
        member->attempt = sfs_get_number(in);
        sfs_get_text(in, member->name, sizeof member->name);
        member->digest.lanes[0] = sfs_get_number(in);
        member->digest.lanes[1] = sfs_get_number(in);
        member->frame_count = sfs_get_at_most(in, UINT32_MAX);
        member->stored_bytes = sfs_get_at_most(in, MOST_STORED_BYTES);
        head->outline.frame_count += member->frame_count;
    }
    if (in->failed || head->member_count == 0)
        return fail_malformed(err);
    SFS_TRY(sfs_marks_decode(in, &head->outline, err));
    return in->rest.length > 0 ? fail_malformed(err) : 0;
}

int sfs_merged_head_decode(struct sfs_slice bytes, struct sfs_merged_head *head,
                           struct sfs_error *err)
{
    *head = (struct sfs_merged_head){.outline.position = bytes.length};
    if (!sfs_checksum_strip(&bytes))
        return SFS_FAIL(err, EIO, "the head of the merged file does not match its checksum");
    struct sfs_cursor in = {bytes};
    bool ours = sfs_slice_is(sfs_get_bytes(&in), magic);
    uint64_t version = sfs_get_number(&in);
    if (ours && version > VERSION)
        return SFS_FAIL(err, ENOTSUP, "the merged file has the newer format %" PRIu64, version);
    struct sfs_cursor description = {sfs_get_bytes(&in)};
    if (!ours || in.failed || in.rest.length > 0)
        return fail_malformed(err);
    return decode_description(&description, head, err);
}

uint64_t sfs_merged_file_length(const struct sfs_merged_head *head)
{
    uint64_t length = head->outline.position + head->outline.frame_count * SFS_FRAME_RECORD_SIZE;
    for (size_t i = 0; i < head->member_count; i++)
        length += head->members[i].stored_bytes;
    return length;
}
