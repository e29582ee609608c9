// Matrix products through cuBLAS. It stores by columns, so it sees each of our matrices transposed,
// and is asked for c' = b' * a'.
#include "backends/cuda/matmul.h"

#include "backends/cuda/elementwise.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/stream.h"
#include "graph/origin.h"
#include "ops/common/contraction.h"

namespace opreg::cuda {
namespace {

cudaDataType_t BlasType(Operand operand) {
  return operand.dtype == DType::kFloat16 ? CUDA_R_16F : CUDA_R_32F;
}

// All of them sum in float32.
cublasComputeType_t ComputeTypeOf(const Graph& graph) {
  if (graph.attrs.contains(kAllowFloat16)) return CUBLAS_COMPUTE_32F_FAST_16F;
  if (graph.attrs.contains(kAllowBfloat16)) return CUBLAS_COMPUTE_32F_FAST_16BF;
  return AllowsTf32(graph) ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

bool IsOneGemm(const NodeView& node, const MatmulDesc& desc) {
  return Gemm::Of(node, desc.product).has_value();
}

Kernel BuildMatmul(KernelSetup& setup, const MatmulDesc& desc) {
  const Gemm gemm = Gemm::Of(setup, desc.product).value();
  const int64_t columns = desc.product.columns;
  const Affine add_bias({{setup.out().shape.size() / columns, columns}, 1});
  return
      [=, a = desc.a, b = desc.b, bias = desc.bias, all = Operands(setup)](const KernelCall& call) {
        const Operands t = all.At(call);
        gemm.Queue(call, t.in[a], t.in[b], t.out[0]);
        if (bias) add_bias.Queue(call, t.out[0], {.shift = t.in[*bias]}, t.out[0]);
      };
}

bool ContractsByOneGemm(const NodeView& node, const ops::ContractionDesc& desc) {
  return desc.matmul && IsOneGemm(node, *desc.matmul);
}

Kernel BuildContraction(KernelSetup& setup, const ops::ContractionDesc& desc) {
  return BuildMatmul(setup, desc.matmul.value());
}

}  // namespace

std::optional<Gemm::Matrices> Gemm::Describe(const MatrixLayout& layout, int64_t rows,
                                             int64_t columns, const Shape& batch) {
  OffsetCalculator::Axes axes(batch.rank());
  for (int i = 0; i < batch.rank(); ++i) axes[i] = {batch[i], {layout.batch_strides[i]}};
  axes = OffsetCalculator::Merged(axes);
  if (axes.size() > 1) return std::nullopt;

  // The stride of an axis of extent 1 means nothing, but cuBLAS checks it all the same.
  const auto stored_as = [&](cublasOperation_t operation, int64_t count, int64_t stride,
                             int64_t length, int64_t step) -> std::optional<Matrices> {
    const int64_t leading = count == 1 ? length : stride;
    if ((step != 1 && length != 1) || leading < length || leading > INT32_MAX) return std::nullopt;
    return Matrices{operation, static_cast<int>(leading), layout.first, axes[0].strides[0]};
  };
  const auto plain = stored_as(CUBLAS_OP_N, rows, layout.row_stride, columns, layout.column_stride);
  return plain ? plain
               : stored_as(CUBLAS_OP_T, columns, layout.column_stride, rows, layout.row_stride);
}

std::optional<Gemm> Gemm::Of(const NodeView& node, const MatrixProduct& p) {
  const std::optional<Matrices> a = Describe(p.a, p.rows, p.depth, p.batch);
  const std::optional<Matrices> b = Describe(p.b, p.depth, p.columns, p.batch);
  const std::optional<Matrices> c = Describe(p.c, p.rows, p.columns, p.batch);
  if (!a || !b || !c || c->operation != CUBLAS_OP_N) return std::nullopt;
  Gemm gemm;
  gemm.rows_ = static_cast<int>(p.rows);
  gemm.depth_ = static_cast<int>(p.depth);
  gemm.columns_ = static_cast<int>(p.columns);
  gemm.count_ = static_cast<int>(p.batch.size());
  gemm.alpha_ = static_cast<float>(p.alpha);
  gemm.compute_ = ComputeTypeOf(node.graph());
  gemm.a_ = *a;
  gemm.b_ = *b;
  gemm.c_ = *c;
  return gemm;
}

void Gemm::Queue(const KernelCall& call, Operand a, Operand b, Operand c) const {
  CudaStream& stream = CudaStream::Of(call);
  const cublasHandle_t handle = stream.cublas();
  const bool lacks_bfloat16 =
      compute_ == CUBLAS_COMPUTE_32F_FAST_16BF && stream.context().compute_capability_major() < 8;
  const cublasComputeType_t compute =
      a.dtype == DType::kFloat32 && !lacks_bfloat16 ? compute_ : CUBLAS_COMPUTE_32F;
  const float beta = 0;
  a = a + a_.first;
  b = b + b_.first;
  c = c + c_.first;
  if (count_ == 1) {
    OPREG_CUDA_CALL(cublasGemmEx, handle, b_.operation, a_.operation, columns_, rows_, depth_,
                    &alpha_, b.data, BlasType(b), b_.leading, a.data, BlasType(a), a_.leading,
                    &beta, c.data, BlasType(c), c_.leading, compute, CUBLAS_GEMM_DEFAULT);
  } else {
    OPREG_CUDA_CALL(cublasGemmStridedBatchedEx, handle, b_.operation, a_.operation, columns_, rows_,
                    depth_, &alpha_, b.data, BlasType(b), b_.leading, b_.batch_stride, a.data,
                    BlasType(a), a_.leading, a_.batch_stride, &beta, c.data, BlasType(c),
                    c_.leading, c_.batch_stride, count_, compute, CUBLAS_GEMM_DEFAULT);
  }
}

void AddMatmulKernels(Transaction& tx) {
  AddKernel(tx, BuildMatmul, kAllReals, IsOneGemm, "cublas");
  AddKernel(tx, BuildContraction, kAllReals, ContractsByOneGemm, "cublas");
}

}  // namespace opreg::cuda
