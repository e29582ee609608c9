// box_iou, box_encode, box_decode and bipartite_matching.
#include "ops/detection/boxes.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "base/elements.h"
#include "base/integers.h"
#include "base/vector_loop.h"
#include "opreg/primitive.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

// The shape of a tensor of boxes, less its last axis.
Shape BoxesOf(const ShapeInference& shapes, int input) {
  RequireRank(shapes, input, 2);
  const Shape shape = shapes.in(input);
  Require(shape.back() == 4, "a box has 4 numbers, but input ", input, " has shape ", shape);
  return shape.Without(shape.rank() - 1);
}

struct IouParams {
  void Declare(Fields& fields) {
    DeclareFormat(fields, "format", format, "How boxes are written.");
  }
  BoxFormat format = BoxFormat::kCorner;
};

Shape IouShape(const ShapeInference& shapes) {
  return BoxesOf(shapes, 0).Append(BoxesOf(shapes, 1));
}

// Some boxes with each number in an array of its own, so that one box meets a vector of them.
template <typename T>
class BoxColumns {
 public:
  static constexpr int64_t kMostBoxes = 256;

  BoxColumns(const T* boxes, int64_t count, BoxFormat format) : count_(count) {
    for (int64_t i = 0; i < count; ++i) {
      const auto box = Box<T>::Load(boxes + 4 * i, format);
      std::tie(left_[i], top_[i], right_[i], bottom_[i], area_[i]) =
          std::tuple(box.left, box.top, box.right, box.bottom, box.width() * box.height());
    }
  }

  // What Overlap gives for each. Compilers vectorise its steps only one by one.
  void Overlaps(const Box<T>& a, T* y) const {
    const auto shared_side = [this](T low, T high, const T* lows, const T* highs, T* sides) {
      SetEach(sides, count_, [=](int64_t i) {
        return std::max<T>(std::min<T>(high, T{highs[i]}) - std::max<T>(low, T{lows[i]}), 0);
      });
    };
    T shared[kMostBoxes];
    shared_side(a.left, a.right, left_, right_, shared);
    shared_side(a.top, a.bottom, top_, bottom_, y);
    SetEach(shared, count_, [&](int64_t i) { return shared[i] * y[i]; });
    const T area = a.width() * a.height();
    SetEach(y, count_, [&](int64_t i) { return shared[i] / (area + area_[i] - shared[i]); });
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    SetEach(y, count_, [&](int64_t i) {
      return std::bit_cast<T>(std::bit_cast<Bits>(y[i]) & -Bits{shared[i] > 0});
    });
  }

 private:
  int64_t count_;
  T left_[kMostBoxes];
  T top_[kMostBoxes];
  T right_[kMostBoxes];
  T bottom_[kMostBoxes];
  T area_[kMostBoxes];
};

template <typename T>
Kernel BuildIou(KernelSetup& setup) {
  constexpr int64_t kBand = 32;  // Rows.
  constexpr int64_t kWidth = BoxColumns<T>::kMostBoxes;
  const BoxFormat format = setup.params<IouParams>().format;
  const int64_t rows = setup.in(0).shape.size() / 4;
  const int64_t columns = setup.in(1).shape.size() / 4;
  return ForEach(
      CeilDiv(rows, kBand), 4 * kBand * columns,
      [=](int64_t band, const T* lhs, const T* rhs, T* y) {
        for (int64_t first = 0; first < columns; first += kWidth) {
          const BoxColumns<T> others(rhs + 4 * first, std::min(kWidth, columns - first), format);
          for (int64_t row = band * kBand; row < std::min((band + 1) * kBand, rows); ++row) {
            others.Overlaps(Box<T>::Load(lhs + 4 * row, format), y + row * columns + first);
          }
        }
      });
}

enum EncodeInput { kSamples, kMatches, kAnchors, kTruths, kMeans, kUnits };

void InferEncode(ShapeInference& shapes) {
  shapes.set_in(kMeans, {4});
  shapes.set_in(kUnits, {4});
  shapes.set_in(kAnchors, {kUnknownExtent, kUnknownExtent, 4});
  const Shape anchors = shapes.in(kAnchors);
  shapes.set_in(kSamples, anchors.Without(2));
  shapes.set_in(kMatches, anchors.Without(2));
  shapes.set_in(kTruths, anchors.With(1, kUnknownExtent));
  shapes.set_out(0, anchors);
  shapes.set_out(1, anchors);
}

template <typename T>
Kernel BuildEncode(KernelSetup& setup) {
  const int64_t anchors = setup.in(kAnchors).shape[1];
  const int64_t truths = setup.in(kTruths).shape[1];
  const auto encode = [=](const KernelCall& call, int64_t image, std::byte* /*scratch*/) {
    for (int64_t i = image * anchors; i < (image + 1) * anchors; ++i) {
      const bool is_positive = call.in<T>(kSamples)[i] > T{0.5};
      T* y = call.out<T>(0) + 4 * i;
      std::fill_n(y, 4, T{0});
      std::fill_n(call.out<T>(1) + 4 * i, 4, is_positive ? 1 : 0);
      if (!is_positive) continue;
      const auto match = ConvertElement<int64_t>(call.in<T>(kMatches)[i]);
      Require(match >= 0 && match < truths, "a match is ", match, ", but there are ", truths);
      const auto from = Box<T>::Load(call.in<T>(kAnchors) + 4 * i);
      const auto to = Box<T>::Load(call.in<T>(kTruths) + 4 * (image * truths + match));
      const std::array<T, 4> offsets = from.OffsetsTo(to);
      for (int k = 0; k < 4; ++k) {
        y[k] = (offsets[k] - call.in<T>(kMeans)[k]) / call.in<T>(kUnits)[k];
      }
    }
  };
  return ForEachImage(setup, setup.in(kAnchors).shape[0], 40 * anchors, 0, encode);
}

