// Working memory for kernels, reused from call to call on each thread.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rushlight::cpu {

namespace detail {
struct ScratchBlock {
  void* data;
  size_t bytes;
};
ScratchBlock take_scratch(int64_t count, size_t item_size);
void return_scratch(ScratchBlock block) noexcept;
}  // namespace detail

// `count` uninitialised items, aligned to a cache line, for the length of a scope.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : block_(detail::take_scratch(count, sizeof(T))) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { detail::return_scratch(block_); }

  T* data() const { return static_cast<T*>(block_.data); }
  T& operator[](int64_t i) const { return data()[i]; }

 private:
  detail::ScratchBlock block_;
};

}  // namespace rushlight::cpu
