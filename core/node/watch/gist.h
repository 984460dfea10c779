/* A map's failure or warning can quote its records, and a plug-in's can say anything. So whoever
 * may not read records is shown no byte of it, but the fixed sentence for its kind. */
#pragma once

const char *sfs_gist_of(const char *message);
