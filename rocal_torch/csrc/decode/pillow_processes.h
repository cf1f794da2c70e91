// Decodes images with Pillow in helper processes, where its Python code does not share our GIL.
// _decoders/pillow_process.py is the other end. Whatever a process declines or fails on keeps the
// route kPillow, so that errors and warnings come from the user's own process.
#pragma once

#include <unistd.h>

#include <mutex>
#include <string>
#include <vector>

#include "decoder.h"

namespace rt {

class PillowProcesses final {
 public:
  ~PillowProcesses() { stop(); }

  // Sets the command that starts a process. One is started whenever all the others are busy.
  void enable(const std::vector<std::string>& command);
  bool is_enabled() const;

  // Finds the size of a kPillow record and gives it the route kCpu, if a process can decode it.
  void offer(Record& record, const ReadOptions& options);

  // Kills the processes, which also ends the calls that wait for them. No more are started.
  void stop();

  const ImageDecoder* decoder() const { return &decoder_; }

 private:
  // Requests and answers go through the socket. Files and pixels go through a file in memory,
  // because a socket's small buffer would make the two sides wake each other many times.
  struct Channel {
    int socket = -1, memory = -1;

    void close() const { ::close(socket), ::close(memory); }
  };
  struct Process {
    pid_t id;
    Channel channel;
    bool is_busy;
  };
  struct Size {
    int width, height;
  };

  class Decoder final : public ImageDecoder {
   public:
    explicit Decoder(PillowProcesses& processes) : processes_(processes) {}

    const char* name() const override { return "pillow"; }
    // Records reach it only through `offer`.
    bool recognizes(const ImageBytes&) const override { return false; }
    bool read_size(const ImageBytes&, Record&) const override { return false; }
    void parse(const ImageBytes&, const ReadOptions&, BatchMemory&, Record&) const override {}
    void decode(Record& record, const ResampleTarget& target) const override;

   private:
    PillowProcesses& processes_;
  };

  // Returns the image's size, or zeros if it is declined. It also fills `decoded`, if that is
  // given.
  Size ask(const Record& record, const DecodedRegion* decoded);
  std::optional<Channel> acquire();
  void release(Channel channel);

  const Decoder decoder_{*this};
  const pid_t owner_ = getpid();  // a forked child must leave the processes alone
  mutable std::mutex mutex_;
  std::vector<std::string> command_;
  std::vector<Process> processes_;
  bool has_stopped_ = false;
};

}  // namespace rt
