// One declaration, as the core needs it, and one call of it.
#pragma once

#include <vector>

#include "core/tensor.h"

namespace rushlight {

struct Kernel;

constexpr int kMaxParameters = 32;

// The enumerations here are numbered as their namesakes in `rushlight/declare`.
enum class Family { kComposite, kPrimitive, kPointwise, kReduction, kView };

struct Parameter {
  // The kinds that may hold tensors come first.
  enum Kind {
    kTensor,
    kOperand,
    kMask,
    kTensors,
    kScalar,
    kInt,
    kFloat,
    kBool,
    kChoice,
    kInts,
    kShape,
    kDevice,
    kInstance,
    kAny
  };

  Ref name;
  Kind kind;
  Ref detail;    // the strings of kChoice, the type of kInstance
  Ref fallback;  // null if the parameter is required
  bool optional, mutated, weak;
};

// Something that a node keeps for its derivatives.
struct Capture {
  enum Kind { kArgument, kResult, kShape, kDType, kGeometry, kInterleaved };

  Kind kind;
  int index;       // of the parameter, or the result
  uint32_t users;  // a bit for each derivative that takes it
};

struct Derivative {
  struct Source {
    enum Kind { kGrad, kAllGrads, kNeeds, kCapture };
    Kind kind;
    int index;
  };

  Ref function;
  std::vector<int> targets;  // positions in `Operator::inputs`
  std::vector<Source> sources;
  bool joint;
};

// How a formula's dtypes follow from its operands'.
struct Typing {
  enum Promote { kCommon, kToFloat, kFirst, kWiden };
  enum Result { kSame, kBool, kReal, kComplex };

  Promote promote;
  Result result;
  Ref refusals;  // for each category None, or why it is refused; null if all are None
  bool needs_elements;
};

struct Call;
using Rule = Ref (*)(Call& call);

struct Operator : PyObject {
  // Reads the declaration. That waits for the first call, to keep the import short.
  void prepare() {
    if (!rule) [[unlikely]]
      read_declaration();
  }

  Ref declaration;
  Family family;
  Layers seen_by;
  Rule rule = nullptr;
  Ref body, decomposition;

  std::vector<Parameter> parameters;
  std::vector<int> tensor_parameters;
  int positional_count;   // -1 for a composite that takes *args
  Ref keyword_names;      // of the body's keyword-only parameters; null if it has none
  Ref all_keyword_names;  // those and `requires_grad`
  bool takes_requires_grad, mutates, refuses_overlap, fills;
  bool draws;       // random numbers
  Ref result_type;  // a named tuple, or null

  Kernel* kernel = nullptr;  // of a formula
  Typing typing;

  std::vector<int> inputs;  // the parameters that have derivatives; only the last may be a list
  std::vector<Derivative> derivatives;
  std::vector<Capture> captures;
  uint64_t differentiable_results;  // the last bit stands for all later ones too
  Ref node_type;

 private:
  void read_declaration();
};

inline PyTypeObject* operator_type;

// The items of a tuple of results, or else the one result.
inline std::span<PyObject*> results_in(PyObject*& whole) {
  return PyTuple_Check(whole) ? items_of(whole) : std::span<PyObject*>(&whole, 1);
}

// Arguments are borrowed, one for each parameter, and already have the types that the parameters promise.
struct Call {
  Call(Operator* op, ThreadState& thread) : op(op), thread(thread) {}

  Tensor* tensor(int i) const { return as_tensor(args[i]); }
  int64_t integer(int i) const { return to_int(args[i]); }
  std::span<PyObject* const> arguments() const { return {args, op->parameters.size()}; }

  // Calls `visit(tensor, parameter index)` for every tensor among the arguments.
  template <class Visitor>
  void for_each_tensor(const Visitor& visit) const {
    for (int i : op->tensor_parameters) {
      if (is_tensor(args[i]))
        visit(tensor(i), i);
      else if (PyTuple_Check(args[i]))
        for (PyObject* item : items_of(args[i])) visit(as_tensor(item), i);
    }
  }

  // Puts a value in place of an argument, and keeps it alive.
  void replace(int i, Ref value) { args[i] = temporaries.push_back(std::move(value)); }

  Operator* op;
  ThreadState& thread;
  PyObject* destination = nullptr;  // of an in-place or `out=` call: a tensor, or a tuple of them
  bool in_place = false;
  bool has_output = false;           // whether its Python rule has called `output`
  Level* recording_level = nullptr;  // the transform for which autograd is recording it
  SmallVector<Ref, 4> temporaries;
  PyObject* args[kMaxParameters];
};

// A C++ rule that a declaration with `native=True` finds by its name.
struct NativeRule {
  NativeRule(const char* name, Rule rule) : name(name), rule(rule), next(std::exchange(first, this)) {}

  static inline NativeRule* first = nullptr;
  const char* name;
  Rule rule;
  NativeRule* next;
};

#define RL_RULE(name)                               \
  Ref name##_rule(Call& call);                      \
  NativeRule name##_registered(#name, name##_rule); \
  Ref name##_rule(Call& call)

}  // namespace rushlight
