// Threads that read ranges of the model's files, first come first served, from any drive that has
// them.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <vector>

#include "platform/region.h"
#include "platform/thread.h"
#include "store/drive_loads.h"
#include "store/mirrors.h"

namespace ouzel {

// Counts the unfinished reads of one submission. A read that fails or is abandoned never finishes.
class Ticket {
 public:
  bool is_issued() const { return is_issued_; }
  bool is_done() const { return pending_ == 0; }
  void finish() { is_issued_ = true, pending_ = 0; }  // for bytes that came some other way
  void reset() { is_issued_ = false, pending_ = 0; }

 private:
  friend class ReadPool;
  std::atomic<int> pending_ = 0;
  std::atomic<bool> is_issued_ = false;
};

class ReadPool {
 public:
  explicit ReadPool(const std::vector<Paths>& paths);
  ~ReadPool();

  // Starts to read the extents into an aligned place.
  void submit(const Extents& extents, uint8_t* place, Ticket& ticket);
  // Like submit(), unless the ticket has been issued, as a reader may do at any moment.
  void submit_once(const Extents& extents, uint8_t* place, Ticket& ticket);
  // Like submit(), but only once a drive has nothing else to do. Until then the ticket is not
  // issued, and `extents` must stay alive.
  void submit_when_idle(const Extents& extents, uint8_t* place, Ticket& ticket);
  // Drops the reads from submit_when_idle() that have not been issued.
  void withdraw();
  // Like submit_when_idle(), but after all of those, and only abandon() drops it. It is skipped if
  // its ticket has been issued meanwhile.
  void submit_in_background(const Extents& extents, uint8_t* place, Ticket& ticket);

  // For a caller that has cores to spare, and is held up by each miss. A wait spins before it
  // sleeps, all readers are woken at once, and few idle reads go ahead of a miss.
  void set_urgent(bool is_urgent) { is_urgent_ = is_urgent; }

  // Sleeps until `ready()`, which looks at tickets. Throws ReadFailure if any read has failed.
  void wait(const std::function<bool()>& ready, Watch& watch);
  // Like wait(), until every issued read is done.
  void drain(Watch& watch);

  // Drops the queued reads and any failure. On return, no read is writing to memory.
  void abandon();

  Mirrors& mirrors() { return mirrors_; }
  uint64_t bytes_read() const { return bytes_read_; }
  double waited_seconds() const { return waited_seconds_; }

 private:
  struct Read {
    Extent extent;  // from an aligned offset
    uint8_t* out;
    Ticket* ticket;
  };

  struct IdleRead {
    const Extents* extents;
    uint8_t* place;
    Ticket* ticket;
  };

  void issue(const Extents& extents, uint8_t* place, Ticket& ticket);
  void wake();
  bool can_issue_idle_read() const;
  bool has_work_for(size_t drive);
  void work(size_t drive, uint8_t* spare);
  void stop();

  Mirrors mirrors_;
  Region spares_;  // a buffer to compare in, for each reader of a mirror
  std::mutex mutex_;
  std::condition_variable submitted_, finished_;
  std::deque<Read> queue_;
  std::deque<IdleRead> idle_reads_, background_reads_;
  size_t queued_bytes_ = 0, in_flight_ = 0;
  DriveLoads loads_;
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::atomic<bool> is_urgent_ = false;
  std::atomic<uint64_t> bytes_read_ = 0;
  double waited_seconds_ = 0;
  std::deque<Thread> threads_;
};

}  // namespace ouzel
