#include "decoder.h"

#include "jpeg_decoder.h"
#include "png_decoder.h"
#include "raw_decoder.h"
#include "webp_decoder.h"

namespace rt {
namespace {

template <class Decoder>
const Decoder kInstance{};

}  // namespace

const std::vector<const ImageDecoder*>& image_decoders() {
  // Never destroyed, because threads may still be reading images while the process exits.
  static const auto* table = new std::vector<const ImageDecoder*>{
      &kInstance<RawDecoder>,  // first, since raw pixels can start with any signature
      &kInstance<JpegDecoder>,
      &kInstance<PngDecoder>,
      &kInstance<WebpDecoder>,
  };
  return *table;
}

const ImageDecoder* find_decoder(const ImageBytes& image) {
  for (const ImageDecoder* decoder : image_decoders()) {
    if (decoder->recognizes(image)) return decoder;
  }
  return nullptr;
}

}  // namespace rt
