// libFuzzer's way in. An input is a byte that chooses one of the modes, and then the file.

#include "parser.h"

extern const char* modes[];
extern int mode_count;

extern "C" int LLVMFuzzerTestOneInput(const rt::u8* input, size_t size) {
  if (!size) return -1;
  // Changing a byte of the file keeps the random choices, and a finding can be run again.
  generator.seed(size << 8 | input[0]);
  outcome_of(modes[input[0] % mode_count], Bytes(input + 1, input + size));
  return 0;
}
