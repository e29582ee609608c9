#include "graph/constants.h"

#include "graph/compile_cache.h"
#include "opreg/device.h"

namespace opreg {

ConstantPtr ComputeConstant(const PassContext& context, Digest id, int64_t bytes,
                            FunctionRef<void(std::byte*)> fill) {
  const auto build = [&]() -> ConstantPtr {
    Buffer buffer(bytes);
    fill(buffer.data());
    return std::make_shared<Constant>(Constant{std::move(buffer), id});
  };
  return context.constants == nullptr ? build() : context.constants->packed.GetOrBuild(id, build);
}

GpuConstantPtr UploadConstant(const PassContext& context, Digest id,
                              FunctionRef<ConstantPtr()> elements) {
  Device& gpu = *context.gpu;
  const auto build = [&]() -> GpuConstantPtr {
    const ConstantPtr constant = elements();
    std::shared_ptr<std::byte> copy = gpu.Allocate(constant->bytes.size());
    const std::shared_ptr<const std::byte> bytes = constant->bytes.Borrow();
    const std::shared_ptr<Stream> stream = gpu.TakeStream();
    gpu.Use([&] {
      stream->Copy(copy.get(), bytes.get(), constant->bytes.size());
      stream->Wait();  // The streams that will read it know nothing of this one.
    });
    return copy;
  };
  if (context.constants == nullptr) return build();
  // The copy keeps its device alive, so no other can get the same address meanwhile.
  return context.constants->on_gpus.GetOrBuild(
      id.Then(Str("on device ", reinterpret_cast<uintptr_t>(&gpu))), build);
}

BorrowedInputs::BorrowedInputs(const NodeView& node, const std::vector<int>& inputs) {
  for (const int input : inputs) {
    data.push_back(owners.emplace_back(node.in(input).constant->bytes.Borrow()).get());
  }
}

const Constant* HolderOf(const Constant& constant) {
  const Constant* holder = &constant;
  while (const Constant* next = holder->bytes.replacement()) holder = next;
  return holder;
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
