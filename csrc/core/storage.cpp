#include "core/storage.h"

#include "core/freeing.h"
#include "core/journal.h"

namespace rushlight {
namespace {
FreeList<Storage, false> spare_storages;

// The back end answers with the device under its full name, an address, and an object that frees it when it dies.
[[gnu::cold]] void allocate_elsewhere(Storage* storage) {
  static Supplied allocate_on_device("allocate_on_device");
  const Ref answer = allocate_on_device(storage->device, py_int(storage->size));
  storage->device = static_cast<Device*>(items_of(answer)[0]);
  storage->address = reinterpret_cast<char*>(to_int(items_of(answer)[1]));
  storage->payload = share(items_of(answer)[2]);
}

void journal_allocation(const Storage* storage) {
  if (journal::first && storage->device != meta_device) [[unlikely]]
    journal::write(journal::kAllocate, journal::identity(storage), storage->size, storage->device,
                   storage->block.fresh);
}

}  // namespace

StorageRef new_storage(int64_t bytes, Device* device) {
  StorageRef storage = spare_storages.make(storage_type);
  if (device == cpu_device) storage->block = allocator::allocate(bytes);
  storage->address = storage->block.data;
  storage->size = bytes;
  storage->device = device;
  if (device != cpu_device && device != meta_device) [[unlikely]]
    allocate_elsewhere(storage);
  journal_allocation(storage);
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

void Storage::force(bool writing) {
  static Supplied force_storage("force_storage");
  if (producer || is_watched()) force_storage(this, py_bool(writing));
  if (!is_watched()) reader = nullptr;
}

int64_t Storage::reveal() {
  force(true);
  revealed |= device == cpu_device;
  return reinterpret_cast<int64_t>(address);
}

void Storage::allocate() {
  if (address || !size || device == meta_device) return;
  if (device == cpu_device)
    address = (block = allocator::allocate(size)).data;
  else
    allocate_elsewhere(this);
  journal_allocation(this);
}

void Storage::resize(int64_t bytes) {
  require(bytes >= 0, "a storage's size cannot be negative, got ", bytes);
  if (bytes == size) return;
  force(true);
  require(!lender && !pins, "cannot resize a storage whose memory is borrowed from, or lent to, something else");
  if (device == cpu_device) {
    const allocator::Block resized = allocator::allocate(bytes);
    if (bytes && size) std::memcpy(resized.data, read(), std::min(bytes, size));
    allocator::release(std::exchange(block, resized));
    address = block.data;
  } else if (device != meta_device) {
    static Supplied copy_leading_bytes("copy_leading_bytes");
    const StorageRef resized = new_storage(bytes, device);
    copy_leading_bytes(resized, this);
    std::swap(address, resized->address);
    std::swap(payload, resized->payload);
  }
  shrunk |= bytes < size;
  size = bytes;
  journal_allocation(this);
}

void destroy_storage(PyObject* object) {
  Storage* storage = static_cast<Storage*>(object);
  if (storage->weak_references) PyObject_ClearWeakRefs(object);
  journal::write_to_all(journal::kFree, storage);
  if (!storage->lender) return spare_storages.destroy(storage, true);
  free_link(object, [](PyObject* object) { spare_storages.destroy(static_cast<Storage*>(object), true); });
}

}  // namespace rushlight
