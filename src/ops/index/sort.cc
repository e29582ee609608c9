// sort, argsort and topk. Equal elements keep their order, and NaN is larger than any number.
#include "ops/index/sort.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/elements.h"
#include "opreg/primitive.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

// All three operators are topk with some parameters fixed.
struct Ordering {
  enum Result { kIndices, kValues, kBoth, kMask };

  void DeclareOrder(Fields& fields) {
    fields.Optional("axis", axis, "The axis to sort along. None flattens the input.");
    fields.Optional("is_ascend", ascending, "Put the smallest element first.");
  }
  void DeclareIndexType(Fields& fields) {
    fields.Optional("dtype", index_dtype, "The dtype of the indices.");
  }

  // Values always come with their indices, which only `both` shows.
  int64_t num_outputs() const { return result == kValues || result == kBoth ? 2 : 1; }
  int64_t num_visible() const { return result == kBoth ? 2 : 1; }

  Shape ShapeToSort(const Shape& input) const { return axis ? input : Shape{input.size()}; }
  int64_t Count(int64_t extent) const { return k > 0 ? k : extent; }

  std::optional<int64_t> axis = -1;
  bool ascending = true;
  int64_t k = 0;
  Result result = kIndices;
  DType index_dtype = DType::kFloat32;
};

struct SortParams : Ordering {
  void Declare(Fields& fields) { DeclareOrder(fields); }
  void Check() {
    result = kValues;
    index_dtype = DType::kInt32;
  }
};

struct ArgsortParams : Ordering {
  void Declare(Fields& fields) {
    DeclareOrder(fields);
    DeclareIndexType(fields);
  }
};

struct TopkParams : Ordering {
  TopkParams() : Ordering{.ascending = false, .k = 1} {}
  void Declare(Fields& fields) {
    DeclareOrder(fields);
    fields.Optional("k", k, "How many elements to take. All if it is not positive.");
    fields.Optional("ret_typ", result, {"indices", "value", "both", "mask"},
                    "both is values, then indices. A mask is 1 at the elements taken, else 0.");
    DeclareIndexType(fields);
  }
};

void InferShapes(ShapeInference& shapes, const Ordering& p) {
  const Shape sorted = p.ShapeToSort(shapes.in(0));
  const int axis = sorted.Axis(p.axis.value_or(0));
  Require(p.k <= sorted[axis], "k is ", p.k, ", but there are only ", sorted[axis],
          " elements to choose from");
  for (int i = 0; i < shapes.num_outputs(); ++i) {
    shapes.set_out(
        i, p.result == Ordering::kMask ? shapes.in(0) : sorted.With(axis, p.Count(sorted[axis])));
  }
}

void InferTypes(TypeInference& types, const Ordering& p) {
  if (p.result != Ordering::kIndices) types.Unify(0, 0);
  if (p.result != Ordering::kMask) types.set_out(types.num_outputs() - 1, p.index_dtype);
}

SortDesc DescribeOrdering(const NodeView& node, const Ordering& p) {
  const AroundAxis in(p.ShapeToSort(node.in(0).shape), p.axis.value_or(0));
  AroundAxis out = in;
  out.extent = p.Count(in.extent);
  return {in, out, p.ascending,
          p.result == Ordering::kIndices ? SortDesc::kIndices
          : p.result == Ordering::kMask  ? SortDesc::kMask
                                         : SortDesc::kValues};
}

// A key and a position. Sorting these gives one result whatever the algorithm.
using Entry = std::pair<uint64_t, int64_t>;

// Sorts and writes one row at a time.
class RowSorter {
 public:
  RowSorter(const SortDesc& desc, const Ordering& p) : p_(p), in_(desc.in), out_(desc.out) {}

  int64_t rows() const { return in_.rows(); }
  int64_t extent() const { return in_.extent; }
  // How many entries a row needs.
  int64_t room() const { return std::min(extent(), 2 * out_.extent + kFewestSpareEntries); }

