// The CPU's twin of kernels/edit.hip.
#pragma once

#include "edit_plan.h"

namespace rt {

void edit_image(const EditedImage& image, const EditStyle& style, const u8* source, u8* output);

}  // namespace rt
