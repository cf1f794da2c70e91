#include "pillow_processes.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "../jpeg/completeness.h"

namespace rt {
namespace {

constexpr size_t kMaxKeptBytes = 16 << 20;  // of a channel's memory

template <class Byte, class Transfer>
bool transfer_all(Byte* data, size_t size, Transfer transfer) {
  while (size) {
    const ssize_t done = transfer(data, size);
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) return false;
    data += done, size -= done;
  }
  return true;
}

bool send_all(int socket, const void* data, size_t size) {
  return transfer_all(static_cast<const u8*>(data), size, [=](const u8* at, size_t left) {
    return send(socket, at, left, MSG_NOSIGNAL);
  });
}

bool receive_all(int socket, void* data, size_t size) {
  return transfer_all(static_cast<u8*>(data), size,
                      [=](u8* at, size_t left) { return recv(socket, at, left, MSG_WAITALL); });
}

bool write_all(int file, const u8* data, size_t size) {
  return transfer_all(data, size,
                      [=](const u8* at, size_t left) { return pwrite(file, at, left, at - data); });
}

bool read_all(int file, u8* data, size_t size) {
  return transfer_all(data, size,
                      [=](u8* at, size_t left) { return pread(file, at, left, at - data); });
}

// Starts a process whose descriptors 0 and 3 are `socket` and `memory`. Returns its ID, or -1.
pid_t spawn(const std::vector<std::string>& command, int socket, int memory) {
  std::vector<char*> arguments;
  for (const std::string& argument : command)
    arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, memory, 3);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  pid_t id;
  const int error = posix_spawn(&id, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  return error ? -1 : id;
}

}  // namespace

void PillowProcesses::enable(const std::vector<std::string>& command) {
  const std::lock_guard lock(mutex_);
  command_ = command;
}

bool PillowProcesses::is_enabled() const {
  const std::lock_guard lock(mutex_);
  return !command_.empty();
}

void PillowProcesses::offer(Record& record, const ReadOptions& options) {
  const auto [width, height] = ask(record, nullptr);
  if (!width || std::max(width, height) > kMaxSide || i64(width) * height > options.max_pixels)
    return;
  if (record.must_be_complete && jpeg_ends_early(record.data, record.size)) return;
  record.file_width = width, record.file_height = height;
  record.decoder = &decoder_;
  record.route = Route::kCpu;
}

void PillowProcesses::Decoder::decode(Record& record, const ResampleTarget& target) const {
  const DecodedRegion decoded(record.region_for(target));
  const auto [width, height] = processes_.ask(record, &decoded);
  if (width == record.file_width && height == record.file_height) {
    decoded.resample(record.decoding, target);
  } else {
    record.route = Route::kPillow;
  }
}

PillowProcesses::Size PillowProcesses::ask(const Record& record, const DecodedRegion* decoded) {
  const std::optional<Channel> channel = acquire();
  if (!channel) return {};
  const auto [socket, memory] = *channel;
  const auto [x, y] = decoded ? decoded->region : Region{};
  const i64 request[] = {i64(record.size), x.first, y.first, x.first + x.count, y.first + y.count};
  Size size;
  const size_t pixel_bytes = decoded ? 4 * decoded->size() : 0;
  const bool has_answered = write_all(memory, record.data, record.size) &&
                            send_all(socket, request, sizeof request) &&
                            receive_all(socket, &size, sizeof size) &&
                            (!size.width || !decoded ||
                             read_all(memory, reinterpret_cast<u8*>(decoded->pixels), pixel_bytes));
  const bool is_large = std::max(record.size, pixel_bytes) > kMaxKeptBytes;
  // Starting other processes could fail again for every image.
  if (!has_answered || (is_large && ftruncate(memory, 0))) stop();
  release(*channel);
  return has_answered ? size : Size{};
}

std::optional<PillowProcesses::Channel> PillowProcesses::acquire() {
  const std::lock_guard lock(mutex_);
  if (has_stopped_) return {};
  for (Process& process : processes_) {
    if (!std::exchange(process.is_busy, true)) return process.channel;
  }
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets)) return {};
  const Channel channel = {sockets[0], memfd_create("rocal_torch", MFD_CLOEXEC)};
  const pid_t id = channel.memory < 0 ? -1 : spawn(command_, sockets[1], channel.memory);
  close(sockets[1]);
  if (id < 0) {
    channel.close();
    return {};
  }
  processes_.push_back({id, channel, true});
  return channel;
}

void PillowProcesses::release(Channel channel) {
  const std::lock_guard lock(mutex_);
  if (has_stopped_) channel.close();
  for (Process& process : processes_) process.is_busy &= process.channel.socket != channel.socket;
}

void PillowProcesses::stop() {
  if (owner_ != getpid()) return;
  const std::lock_guard lock(mutex_);
  has_stopped_ = true;
  for (const Process& process : processes_) kill(process.id, SIGKILL);
  for (const Process& process : processes_) {
    while (waitpid(process.id, nullptr, 0) < 0 && errno == EINTR) continue;
    // A forked child may hold a copy of the other end, so the process's death might not wake us.
    shutdown(process.channel.socket, SHUT_RDWR);
    if (!process.is_busy) process.channel.close();  // otherwise `release` does
  }
  processes_.clear();
}

}  // namespace rt
