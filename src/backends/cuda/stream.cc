#include "backends/cuda/stream.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "backends/cuda/capture.h"

namespace opreg::cuda {
namespace {

constexpr int64_t kMebibyte = int64_t{1} << 20;
constexpr int64_t kStagingBytes = 8 * kMebibyte;
constexpr int64_t kUploadPiece = kMebibyte;  // The device reads one while the host writes the next.

// As the manual of cuBLAS advises. With one of its own, cuBLAS never allocates.
int64_t CublasWorkspaceBytes(const Context& context) {
  return (context.compute_capability_major() >= 9 ? 32 : 4) * kMebibyte;
}

}  // namespace

MemoryKind Locate(const void* pointer, const Context& context) {
  cudaPointerAttributes attributes{};
  OPREG_CUDA_CALL(cudaPointerGetAttributes, &attributes, pointer);
  if (attributes.type == cudaMemoryTypeUnregistered) return MemoryKind::kPageable;
  if (attributes.type == cudaMemoryTypeHost) return MemoryKind::kPinned;
  if (attributes.type == cudaMemoryTypeManaged) return MemoryKind::kManaged;
  return attributes.device == context.index() ? MemoryKind::kThisDevice : MemoryKind::kOtherDevice;
}

CudaStream::CudaStream(const Context& context) : context_(context) {
  try {
    context_.Use([&] { Open(); });
  } catch (...) {
    Close();
    throw;
  }
}

void CudaStream::Open() {
  // A failed call may have written anything to its result.
  cudaStream_t stream = nullptr;
  OPREG_CUDA_CALL(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
  stream_ = stream;
  cudaEvent_t event = nullptr;
  OPREG_CUDA_CALL(cudaEventCreateWithFlags, &event, cudaEventBlockingSync | cudaEventDisableTiming);
  event_ = event;
  void* staging = nullptr;
  OPREG_CUDA_CALL(cudaHostAlloc, &staging, kStagingBytes, cudaHostAllocDefault);
  staging_ = static_cast<std::byte*>(staging);
  cublas_workspace_ = context_.Allocate(CublasWorkspaceBytes(context_), stream_);

  cudnnHandle_t cudnn = nullptr;
  OPREG_CUDA_CALL(cudnnCreate, &cudnn);
  cudnn_ = cudnn;
  OPREG_CUDA_CALL(cudnnSetStream, cudnn_, stream_);

  cublasHandle_t cublas = nullptr;
  OPREG_CUDA_CALL(cublasCreate, &cublas);
  cublas_ = cublas;
  OPREG_CUDA_CALL(cublasSetStream, cublas_, stream_);  // Would reset the workspace, so it is first.
  OPREG_CUDA_CALL(cublasSetWorkspace, cublas_, cublas_workspace_, CublasWorkspaceBytes(context_));
  OPREG_CUDA_CALL(cublasSetMathMode, cublas_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  WatchForExit();
}

void CudaStream::Close() noexcept {
  if (stream_ == nullptr) return;
  context_.UseIfPossible([&] {
    if (!Succeeded(cudaStreamSynchronize(stream_)) && !MayCallCuda()) return;
    const std::lock_guard lock(context_.captures());
    if (cublas_ != nullptr) cublasDestroy(cublas_);
    if (cudnn_ != nullptr) cudnnDestroy(cudnn_);
    if (cublas_workspace_ != nullptr) context_.Free(cublas_workspace_, stream_);
    if (staging_ != nullptr) Succeeded(cudaFreeHost(staging_));
    if (event_ != nullptr) Succeeded(cudaEventDestroy(event_));
    Succeeded(cudaStreamDestroy(stream_));
  });
}

// By default cudaStreamSynchronize spins, and the flag that changes that is the application's. So
// the thread sleeps on an event first. If that fails, the last call still waits.
cudaError_t CudaStream::Sleep() noexcept {
  if (!Succeeded(cudaStreamQuery(stream_)) && Succeeded(cudaEventRecord(event_, stream_))) {
    Succeeded(cudaEventSynchronize(event_));
  }
  return cudaStreamSynchronize(stream_);
}

void CudaStream::Wait() {
  Check(Sleep(), "cudaStreamSynchronize");
  staged_ = 0;
  NoteLibraryWork();
}

void CudaStream::NoteLibraryWork() {
  if (has_used_libraries_ && !std::exchange(has_watched_, true)) WatchForExit();
}

bool CudaStream::Finish() noexcept {
  if (std::exchange(has_used_libraries_, false)) WatchForExit();
  has_watched_ = false;
  staged_ = 0;
  return Succeeded(Sleep());
}

std::unique_ptr<Recording> CudaStream::Record(FunctionRef<void()> queue) {
  std::unique_ptr<Recording> recording = Capture(context_, stream_, queue);
  if (recording) WatchForExit();
  return recording;
}

void CudaStream::Order(void* first, void* then) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  OPREG_CUDA_CALL(cudaStreamIsCapturing, static_cast<cudaStream_t>(first), &status);
  Require(status == cudaStreamCaptureStatusNone,
          "it is being captured, and a run cannot become part of a CUDA graph");
  OPREG_CUDA_CALL(cudaEventRecord, event_, static_cast<cudaStream_t>(first));
  OPREG_CUDA_CALL(cudaStreamWaitEvent, static_cast<cudaStream_t>(then), event_, 0);
  NoteLibraryWork();
}

cudnnHandle_t CudaStream::cudnn() {
  has_used_libraries_ = true;
  return cudnn_;
}

cublasHandle_t CudaStream::cublas() {
  has_used_libraries_ = true;
  return cublas_;
}

void CudaStream::Copy(void* to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  const MemoryKind source = Locate(from, context_);
  const MemoryKind target = Locate(to, context_);
  const bool reads_device = IsOnDevice(source);
  const bool writes_device = IsOnDevice(target);
  Require((reads_device || writes_device) && source != MemoryKind::kOtherDevice &&
              target != MemoryKind::kOtherDevice,
          "a tensor is on another device than GPU ", context_.index());
  if (source == MemoryKind::kPageable) {
    Upload(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes);
  } else if (target == MemoryKind::kPageable) {
    Download(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes);
  } else {
    const cudaMemcpyKind kind = !reads_device   ? cudaMemcpyHostToDevice
                                : writes_device ? cudaMemcpyDeviceToDevice
                                                : cudaMemcpyDeviceToHost;
    OPREG_CUDA_CALL(cudaMemcpyAsync, to, from, bytes, kind, stream_);
    if (target != MemoryKind::kThisDevice) Wait();  // The host may read it at once.
  }
}

void CudaStream::Upload(std::byte* to, const std::byte* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += kUploadPiece) {
    const int64_t piece = std::min(bytes - done, kUploadPiece);
    if (staged_ + piece > kStagingBytes) Wait();
    std::byte* staged = staging_ + staged_;
    staged_ += Aligned(piece);
    std::memcpy(staged, from + done, piece);
    OPREG_CUDA_CALL(cudaMemcpyAsync, to + done, staged, piece, cudaMemcpyHostToDevice, stream_);
  }
}

// It may overwrite what is staged, since the copies that read that come earlier in the stream.
void CudaStream::Download(std::byte* to, const std::byte* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += kStagingBytes) {
    const int64_t piece = std::min(bytes - done, kStagingBytes);
    staged_ = kStagingBytes;  // In case the wait fails.
    OPREG_CUDA_CALL(cudaMemcpyAsync, staging_, from + done, piece, cudaMemcpyDeviceToHost, stream_);
    Wait();
    std::memcpy(to + done, staging_, piece);
  }
}

}  // namespace opreg::cuda
