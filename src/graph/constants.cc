#include "graph/constants.h"

#include "graph/compile_cache.h"
#include "opreg/device.h"

namespace opreg {

ConstantPtr ComputeConstant(const PassContext& context, Digest id, int64_t bytes,
                            FunctionRef<void(std::byte*)> fill) {
  const auto build = [&]() -> ConstantPtr {
    auto constant = std::make_shared<Constant>(Constant{Buffer(bytes), id});
    fill(constant->bytes.data());
    return constant;
  };
  return context.constants == nullptr ? build() : context.constants->packed.GetOrBuild(id, build);
}

GpuConstantPtr UploadConstant(const PassContext& context, Digest id,
                              FunctionRef<ConstantPtr()> elements) {
  Device& gpu = *context.gpu;
  const auto build = [&]() -> GpuConstantPtr {
    const ConstantPtr constant = elements();
    std::shared_ptr<std::byte> copy = gpu.Allocate(constant->bytes.size());
    const std::shared_ptr<Stream> stream = gpu.TakeStream();
    gpu.Use([&] {
      stream->Copy(copy.get(), constant->bytes.data(), constant->bytes.size());
      stream->Wait();  // The streams that will read it know nothing of this one.
    });
    return copy;
  };
  if (context.constants == nullptr) return build();
  // The copy keeps its device alive, so no other can get the same address meanwhile.
  return context.constants->on_gpus.GetOrBuild(
      id.Then(Str("on device ", reinterpret_cast<uintptr_t>(&gpu))), build);
}

Digest DigestOf(const KernelDef& kernel) {
  return Digest::Of(Str("kernel ", reinterpret_cast<uintptr_t>(&kernel)));
}

Digest WithValue(const Digest& digest, const Value& value) {
  const std::string_view extents(reinterpret_cast<const char*>(value.shape.begin()),
                                 value.shape.rank() * sizeof(int64_t));
  const Digest contents = value.constant ? value.constant->id : Digest();
  return digest.Then(contents).Then(extents).Then(NameOf(value.dtype));
}

}  // namespace opreg