  template <typename T>
  void Run(const KernelCall& call, int64_t row, Entry* entries) const {
    const int64_t step = in_.inner;
    const int64_t start = in_.RowStart(row);
    const T* x = call.in<T>(0) + start;
    Select(x, entries);
    const std::span<Entry> taken(entries, out_.extent);
    if (p_.result == Ordering::kMask) {
      T* mask = call.out<T>() + start;
      for (int64_t i = 0; i < extent(); ++i) mask[i * step] = T{};
      for (const Entry& entry : taken) mask[entry.second * step] = ConvertElement<T>(1);
      return;
    }
    std::sort(entries, entries + out_.extent);
    const int64_t first = out_.RowStart(row);
    WriteIndices(taken, call.outputs.back(), first);
    for (int64_t i = 0; i < out_.extent && p_.result != Ordering::kIndices; ++i) {
      call.out<T>()[first + i * step] = x[entries[i].second * step];
    }
  }

 private:
  static constexpr int64_t kFewestSpareEntries = 4;

  void WriteIndices(std::span<const Entry> entries, void* indices, int64_t at) const {
    VisitDType(p_.index_dtype, [&]<typename Index>(Index) {
      for (const Entry& entry : entries) {
        static_cast<Index*>(indices)[at] = ConvertElement<Index>(entry.second);
        at += out_.inner;
      }
    });
  }

  // Brings the entries to be taken to the front. Whenever the room is full, only the best stay, and
  // the worst of those is a bar that few of the later elements pass.
  template <typename T>
  void Select(const T* x, Entry* entries) const {
    const uint64_t flip = p_.ascending ? 0 : UINT64_MAX;
    const int64_t length = extent();
    const int64_t step = in_.inner;
    const int64_t full = room();
    const auto key = [=](int64_t i) { return KeyOf(x[i * step]) ^ flip; };
    for (int64_t i = 0; i < full; ++i) entries[i] = {key(i), i};
    for (int64_t i = full, count = full; count > out_.extent;) {
      std::nth_element(entries, entries + out_.extent - 1, entries + count);
      const uint64_t bar = entries[out_.extent - 1].first;
      for (count = out_.extent; i < length; ++i) {
        if (key(i) >= bar) [[likely]]
          continue;
        if (count == full) break;
        entries[count++] = {key(i), i};
      }
    }
  }

  Ordering p_;
  AroundAxis in_;
  AroundAxis out_;
};

Kernel BuildOrdering(KernelSetup& setup, const Ordering& p) {
  constexpr int64_t kCostPerElement = 32;
  const RowSorter sorter(DescribeOrdering(setup, p), p);
  setup.ReserveLaneScratch(sorter.room() * int64_t{sizeof(Entry)});
  return [sorter, dtype = setup.in(0).dtype](const KernelCall& call) {
    call.ParallelFor(sorter.rows(), sorter.extent() * kCostPerElement,
                     [&](int64_t begin, int64_t end, std::byte* scratch) {
                       VisitDType(dtype, [&]<typename T>(T) {
                         for (int64_t row = begin; row < end; ++row) {
                           sorter.Run<T>(call, row, reinterpret_cast<Entry*>(scratch));
                         }
                       });
                     });
  };
}

template <typename Params>
OpDef DefineOrdering(Transaction& tx, std::string_view name, std::string description) {
  OpDef op(tx, name, std::move(description));
  op.inputs({"data"}).params<Params>();
  return op.outputs({}, CountOf<Params>(&Params::num_outputs))
      .visible_outputs(CountOf<Params>(&Params::num_visible))
      .forward_shapes([](ShapeInference& shapes) { InferShapes(shapes, shapes.params<Params>()); })
      .types([](TypeInference& types) { InferTypes(types, types.params<Params>()); })
      .primitive([](const NodeView& node) { return DescribeOrdering(node, node.params<Params>()); })
      .kernel([](KernelSetup& setup) { return BuildOrdering(setup, setup.params<Params>()); });
}

}  // namespace

void RegisterSort(Transaction& tx) {
  DefineOrdering<SortParams>(tx, "sort", "Sorts along an axis.").aliases({"_npi_sort"});
  DefineOrdering<ArgsortParams>(tx, "argsort", "The indices that would sort along an axis.")
      .aliases({"_npi_argsort"});
  DefineOrdering<TopkParams>(tx, "topk",
                             "The k largest or smallest elements along an axis, in order.")
      .aliases({"_npx_topk"});
}

}  // namespace opreg::ops
