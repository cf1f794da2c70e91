// A scanner for each format. Its file describes the layout.
#pragma once

#include <array>
#include <functional>

#include "scanner.h"

namespace rt {

using Keys = std::vector<std::string>;

// Of each list, a record's first key counts.
struct ExampleKeys {
  Keys image, label, name, height, width, channels;
  bool needs_label, needs_name;
  Shape shape;                       // if given, in place of the record's own
  bool detection = false;            // whether the labels are those of objects
  std::array<std::string, 4> sides;  // of their boxes: left, top, right and bottom
  bool planar = false;               // whether raw pixels are
};

struct TarKeys {
  std::string image;   // if empty, the member with one of the endings
  Keys image_endings;  // with their dots
  Keys labels;         // extensions, or with their dots the ends of extensions
  Keys members;        // a record's extra holds an Entry for each
};

bool starts_as_tfrecord(const u8* head, size_t size);
bool starts_as_tar(const u8* head, size_t size);

void scan_tfrecord(Scanner& scanner, const ExampleKeys& keys);
void scan_tar(Scanner& scanner, const TarKeys& keys);
// Without detection (see objects.h), a record's extra holds all its labels as float32.
void scan_recordio(Scanner& scanner, bool detection);
void scan_cifar10(Scanner& scanner);
void scan_caffe(Scanner& scanner, bool detection);
void scan_caffe2(Scanner& scanner, bool detection);

// Adds each value in the order of the keys, which are the names.
void scan_lmdb(Scanner& scanner, const std::function<void(Draft&, Extent)>& describe);

}  // namespace rt
