#include "ops/operators.h"

#include "ops/common/descriptors.h"

// The function of each file, folder by folder. One that does not exist fails the link, and one that
// is missing here fails tests/ops/definitions_test.cc.
#define OPREG_OPERATOR_FILES(X)    \
  X(RegisterAdvancedIndexing)      \
  X(RegisterBooleanMask)           \
  X(RegisterCachedOp)              \
  X(RegisterCond)                  \
  X(RegisterLoops)                 \
  X(RegisterFill)                  \
  X(RegisterLowerTriangles)        \
  X(RegisterNumpyFallbacks)        \
  X(RegisterRanges)                \
  X(RegisterWindows)               \
  X(RegisterBoxNms)                \
  X(RegisterBoxes)                 \
  X(RegisterMultibox)              \
  X(RegisterMultiboxTarget)        \
  X(RegisterProposal)              \
  X(RegisterRoiAlign)              \
  X(RegisterRoiPooling)            \
  X(RegisterActivation)            \
  X(RegisterBinary)                \
  X(RegisterBitwise)               \
  X(RegisterCast)                  \
  X(RegisterFormulas)              \
  X(RegisterNumpyFormulas)         \
  X(RegisterUnary)                 \
  X(RegisterAdaptivePooling)       \
  X(RegisterBilinearResize)        \
  X(RegisterCorrelation)           \
  X(RegisterGridSampling)          \
  X(RegisterPictureBorder)         \
  X(RegisterPictureResize)         \
  X(RegisterPictures)              \
  X(RegisterUpsampling)            \
  X(RegisterEncode)                \
  X(RegisterFillDiagonal)          \
  X(RegisterGatherScatter)         \
  X(RegisterInsertDelete)          \
  X(RegisterInterp)                \
  X(RegisterMaskAssign)            \
  X(RegisterSliceAssign)           \
  X(RegisterSort)                  \
  X(RegisterTake)                  \
  X(RegisterUnique)                \
  X(RegisterWhere)                 \
  X(RegisterEinsum)                \
  X(RegisterFactorizations)        \
  X(RegisterFourier)               \
  X(RegisterKronCross)             \
  X(RegisterLeastSquares)          \
  X(RegisterMatrixNorm)            \
  X(RegisterProducts)              \
  X(RegisterTensorEquations)       \
  X(RegisterTriangles)             \
  X(RegisterBatchNorm)             \
  X(RegisterColumns)               \
  X(RegisterConvolution)           \
  X(RegisterCountSketch)           \
  X(RegisterCrossEntropy)          \
  X(RegisterDeconvolution)         \
  X(RegisterDeformableConvolution) \
  X(RegisterDropout)               \
  X(RegisterFullyConnected)        \
  X(RegisterFusedConvolution)      \
  X(RegisterIdentities)            \
  X(RegisterL2Normalization)       \
  X(RegisterLossHeads)             \
  X(RegisterLrn)                   \
  X(RegisterMaskedSoftmax)         \
  X(RegisterPooling)               \
  X(RegisterScaleShift)            \
  X(RegisterSmoothActivations)     \
  X(RegisterSoftmax)               \
  X(RegisterStandardize)           \
  X(RegisterCalibrate)             \
  X(RegisterEncoding)              \
  X(RegisterFusedLayers)           \
  X(RegisterIntgemm)               \
  X(RegisterQuantize)              \
  X(RegisterQuantizedLayers)       \
  X(RegisterQuantizedRnn)          \
  X(RegisterChoices)               \
  X(RegisterDensities)             \
  X(RegisterMultinomial)           \
  X(RegisterSamplers)              \
  X(RegisterArgmax)                \
  X(RegisterAverage)               \
  X(RegisterChecks)                \
  X(RegisterCounts)                \
  X(RegisterCumsum)                \
  X(RegisterDifferences)           \
  X(RegisterPercentile)            \
  X(RegisterReduce)                \
  X(RegisterStatistics)            \
  X(RegisterAttention)             \
  X(RegisterCtcLoss)               \
  X(RegisterHawkes)                \
  X(RegisterRnn)                   \
  X(RegisterSequences)             \
  X(RegisterSplitAttention)        \
  X(RegisterWindowAttention)       \
  X(RegisterBroadcast)             \
  X(RegisterConcat)                \
  X(RegisterCopy)                  \
  X(RegisterDiag)                  \
  X(RegisterLeastRank)             \
  X(RegisterPad)                   \
  X(RegisterRearrange)             \
  X(RegisterRepeats)               \
  X(RegisterReshape)               \
  X(RegisterSlice)                 \
  X(RegisterSplit)                 \
  X(RegisterStack)                 \
  X(RegisterTranspose)

namespace opreg {
namespace ops {
#define OPREG_DECLARE(function) void function(Transaction& tx);
OPREG_OPERATOR_FILES(OPREG_DECLARE)
}  // namespace ops

void RegisterOperators(Transaction& tx) {
#define OPREG_CALL(function) ops::function(tx);
  OPREG_OPERATOR_FILES(OPREG_CALL)
}

int internal::PrivateDescriptorsVersion() { return ops::kPrivateDescriptorsVersion; }

}  // namespace opreg
