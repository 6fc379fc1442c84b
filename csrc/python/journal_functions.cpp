// The journal's Python face, which `rushlight/declare/journal.py` wraps.
#include "core/journal.h"
#include "python/binding.h"

namespace rushlight {

void bind_journal(PyObject* module) {
  using namespace journal;
  add_functions(
      module, {
                  function("open_journal", [](PyObject* reader, size_t patience,
                                              bool describes) { open(reader, patience, describes); }),
                  function("close_journal",
                           [](PyObject* thread) {
                             return journal::close(PyLong_AsUnsignedLongMask(own(PyNumber_Index(thread))));
                           }),
                  function(
                      "journal_is_open", [] { return current() != nullptr; }, "Whether this thread is being observed."),
                  function("take_journal", [] { return current() ? current()->take() : own(PyList_New(0)); }),
                  function("journal_clock", [] { return Journal::now(); }),
                  function("write_journal", [](int kind, PyObject* subject,
                                               PyObject* value) { journal::write(kind, subject, Described{value}); }),
                  function("begin_span",
                           [](PyObject* subject, PyObject* value) {
                             attend();
                             const int64_t serial = ++spans_begun;
                             return journal::write(kSpan, serial, subject, Described{value}), serial;
                           }),
              });
}

}  // namespace rushlight
