// Reads the plan that `rushlight/declare/declaration.py` makes of a declaration.
#include "dispatch/operator.h"

#include "dispatch/dispatch.h"
#include "dispatch/kernel_table.h"

namespace rushlight {
namespace {

struct Record {
  template <class T = int>
  T number(const char* name) const {
    return static_cast<T>(to_int(attribute(object, name)));
  }

  Ref optional(const char* name) const {
    Ref value = attribute(object, name);
    return value == Py_None ? nullptr : value;
  }

  template <class Read>
  auto list(const char* name, const Read& read) const {
    std::vector<decltype(read(*this))> values;
    const Ref tuple = own(PySequence_Tuple(attribute(object, name)));
    for (PyObject* item : items_of(tuple)) values.push_back(read(Record{item}));
    return values;
  }

  PyObject* object;
};

int read_index(Record index) { return to_int(index.object); }

Parameter read_parameter(Record record) {
  return {attribute(record.object, "name"), record.number<Parameter::Kind>("kind"),
          record.optional("detail"),        record.number("required") ? nullptr : attribute(record.object, "default"),
          record.number<bool>("optional"),  record.number<bool>("mutated"),
          record.number<bool>("weak")};
}

Capture read_capture(Record record) {
  return {record.number<Capture::Kind>("kind"), record.number("position"), record.number<uint32_t>("users")};
}

Derivative read_derivative(Record record) {
  const auto read_source = [](Record source) {
    return Derivative::Source{source.number<Derivative::Source::Kind>("kind"), source.number("position")};
  };
  return {attribute(record.object, "function"), record.list("targets", read_index), record.list("sources", read_source),
          record.number<bool>("joint")};
}

Rule find_rule(PyObject* name) {
  if (!name) return python_rule;
  for (const NativeRule* native = NativeRule::first; native; native = native->next)
    if (!PyUnicode_CompareWithASCIIString(name, native->name)) return native->rule;
  fail<ErrorKind::NotImplemented>("the core has no rule named ", name);
}

}  // namespace

void Operator::read_declaration() {
  const Ref plan_object = call_method(declaration, "plan");
  if (rule) return;  // another thread got here first
  const Record plan{plan_object};
  family = plan.number<Family>("family");
  seen_by = plan.number<Layers>("seen_by");
  body = plan.optional("body");
  decomposition = plan.optional("decomposition");

  parameters = plan.list("parameters", read_parameter);
  require(parameters.size() <= kMaxParameters, "an operator has at most 32 parameters");
  tensor_parameters.clear();
  mutates = false;
  for (int i = 0; i < std::ssize(parameters); ++i) {
    if (parameters[i].kind <= Parameter::kTensors) tensor_parameters.push_back(i);
    mutates |= parameters[i].mutated;
  }
  positional_count = plan.number("positional_count");
  keyword_names = plan.optional("keyword_names");
  all_keyword_names = plan.optional("all_keyword_names");
  takes_requires_grad = plan.number("takes_requires_grad");
  refuses_overlap = plan.number("refuses_overlap");
  draws = plan.number("draws");
  fills = plan.number("fills");
  result_type = plan.optional("result_type");

  if (const Ref name = plan.optional("kernel_name")) kernel = find_kernel(name);
  typing = {plan.number<Typing::Promote>("promote"), plan.number<Typing::Result>("result"), plan.optional("refusals"),
            plan.number<bool>("needs_elements")};

  inputs = plan.list("inputs", read_index);
  derivatives = plan.list("derivatives", read_derivative);
  captures = plan.list("captures", read_capture);
  differentiable_results = plan.number<uint64_t>("differentiable_results");
  rule = find_rule(plan.optional("rule_name"));
}

}  // namespace rushlight
