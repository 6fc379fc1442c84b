// The journal: what one thread's calls did, written as they run, for `explain` and the profiler to read.
//
// Writing runs no Python code and makes no Python object, so it is safe anywhere that the GIL is held, and it keeps no
// tensor alive. While no journal is open, each place that could write tests one pointer.
#pragma once

#include <deque>
#include <unordered_set>

#include "core/tensor.h"

namespace rushlight::journal {

// `rushlight/declare/journal.py` says what follows each kind, and numbers them alike.
enum Kind {
  kCall,
  kLayer,
  kKernel,
  kPass,
  kBackward,
  kSpan,
  kEnd,
  kAllocate,
  kFree,
  kNode,
  kResult,
  kSave,
  kRelease,
  kGradient,
  kDecompose,
  kPause
};

// These are written as descriptions, if the journal asks for them: a tensor as a tuple of facts, a sequence as a list,
// a number, string or tag as itself, and anything else as its type. A plain pointer is written as the object.
struct Described {
  PyObject* value;
};
struct AllDescribed {
  std::span<PyObject* const> values;
};

class Journal {
 public:
  // Adds the entry `(kind, nanoseconds, items...)`. One that does not fit in memory is left out.
  template <class... Items>
  [[gnu::cold]] void write(int kind, const Items&... items) noexcept {
    const size_t start = words_.size();
    try {
      put_group(Word::kTuple, 2 + sizeof...(items));
      put(kind);
      put(now());
      (put(items), ...);
    } catch (const std::bad_alloc&) {
      words_.resize(start);
    }
  }

  // The entries so far, as a list. They leave the journal.
  Ref take();

  // Lets the reader run, if the journal has outgrown its patience. Only for places where any Python code may run.
  void attend();

  // Writes that a storage or a node has gone, or let go, on any thread.
  void hear(Kind kind, int64_t subject) noexcept;

  static int64_t now();

  unsigned long thread;
  Journal* next;
  Ref reader;
  size_t patience = 0;  // in words
  bool describes = false, attending = false;

 private:
  // Entries lie flat: a group's word is followed by its items.
  struct Word {
    enum Type { kInteger, kObject, kText, kTuple, kList } type;
    union {
      int64_t number;
      PyObject* object;  // owned
      const char* text;  // static
    };
  };

  void put_group(Word::Type type, int64_t count);
  void put(std::integral auto number) { put_group(Word::kInteger, number); }
  void put(PyObject* object);
  void put(PyTypeObject* type) { put(reinterpret_cast<PyObject*>(type)); }
  void put(const char* text);
  void put(Ints numbers);
  void put(Described item, int depth = 0);
  void put(AllDescribed items, int depth = 0);
  static Ref read(std::deque<Word>& words);

  std::deque<Word> words_;
  std::unordered_set<int64_t> heard_;  // from other threads, since this one last wrote
  size_t heard_until_ = 0;
};

inline Journal* first;  // of those that are open, one for each thread at most
inline int64_t spans_begun;

Journal* of_thread(unsigned long thread);
inline Journal* current() {
  if (first) [[unlikely]]
    return of_thread(PyThread_get_thread_ident());
  return nullptr;
}

inline void attend() {
  if (Journal* journal = current()) journal->attend();
}

// Opens this thread's journal, or changes its settings.
void open(PyObject* reader, size_t patience, bool describes);

// Returns the last entries.
Ref close(unsigned long thread);

template <class... Items>
void write(int kind, const Items&... items) {
  if (Journal* journal = current()) journal->write(kind, items...);
}

// The `id` of a storage or a node, which is its own until its `kFree`.
inline int64_t identity(const PyObject* object) { return reinterpret_cast<int64_t>(object); }

// For the end of something that any thread may be following.
inline void write_to_all(Kind kind, const PyObject* subject) {
  for (Journal* journal = first; journal; journal = journal->next) journal->hear(kind, identity(subject));
}

// Two entries that share a serial number: one of `kind` now, and a `kEnd` at `end` or the end of the scope.
class Span {
 public:
  template <class... Items>
  explicit Span(Kind kind, const Items&... items) {
    if (Journal* journal = current()) journal->write(kind, serial_ = ++spans_begun, items...);
  }
  Span(const Span&) = delete;
  ~Span() { end(); }

  explicit operator bool() const { return serial_; }

  template <class... Items>
  void end(const Items&... items) {
    if (serial_) [[unlikely]]
      write(kEnd, std::exchange(serial_, 0), items...);
  }

 private:
  int64_t serial_ = 0;
};

}  // namespace rushlight::journal
