// Products of integer matrices, which cuBLAS lacks. A thread takes one element of the result.
#include "quads.cuh"

struct Product {
  char *out, *left, *right;
  int64_t type, adds, depth, left_step, right_step;
  Walk<3> results;
};

RL_KERNEL(integer_product, Product) {
  if (thread_number() >= args.results.count) return;
  int64_t offsets[3] = {};
  args.results.add_offsets(thread_number(), offsets);
  const auto read = [&](const char* address) -> uint64_t { return read_one<int64_t>(address, args.type); };
  uint64_t total = args.adds ? read(args.out + offsets[0]) : 0;
#pragma unroll 1
  for (int64_t i = 0; i < args.depth; ++i)
    total += read(args.left + offsets[1] + i * args.left_step) * read(args.right + offsets[2] + i * args.right_step);
  write_one(args.out + offsets[0], args.type, int64_t(total));
}
