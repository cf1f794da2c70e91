// Compile-time checks that our declarations of another library agree with its own headers.
#pragma once

#include <cstddef>
#include <type_traits>

#define SAME(Declared, Real, declared_field, real_field)                            \
  static_assert(offsetof(Declared, declared_field) == offsetof(Real, real_field) && \
                sizeof(Declared::declared_field) == sizeof(Real::real_field))

template <class T>
constexpr int kPassedAs = std::is_pointer_v<T> ? -1 : int(sizeof(T));
template <>
constexpr int kPassedAs<void> = 0;

template <class Result, class... Arguments, class RealResult, class... RealArguments>
constexpr bool have_same_abi(Result (*)(Arguments...), RealResult (*)(RealArguments...)) {
  return kPassedAs<Result> == kPassedAs<RealResult> &&
         ((kPassedAs<Arguments> == kPassedAs<RealArguments>) && ...);
}
