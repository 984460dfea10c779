#include "bounds.h"

#include "command.h"
#include "sampling.h"

#include "record/sample.h"

#define THINNING_STEP (4 * SFS_KIB)
#define MOST_KEY_BYTES (16 * SFS_MIB) /* they are not charged to the budget */

enum { MOST_REHEARSALS = 32 };

struct rehearsal {
    struct sfs_sample *sample;
    struct sfs_parser *parser;
};

static int take_keys(void *context, struct sfs_slice bytes, struct sfs_error *err)
{
    const struct rehearsal *rehearsal = context;
    for (size_t length; bytes.length > 0; bytes = sfs_slice_after(bytes, length)) {
        length = MIN(bytes.length, THINNING_STEP);
        SFS_TRY(sfs_parser_feed(rehearsal->parser, (struct sfs_slice){bytes.bytes, length}, err));
        sfs_sample_thin(rehearsal->sample);
    }
    return 0;
}

static int rehearse(const struct sfs_job *job, const struct sfs_source *source,
                    struct sfs_sample *sample, struct sfs_progress *progress, struct sfs_error *err)
{
    SFS_AUTO_PARSER struct sfs_parser *parser = sfs_sample_parser(sample, SFS_STREAM_MAP, 1, err);
    if (!parser)
        return -1;
    if (!sfs_job_rehearse(job, source,
                          (struct sfs_sink){take_keys, &(struct rehearsal){sample, parser}},
                          progress))
        return SFS_FAIL(err, EIO, "cannot sample %s", source->path);
    progress->done++;
    return sfs_parser_finish(parser, err) < 0
               ? SFS_FAIL_WITHIN(err, "cannot sample %s", source->path)
               : 0;
}

static int sample_maps(const struct sfs_job *job, const struct sfs_sources *sources,
                       struct sfs_settings *settings, struct sfs_progress *progress,
                       struct sfs_error *err)
{
    struct sfs_settings renewed = *settings;
    sfs_settings_renew(&renewed);
    SFS_AUTO_SAMPLE struct sfs_sample *sample = sfs_sample_new(&renewed, err);
    if (!sample)
        return -1;
    sfs_sample_limit(sample, MOST_KEY_BYTES);
    for (size_t i = 0; i < progress->count; i++)
        SFS_TRY(rehearse(job, &sources->files[(2 * i + 1) * sources->count / (2 * progress->count)],
                         sample, progress, err));
    return sfs_sample_choose_bounds(sample, settings, err);
}

static int sample_inputs(const struct sfs_job *job, const struct sfs_sources *sources,
                         struct sfs_settings *settings, struct sfs_error *err)
{
    SFS_AUTO_FREE const char **paths = sfs_calloc(sources->count, sizeof(char *), err);
    if (!paths)
        return -1;
    for (size_t i = 0; i < sources->count; i++)
        paths[i] = sources->files[i].path;
    return sfs_sample_files(settings, paths, sources->count, job->encoding, MOST_KEY_BYTES, err);
}

static int sample_job(const struct sfs_job *job, const struct sfs_sources *sources,
                      struct sfs_settings *settings, struct sfs_error *err)
{
    if (!job->map_command)
        return sample_inputs(job, sources, settings, err);
    struct sfs_progress progress = {"sample", "files",
                                    MIN(sources->count, (size_t)MOST_REHEARSALS)};
    sfs_progress_start(&progress);
    int result = sample_maps(job, sources, settings, &progress, err);
    sfs_progress_end(&progress);
    return result;
}

int sfs_job_choose_bounds(const struct sfs_job *job, const struct sfs_sources *sources,
                          struct sfs_settings *settings, struct sfs_error *err)
{
    int result = sample_job(job, sources, settings, err);
    if (result == 0 || err->code != ENODATA)
        return result;
    /* Any bounds keep the order, also for records of inputs that were not sampled. */
    if (job->map_command && sources->count > MOST_REHEARSALS)
        sfs_tell("warning: --map gave no records for the inputs that were sampled, so the parts "
                 "will be uneven");
    for (uint64_t i = 1; i < settings->partitions; i++)
        SFS_TRY(sfs_settings_set(settings, sfs_slice_of("bound"), sfs_slice_of(""), err));
    return 0;
}
