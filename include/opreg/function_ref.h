// A reference to any callable, like std::function_ref of C++26.
#ifndef OPREG_FUNCTION_REF_H_
#define OPREG_FUNCTION_REF_H_

#include <type_traits>
#include <utility>

namespace opreg {

template <typename Signature>
class FunctionRef;

// A parameter type for callbacks that are not stored. Unlike std::function it never allocates.
// It must not outlive the callable. As thread-safe as the callable is.
template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <typename F, typename = std::enable_if_t<std::is_invocable_r_v<Result, F&, Args...>>>
  FunctionRef(const F& callable) {
    if constexpr (std::is_function_v<F>) {
      target_.function = reinterpret_cast<void (*)()>(&callable);
      invoke_ = [](Target target, Args... args) -> Result {
        return reinterpret_cast<F*>(target.function)(std::forward<Args>(args)...);
      };
    } else {
      target_.object = &callable;
      invoke_ = [](Target target, Args... args) -> Result {
        return (*static_cast<const F*>(target.object))(std::forward<Args>(args)...);
      };
    }
  }

  Result operator()(Args... args) const { return invoke_(target_, std::forward<Args>(args)...); }

 private:
  union Target {
    const void* object;
    void (*function)();
  };

  Target target_{};
  Result (*invoke_)(Target, Args...);
};

}  // namespace opreg

#endif  // OPREG_FUNCTION_REF_H_
