// A vector that keeps its first few items inline, so that the usual call allocates nothing.
#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

namespace rushlight {

// Items are relocated with memcpy, so they must not point into themselves.
template <class T, int kInline>
class SmallVector {
 public:
  SmallVector() {}
  explicit SmallVector(int count, const T& value = T()) { resize(count, value); }
  SmallVector(std::span<const T> items) { append(items); }
  SmallVector(std::initializer_list<T> items) { append({items.begin(), items.size()}); }
  SmallVector(const SmallVector& other) { assign(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      assign(other);
    }
    return *this;
  }

  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return heap_ ? heap_ : reinterpret_cast<T*>(inline_); }
  const T* data() const { return heap_ ? heap_ : reinterpret_cast<const T*>(inline_); }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](int64_t i) { return data()[i]; }
  const T& operator[](int64_t i) const { return data()[i]; }
  T& back() { return data()[size_ - 1]; }
  const T& back() const { return data()[size_ - 1]; }

  T& push_back(T item) {
    reserve(size_ + 1);
    return *new (data() + size_++) T(std::move(item));
  }

  void pop_back() { data()[--size_].~T(); }

  void append(std::span<const T> items) {
    for (const T& item : items) push_back(item);
  }

  void insert(int position, T item) {
    push_back(std::move(item));
    for (int i = size_ - 1; i > position; --i) std::swap(data()[i], data()[i - 1]);
  }

  void erase(int position) {
    for (int i = position; i + 1 < size_; ++i) std::swap(data()[i], data()[i + 1]);
    pop_back();
  }

  void resize(int count, const T& value = T()) {
    while (size_ > count) pop_back();
    while (size_ < count) push_back(value);
  }

  void clear() {
    while (size_) pop_back();
  }

  bool operator==(const SmallVector& other) const {
    if (size_ != other.size_) return false;
    for (int i = 0; i < size_; ++i)
      if (!(data()[i] == other[i])) return false;
    return true;
  }

 private:
  void reserve(int count) {
    if (count > capacity_) [[unlikely]]
      grow(2 * count);
  }

  [[gnu::noinline]] void grow(int capacity) {
    void* larger = ::operator new(sizeof(T) * capacity);
    std::memcpy(larger, static_cast<void*>(data()), sizeof(T) * size_);
    ::operator delete(heap_);
    heap_ = static_cast<T*>(larger);
    capacity_ = capacity;
  }

  void assign(const SmallVector& other) {
    if (std::is_trivially_copyable_v<T> && !heap_ && !other.heap_) {
      std::memcpy(inline_, other.inline_, sizeof inline_);
      size_ = other.size_;
    } else {
      append(other);
    }
  }

  void take(SmallVector& other) {
    std::memcpy(inline_, other.inline_, sizeof inline_);
    heap_ = std::exchange(other.heap_, nullptr);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, kInline);
  }

  void release() {
    if constexpr (!std::is_trivially_destructible_v<T>) clear();
    if (heap_) ::operator delete(heap_);
  }

  T* heap_ = nullptr;
  int size_ = 0;
  int capacity_ = kInline;
  alignas(T) char inline_[sizeof(T) * kInline];
};

using Dims = SmallVector<int64_t, 6>;
using Ints = std::span<const int64_t>;

inline int64_t product(Ints values) {
  int64_t total = 1;
  for (int64_t value : values) total *= value;
  return total;
}

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace rushlight
