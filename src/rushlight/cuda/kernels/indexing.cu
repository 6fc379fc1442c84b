// Gather and scatter. Each pairs some items with the slots of a table that an index chooses.
#include "quads.cuh"

enum Part { kTable, kItems, kIndex };
enum Mode { kReplace, kAdd, kMultiply, kMaximum, kMinimum };

struct Pairing {
  char* data[3];
  int64_t type, mode;
  int64_t size, stride, from_end;  // of the table's indexed dimension
  Walk<3> shared;                  // among the threads
  Walk<3> in_turn;                 // by each thread, so that it alone writes to its slots; or else one position
};

// Calls `act(slot, item)` for this thread's pairs.
template <class Act>
RL_INLINE void each_pair(const Pairing& args, Act act) {
  if (thread_number() >= args.shared.count) return;
  int64_t origins[3] = {};
  args.shared.add_offsets(thread_number(), origins);
#pragma unroll 1
  for (int64_t turn = 0; turn < args.in_turn.count; ++turn) {
    int64_t offsets[3] = {origins[0], origins[1], origins[2]};
    args.in_turn.add_offsets(turn, offsets);
    const int64_t given = item_at<int64_t>(args.data[kIndex] + offsets[kIndex]);
    const int64_t position = given < 0 && args.from_end ? given + args.size : given;
    if (uint64_t(position) < uint64_t(args.size))
      act(args.data[kTable] + offsets[kTable] + position * args.stride, args.data[kItems] + offsets[kItems]);
    else
      fail<ErrorKind::Index>("index {} is out of range for a dimension of size {}", given, args.size);
  }
}

RL_KERNEL(gather, Pairing) {
  each_pair(args, [&](char* slot, char* item) {
    visit_size(args.type, [=]<class S>(S) { item_at<S>(item) = item_at<S>(slot); });
  });
}

template <class S>
RL_INLINE S combined(S old, S item, int mode) {
  if constexpr (is_same<S, Bool> || is_same<S, Float16> || is_same<S, BFloat16>) {
    return convert<S>(combined(convert<float>(old), convert<float>(item), mode));
  } else {
    if constexpr (!is_complex<S>)
      if (mode >= kMaximum) return mode == kMaximum ? maths::maximum(old, item) : maths::minimum(old, item);
    return mode == kAdd ? old + item : old * item;
  }
}

// Swaps the word that holds the slot, until no other thread has come between.
template <class Word, class S>
RL_INLINE void combine_in_word(char* slot, S item, int mode) {
  const int skipped = uint64_t(slot) % sizeof(Word), shift = 8 * skipped;
  const Word mask = Word(-1) >> 8 * (sizeof(Word) - sizeof(S)) << shift;
  Word* const word = &item_at<Word>(slot - skipped);
  for (Word seen = *word, expected = ~seen; seen != expected;) {
    expected = seen;
    Word bits = seen >> shift;
    S value;
    memcpy(&value, &bits, sizeof(S));
    value = combined(value, item, mode);
    memcpy(&bits, &value, sizeof(S));
    seen = atomicCAS(word, expected, (expected & ~mask) | (bits << shift & mask));
  }
}

template <class S>
RL_INLINE void combine_atomically(char* slot, S item, int mode) {
  if constexpr (is_same<S, Complex128>) {  // which is too wide to swap, so its products are always taken in turn
    atomicAdd(&item_at<double>(slot), item.re);
    atomicAdd(&item_at<double>(slot + 8), item.im);
  } else {
    if constexpr (is_float<S> || is_same<S, int32_t>)
      if (mode == kAdd) return void(atomicAdd(&item_at<S>(slot), item));
    if constexpr (is_same<S, int64_t>)
      if (mode == kAdd) return void(atomicAdd(&item_at<uint64_t>(slot), uint64_t(item)));
    if constexpr (sizeof(S) == 8)
      combine_in_word<uint64_t>(slot, item, mode);
    else
      combine_in_word<uint32_t>(slot, item, mode);
  }
}

RL_KERNEL(scatter_in_turn, Pairing) {
  each_pair(args, [&](char* slot, char* item) {
    if (args.mode == kReplace) return visit_size(args.type, [=]<class S>(S) { item_at<S>(slot) = item_at<S>(item); });
    visit_type(args.type,
               [&]<class S>(S) { item_at<S>(slot) = combined(item_at<S>(slot), item_at<S>(item), args.mode); });
  });
}

RL_KERNEL(scatter_atomically, Pairing) {
  each_pair(args, [&](char* slot, char* item) {
    visit_type(args.type, [&]<class S>(S) { combine_atomically(slot, item_at<S>(item), args.mode); });
  });
}
