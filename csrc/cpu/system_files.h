// Reading what Linux says of the machine.
#pragma once

#include <cstdio>
#include <string>

namespace rushlight::cpu {

// The first number in a file, or the second. Zero if there is none.
inline long number_in(const std::string& path, bool second = false) {
  long numbers[2] = {};
  if (FILE* file = std::fopen(path.c_str(), "r")) {
    if (std::fscanf(file, "%ld %ld", &numbers[0], &numbers[1]) < 1) numbers[0] = 0;
    std::fclose(file);
  }
  return numbers[second];
}

}  // namespace rushlight::cpu
