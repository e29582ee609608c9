// cuBLAS: handles, and products of matrices of floats and halves.
#include <cublas_v2.h>

#include <cstring>

#include "arithmetic.h"
#include "machine.h"

namespace fake_cuda {
namespace {

constexpr std::string_view kCublas = "cuBLAS";

cublasStatus_t Cublas(const char* function, Role role, const std::function<void(Call&)>& body) {
  switch (Call(function, role).Run(body)) {
    case cudaSuccess:
      return CUBLAS_STATUS_SUCCESS;
    case cudaErrorInvalidValue:
    case cudaErrorMisalignedAddress:
      return CUBLAS_STATUS_INVALID_VALUE;
    case cudaErrorNotSupported:
      return CUBLAS_STATUS_NOT_SUPPORTED;
    case cudaErrorMemoryAllocation:
      return CUBLAS_STATUS_ALLOC_FAILED;
    case cudaErrorInsufficientDriver:
    case cudaErrorInitializationError:
    case cudaErrorCudartUnloading:
    case cudaErrorNoDevice:
      return CUBLAS_STATUS_NOT_INITIALIZED;
    default:
      return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

// A batch of column-major matrices.
struct Matrices {
  const void* address;
  cudaDataType type;
  cublasOperation_t operation;
  int leading;
  int64_t stride;
};

// The layout of (batch, rows, columns) of the matrices after their operation.
Layout LayoutOf(Call& call, const Matrices& matrices, int batch, int rows, int columns) {
  call.Require(matrices.operation >= CUBLAS_OP_N && matrices.operation <= CUBLAS_OP_C,
               "there is no such operation");
  const bool plain = matrices.operation == CUBLAS_OP_N;
  call.Require(matrices.leading >= std::max(1, plain ? rows : columns),
               "a leading dimension is too small");
  call.Require(matrices.stride >= 0, "a stride is negative");
  return {matrices.type == CUDA_R_16F,
          {batch, rows, columns},
          {matrices.stride, plain ? 1 : matrices.leading, plain ? matrices.leading : 1}};
}

Layout Transposed(Layout layout) {
  std::swap(layout.dims[1], layout.dims[2]);
  std::swap(layout.strides[1], layout.strides[2]);
  return layout;
}

Rounding RoundingOf(cublasComputeType_t compute) {
  if (compute == CUBLAS_COMPUTE_32F_FAST_16F) return Rounding::kHalf;
  if (compute == CUBLAS_COMPUTE_32F_FAST_16BF) return Rounding::kBfloat16;
  return compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? Rounding::kTf32 : Rounding::kNone;
}

void Gemm(Call& call, cublasHandle_t handle, int batch, int m, int n, int k, const void* alpha,
          const Matrices& a, const Matrices& b, const void* beta, const Matrices& c,
          cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  const Handle& state = call.Claim(handle, kCublas);
  Stream* stream = call.OwnStream(state.stream);
  call.Require(batch >= 0 && m >= 0 && n >= 0 && k >= 0, "a size is negative");
  call.Require(alpha && beta && !IsDeviceAddress(alpha) && !IsDeviceAddress(beta),
               "alpha and beta must be on the host");
  const bool floats = a.type == CUDA_R_32F && c.type == CUDA_R_32F;
  const bool halves = a.type == CUDA_R_16F && (c.type == CUDA_R_16F || c.type == CUDA_R_32F);
  const bool exact = compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC;
  Rounding rounding = RoundingOf(compute);
  call.Require(
      a.type == b.type && (exact ? floats || halves : floats && rounding != Rounding::kNone),
      "the types do not go together, or the fake lacks them", cudaErrorNotSupported);
  call.Require(algorithm == CUBLAS_GEMM_DEFAULT, "the fake has only the default algorithm",
               cudaErrorNotSupported);
  const Layout a_layout = LayoutOf(call, a, batch, m, k);
  const Layout b_layout = Transposed(LayoutOf(call, b, batch, k, n));
  const Layout c_layout = LayoutOf(call, c, batch, m, n);
  if (c_layout.count() == 0) return;
  call.Require(c_layout.IsDisjoint(), "the matrices of C overlap");

  const auto reach = [&](const char* name, const Matrices& matrices, const Layout& layout) {
    call.Require(!Overlap(matrices.address, layout.bytes(), state.workspace, state.workspace_size),
                 "the workspace overlaps a matrix");
    if (layout.count() == 0) return static_cast<std::byte*>(nullptr);
    return call.Reach(stream, name, matrices.address, layout.bytes(), layout.width());
  };
  const std::byte* a_bytes = reach("A", a, a_layout);
  const std::byte* b_bytes = reach("B", b, b_layout);
  std::byte* c_bytes = reach("C", c, c_layout);
  // A matrix with gaps may have another in them, so only dense ones surely collide.
  const auto collides = [&](const Matrices& input, const Layout& layout) {
    const auto dense = [](const Layout& it) { return it.bytes() <= it.count() * it.width(); };
    return Overlap(input.address, layout.bytes(), c.address, c_layout.bytes()) &&
           (input.address == c.address || (dense(layout) && dense(c_layout)));
  };
  call.Require(!collides(a, a_layout) && !collides(b, b_layout), "C overlaps A or B");
  // Spoiling the start is enough to show that the workspace is shared, and much quicker.
  const size_t spoiled = std::min<size_t>(state.workspace_size, 4096);
  std::byte* workspace =
      spoiled ? call.Reach(stream, "the workspace", state.workspace, state.workspace_size)
              : nullptr;

  if (floats && state.tf32 && compute == CUBLAS_COMPUTE_32F) rounding = Rounding::kTf32;
  call.CountLaunch(rounding);
  call.Enqueue(stream, [=, alpha = *static_cast<const float*>(alpha),
                        beta = *static_cast<const float*>(beta)] {
    if (workspace != nullptr) std::memset(workspace, kGarbage, spoiled);
    Floats left = Load(a_layout, a_bytes);
    Floats right = Load(b_layout, b_bytes);
    Round(left, rounding);
    Round(right, rounding);
    Floats product = Multiply(left, right, batch, m, n, k);
    Blend(product, alpha, beta, c_layout, beta == 0 ? nullptr : c_bytes);
    Store(product, c_layout, c_bytes);
  });
}

}  // namespace
}  // namespace fake_cuda

using fake_cuda::Call;
using fake_cuda::Cublas;
using fake_cuda::kCublas;
using fake_cuda::Role;

const char* cublasGetStatusString(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "the library was not initialized";
    case CUBLAS_STATUS_ALLOC_FAILED:
      return "the resource allocation failed";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "invalid value";
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return "not supported";
    default:
      return "execution failed";
  }
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return Cublas("cublasCreate", Role::kAllocates, [&](Call& call) {
    *handle = reinterpret_cast<cublasHandle_t>(call.NewHandle(kCublas));
  });
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return Cublas("cublasDestroy", Role::kFinishes,
                [&](Call& call) { call.DeleteHandle(handle, kCublas); });
}

// This also goes back to the library's own workspace.
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
  return Cublas("cublasSetStream", Role::kWorks, [&](Call& call) {
    fake_cuda::Handle& state = call.Claim(handle, kCublas);
    if (streamId != nullptr) call.OwnStream(streamId);
    state.stream = streamId;
    state.workspace = nullptr;
    state.workspace_size = 0;
  });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace,
                                  size_t workspaceSizeInBytes) {
  return Cublas("cublasSetWorkspace", Role::kWorks, [&](Call& call) {
    fake_cuda::Handle& state = call.Claim(handle, kCublas);
    call.Require(reinterpret_cast<uintptr_t>(workspace) % 256 == 0, "the workspace is misaligned");
    state.workspace = workspace;
    state.workspace_size = workspaceSizeInBytes;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return Cublas(__func__, Role::kWorks, [&](Call& call) {
    fake_cuda::Handle& state = call.Claim(handle, kCublas);
    const int basic = mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    call.Require(basic <= CUBLAS_TF32_TENSOR_OP_MATH, "there is no such mode");
    state.tf32 = basic == CUBLAS_TF32_TENSOR_OP_MATH || basic == CUBLAS_TENSOR_OP_MATH;
  });
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void* alpha,
                            const void* A, cudaDataType Atype, int lda, const void* B,
                            cudaDataType Btype, int ldb, const void* beta, void* C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo) {
  return Cublas(__func__, Role::kWorks, [&](Call& call) {
    fake_cuda::Gemm(call, handle, 1, m, n, k, alpha, {A, Atype, transa, lda, 0},
                    {B, Btype, transb, ldb, 0}, beta, {C, Ctype, CUBLAS_OP_N, ldc, 0}, computeType,
                    algo);
  });
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k,
                                          const void* alpha, const void* A, cudaDataType Atype,
                                          int lda, long long strideA, const void* B,
                                          cudaDataType Btype, int ldb, long long strideB,
                                          const void* beta, void* C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount,
                                          cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
  return Cublas(__func__, Role::kWorks, [&](Call& call) {
    fake_cuda::Gemm(call, handle, batchCount, m, n, k, alpha, {A, Atype, transa, lda, strideA},
                    {B, Btype, transb, ldb, strideB}, beta, {C, Ctype, CUBLAS_OP_N, ldc, strideC},
                    computeType, algo);
  });
}
