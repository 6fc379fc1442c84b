#include "core/journal.h"

#include <chrono>
#include <memory>

namespace rushlight::journal {
namespace {

constexpr size_t kLongestList = 64;
constexpr int kDeepestList = 3;

bool stands_for_itself(PyObject* value) {
  const PyTypeObject* type = Py_TYPE(value);
  return value == Py_None || PyBool_Check(value) || PyLong_CheckExact(value) || PyFloat_CheckExact(value) ||
         PyComplex_CheckExact(value) || PyUnicode_CheckExact(value) || type == dtype_type || type == device_type ||
         type == layout_type || type == memory_format_type;
}

}  // namespace

int64_t Journal::now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void Journal::put_group(Word::Type type, int64_t count) { words_.push_back({type, {count}}); }
void Journal::put(const char* text) { words_.push_back({Word::kText, {.text = text}}); }

void Journal::put(PyObject* object) {
  words_.push_back({Word::kObject, {.object = object ? object : Py_None}});
  Py_INCREF(words_.back().object);
}

void Journal::put(Ints numbers) {
  put_group(Word::kTuple, numbers.size());
  for (int64_t number : numbers) put(number);
}

void Journal::put(AllDescribed items, int depth) {
  if (!describes) return put(Py_None);
  const size_t shown = std::min(items.values.size(), kLongestList);
  put_group(Word::kList, shown + (shown < items.values.size()));
  for (PyObject* value : items.values.first(shown)) put(Described{value}, depth + 1);
  if (shown < items.values.size()) put(Py_Ellipsis);
}

void Journal::put(Described item, int depth) {
  PyObject* value = item.value;
  if (!describes || !value) return put(Py_None);
  if ((PyTuple_Check(value) || PyList_Check(value)) && depth < kDeepestList)
    return put(AllDescribed{{PySequence_Fast_ITEMS(value), size_t(Py_SIZE(value))}}, depth);
  if (!is_tensor(value)) return stands_for_itself(value) ? put(value) : put(Py_TYPE(value));
  const Tensor* tensor = as_tensor(value);
  const Tensor* holder = tensor;  // a transform's wrapper may have no bytes of its own
  while (holder->inner) holder = holder->inner;
  put_group(Word::kTuple, 9);
  put(identity(holder->storage));
  put(holder->storage->size);
  put(tensor->dtype);
  put(tensor->device());
  put(tensor->layout);
  put(tensor->sizes);
  put(tensor->strides);
  put(tensor->offset);
  put(py_bool(tensor->requires_grad()));
}

Ref Journal::read(std::deque<Word>& words) {
  const Word word = words.front();
  words.pop_front();
  if (word.type == Word::kInteger) return py_int(word.number);
  if (word.type == Word::kObject) return Ref::adopt(word.object);
  if (word.type == Word::kText) return own(PyUnicode_InternFromString(word.text));
  Ref group = own(word.type == Word::kTuple ? PyTuple_New(word.number) : PyList_New(word.number));
  for (int64_t i = 0; i < word.number; ++i) PySequence_Fast_ITEMS(group.get())[i] = read(words).release();
  PyObject_GC_UnTrack(group);  // no cycle runs through an entry
  return group;
}

Ref Journal::take() {
  // The collector would go over the new tuples again and again, and might run a finaliser that closes this journal.
  struct NoCollection {
    ~NoCollection() {
      if (was_on) PyGC_Enable();
    }
    bool was_on = PyGC_Disable();
  } pause;
  std::deque<Word> words = std::exchange(words_, {});
  heard_.clear();
  const Ref entries = own(PyList_New(0));
  while (!words.empty()) check_status(PyList_Append(entries, read(words)));
  return entries;
}

// Addresses are used again and again. Saying so once keeps the journal of a thread that waits for others from growing.
void Journal::hear(Kind kind, int64_t subject) noexcept {
  if (thread == PyThread_get_thread_ident()) return write(kind, subject);
  if (words_.size() != heard_until_) heard_.clear();
  try {
    if (heard_.insert(subject + (kind == kFree)).second) write(kind, subject);
  } catch (const std::bad_alloc&) {
  }
  heard_until_ = words_.size();
}

void Journal::attend() {
  // Python code could give the GIL away while it serves as a lock.
  if (attending || words_.size() < patience || thread_state.keeps_gil) return;
  struct Pause {
    ~Pause() {
      Journal* journal = current();  // the reader may have closed it
      if (!journal) return;
      journal->attending = false;
      journal->write(kPause, start);
    }
    int64_t start = now();
  } pause;
  attending = true;
  call_python(Ref(reader));
}

Journal* of_thread(unsigned long thread) {
  Journal* journal = first;
  while (journal && journal->thread != thread) journal = journal->next;
  return journal;
}

void open(PyObject* reader, size_t patience, bool describes) {
  Journal* journal = current();
  if (!journal) {
    journal = new Journal;
    journal->thread = PyThread_get_thread_ident();
    journal->next = std::exchange(first, journal);
  }
  journal->patience = patience;
  journal->describes = describes;
  journal->reader = share(reader);
}

Ref close(unsigned long thread) {
  Journal** link = &first;
  while (*link && (*link)->thread != thread) link = &(*link)->next;
  if (!*link) return own(PyList_New(0));
  return std::unique_ptr<Journal>(std::exchange(*link, (*link)->next))->take();
}

}  // namespace rushlight::journal
