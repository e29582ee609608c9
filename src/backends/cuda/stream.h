#ifndef OPREG_BACKENDS_CUDA_STREAM_H_
#define OPREG_BACKENDS_CUDA_STREAM_H_

#include "backends/cuda/context.h"
#include "opreg/device.h"
#include "opreg/kernel.h"

namespace opreg::cuda {

// A stream with all that its work needs: handles, the workspace of cuBLAS, and pinned memory
// through which copies are staged. Thread-compatible.
class CudaStream final : public Stream {
 public:
  // `context` must outlive the stream.
  explicit CudaStream(const Context& context);
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override { Close(); }

  static CudaStream& Of(const KernelCall& call) { return static_cast<CudaStream&>(*call.stream); }

  void Copy(void* to, const void* from, int64_t bytes) override;
  void Wait() override;
  void* native_handle() const override { return stream_; }
  std::unique_ptr<Recording> Record(FunctionRef<void()> queue) override;
  void Order(void* first, void* then) override;

  const Context& context() const { return context_; }

  // Waits, and gets ready for its next taker. False if it is broken.
  bool Finish() noexcept;

  cudnnHandle_t cudnn();
  cublasHandle_t cublas();

 private:
  void Open();
  void Close() noexcept;
  cudaError_t Sleep() noexcept;
  void NoteLibraryWork();
  void Upload(std::byte* to, const std::byte* from, int64_t bytes);
  void Download(std::byte* to, const std::byte* from, int64_t bytes);

  const Context& context_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t event_ = nullptr;  // Each use records it anew, which leaves earlier ones as they are.
  cudnnHandle_t cudnn_ = nullptr;
  cublasHandle_t cublas_ = nullptr;
  std::byte* cublas_workspace_ = nullptr;
  std::byte* staging_ = nullptr;
  int64_t staged_ = 0;  // How much of it queued copies may still read.
  // The first work that a taker gives the libraries is followed by WatchForExit.
  bool has_used_libraries_ = false;
  bool has_watched_ = false;
};

enum class MemoryKind { kPageable, kPinned, kManaged, kThisDevice, kOtherDevice };
MemoryKind Locate(const void* pointer, const Context& context);
inline bool IsOnDevice(MemoryKind kind) {
  return kind == MemoryKind::kThisDevice || kind == MemoryKind::kManaged;
}

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_STREAM_H_
