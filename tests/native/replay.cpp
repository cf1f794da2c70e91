// For each line "mode:path" on standard input, prints what the parser makes of the file.

#include <fstream>
#include <iostream>
#include <iterator>

#include "parser.h"

int main() {
  for (std::string mode, path; std::getline(std::getline(std::cin, mode, ':'), path);) {
    std::ifstream stream(path, std::ios::binary);
    const Bytes file(std::istreambuf_iterator<char>(stream), {});
    std::cout << outcome_of(mode, Bytes(file.begin(), file.end())) << std::endl;
  }
}
