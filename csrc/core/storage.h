// A run of bytes on one device, shared by the tensors that view it. It is the Python `UntypedStorage`.
#pragma once

#include "core/allocator.h"
#include "core/tags.h"

namespace rushlight {

struct Storage : PyObject {
  ~Storage() { allocator::release(block); }

  // Data is reached only through these two. Only a CPU storage's address may be followed.
  // Either may run deferred work, and so Python code: a read the producer, and a write the readers too.
  const char* read() {
    if (producer) [[unlikely]]
      force(false);
    return address;
  }
  char* write() {
    require_writable();
    if (producer || reader) [[unlikely]]
      force(true);
    return address;
  }
  void require_writable() const {
    require(!read_only, "cannot write to a tensor whose memory is read-only; clone it first");
  }

  // The address for `data_ptr`, whose caller may read or write through it. On a device, that is the back end.
  int64_t reveal();

  // Whether the bytes can change without a call of `write`.
  bool is_exposed() const { return lender || pins || revealed; }

  // Whether deferred work reads the bytes as they are. It then holds one reference to the storage.
  bool is_watched() const { return reader && PyWeakref_GET_OBJECT(reader.get()) != Py_None; }

  // Gets the memory, if there is none yet: a deferred result has none until it is computed.
  void allocate();

  // Keeps the bytes that fit. Refused for memory that is borrowed or pinned.
  void resize(int64_t bytes);

  char* address = nullptr;  // for comparing and reporting; null on meta, and before `allocate`
  int64_t size = 0;
  Device* device = nullptr;
  allocator::Block block;  // empty if the memory is borrowed
  Ref lender;              // a tuple, whose first item keeps borrowed memory alive
  Ref payload;             // what stands in for the block: another device's memory, or a layout's parts
  Ref producer;            // the deferred work whose result the bytes stand for; see dispatch/fusion.h
  Ref reader;              // a weak reference to the bytes as deferred work sees them
  int pins = 0;            // running kernels and exports that hold the address
  bool read_only = false, revealed = false;
  bool shrunk = false;  // so tensors must check that they still fit
  Ref dict;
  PyObject* weak_references = nullptr;

 private:
  void force(bool writing);
};

using StorageRef = Owned<Storage>;
inline PyTypeObject* storage_type;

StorageRef new_storage(int64_t bytes, Device* device);
StorageRef borrow_memory(void* address, int64_t bytes, bool read_only, Ref lender);
void destroy_storage(PyObject* storage);

}  // namespace rushlight
