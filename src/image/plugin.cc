#include "opreg/plugin.h"

#include "image/codecs.h"

OPREG_PLUGIN(tx) {
  tx.define(opreg::kPictureDecoders, opreg::kPictureDecoderName, opreg::DecodePicture);
}
