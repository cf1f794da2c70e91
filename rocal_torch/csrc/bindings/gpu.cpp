// Submits planned work to the GPU.

#include "../runtime/gpu_batch.h"
#include "binding.h"

namespace rt {
namespace {

template <class Pointer>
Pointer at_address(uintptr_t address) {
  return reinterpret_cast<Pointer>(address);
}

Driver make_driver(uintptr_t launch, uintptr_t upload, uintptr_t download,
                   const std::map<std::string, uintptr_t>& kernels) {
  Driver driver = {at_address<Driver::Launch>(launch),
                   at_address<Driver::Copy>(upload),
                   at_address<Driver::Copy>(download),
                   {}};
  for (const auto& [name, kernel] : kernels) driver.kernels[name] = at_address<void*>(kernel);
  return driver;
}

void submit(const GpuBatch& batch, const Driver& driver, uintptr_t stream, Array<u8> tables,
            uintptr_t scratch, uintptr_t source, uintptr_t output) {
  require(size_t(tables.size()) >= batch.table_bytes(), "enough room");
  u8* staging = tables.mutable_data();
  const py::gil_scoped_release release;
  batch.submit(driver, at_address<void*>(stream), staging, at_address<u8*>(scratch),
               at_address<u8*>(source), at_address<u8*>(output));
}

}  // namespace

void bind_gpu(py::module_& module) {
  py::register_exception<DriverError>(module, "DriverError");
  py::class_<Driver>(module, "Driver").def(py::init(&make_driver));

  py::class_<GpuBatch>(module, "GpuBatch")
      .def_property_readonly("scratch_bytes", &GpuBatch::scratch_bytes)
      .def_property_readonly("undivided_bytes", &GpuBatch::undivided_bytes)
      .def_property_readonly("table_bytes", &GpuBatch::table_bytes)
      .def("append", &GpuBatch::append)
      .def("submit", submit)
      .def("refused", [](const GpuBatch& batch, const Array<u8>& tables) {
        return batch.refused(tables.data());
      });
}

}  // namespace rt
