// Matrix products on a packed right-hand side, around the micro-kernel in simd/tiles-inl.h.
//
//   const Gemm gemm(rows, columns, depth);
//   gemm.Pack({weights}, packed);  // Once, if they are constant.
//   gemm.Run(call, {.a = x, .a_stride = depth, .packed = packed, .c = y, .c_stride = columns});
//
// Every element is summed in the order of its terms, so neither the blocking nor the number of
// threads changes a bit.
//
// It moves 32-bit words, which it calls floats. With the routines for integers, a word of either
// side holds several terms of the depth, and the bias and the result are int32. With those for
// bfloat16 the weights are given as floats, and so are the rows unless they come in words.
#ifndef OPREG_BACKENDS_CPU_KERNELS_GEMM_H_
#define OPREG_BACKENDS_CPU_KERNELS_GEMM_H_

#include <cstring>
#include <string>
#include <vector>

#include "backends/cpu/simd/routines.h"
#include "opreg/function_ref.h"
#include "opreg/kernel.h"

namespace opreg::cpu {

// The sizes and the blocking of one product. Immutable and thread-safe.
class Gemm {
 public:
  // The right-hand side as it is stored: (columns, depth). It is packed times scale[column] if
  // there is a scale.
  struct Matrix {
    const float* data;
    const float* scale = nullptr;
    // Above 1, the depth is stored as (channel, tap), as in a filter, but multiplied as (tap,
    // channel).
    int64_t taps = 1;
  };

  // A row of `a` is runs of one length at these offsets from its start.
  struct Runs {
    std::vector<int64_t> offsets;
    int64_t length;
    bool are_words = false;  // For bfloat16: `a` is rounded already, and they count in pairs.
  };

  // Writes where rows [first, first + count) start in `a`. If there is room for `live_runs`, also a
  // mask for each row, without the bits of runs that are all zeros.
  using LocateRows =
      FunctionRef<void(int64_t first, int64_t count, int64_t* offsets, uint64_t* live_runs)>;

  // c = activation(a * packed + bias + addend).
  struct Operands {
    const float* a = nullptr;
    int64_t a_stride = 0;
    const float* packed = nullptr;
    const float* bias = nullptr;    // One for each column, or null.
    const float* addend = nullptr;  // Laid out like `c`, which it may be; or null.
    FusedActivation activation = {};
    float* c = nullptr;
    int64_t c_stride = 0;
    const LocateRows* locate_rows = nullptr;  // If given, instead of a_stride.
    bool has_dead_runs = false;               // Which `locate_rows` can tell, for fewer than 64.
    const float* next_packed = nullptr;       // That of the product to follow, to fetch ahead.
    // Sums start from the bias, which is free, unless it might round away the digits of the terms.
    bool adds_bias_last = false;
    std::byte* scratch = nullptr;  // This thread's, of scratch_bytes().
  };

  // `rows` and `columns` must be positive. One that a single thread will run is cut into fewer
  // pieces.
  Gemm(int64_t rows, int64_t columns, int64_t depth, bool is_for_one_thread = false,
       const GemmRoutines& simd = ChooseGemmRoutines())
      : Gemm(rows, columns, Runs{{0}, depth}, is_for_one_thread, simd) {}
  Gemm(int64_t rows, int64_t columns, Runs given, bool is_for_one_thread = false,
       const GemmRoutines& simd = ChooseGemmRoutines());

  int64_t columns() const { return columns_; }
  int64_t scratch_bytes() const;
  int64_t packed_size() const;  // In floats.
  std::string packing() const;  // For KernelSetup::Derive: what the packed order depends on.
  void Pack(const Matrix& matrix, float* packed) const;
  // Gives back a matrix that was packed in float32, without a scale.
  void Unpack(const float* packed, int64_t taps, float* matrix) const;

  // For bfloat16: the same product in float32, and packing from what that has packed.
  Gemm InFloat32() const { return {rows_, columns_, Runs{run_offsets_, run_terms_}}; }
  void PackRounded(const float* packed_floats, float* packed) const;

