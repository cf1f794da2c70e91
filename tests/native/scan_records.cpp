// Indexes each file named on standard input in the format that the argument names, reads all its
// records, and prints how many were sound. A second argument asks for their objects.

#include <iostream>
#include <map>

#include "../../rocal_torch/csrc/formats/formats.h"

using namespace rt;

int main(int count, char** arguments) {
  const bool detection = count > 2;
  const ExampleKeys example = {{"image/encoded", "image_raw"},
                               {"image/class/label", "label", "image/object/class/label"},
                               {"image/filename"},
                               {"height"},
                               {"width"},
                               {"depth"},
                               false,
                               false,
                               {},
                               detection,
                               {"image/object/bbox/xmin", "image/object/bbox/ymin",
                                "image/object/bbox/xmax", "image/object/bbox/ymax"}};
  const std::map<std::string, std::function<void(Scanner&)>> scanners = {
      {"tfrecord", [&](Scanner& scanner) { scan_tfrecord(scanner, example); }},
      {"tar",
       [](Scanner& scanner) { scan_tar(scanner, {"", {".jpg", ".png"}, {".cls"}, {"txt"}}); }},
      {"recordio", [&](Scanner& scanner) { scan_recordio(scanner, detection); }},
      {"cifar10", scan_cifar10},
      {"caffe", [&](Scanner& scanner) { scan_caffe(scanner, detection); }},
      {"caffe2", [&](Scanner& scanner) { scan_caffe2(scanner, detection); }},
  };
  for (std::string path; std::getline(std::cin, path);) {
    const File file(path.c_str());
    Progress progress = {};
    Scanner scanner(file, progress);
    scanners.at(arguments[1])(scanner);

    OpenFiles files;
    int sound = 0;
    for (const Entry& entry : scanner.index.entries) {
      if (entry.problem || entry.form == kFloats) continue;
      if (entry.offset + entry.size > file.size()) return 1;
      const bool for_gpu = entry.number % 2;
      Record measured, record;
      Arena no_arena(nullptr, 0);
      read_entry(path, files, entry, {no_arena, for_gpu, true, kRgb}, measured);
      std::vector<u8> memory(no_arena.wanted());
      Arena arena(memory.data(), memory.size());
      read_entry(path, files, entry, {arena, for_gpu, true, int(entry.number % 4)}, record);
      sound += record.route != kFailed;
    }
    std::cout << sound << std::endl;
  }
}