// The whole batch shares one set of anchors.
Shape DecodedShape(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 3, 3);
  const Shape boxes = BoxesOf(shapes, 0);
  const Shape anchors = BoxesOf(shapes, 1);
  Require(anchors == boxes.With(0, 1), "anchors of shape ", shapes.in(1),
          " do not fit offsets of shape ", shapes.in(0));
  return shapes.in(0);
}

template <typename T>
Kernel BuildDecode(KernelSetup& setup) {
  const auto p = setup.params<DecodeParams>();
  const int64_t per_image = setup.in(0).shape[1];
  return ForEach(setup.in(0).shape.size() / 4, 40,
                 [=] OPREG_HD(int64_t i, const T* offsets, const T* anchors, T* y) {
                   p.Decode(anchors + 4 * (i % per_image), offsets + 4 * i).Store(y + 4 * i);
                 });
}

struct MatchingParams {
  void Declare(Fields& fields) {
    fields.Optional("is_ascend", lower_is_better, "Whether low scores are the good ones.");
    fields.Required("threshold", threshold, "Only better scores make a match.");
    fields.Optional("topk", topk, "If positive, stop once there are more matches than this.");
  }
  bool lower_is_better = false;
  float threshold = 0;
  int64_t topk = -1;
};

void InferMatching(ShapeInference& shapes) {
  RequireRank(shapes, 0, 2);
  const Shape scores = shapes.in(0);
  shapes.set_out(0, scores.Without(scores.rank() - 1));
  shapes.set_out(1, scores.Without(scores.rank() - 2));
}

template <typename T>
void Match(const MatchingParams& p, const T* scores, std::span<T> rows, std::span<T> columns,
           Scored<T>* pairs) {
  const T sign = p.lower_is_better ? -1 : 1;
  const int64_t width = std::ssize(columns);
  int64_t count = 0;
  for (int64_t i = 0; i < std::ssize(rows) * width; ++i) {
    if (sign * scores[i] > sign * p.threshold) pairs[count++] = {sign * scores[i], i};
  }
  std::fill(rows.begin(), rows.end(), T{-1});
  std::fill(columns.begin(), columns.end(), T{-1});
  int64_t matches = 0;
  for (const Scored<T>& pair : Rank(pairs, count, 0)) {
    const int64_t row = pair.index / width;
    const int64_t column = pair.index % width;
    if (rows[row] >= 0 || columns[column] >= 0) continue;
    rows[row] = column;
    columns[column] = row;
    if (++matches > p.topk && p.topk > 0) break;
  }
}

template <typename T>
Kernel BuildMatching(KernelSetup& setup) {
  const Shape& shape = setup.in(0).shape;
  const int64_t matrices = shape.size(0, shape.rank() - 2);
  const int64_t height = shape[shape.rank() - 2];
  const int64_t width = shape.back();
  const auto match = [=, p = setup.params<MatchingParams>()](const KernelCall& call, int64_t i,
                                                             std::byte* scratch) {
    Match(p, call.in<T>(0) + i * height * width, std::span(call.out<T>(0) + i * height, height),
          std::span(call.out<T>(1) + i * width, width), reinterpret_cast<Scored<T>*>(scratch));
  };
  return ForEachImage(setup, matrices, 50 * height * width, height * width * sizeof(Scored<T>),
                      match);
}

}  // namespace

void RegisterBoxes(Transaction& tx) {
  OpDef(tx, "_contrib_box_iou", "The intersection over union of each box of lhs with each of rhs.")
      .aliases({"_npx_box_iou"})
      .inputs({"lhs", "rhs"})
      .params<IouParams>()
      .output_shape(IouShape)
      .real_kernel(BuildIou<float>, BuildIou<double>);

  OpDef(tx, "_contrib_box_encode",
        "The offsets from each anchor whose sample is positive to the box of refs that it matches, "
        "and a mask of those anchors.")
      .aliases({"_npx_box_encode"})
      .inputs({"samples", "matches", "anchors", "refs", "means", "stds"})
      .outputs({"output0", "output1"})
      .shapes(InferEncode)
      .real_kernel(BuildEncode<float>, BuildEncode<double>);

  OpDef(tx, "_contrib_box_decode", "Turns offsets from anchors into corner boxes.")
      .aliases({"_npx_box_decode"})
      .inputs({"data", "anchors"})
      .params<DecodeParams>()
      .output_shape(DecodedShape)
      .primitive(ParamsOf<DecodeParams>)
      .real_kernel(BuildDecode<float>, BuildDecode<double>);

  OpDef(tx, "_contrib_bipartite_matching",
        "Pairs the rows of score matrices with their columns, best score first. The outputs give "
        "each row's column and each column's row, or -1.")
      .aliases({"_npx_bipartite_matching"})
      .inputs({"data"})
      .params<MatchingParams>()
      .outputs({"output0", "output1"})
      .forward_shapes(InferMatching)
      .real_kernel(BuildMatching<float>, BuildMatching<double>);
}

}  // namespace opreg::ops
