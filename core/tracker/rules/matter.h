/* What the rules for members, shuffles, maps and copies share. */
#pragma once

#include "tracker/decision.h"

/* A request, what it is about, and where its outcome goes. */
struct sfs_matter {
    const struct sfs_state *state;
    const Sfs__Request *request;
    const struct sfs_shuffle_state *shuffle;
    struct sfs_occasion occasion;
    struct sfs_decision *decision;
    struct sfs_effects *effects; /* the decision's logged ones */
    struct sfs_refusal *refusal;
};

int sfs_rule_check_memory(const struct sfs_matter *at, size_t added);
int sfs_rule_check_map_name(const struct sfs_matter *at, const char *name);
int sfs_rule_check_note(const struct sfs_matter *at, const char *text);
void sfs_rule_note_error(struct sfs_effects *effects, const struct sfs_shuffle_state *shuffle,
                         const char *map, const char *text, uint64_t time_ns);
void sfs_rule_withdraw_note(struct sfs_effects *effects, Sfs__Effect__KindCase kind,
                            uint64_t shuffle, struct sfs_note *notes, const char *map);
void sfs_rule_withdraw_errors(const struct sfs_matter *at, const char *map);
void sfs_rule_note_failure(struct sfs_effects *effects, const struct sfs_shuffle_state *shuffle,
                           const char *map, const char *failure, uint64_t time_ns);
void sfs_rule_end_attempt(struct sfs_effects *effects, const struct sfs_open_attempt *attempt,
                          const char *failure, uint64_t time_ns);
void sfs_rule_end_attempts_of(struct sfs_effects *effects, const struct sfs_member_state *member,
                              const char *failure, uint64_t time_ns);
const struct sfs_open_attempt *sfs_rule_find_own_attempt(const struct sfs_matter *at, uint64_t id);
void sfs_rule_note_closing(const struct sfs_matter *at, const struct sfs_open_attempt *attempt,
                           const Sfs__Closing *closing);
int sfs_rule_check_settings_version(const struct sfs_matter *at, uint64_t version);
int sfs_rule_fix_settings(const struct sfs_matter *at, uint64_t version);
void sfs_rule_make_durable(const struct sfs_matter *at);
void sfs_rule_reopen(const struct sfs_matter *at);
bool sfs_rule_has_digest(const struct sfs_map *map, const Sfs__Digest *digest);
