//! Knows nothing of this project: cudarc loads `libnvToolsExt` by name.

fn main() {
    let _range = cudarc::nvtx::scoped_range("cudarc range");
    cudarc::nvtx::mark("cudarc mark");
}
