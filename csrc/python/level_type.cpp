// The Python face of a transform's level. `rushlight/transforms/levels.py` subclasses it for each kind.
#include "dispatch/dispatch.h"
#include "python/binding.h"
#include "transforms/level.h"

namespace rushlight {
namespace {

PyObject* new_level(PyTypeObject* type, PyObject*, PyObject*) {
  static int64_t opened = 0;
  return guarded([&] {
    const int64_t kind = to_int(attribute(reinterpret_cast<PyObject*>(type), "kind"));
    require<ErrorKind::Value>(kind >= Level::kBatch && kind <= Level::kForward, "there is no such kind of level");
    Owned<Level> level = construct<Level>(type->tp_alloc(type, 0));
    level->kind = Level::Kind(kind);
    level->order = ++opened;
    level->records_outside = thread_state.records();
    level->rules = attribute(reinterpret_cast<PyObject*>(type), "rules");
    level->raised = own(PyList_New(0));
    return level;
  });
}

void destroy_level(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  const PyObject header = *object;
  static_cast<Level*>(object)->~Level();
  type->tp_free(new (object) PyObject(header));
  Py_DECREF(type);
}

// Wraps a tensor, or each of a tuple. For a reverse level, the wrapper is a leaf that may be made to need a gradient.
Ref wrap_all(Level* level, PyObject* inner) {
  require(level->kind != Level::kForward, "a forward level has no wrappers");
  if (PyTuple_Check(inner))
    return tuple_of(Py_SIZE(inner),
                    [&](int64_t i) { return wrap(level, live_part(from_python<Tensor*>(items_of(inner)[i]))); });
  return wrap(level, live_part(from_python<Tensor*>(inner)));
}

// Calls `visit` for each tensor among the values, or in a tuple among them.
template <class Visitor>
void for_each_tensor(PyObject* values, const Visitor& visit) {
  for (PyObject* value : results_in(values))
    for (PyObject* item : results_in(value))
      if (is_tensor(item)) visit(as_tensor(item));
}

Level* top_level_among(PyObject* values) {
  Level* top = nullptr;
  for_each_tensor(values, [&](Tensor* tensor) { top = top_level(live_part(tensor), top); });
  return top;
}

bool any_transformed(PyObject* values) {
  Layers layers = 0;
  for_each_tensor(values, [&](Tensor* tensor) { layers |= tensor->layers(); });
  return layers & ~thread_state.layers_off & kTransforms;
}

}  // namespace

void bind_levels(PyObject* module) {
  const auto unwrap = [](Level* level, PyObject* value) -> Tensor* {
    Tensor* tensor = is_tensor(value) ? live_part(as_tensor(value)) : nullptr;
    if (tensor) top_level(tensor, nullptr);  // a view catches up with its base
    return tensor && tensor->level == level ? tensor->inner.get() : nullptr;
  };
  const auto adopt = [](Level* level, Tensor* tensor) {
    require(level->kind == Level::kReverse && level->open, "only an open reverse level can take a tensor over");
    raise_to(level, live_part(tensor));
  };
  level_type = add_type(
      module,
      {.name = "rushlight._core.Level",
       .doc = "One running function transform.",
       .size = sizeof(Level),
       .flags = Py_TPFLAGS_BASETYPE,
       .slots = {slot(Py_tp_new, new_level), slot(Py_tp_dealloc, destroy_level)},
       .methods = {method("wrap", [](Level* level, PyObject* inner) { return wrap_all(level, inner); }),
                   method("unwrap", unwrap, "What a wrapper of this level holds; None for anything else."),
                   method("adopt", adopt), method("close", [](Level* level) { close(level); }),
                   method("dual", [](Level* level, Tensor* tensor) { return find_dual(live_part(tensor), level); }),
                   method("set_dual", [](Level* level, Tensor* tensor,
                                         PyObject* dual) { set_dual(live_part(tensor), level, dual); }),
                   method("suspend", [](Level* level) { suspended_levels.push_back(level); }),
                   method("resume", [](Level* level) { resume(level); })},
       .properties = {property("is_active", [](Level* level) { return level->is_active(); }),
                      property("order", [](Level* level) { return level->order; }),
                      property("records_outside", [](Level* level) { return level->records_outside; }),
                      settable(
                          "size", [](Level* level) { return level->size; },
                          [](Level* level, int64_t size) { level->size = size; })}});
  add_functions(
      module,
      {
          function("top_level", [](PyObject* values) { return top_level_among(values); }),
          function("any_transformed", [](PyObject* values) { return any_transformed(values); }),
          function("live_part", [](Tensor* tensor) { return live_part(tensor); }),
          function(
              "all_samples",
              [](Tensor* tensor) {
                for (tensor = live_part(tensor); tensor->inner;) tensor = tensor->inner;
                return tensor;
              },
              "What lies inside every transform's wrapper: under `vmap` the whole batch, which a check can read."),
          function("is_batched", [](Tensor* tensor) { return is_batched(tensor); }),
          function(
              "is_differentiated", [](Tensor* tensor) { return is_differentiated(tensor); },
              "Whether autograd, or any transform, would follow a call with this tensor."),
      });
}

}  // namespace rushlight
