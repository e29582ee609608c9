// Matrix products on a packed right-hand side, around the micro-kernel in simd/gemm.cc.
//
//   const Gemm gemm(rows, columns, depth);
//   gemm.Pack({weights}, packed);  // Once, if they are constant.
//   gemm.Run(call, {.a = x, .a_stride = depth, .packed = packed, .c = y, .c_stride = columns});
//
// Every element is summed in the order of its terms, so neither the blocking nor the number of
// threads changes a bit.
//
// It moves 32-bit words, which it calls floats. With the routines for bytes, a word of either side
// holds several integers of the depth, and the bias and the result are int32.
#ifndef OPREG_BACKENDS_CPU_KERNELS_GEMM_H_
#define OPREG_BACKENDS_CPU_KERNELS_GEMM_H_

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
    // If given, writes where rows [first, first + count) start in `a`, instead of a_stride.
    const FunctionRef<void(int64_t first, int64_t count, int64_t* offsets)>* locate_rows = nullptr;
    const float* next_packed = nullptr;  // That of the product to follow, to fetch ahead.
    // Sums start from the bias, which is free, unless it might round away the digits of the terms.
    bool adds_bias_last = false;
  };

  // `rows` and `columns` must be positive.
  Gemm(int64_t rows, int64_t columns, int64_t depth) : Gemm(rows, columns, {0}, depth) {}
  // A row of `a` is runs of one length at these offsets from its start.
  // One that a single thread will run is cut into fewer pieces.
  Gemm(int64_t rows, int64_t columns, std::vector<int64_t> run_offsets, int64_t run_length,
       bool is_for_one_thread = false, const GemmRoutines& simd = ChooseGemmRoutines());

  int64_t packed_size() const;  // In floats.
  std::string packing() const;  // For KernelSetup::Derive: what the packed order depends on.
  void Pack(const Matrix& matrix, float* packed) const;
  // For a matrix with `taps` times this depth: packs one matrix after another, one for each tap.
  // They may be transformed linearly afterwards, and no product with them looks for zeros.
  void PackEachTap(const Matrix& matrix, float* packed) const;

  // For a matrix that is 0 but for `count` blocks on its diagonal, which are stored one after
  // another. The columns must fit one vector.
  void PackDiagonal(const Matrix& blocks, int64_t count, float* packed) const;

  // Where the first panel starts, with one row of whole vectors for each step of the depth.
  const float* Panels(const float* packed) const { return Weights(packed, 0, slabs_[0]); }

  // On the call's threads.
  void Run(const KernelCall& call, const Operands& operands) const;
  // On this thread, as inside a parallel loop.
  void Run(const Operands& operands) const { RunPieces(operands, 0, pieces()); }

  // The work as independent pieces, for loops over several products.
  int64_t pieces() const { return blocks_ * groups_; }
  int64_t piece_cost() const;
  void RunPieces(const Operands& operands, int64_t begin, int64_t end) const;

  // Writes one piece to the start of `c`, densely, and returns where in the product that belongs.
  struct Region {
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
  };
  Region RunPieceAlone(Operands operands, int64_t piece) const;
  int64_t most_piece_size() const { return block_rows_ * RegionOf(groups_ - 1).columns; }

 private:
  // A part of the depth: some whole runs, or a part of one.
  struct Slab {
    int64_t first_run;
    int64_t runs;
    int64_t skip;
    int64_t run_length;
  };

  void PackTaps(const Matrix& matrix, int64_t channels, bool is_split, float* packed) const;
  bool MaySkipZeros() const { return whole_panels_ >= simd_->fewest_sparse_panels; }
  // `c` starts at the element `origin` of the product.
  void RunBlock(const Operands& o, int64_t block, int64_t first_group, int64_t end_group,
                int64_t origin = 0) const;
  Region RegionOf(int64_t piece) const;
  int64_t FirstPanel(int64_t group) const;
  int64_t PaddedWidth(int64_t panel) const;
  const float* Weights(const float* packed, int64_t panel, const Slab& slab) const;

  const GemmRoutines* simd_;
  int64_t rows_;
  int64_t columns_;
  std::vector<int64_t> run_offsets_;
  int64_t run_length_;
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
