// A run of bytes on one device, shared by the tensors that view it. It is the Python `UntypedStorage`.
#pragma once

#include "core/allocator.h"
#include "core/tags.h"

namespace rushlight {

struct Storage : PyObject {
  ~Storage() { allocator::release(block); }

  // Data is reached only through these two. Only a CPU storage's address may be followed.
  const char* read() const { return address; }
  char* write() const {
    require(!read_only, "cannot write to a tensor whose memory is read-only; clone it first");
    return address;
  }

  // Keeps the bytes that fit. Refused for memory that is borrowed or pinned.
  void resize(int64_t bytes);

  char* address = nullptr;  // for comparing and reporting; null on meta
  int64_t size = 0;
  Device* device = nullptr;
  allocator::Block block;  // empty if the memory is borrowed
  Ref lender;              // a tuple, whose first item keeps borrowed memory alive
  Ref payload;             // what stands in for the block: another device's memory, or a layout's parts
  int pins = 0;            // running kernels and exports that hold the address
  bool read_only = false;
  bool shrunk = false;  // so tensors must check that they still fit
  Ref dict;
  PyObject* weak_references = nullptr;
};

using StorageRef = Owned<Storage>;
inline PyTypeObject* storage_type;

StorageRef new_storage(int64_t bytes, Device* device);
StorageRef borrow_memory(void* address, int64_t bytes, bool read_only, Ref lender);
void destroy_storage(PyObject* storage);

}  // namespace rushlight
