#include "gpu/streams.h"

namespace ouzel::gpu {
namespace {

constexpr unsigned kNonBlocking = 1, kWithoutTiming = 2;
constexpr int kThisThreadOnly = 1;

}  // namespace

Stream::Stream(const Driver& driver) : driver_(driver) {
  driver_.check(driver_.cuStreamCreate(&handle_, kNonBlocking));
  for (Handle& event : events_) driver_.check(driver_.cuEventCreate(&event, kWithoutTiming));
}

Stream::~Stream() {
  for (Handle event : events_) driver_.cuEventDestroy_v2(event);
  driver_.cuStreamDestroy_v2(handle_);
}

Mark Stream::mark() {
  driver_.check(driver_.cuEventRecord(event(++last_), handle_));
  return last_;
}

bool Stream::has_passed(Mark mark) {
  if (mark > passed_ && driver_.is_ready(driver_.cuEventQuery(event(mark)))) passed_ = mark;
  return mark <= passed_;
}

void Stream::follow(Stream& other, Mark mark) {
  if (other.has_passed(mark)) return;
  driver_.check(driver_.cuStreamWaitEvent(handle_, other.event(mark), 0));
}

void Stream::wait(Mark mark) {
  if (mark <= passed_) return;
  driver_.check(driver_.cuEventSynchronize(event(mark)));
  passed_ = mark;
}

void Stream::finish() {
  driver_.check(driver_.cuStreamSynchronize(handle_));
  passed_ = last_;
}

void Stream::upload(Address to, const void* from, size_t bytes) {
  if (bytes > 0) driver_.check(driver_.cuMemcpyHtoDAsync_v2(to, from, bytes, handle_));
  uploaded_bytes += bytes;
}

void Stream::download(void* to, const uint8_t* from, size_t bytes) {
  if (bytes > 0) driver_.check(driver_.cuMemcpyDtoHAsync_v2(to, from, bytes, handle_));
  downloaded_bytes += bytes;
}

void Stream::copy(Address to, const uint8_t* from, size_t bytes) {
  driver_.check(driver_.cuMemcpyDtoDAsync_v2(to, from, bytes, handle_));
}

void Stream::clear(Address start, size_t bytes) {
  driver_.check(driver_.cuMemsetD8Async(start, 0, bytes, handle_));
}

Graph Stream::capture(const std::function<void()>& work) {
  Handle recorded = nullptr, graph;
  driver_.check(driver_.cuStreamBeginCapture_v2(handle_, kThisThreadOnly));
  try {
    work();
  } catch (...) {
    if (driver_.cuStreamEndCapture(handle_, &recorded) == 0) driver_.cuGraphDestroy(recorded);
    throw;
  }
  driver_.check(driver_.cuStreamEndCapture(handle_, &recorded));
  const int status = driver_.cuGraphInstantiateWithFlags(&graph, recorded, 0);
  driver_.cuGraphDestroy(recorded);
  driver_.check(status);
  return Graph(graph, driver_.cuGraphExecDestroy);
}

}  // namespace ouzel::gpu
