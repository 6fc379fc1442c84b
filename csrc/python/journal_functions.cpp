// The journal's Python face, which `rushlight/declare/journal.py` wraps.
#include "core/journal.h"
#include "python/binding.h"

namespace rushlight {
namespace {

// Writes the code and the offset of the innermost frames whose files start with none of `hidden`. Turning those into
// lines is left to the reader, which a profiler runs only afterwards.
void write_stack(int kind, PyObject* hidden, int most) {
  require<ErrorKind::Type>(PyTuple_Check(hidden), "expected a tuple of prefixes, got ", hidden);
  SmallVector<Ref, 16> codes;
  Dims offsets;
  for (Ref held = share(reinterpret_cast<PyObject*>(PyEval_GetFrame())); held && codes.size() < most;) {
    PyFrameObject* frame = reinterpret_cast<PyFrameObject*>(held.get());
    PyCodeObject* code = PyFrame_GetCode(frame);
    Ref owned = Ref::adopt(reinterpret_cast<PyObject*>(code));
    bool shown = true;
    for (PyObject* prefix : items_of(hidden)) {
      const int matches = PyUnicode_Tailmatch(code->co_filename, prefix, 0, PY_SSIZE_T_MAX, -1);
      check_status(matches);
      shown &= !matches;
    }
    if (shown) codes.push_back(std::move(owned)), offsets.push_back(PyFrame_GetLasti(frame));
    held = Ref::adopt(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  }
  const Ref tuple = tuple_of(codes.size(), [&](int i) { return codes[i]; });
  journal::write(kind, tuple.get(), Ints(offsets));
}

}  // namespace

void bind_journal(PyObject* module) {
  using namespace journal;
  add_functions(
      module,
      {
          function("open_journal",
                   [](PyObject* reader, size_t patience, bool describes) { open(reader, patience, describes); }),
          function(
              "close_journal",
              [](PyObject* thread) { return journal::close(PyLong_AsUnsignedLongMask(own(PyNumber_Index(thread)))); }),
          function(
              "journal_is_open", [] { return current() != nullptr; }, "Whether this thread is being observed."),
          function("take_journal", [] { return current() ? current()->take() : own(PyList_New(0)); }),
          function("journal_clock", [] { return Journal::now(); }),
          function("write_journal", [](int kind, PyObject* subject,
                                       PyObject* value) { journal::write(kind, subject, Described{value}); }),
          function("write_stack", [](int kind, PyObject* hidden, int most) { write_stack(kind, hidden, most); }),
          function("begin_span",
                   [](PyObject* subject, PyObject* value) {
                     attend();
                     const int64_t serial = ++spans_begun;
                     return journal::write(kSpan, serial, subject, Described{value}), serial;
                   }),
      });
}

}  // namespace rushlight
