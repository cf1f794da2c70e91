// For each line "path channels frames", says whether the file is decoded. Buffers have no spare
// room.

#include <fstream>
#include <iostream>
#include <iterator>
#include <vector>

#include "../../rocal_torch/csrc/media/flac.h"

int main() {
  std::string path;
  for (int channels, frames; std::cin >> path >> channels >> frames;) {
    std::ifstream stream(path, std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(stream), {});
    std::vector<rt::u8> file(bytes.size() + rt::kFlacSlack);
    std::copy(bytes.begin(), bytes.end(), file.begin());
    std::vector<rt::i16> samples(channels * frames);
    std::cout << rt::decode_flac(file.data(), bytes.size(), channels, frames, samples.data())
              << "\n";
  }
}
