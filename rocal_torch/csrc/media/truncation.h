// FFmpeg and libsndfile take most truncated files for shorter ones.
#pragma once

#include "../host/file.h"

namespace rt {

// Throws Problem if the container's own headers go past the file's end. MP4 and FLAC need no such
// check, and some containers, such as MPEG-TS, state no length.
void check_complete(const File& file);

}  // namespace rt
