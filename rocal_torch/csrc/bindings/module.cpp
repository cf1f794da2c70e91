// The extension module rocal_torch._C. Each file in this folder binds one part of it, and _C.pyi
// documents them all.

#include "binding.h"

namespace rt {

PYBIND11_MODULE(_C, module) {
  bind_runtime(module);
  bind_gpu(module);
  bind_resampling(module);
  bind_enums(module);
  bind_rng(module);
  bind_pixel_ops(module);
  bind_indexing(module);
  bind_coord_transforms(module);
  bind_audio(module);
  bind_videos(module);
  bind_geometry(module);
  bind_work(module);
  bind_byte_sources(module);
  bind_images(module);
  bind_replay(module);
}

}  // namespace rt
