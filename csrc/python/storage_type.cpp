// The Python type `UntypedStorage`, and memory shared through the buffer protocol.
#include "core/journal.h"
#include "python/binding.h"

namespace rushlight {
namespace {

// A storage over every byte that a buffer's items span.
StorageRef storage_over(PyObject* exporter) {
  journal::attend();  // a program may make any number of these without a call
  const Ref view = own(PyMemoryView_FromObject(exporter));
  const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(view.get());
  require<ErrorKind::Value>(!buffer.suboffsets, "cannot share a buffer that is made of pointers");
  int64_t bytes = buffer.len ? buffer.itemsize : 0;
  for (int dim = 0; dim < buffer.ndim && buffer.len; ++dim) {
    require<ErrorKind::Value>(buffer.strides[dim] >= 0 || buffer.shape[dim] == 1,
                              "cannot share memory that has a negative stride; make a copy of the array first");
    bytes += (buffer.shape[dim] - 1) * buffer.strides[dim];
  }
  return borrow_memory(buffer.buf, bytes, buffer.readonly, pack(exporter, view));
}

void move_to_buffer(Storage* storage, PyObject* exporter) {
  const StorageRef other = storage_over(exporter);
  require(storage->device == cpu_device && other->size >= storage->size, "expected a buffer of ", storage->size,
          " bytes for a CPU storage, got ", other->size);
  if (!storage->read_only) storage->write();  // others will be able to
  if (storage->size) std::memmove(other->write(), storage->read(), storage->size);
  std::swap(storage->address, other->address);
  std::swap(storage->block, other->block);
  std::swap(storage->lender, other->lender);
  storage->read_only = false;
  // Whatever holds the old address may go on using it.
  if (storage->pins) storage->lender = pack(exporter, storage->lender, other);
}

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  return guarded([&] {
    static char nothing;
    Storage* storage = static_cast<Storage*>(self);
    require<ErrorKind::Buffer>(storage->device == cpu_device, "a storage on ", storage->device,
                               " has no bytes to share");
    char* bytes = storage->read_only ? const_cast<char*>(storage->read()) : storage->write();
    check_status(PyBuffer_FillInfo(view, self, bytes ? bytes : &nothing, storage->size, storage->read_only, flags));
    return ++storage->pins, 0;
  });
}

}  // namespace

void bind_storage(PyObject* module) {
  const auto construct_storage = [](PyTypeObject* type, PyObject* args, PyObject* kwargs) {
    static Supplied constructor("construct_storage");
    return construct_in_python(constructor, type, args, kwargs);
  };
  storage_type = add_type(
      module,
      {
          .name = "rushlight.UntypedStorage",
          .doc = "A run of bytes on one device, shared by the tensors that view it.",
          .size = sizeof(Storage),
          .dict_offset = offsetof(Storage, dict),
          .weak_references_offset = offsetof(Storage, weak_references),
          .slots = {slot(Py_tp_new, construct_storage), slot(Py_tp_dealloc, destroy_storage),
                    slot(Py_bf_getbuffer, get_buffer),
                    slot(Py_bf_releasebuffer, [](PyObject* self, Py_buffer*) { --static_cast<Storage*>(self)->pins; })},
          .methods = {method(
                          "nbytes", [](Storage* s) { return s->size; }, "The size in bytes."),
                      method(
                          "data_ptr", [](Storage* s) { return s->reveal(); }, "The first byte's address."),
                      method(
                          "resizable", [](Storage* s) { return !s->lender && !s->pins; },
                          "Whether `resize_` can work now."),
                      method(
                          "resize_", [](Storage* s, int64_t bytes) { return journal::attend(), s->resize(bytes), s; },
                          "Changes the size."),
                      method("_move_to_buffer", [](Storage* s, PyObject* exporter) { move_to_buffer(s, exporter); })},
          .properties = {property("device", [](Storage* s) { return s->device; }),
                         settable(
                             "_payload", [](Storage* s) { return s->payload; },
                             [](Storage* s, PyObject* parts) {
                               require(!s->address && !s->producer,
                                       "a storage that has bytes cannot hold a layout's parts");
                               s->payload = share(parts);
                             }),
                         settable(
                             "_producer", [](Storage* s) { return s->producer; },
                             [](Storage* s, PyObject* work) { s->producer = share(work == Py_None ? nullptr : work); }),
                         settable(
                             "_reader",
                             [](Storage* s) {
                               return s->is_watched() ? PyWeakref_GET_OBJECT(s->reader.get()) : nullptr;
                             },
                             [](Storage* s, PyObject* reader) {
                               s->reader = reader == Py_None ? nullptr : own(PyWeakref_NewRef(reader, nullptr));
                             }),
                         property("read_only", [](Storage* s) { return s->read_only; }),
                         property(
                             "owner", [](Storage* s) { return s->lender ? items_of(s->lender)[0] : nullptr; },
                             "The object whose memory this storage borrows, or None.")},
      });
  const auto statistics = [] {
    const auto [live, peak, cached, fresh] = allocator::statistics();
    return Dims{int64_t(live), int64_t(peak), int64_t(cached), int64_t(fresh)};
  };
  add_functions(module, {
                            function("storage_over", [](PyObject* exporter) { return storage_over(exporter); }),
                            function("allocator_statistics", statistics,
                                     "Live, peak and cached bytes, and the count of blocks ever obtained."),
                            function(
                                "empty_cache", [] { allocator::empty_cache(); },
                                "Gives the allocator's cached blocks back to the system."),
                        });
}

}  // namespace rushlight
