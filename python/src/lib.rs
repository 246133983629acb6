//! `sgtula._native`. `sgtula/_native.pyi` has its types.

mod arguments;
mod optim;
mod sampling;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::optim::{Engine, NoRoom, accumulation, check_options};
    #[pymodule_export]
    use crate::sampling::Potential;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const HAS_CUDA: bool = cfg!(feature = "cuda");
    #[pymodule_export]
    const PENDING: &str = crate::optim::PENDING;
    #[pymodule_export]
    const BLOCK_LENGTH: usize = sgtula_cpu::BLOCK_LEN;
}
