// cuDNN's handles and descriptors.
#include "cudnn_descriptors.h"

#include <algorithm>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace standin {
namespace {

// An attribute that can be set.
struct Field {
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  bool is_required = true;
};
constexpr auto kLink = CUDNN_TYPE_BACKEND_DESCRIPTOR;

std::vector<Field> FieldsOf(cudnnBackendDescriptorType_t type) {
  switch (type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      return {{CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE},
              {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, false}};
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      return {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE},
              {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE},
              {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64}};
    case CUDNN_BACKEND_POINTWISE_DESCRIPTOR:
      return {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE},
              {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE},
              {CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, false}};
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return {{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, kLink},
              {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, kLink},
              {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, kLink},
              {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, kLink},
              {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT},
              {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT}};
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return {{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, kLink},
              {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, kLink},
              {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, kLink},
              {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, kLink},
              {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT},
              {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT}};
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      return {{CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, kLink},
              {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, kLink},
              {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, kLink, false},
              {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, kLink}};
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
      return {{CUDNN_ATTR_OPERATIONGRAPH_OPS, kLink},
              {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE}};
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      return {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, kLink},
              {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE}};
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      return {{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE},
              {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, kLink}};
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
      return {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR},
              {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, false}};
    default:
      return {};
  }
}

size_t WidthOf(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return 1;
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
                       type == CUDNN_TYPE_HANDLE || type == kLink;
  return is_wide ? 8 : 4;
}

bool AllAtLeast(const Sizes& values, int64_t least) {
  return std::all_of(values.begin(), values.end(), [&](int64_t value) { return value >= least; });
}

void CheckTensor(Call& call, const Descriptor& tensor) {
  const auto type = tensor.Get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
  call.Require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF,
               "the stand-in has only float and half");
  const Layout layout = LayoutOf(tensor);
  call.Require(layout.dims.size() == layout.strides.size(), "the strides do not fit the extents");
  call.Require(AllAtLeast(layout.dims, 1), "an extent is not positive");
  call.Require(tensor.Get<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) % layout.width() == 0,
               "the alignment is not one of whole elements");
}

void CheckWindow(Call& call, const Descriptor& how) {
  const auto fits = [&](cudnnBackendAttributeName_t name, int64_t least) {
    const Sizes values = how.List<int64_t>(name);
    return std::ssize(values) == how.Get<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) &&
           AllAtLeast(values, least);
  };
  call.Require(fits(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0) &&
                   fits(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 0) &&
                   fits(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1) &&
                   fits(CUDNN_ATTR_CONVOLUTION_DILATIONS, 1),
               "the window is invalid");
}

void Check(Call& call, const Descriptor& descriptor) {
  for (const Field& field : FieldsOf(descriptor.type)) {
    call.Require(!field.is_required || descriptor.attributes.contains(field.name),
                 "an attribute is missing");
    if (field.type != kLink) continue;
    for (const void* other : descriptor.List<const void*>(field.name)) Final(call, other);
  }
  switch (descriptor.type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      return CheckTensor(call, descriptor);
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      return CheckWindow(call, descriptor);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      ConvolutionOf(call, descriptor);
      return;
    default:
      return CheckWithEngines(call, descriptor);
  }
}

}  // namespace

cudnnStatus_t Cudnn(const char* function, Role role, const std::function<void(Call&)>& body) {
  switch (Call(function, role).Run(body)) {
    case cudaSuccess:
      return CUDNN_STATUS_SUCCESS;
    case cudaErrorInvalidValue:
      return CUDNN_STATUS_BAD_PARAM;
    case cudaErrorMisalignedAddress:
      return CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER;
    case cudaErrorInvalidResourceHandle:
      return CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH;
    case cudaErrorNotSupported:
      return CUDNN_STATUS_NOT_SUPPORTED;
    case cudaErrorMemoryAllocation:
      return role == Role::kHostAllocates ? CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED
                                          : CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    case cudaErrorInsufficientDriver:
    case cudaErrorInitializationError:
    case cudaErrorCudartUnloading:
    case cudaErrorNoDevice:
      return CUDNN_STATUS_NOT_INITIALIZED;
    default:
      return CUDNN_STATUS_EXECUTION_FAILED;
  }
}

Sizes PackedStrides(const Sizes& dims, bool channels_last) {
  Sizes strides(dims.size(), 1);
  int64_t step = channels_last ? dims[1] : 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (channels_last && axis == 1) continue;
    strides[axis] = step;
    step *= dims[axis];
  }
  return strides;
}

Descriptor& Live(Call& call, const void* address) {
  const auto found = call->descriptors.find(address);
  call.Require(found != call->descriptors.end(), "a descriptor is null or destroyed");
  return *static_cast<Descriptor*>(found->second.get());
}

Descriptor& Final(Call& call, const void* address) {
  Descriptor& descriptor = Live(call, address);
  call.Require(descriptor.is_final, "a descriptor was never finalised");
  return descriptor;
}

const Descriptor& Final(Call& call, const Descriptor& owner, cudnnBackendAttributeName_t name) {
  return Final(call, owner.Get<const void*>(name));
}

