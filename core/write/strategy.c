#include "write/strategy.h"

static int append_to_output(void *context, const struct sfs_frame *frames, size_t count,
                            const char *stored, struct sfs_error *err)
{
    const struct sfs_grouping *grouping = context;
    const char *places[SFS_ENCODER_BATCH_FRAMES];
    for (size_t i = 0; i < count; stored += frames[i++].stored_length)
        places[i] = stored;
    return sfs_output_append(grouping->bench->output, frames, places, count, err);
}

int sfs_grouping_start_encoder(struct sfs_grouping *grouping, sfs_frames_fn *sink,
                               struct sfs_error *err)
{
    const struct sfs_workbench *bench = grouping->bench;
    grouping->encoder =
        sfs_encoder_new(&(struct sfs_encoder_options){.codec = bench->recipe->codec,
                                                      .claim = bench->claim,
                                                      .workers = bench->workers,
                                                      .digest = true,
                                                      .sink = sink ?: append_to_output,
                                                      .context = grouping},
                        err);
    return grouping->encoder ? 0 : -1;
}
