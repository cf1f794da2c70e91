#include "record.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "scratch.h"

namespace rt {
namespace {

class File {
 public:
  // Non-blocking, so that a named pipe is refused instead of waited for.
  explicit File(const char* path) : descriptor_(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    // A file server on this machine may hold a lease on the file, and that is worth the wait.
    if (descriptor_ < 0 && errno == EWOULDBLOCK) descriptor_ = open(path, O_RDONLY | O_CLOEXEC);
  }
  File(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  bool describe(struct stat& status) const {
    return descriptor_ >= 0 && fstat(descriptor_, &status) == 0;
  }

  // The number of bytes read, or -1.
  ssize_t read_into(u8* to, size_t size) const {
    size_t done = 0;
    while (done < size) {
      const ssize_t count = pread(descriptor_, to + done, size - done, off_t(done));
      if (count == 0) break;
      if (count < 0 && errno != EINTR) return -1;
      if (count > 0) done += count;
    }
    return ssize_t(done);
  }

 private:
  int descriptor_;
};

std::string system_problem() {
  return "cannot be read (" + std::generic_category().message(errno) + ")";
}

// The file's size, or -1 if the record has failed.
ssize_t checked_size(const File& file, Record& record) {
  struct stat status;
  if (!file.describe(status)) {
    record.fail(system_problem());
  } else if (!S_ISREG(status.st_mode)) {
    record.fail("is not a regular file");
  } else if (status.st_size > kMaxFileBytes) {
    record.fail("is past the limit of 1 GiB for a file");
  } else {
    return status.st_size;
  }
  return -1;
}

Route route_of(ScanEnd end, Route if_complete) {
  if (end == ScanEnd::kComplete) return if_complete;
  return end == ScanEnd::kUnterminated ? kLibjpegWhole : kPillow;
}

// Without an arena, nothing is staged.
void choose_route(const u8* data, size_t size, Arena* staging, Record& record) {
  record.data = data;
  record.size = size;
  JpegHeader& header = record.header;
  JpegTables tables;
  if (size == 0) return record.fail("is empty");
  if (!parse_jpeg_header(data, size, header, tables)) {
    record.route = kPillow;
  } else if (i64(header.width) * header.height > kMaxPixels) {
    record.fail("is " + std::to_string(header.width) + " x " + std::to_string(header.height) +
                ", past the limit of " + std::to_string(kMaxPixels) + " pixels");
  } else if (!staging || !can_stage(size, header)) {
    record.route = route_of(check_scan(data, size, header), kLibjpeg);
  } else if (u8* out = staging->take(staged_size(size, header))) {
    record.route = route_of(stage_scan(data, size, header, tables, out, record.scan), kKernels);
    if (record.route != kKernels) return;
    record.data = out;
    record.size = staged_size(size, header);
  }
}

}  // namespace

void read_bytes(const u8* data, size_t size, bool for_gpu, Arena& arena, Record& record) {
  choose_route(data, size, for_gpu ? &arena : nullptr, record);
  if (record.route == kKernels || record.route == kFailed) return;
  record.own_data.assign(data, data + size);
  record.data = record.own_data.data();
}

void read_file(const char* path, bool for_gpu, Arena& arena, Record& record) {
  const File file(path);
  const ssize_t whole = checked_size(file, record);
  if (whole < 0) return;

  // Staging reads the bytes straight back, from memory that stays in this core's cache.
  thread_local Scratch<u8> warm;
  u8* data = for_gpu ? warm.take(whole) : arena.take(whole);
  if (!data && whole) return;
  const ssize_t size = file.read_into(data, whole);
  if (size < 0) return record.fail(system_problem());
  if (for_gpu) return read_bytes(data, size, true, arena, record);
  choose_route(data, size, nullptr, record);
}

void read_header(const char* path, Record& record) {
  const File file(path);
  const ssize_t whole = checked_size(file, record);
  if (whole < 0) return;
  thread_local Scratch<u8> memory;
  JpegTables tables;
  // Thumbnails and colour profiles come before the size.
  for (ssize_t wanted = 4096;; wanted = std::min(8 * wanted, whole)) {
    u8* data = memory.take(wanted);
    const ssize_t size = file.read_into(data, wanted);
    if (size < 0) return record.fail(system_problem());
    record.header = {};
    record.route = parse_jpeg_header(data, size, record.header, tables) ? kLibjpeg : kPillow;
    if (record.route == kLibjpeg || size < wanted || size >= whole || data[0] != 0xFF) return;
  }
}

}  // namespace rt
