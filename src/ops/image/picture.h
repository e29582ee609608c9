// The "_image_" operators take pictures as decoders give them: HWC, or NHWC for a batch.
#ifndef OPREG_OPS_IMAGE_PICTURE_H_
#define OPREG_OPS_IMAGE_PICTURE_H_

#include "ops/common/image_layout.h"
#include "ops/common/rules.h"

namespace opreg::ops {

// Throws Error if `shape` is neither HWC nor NHWC.
inline Planes PicturesOf(const Shape& shape) {
  Require(shape.rank() == 3 || shape.rank() == 4, "pictures must be HWC or NHWC, but the shape is ",
          shape);
  return ImageLayout{ImageLayout::kNhwc}.PlanesOf(shape.rank() == 3 ? shape.Inserting(0, 1)
                                                                    : shape);
}

inline Shape ResizedPictures(const Shape& shape, int64_t height, int64_t width) {
  return shape.With(shape.rank() - 3, height).With(shape.rank() - 2, width);
}

inline OpDef DefinePictureOp(Transaction& tx, std::string_view stem, std::string description,
                             SourceLocation where = SourceLocation::Here()) {
  OpDef op(tx, Str("_image_", stem), std::move(description), where);
  op.aliases({Str("_npx__image_", stem)}).inputs({"data"});
  return op;
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_IMAGE_PICTURE_H_
