#pragma once

#include "../shared/prelude.h"

namespace rt {

inline u32 read_big_endian(const u8* at) {
  return u32(at[0]) << 24 | at[1] << 16 | at[2] << 8 | at[3];
}

}  // namespace rt
