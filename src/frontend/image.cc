#include "frontend/image.h"

#include <utility>

#include "base/text.h"
#include "format/model_files.h"
#include "frontend/operators.h"
#include "image/codecs.h"
#include "opreg/op_def.h"
#include "opreg/plugin.h"
#include "registry/shared_object.h"

namespace opreg::frontend {
namespace {

struct DecodeParams {
  void Declare(Fields& fields) {
    fields.Optional("flag", is_colour, "0 gives one grey channel, and all else three of colour.");
    fields.Optional("to_rgb", to_rgb, "If false, the order of the channels is BGR.");
  }
  int64_t is_colour = 1;
  bool to_rgb = true;
};

struct ReadParams : DecodeParams {
  void Declare(Fields& fields) {
    fields.Required("filename", path, "The picture's file.");
    DecodeParams::Declare(fields);
  }
  std::string path;
};

const PictureDecoder& LoadPictureDecoder() {
  const Registry& registry = Registry::Global();
  if (registry.snapshot().Find(kPictureDecoders, kPictureDecoderName) == nullptr) {
    WithContext([] { return "there are no codecs"; },
                [] { LoadPlugin(internal::FindBesideLibrary("libopreg_image.so")); });
  }
  return registry.snapshot().Get(kPictureDecoders, kPictureDecoderName);
}

NDArray DecodeToArray(std::string_view file, const DecodeParams& p) {
  const int channels = p.is_colour != 0 ? kRgb : 1;
  Bitmap bitmap = LoadPictureDecoder()(file, channels);
  if (channels == kRgb && !p.to_rgb) {
    for (size_t i = 0; i < bitmap.pixels.size(); i += kRgb) {
      std::swap(bitmap.pixels[i], bitmap.pixels[i + 2]);
    }
  }
  return NDArray::CopyOf({"", bitmap.pixels, {bitmap.size.height, bitmap.size.width, channels}});
}

NDArray DecodeBuffer(const NodeAttrs& attrs, std::span<const NDArray> inputs,
                     const NDArray& /*out*/) {
  const NDArray::Elements buffer = inputs[0].Read();
  const std::span file = buffer.view.Named("buf").elements<uint8_t>();
  return DecodeToArray({reinterpret_cast<const char*>(file.data()), file.size()},
                       attrs.params<DecodeParams>());
}

NDArray DecodeFile(const NodeAttrs& attrs, std::span<const NDArray> /*inputs*/,
                   const NDArray& /*out*/) {
  const auto& p = attrs.params<ReadParams>();
  const std::string file = ReadFile(p.path);
  return WithContext([&] { return Quoted(p.path); }, [&] { return DecodeToArray(file, p); });
}

}  // namespace

void RegisterImageFunctions(Transaction& tx) {
  OpDef(tx, "_cvimdecode", "Decodes the bytes of a JPEG, PNG or BMP file into HWC uint8.")
      .aliases({"_npi_cvimdecode"})
      .inputs({"buf"})
      .params<DecodeParams>()
      .set(kArrayFunction, DecodeBuffer);
  OpDef(tx, "_cvimread", "Reads a JPEG, PNG or BMP file as HWC uint8.")
      .aliases({"_npi_cvimread"})
      .inputs({})
      .params<ReadParams>()
      .set(kArrayFunction, DecodeFile);
}

}  // namespace opreg::frontend
