// A program that tries a parser defines `outcome_of`. It is linked with replay.cpp for the tests,
// and with fuzz.cpp for `make fuzz`.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

#include "random_cases.h"

// `mode` is a few words that choose the parser and its options. `file` has no spare room.
std::string outcome_of(const std::string& mode, const Bytes& file);

inline bool has_word(const std::string& mode, const char* word) {
  return (" " + mode + " ").find(" " + std::string(word) + " ") != mode.npos;
}

inline void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "expected %s\n", what);
  std::abort();
}