  // Where a column lies in the packed matrix, for reading and writing terms of any type one by one.
  struct Column {
    template <typename Term>
    int64_t ByteOf(uint64_t k) const {
      constexpr uint64_t kTerms = sizeof(uint32_t) / sizeof(Term);  // In a word.
      return (first + k / kTerms * stride) * sizeof(float) + k % kTerms * sizeof(Term);
    }
    template <typename Term>
    void Set(void* packed, uint64_t k, Term term) const {
      std::memcpy(static_cast<std::byte*>(packed) + ByteOf<Term>(k), &term, sizeof term);
    }
    template <typename Term>
    Term Get(const void* packed, uint64_t k) const {
      Term term;
      std::memcpy(&term, static_cast<const std::byte*>(packed) + ByteOf<Term>(k), sizeof term);
      return term;
    }

    int64_t first;   // In words.
    int64_t stride;  // The width of its panel.
  };
  Column ColumnOf(int64_t column) const;
  static void ClearHeader(float* packed);  // For whoever fills the panels that way.

  // For a matrix that is 0 but for `count` blocks on its diagonal, which are stored one after
  // another. The columns must fit one vector.
  void PackDiagonal(const Matrix& blocks, int64_t count, float* packed) const;

  // Where the first panel starts, with one row of whole vectors for each step of the depth.
  const float* Panels(const float* packed) const { return Weights(packed, 0, slabs_[0]); }

  // On the call's threads, with their scratch.
  void Run(const KernelCall& call, const Operands& operands) const;
  // On this thread, as inside a parallel loop.
  void Run(const Operands& operands) const { RunPieces(operands, 0, pieces()); }

  // The same for some columns, of which the first starts a panel. They start `c` too.
  void RunColumns(const Operands& operands, int64_t first, int64_t count) const;

  // The work as independent pieces, for loops over several products.
  int64_t pieces() const { return blocks_ * groups_; }
  int64_t piece_cost() const;
  void RunPieces(const Operands& operands, int64_t begin, int64_t end) const;

  // The same, but each region of the product is written densely to the start of `c`, and handed to
  // `consume`.
  struct Region {
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
  };
  void StreamPieces(Operands operands, int64_t begin, int64_t end,
                    FunctionRef<void(const Region&)> consume) const;
  int64_t most_region_size() const;

 private:
  // A part of the depth: some whole runs, or a part of one.
  struct Slab {
    int64_t first_run;
    int64_t runs;
    int64_t skip;
    int64_t run_length;
  };

  // A slab of a block of `a`, as a PanelProduct has it.
  struct Left {
    const float* a;
    const int64_t* row_offsets;
    const int64_t* run_offsets;
    int64_t runs;
    int64_t run_length;
  };

  void PackFloats(const Matrix& matrix, float* packed) const;
  // `c` starts at the element `origin` of the product.
  void RunBlock(const Operands& o, int64_t block, int64_t first_panel, int64_t end_panel,
                int64_t origin = 0) const;
  int64_t FirstPanel(int64_t group) const;
  int64_t PaddedWidth(int64_t panel) const;
  const float* Weights(const float* packed, int64_t panel, const Slab& slab) const;
  Left RoundRows(const Left& given, int64_t rows, int64_t skip, std::byte* scratch) const;
  template <typename Visitor>
  void ForEachBand(int64_t begin, int64_t end, const Visitor& visit) const;

  const GemmRoutines* simd_;
  bool rounds_rows_;
  int64_t rows_;
  int64_t columns_;
  std::vector<int64_t> run_offsets_;
  int64_t run_length_;  // In packed words, as are the depth and the slabs.
  int64_t run_terms_;   // The same in floats, before they are rounded.
  int64_t depth_;
  int64_t panels_;
  int64_t whole_panels_;
  int64_t group_panels_;
  int64_t panel_stride_;
  int64_t groups_;  // Of panels. The last takes those that are left over.
  std::vector<Slab> slabs_;
  bool streams_weights_;  // They do not stay in the second-level cache.
  int64_t block_rows_;
  int64_t blocks_;
  int64_t band_groups_;
};

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_GEMM_H_
