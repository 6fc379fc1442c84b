// DLPack capsules, in the layouts that the DLPack 1.0 standard fixes. `tensors/exchange.py` maps the dtypes and
// devices.
#include "core/journal.h"
#include "python/binding.h"

namespace rushlight {
namespace {

struct Description {
  void* data;
  int32_t device_type, device_id, ndim;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
};

struct Legacy {
  static constexpr const char *kName = "dltensor", *kUsedName = "used_dltensor";
  Description tensor;
  void* context;
  void (*deleter)(Legacy*);
};

struct Versioned {
  static constexpr const char *kName = "dltensor_versioned", *kUsedName = "used_dltensor_versioned";
  uint32_t major, minor;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  Description tensor;
};

constexpr int kReadOnly = 1;

template <class Managed, const char* const& name>
void delete_if_named(PyObject* capsule) {
  if (!PyCapsule_IsValid(capsule, name)) return;
  Managed* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, name));
  if (managed->deleter) managed->deleter(managed);
}

template <class Managed>
Ref export_as(Tensor* tensor, int code, int device_type, int device_id) {
  TensorRef twin = twin_of(tensor);
  Managed filled{};
  filled.tensor = {twin->storage->read_only ? const_cast<char*>(twin->read()) : twin->write(),
                   device_type,
                   device_id,
                   twin->ndim(),
                   static_cast<uint8_t>(code),
                   static_cast<uint8_t>(8 * twin->dtype->item_size),
                   1,
                   twin->sizes.data(),
                   twin->strides.data(),
                   0};
  if constexpr (std::is_same_v<Managed, Versioned>) {
    filled.major = 1;
    filled.flags = twin->storage->read_only ? kReadOnly : 0;
  } else {
    require<ErrorKind::Buffer>(!twin->storage->read_only, "read-only memory needs DLPack 1.0, which can say so");
  }
  filled.deleter = [](Managed* managed) {  // from any thread, and maybe after Python has ended
    if (Py_IsInitialized()) {
      const PyGILState_STATE state = may_take_gil(PyGILState_Ensure);
      --TensorRef::adopt(static_cast<Tensor*>(managed->context))->storage->pins;
      PyGILState_Release(state);
    }
    delete managed;
  };
  ++twin->storage->pins;
  filled.context = twin.release();
  return own(PyCapsule_New(new Managed(filled), Managed::kName, delete_if_named<Managed, Managed::kName>));
}

constexpr const char* kBorrowed = "rushlight.borrowed";

template <class Managed>
TensorRef import_from(PyObject* capsule, PyObject* find_dtype, PyObject* find_device) {
  Managed* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kName));
  const Ref lender = own(PyCapsule_New(managed, kBorrowed, delete_if_named<Managed, kBorrowed>));
  PyCapsule_SetName(capsule, Managed::kUsedName);
  bool read_only = false;
  if constexpr (std::is_same_v<Managed, Versioned>) {
    require<ErrorKind::Buffer>(managed->major == 1, "expected DLPack version 1, got ", managed->major);
    read_only = managed->flags & kReadOnly;
  }
  const Description& source = managed->tensor;
  const Ref device = call_python(find_device, py_int(source.device_type), py_int(source.device_id));
  require<ErrorKind::Buffer>(source.ndim >= 0 && source.ndim <= kMaxDims && (source.shape || !source.ndim),
                             "expected a shape of at most 64 dimensions, got ", source.ndim);
  DType* dtype =
      from_python<DType*>(call_python(find_dtype, py_int(source.code), py_int(source.bits), py_int(source.lanes)));
  Geometry geometry{Ints(source.shape, source.ndim)};
  checked_numel(geometry.sizes);
  geometry.strides = source.strides ? Dims(Ints(source.strides, source.ndim)) : contiguous_strides(geometry.sizes);
  const int64_t bytes = bytes_needed(geometry, dtype->item_size);
  require<ErrorKind::Buffer>(source.data || !bytes, "the capsule has elements but no address");
  char* start = bytes ? static_cast<char*>(source.data) + source.byte_offset : nullptr;
  const StorageRef storage = borrow_memory(start, bytes, read_only, pack(lender));
  storage->device = from_python<Device*>(device);
  require<ErrorKind::Buffer>(
      storage->device == cpu_device || reinterpret_cast<uintptr_t>(start) % dtype->item_size == 0, "memory on ",
      storage->device, " must be aligned to its elements");
  return tensor_over(storage, geometry, dtype);
}

}  // namespace

void bind_dlpack(PyObject* module) {
  const auto export_dlpack = [](Tensor* tensor, int code, int type, int id, bool versioned) {
    return versioned ? export_as<Versioned>(tensor, code, type, id) : export_as<Legacy>(tensor, code, type, id);
  };
  const auto import_dlpack = [](PyObject* capsule, PyObject* find_dtype, PyObject* find_device) {
    journal::attend();  // a program may make any number of these without a call
    if (PyCapsule_IsValid(capsule, Versioned::kName)) return import_from<Versioned>(capsule, find_dtype, find_device);
    require(PyCapsule_IsValid(capsule, Legacy::kName), "expected a DLPack capsule that has not been used, got ",
            capsule);
    return import_from<Legacy>(capsule, find_dtype, find_device);
  };
  add_functions(module, {function("export_dlpack", export_dlpack), function("import_dlpack", import_dlpack)});
}

}  // namespace rushlight
