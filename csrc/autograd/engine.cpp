#include "autograd/engine.h"

#include <algorithm>
#include <queue>

#include "core/journal.h"
#include "dispatch/dispatch.h"
#include "dispatch/fusion.h"

namespace rushlight {
namespace {

TensorRef sum_to(TensorRef grad, const Dims& sizes) {
  const int lead = grad->ndim() - sizes.size();
  Dims dims;
  for (int dim = 0; dim < grad->ndim(); ++dim)
    if (dim < lead || sizes[dim - lead] != grad->sizes[dim]) dims.push_back(dim);
  const bool keep = dims.size() > lead;
  grad = tensor_from(ops::sum, grad, tuple_of_ints(dims), py_bool(keep));
  return keep && lead ? tensor_from(ops::view, grad, tuple_of_ints(sizes)) : grad;
}

// Sums away broadcasting and undoes promotion, so that no derivative has to.
TensorRef conform(TensorRef grad, const ResultInfo& wanted, const Node* from) {
  static Supplied convert_gradient("convert_gradient");
  if (grad->sizes != wanted.sizes) {
    require(broadcasts_to(wanted.sizes, grad->sizes), from ? Py_TYPE(const_cast<Node*>(from))->tp_name : "the caller",
            " gave an invalid gradient: its shape is ", grad->sizes, ", which does not sum to ", wanted.sizes);
    grad = sum_to(std::move(grad), wanted.sizes);
  }
  if (grad->dtype == wanted.dtype && grad->device() == wanted.device) return grad;
  return tensor_from(convert_gradient, grad, wanted.dtype, wanted.device);
}

void add_into(TensorRef& total, TensorRef grad) {
  if (!total) {
    total = std::move(grad);
    return;
  }
  if (!total->is_strided() && grad->is_strided()) std::swap(total, grad);  // their sum is strided
  if (!thread_state.grad_enabled && !((total->own_layers | grad->own_layers) & kTransforms)) {
    if (!is_sole_owner(total) && is_sole_owner(grad)) std::swap(total, grad);
    if (is_sole_owner(total)) return void(ops::add_(total, grad));
  }
  total = tensor_from(ops::add, total, grad);
}

void filter_through(PyObject* hooks, const char* method, std::span<TensorRef> grads) {
  std::ranges::move(gradients_from(call_method(hooks, method, tuple_of_gradients(grads)), grads.size()), grads.begin());
}

// Graphs are shared between threads and nested passes, so all that a pass knows lives here and not in the nodes.
class Pass {
 public:
  Pass(std::span<const Edge> roots, std::span<const Edge> inputs, PassOptions options)
      : inputs_(inputs), options_(options), captured_(inputs.size()) {
    lay_out(roots);
    if (!inputs.empty()) keep_what_leads_to_inputs();
  }

  Gradients run(std::span<const Edge> roots, Gradients grads) {
    const Scoped recording(thread_state.grad_enabled, options_.create_graph);
    // Derivatives are not the user's calls, so they are neither overridden nor cast.
    const Scoped modes(thread_state.layers_on, thread_state.layers_on & (kTransforms | kObservers | kFusion));
    const Scoped overrides(thread_state.layers_off, thread_state.layers_off | kOverrides);
    const Scoped device(thread_state.default_device, nullptr);
    const Scoped numbered(thread_state.backward_pass, number_);
    const Scoped innermost(running, this);
    for (size_t i = 0; i < roots.size(); ++i) send(std::move(grads[i]), root_tasks_[i], roots[i].index, nullptr);
    for (int task = 0; task < std::ssize(tasks_); ++task)
      if (!tasks_[task].waiting) make_ready(task);
    while (!ready_.empty()) {
      const int task = ready_.top().second;
      ready_.pop();
      check_status(PyErr_CheckSignals());
      step(tasks_[task]);
    }
    return std::move(captured_);
  }

  bool reaches(const Node* node) const {
    const auto found = std::ranges::find(tasks_, node, &Task::identity);
    return found != tasks_.end() && is_needed(found - tasks_.begin());
  }

  bool is_fused() const { return fused_; }
  bool has_inputs() const { return !inputs_.empty(); }

  static inline thread_local const Pass* running = nullptr;

 private:
  struct Task {
    NodeRef node;  // let go once it has run
    const Node* identity;
    int first_link = 0, link_count = 0, first_slot = 0, slot_count = 0;
    int waiting = 0;      // for this many links
    int last_input = -1;  // the head of its list in `earlier_input_`
    bool runs = true;
  };
  struct Link {
    int task, index;  // the task is -1 if the edge leads nowhere
  };

