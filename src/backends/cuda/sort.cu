// sort, argsort and topk.
#include "backends/cuda/kernels.h"
#include "backends/cuda/sort.cuh"
#include "ops/index/sort.h"

namespace opreg::cuda {
namespace {

using ops::SortDesc;

struct ElementKey {
  OPREG_DEVICE uint32_t operator()(uint32_t row, uint32_t position, const Operands& t) const {
    const uint32_t key = SortKey(t.in[0][desc.in.RowStart(row) + position * desc.in.inner]);
    return desc.ascending ? key : ~key;
  }
  SortDesc desc;
};

struct WriteSorted {
  OPREG_DEVICE void operator()(uint32_t i, const Operands& t) const {
    const uint32_t row = extent.Quotient(i);
    const uint32_t k = extent.Remainder(i);
    const SortEntry* entries = sorted + row * desc.in.extent;
    if (desc.result == SortDesc::kMask) {
      const SortEntry own = SortEntry::Of(ElementKey{desc}(row, k, t), k);
      const bool is_taken = own.bits <= entries[desc.out.extent - 1].bits;
      return t.out[0].Set(desc.in.RowStart(row) + k * desc.in.inner, is_taken ? 1 : 0);
    }
    const int64_t source = entries[k].position();
    const int64_t target = desc.out.RowStart(row) + k * desc.out.inner;
    const Operand indices = t.out[desc.result == SortDesc::kValues ? 1 : 0];
    StoreElement(indices.data, indices.dtype, target, source);
    if (desc.result == SortDesc::kValues) {
      t.out[0].Set(target, t.in[0][desc.in.RowStart(row) + source * desc.in.inner]);
    }
  }
  SortDesc desc;
  Divisor extent;  // Of the output's rows.
  const SortEntry* sorted;
};

Kernel BuildSort(KernelSetup& setup, const SortDesc& desc) {
  const RowSort sort(setup, desc.in.rows(), desc.in.extent, desc.out.extent);
  const int64_t count = setup.out().shape.size();
  return [=, all = Operands(setup)](const KernelCall& call) {
    const Operands t = all.At(call);
    const SortEntry* sorted = sort.Queue(call, t, ElementKey{desc});
    QueueElements(call, count, t, WriteSorted{desc, Divisor(count / desc.in.rows()), sorted});
  };
}

}  // namespace

void AddSortKernels(Transaction& tx) { AddKernel(tx, BuildSort, kRealInput); }

}  // namespace opreg::cuda
