#pragma once

#include "../decode/record.h"
#include "binding.h"

namespace rt {

// The records of a Python EncodedBatch, by row. They live as long as it does.
const std::vector<Record>& records_of(py::handle encoded_batch);

}  // namespace rt