Layout LayoutOf(const Descriptor& tensor) {
  return {tensor.Get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_HALF,
          tensor.List<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS),
          tensor.List<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)};
}

Convolution ConvolutionOf(Call& call, const Descriptor& operation) {
  const std::vector<Field> fields = FieldsOf(operation.type);  // In one order for both directions.
  const auto part = [&](int index) { return &Final(call, operation, fields[index].name); };
  const Descriptor& how = *part(0);
  const Sizes x = LayoutOf(*part(1)).dims;
  const Sizes w = LayoutOf(*part(2)).dims;
  const Sizes y = LayoutOf(*part(3)).dims;
  const Sizes pad = how.List<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  call.Require(x.size() == pad.size() + 2 && w.size() == x.size() && y.size() == x.size(),
               "the ranks of the tensors and the convolution differ");
  call.Require(x[1] % w[1] == 0 && w[0] % (x[1] / w[1]) == 0,
               "the channels and the filters do not divide into groups");
  call.Require(pad.size() <= 3 && pad == how.List<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS) &&
                   how.Get<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT,
               "the stand-in lacks this kind of convolution", cudaErrorNotSupported);

  Geometry g = {
      x[0], x[1], w[0], x[1] / w[1],
      how.Get<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION};
  Sizes expected = {x[0], w[0]};
  for (size_t axis = 0; axis < pad.size(); ++axis) {
    g.input[axis] = x[axis + 2];
    g.kernel[axis] = w[axis + 2];
    g.output[axis] = y[axis + 2];
    g.pad[axis] = pad[axis];
    g.stride[axis] = how.List<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES)[axis];
    g.dilation[axis] = how.List<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS)[axis];
    const int64_t room =
        g.input[axis] + 2 * pad[axis] - (g.kernel[axis] - 1) * g.dilation[axis] - 1;
    expected.push_back(room < 0 ? 0 : room / g.stride[axis] + 1);
  }
  call.Require(y == expected, "the output has the wrong shape");
  return {operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
          part(1),
          part(2),
          part(3),
          g,
          operation.Get<float>(fields[4].name),
          operation.Get<float>(fields[5].name)};
}

}  // namespace standin

using standin::Call;
using standin::Cudnn;
using standin::Descriptor;
using standin::kCudnn;
using standin::Live;
using standin::Role;

const char* cudnnGetErrorString(cudnnStatus_t status) {
  switch (status) {
#define STANDIN_STATUS(name) \
  case name:                 \
    return #name;
    STANDIN_STATUS(CUDNN_STATUS_SUCCESS)
    STANDIN_STATUS(CUDNN_STATUS_NOT_INITIALIZED)
    STANDIN_STATUS(CUDNN_STATUS_BAD_PARAM)
    STANDIN_STATUS(CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER)
    STANDIN_STATUS(CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH)
    STANDIN_STATUS(CUDNN_STATUS_NOT_SUPPORTED)
    STANDIN_STATUS(CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED)
    STANDIN_STATUS(CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
    STANDIN_STATUS(CUDNN_STATUS_EXECUTION_FAILED)
#undef STANDIN_STATUS
    default:
      return "CUDNN_UNKNOWN_STATUS";
  }
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return Cudnn(__func__, Role::kAllocates, [&](Call& call) {
    *handle = reinterpret_cast<cudnnHandle_t>(call.NewHandle(kCudnn));
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return Cudnn(__func__, Role::kFinishes, [&](Call& call) { call.DeleteHandle(handle, kCudnn); });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  return Cudnn(__func__, Role::kWorks, [&](Call& call) {
    standin::Handle& state = call.Claim(handle, kCudnn);
    if (streamId != nullptr) call.OwnStream(streamId);
    state.stream = streamId;
  });
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t* descriptor) {
  return Cudnn(__func__, Role::kHostAllocates, [&](Call& call) {
    const auto made = std::make_shared<Descriptor>(Descriptor{descriptorType});
    call->descriptors[made.get()] = made;
    *descriptor = made.get();
  });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return Cudnn(__func__, Role::kHostFinishes, [&](Call& call) {
    call.Require(call->descriptors.erase(descriptor) == 1, "the descriptor was destroyed already");
  });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void* arrayOfElements) {
  return Cudnn(__func__, Role::kHostWorks, [&](Call& call) {
    Descriptor& target = Live(call, descriptor);
    call.Require(!target.is_final, "the descriptor has been finalised");
    const auto fields = standin::FieldsOf(target.type);
    const auto is_this = [&](const standin::Field& field) {
      return field.name == attributeName && field.type == attributeType;
    };
    call.Require(std::any_of(fields.begin(), fields.end(), is_this),
                 "the descriptor has no such attribute of that type");
    call.Require(elementCount > 0 && arrayOfElements != nullptr, "there is no value");
    target.attributes[attributeName].assign(static_cast<const char*>(arrayOfElements),
                                            elementCount * standin::WidthOf(attributeType));
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return Cudnn(__func__, Role::kHostWorks, [&](Call& call) {
    Descriptor& target = Live(call, descriptor);
    call.Require(!target.is_final, "the descriptor has been finalised");
    standin::Check(call, target);
    target.is_final = true;
  });
}