  // Runs no Python code, so no other pass can touch the nodes' scratch fields meanwhile.
  void lay_out(std::span<const Edge> roots) {
    int slots = 0;
    const auto task_of = [&](Node* node) {
      if (node->visited_by != number_) {
        node->visited_by = number_;
        node->task = tasks_.size();
        tasks_.push_back(
            {.node = share(node), .identity = node, .first_slot = slots, .slot_count = node->results.size()});
        slots += node->results.size();
      }
      return node->task;
    };
    tasks_.reserve(16);
    links_.reserve(32);
    for (const Edge& root : roots) root_tasks_.push_back(task_of(root.node));
    for (size_t i = 0; i < tasks_.size(); ++i) {
      const Node* node = tasks_[i].node;
      fused_ |= node->fused;
      tasks_[i].first_link = links_.size();
      tasks_[i].link_count = node->edges.size();
      for (const Edge& edge : node->edges) {
        links_.push_back({edge.node ? task_of(edge.node) : -1, edge.index});
        if (edge.node) ++tasks_[links_.back().task].waiting;
      }
    }
    slots_.resize(slots);
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      const Node* node = inputs_[i].node;
      earlier_input_.push_back(node && node->visited_by == number_ ? std::exchange(tasks_[node->task].last_input, i)
                                                                   : -1);
    }
  }

  std::span<Link> links_of(const Task& task) { return std::span(links_).subspan(task.first_link, task.link_count); }
  bool is_needed(int task) const { return task >= 0 && (tasks_[task].runs || tasks_[task].last_input >= 0); }

  void keep_what_leads_to_inputs() {
    std::vector<int> order, waiting;
    for (int task = 0; task < std::ssize(tasks_); ++task) {
      waiting.push_back(tasks_[task].waiting);
      if (!waiting.back()) order.push_back(task);
    }
    for (size_t i = 0; i < order.size(); ++i)
      for (const Link& link : links_of(tasks_[order[i]]))
        if (link.task >= 0 && !--waiting[link.task]) order.push_back(link.task);
    for (auto next = order.rbegin(); next != order.rend(); ++next) {
      Task& task = tasks_[*next];
      task.runs = (options_.accumulate && task.last_input >= 0 && task.node->leaf) ||
                  std::ranges::any_of(links_of(task), [&](const Link& link) { return is_needed(link.task); });
    }
  }

  void make_ready(int task) {
    if (is_needed(task)) ready_.emplace(tasks_[task].node->sequence, task);
  }

  void send(TensorRef grad, int task, int index, const Node* from) {
    if (!grad || !is_needed(task)) return;
    const Task& target = tasks_[task];
    require(index < target.slot_count && target.node->results[index].dtype, "a node has no tensor as result ", index);
    add_into(slots_[target.first_slot + index], conform(std::move(grad), target.node->results[index], from));
  }

  void step(Task& task) {
    const NodeRef node = std::move(task.node);
    journal::attend();
    const journal::Span span(journal::kBackward, journal::identity(node), Py_TYPE(node.get()), node->op,
                             node->sequence);
    const std::span<TensorRef> grads = std::span(slots_).subspan(task.first_slot, task.slot_count);
    const Ref leaf_hooks = node->leaf ? node->leaf->hooks : nullptr, hooks = node->hooks;
    if (leaf_hooks) filter_through(leaf_hooks, "on_gradients", grads);
    if (hooks) filter_through(hooks, "on_gradients", grads);
    if (!options_.accumulate)
      for (int i = task.last_input; i >= 0; i = earlier_input_[i])
        if (inputs_[i].index < task.slot_count) captured_[i] = grads[inputs_[i].index];
    if (!task.runs) return;

    const std::span<Link> links = links_of(task);
    SmallVector<bool, 8> needed;
    for (const Link& link : links) needed.push_back(is_needed(link.task));
    Gradients out = apply(node, hooks, grads, needed);
    if (leaf_hooks) call_method(leaf_hooks, "after_accumulating", node->leaf);
    std::ranges::fill(grads, nullptr);
    if (!options_.retain_graph) node->release_saved();
    for (size_t i = 0; i < links.size(); ++i) {
      if (!needed[i]) continue;
      send(std::move(out[i]), links[i].task, links[i].index, node);
      if (!--tasks_[links[i].task].waiting) make_ready(links[i].task);
    }
  }

  static Gradients apply(Node* node, PyObject* hooks, std::span<TensorRef> grads, const SmallVector<bool, 8>& needed) {
    static Supplied apply_with_hooks("apply_with_hooks");
    if (!hooks) return node->apply(grads, needed.data());
    const Ref needs = tuple_of(needed.size(), [&](int i) { return share(py_bool(needed[i])); });
    return gradients_from(apply_with_hooks(node, tuple_of_gradients(grads), needs), needed.size());
  }

  static inline int64_t passes_ = 0;
  const int64_t number_ = passes_++;
  std::span<const Edge> inputs_;
  PassOptions options_;
  bool fused_ = false;
  std::vector<Task> tasks_;
  std::vector<Link> links_;
  std::vector<TensorRef> slots_;  // the sums so far, one for each result of each node
  SmallVector<int, 4> root_tasks_, earlier_input_;
  std::priority_queue<std::pair<uint64_t, int>> ready_;
  Gradients captured_;
};

}  // namespace

bool will_reach(const Node* node) { return Pass::running && Pass::running->reaches(node); }
bool pass_fills_every_leaf() { return Pass::running && !Pass::running->has_inputs(); }

Gradients run_backward(std::span<const Edge> roots, Gradients grads, std::span<const Edge> inputs,
                       PassOptions options) {
  journal::attend();
  const journal::Span span(journal::kPass);
  Pass pass(roots, inputs, options);
  const auto run = [&] { return pass.run(roots, std::move(grads)); };
  return pass.is_fused() ? Fusing().run(run) : run();
}

}  // namespace rushlight
