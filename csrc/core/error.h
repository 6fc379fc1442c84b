// Errors that reach the user. Each kind becomes the Python exception of the same name.
#pragma once

#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace rushlight {

enum class ErrorKind { Runtime, Index, Value, Type, NotImplemented, Overflow, Buffer };

// Visible, because the CPU back end is a library of its own and the core catches what it throws.
struct __attribute__((visibility("default"))) Error : std::exception {
  Error(ErrorKind kind, std::string message) : kind(kind), message(std::move(message)) {}
  const char* what() const noexcept override { return message.c_str(); }

  ErrorKind kind;
  std::string message;
};

inline void append(std::string& text, std::string_view part) { text += part; }

template <class T>
  requires std::is_arithmetic_v<T>
void append(std::string& text, T number) {
  text += std::to_string(number);
}

inline void append(std::string& text, std::span<const int64_t> values) {
  text += '[';
  for (size_t i = 0; i < values.size(); ++i) text += (i ? ", " : "") + std::to_string(values[i]);
  text += ']';
}

// Throws the parts, joined. The boundary puts the operator's name in front.
template <ErrorKind kind = ErrorKind::Runtime, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  throw Error(kind, std::move(text));
}

template <ErrorKind kind = ErrorKind::Runtime, class... Parts>
[[gnu::always_inline]] inline void require(bool holds, const Parts&... parts) {
  if (!holds) [[unlikely]]
    fail<kind>(parts...);
}

}  // namespace rushlight
