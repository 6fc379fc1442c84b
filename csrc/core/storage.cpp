#include "core/storage.h"

namespace rushlight {
namespace {
FreeList<Storage, false> spare_storages;
}

StorageRef new_storage(int64_t bytes, Device* device) {
  require(device == cpu_device || device == meta_device, "no back end is loaded for the device '", device, "'");
  StorageRef storage = spare_storages.make(storage_type);
  if (device == cpu_device) storage->block = allocator::allocate(bytes);
  storage->address = storage->block.data;
  storage->size = bytes;
  storage->device = device;
  return storage;
}

StorageRef borrow_memory(void* address, int64_t bytes, bool read_only, Ref lender) {
  StorageRef storage = new_storage(0, cpu_device);
  storage->address = static_cast<char*>(address);
  storage->size = bytes;
  storage->read_only = read_only;
  storage->lender = std::move(lender);
  return storage;
}

void Storage::resize(int64_t bytes) {
  require(bytes >= 0, "a storage's size cannot be negative, got ", bytes);
  if (bytes == size) return;
  require(!lender && !pins, "cannot resize a storage whose memory is borrowed from, or lent to, something else");
  if (device == cpu_device) {
    const allocator::Block resized = allocator::allocate(bytes);
    if (bytes && size) std::memcpy(resized.data, read(), std::min(bytes, size));
    allocator::release(std::exchange(block, resized));
    address = block.data;
  }
  shrunk |= bytes < size;
  size = bytes;
}

void destroy_storage(PyObject* object) {
  Storage* storage = static_cast<Storage*>(object);
  if (storage->weak_references) PyObject_ClearWeakRefs(object);
  spare_storages.destroy(storage, true);
}

}  // namespace rushlight
