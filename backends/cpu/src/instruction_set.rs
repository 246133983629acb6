//! Run-time choice of the vector instructions.

use fearless_simd::Level;

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet(Level);

impl InstructionSet {
    /// Every name that [`Self::named`] knows, widest first.
    pub const NAMES: [&str; 4] = ["avx512", "avx2", "neon", "baseline"];

    /// The widest one.
    pub fn best() -> Self {
        Self(Level::new())
    }

    /// The one called `name`, if this CPU has it. On 64-bit Arm the baseline is NEON.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            "avx512" => Level::new().as_avx512().map(Level::Avx512),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            "avx2" => Level::new().as_avx2().map(Level::Avx2),
            _ => (name == Self(Level::baseline()).name()).then(Level::baseline),
        }
        .map(Self)
    }

    /// One of [`Self::NAMES`].
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Level::Avx512(_) => "avx512",
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Level::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Level::Neon(_) => "neon",
            _ => "baseline",
        }
    }

    /// Runs `body`, compiled for this instruction set. Only what is inlined into it gets the wider
    /// vectors, so mark the closure and its callees `#[inline(always)]`.
    #[inline(always)]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        vectorised!(self, |_simd| body())
    }

    pub(crate) fn level(self) -> Level {
        self.0
    }
}

/// Compiles an expression once for each instruction set, and evaluates it with the given one.
/// `|simd|` names that set's token for the expression. Only what is inlined into it gets the wider
/// vectors, hence `#[inline(always)]` on its callees.
///
/// This is `fearless_simd::dispatch!` less its SSE4.2 arm, which would add a third to the code
/// and the build time for CPUs that the baseline serves nearly as well.
macro_rules! vectorised {
    ($instruction_set:expr, |$simd:ident| $body:expr) => {
        match $instruction_set.level() {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            fearless_simd::Level::Avx512($simd) => fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            fearless_simd::Level::Avx2($simd) => fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $body,
            ),
            _ => {
                let $simd = $crate::instruction_set::baseline();
                $crate::instruction_set::out_of_line(
                    #[inline(always)]
                    || $body,
                )
            }
        }
    };
}
pub(crate) use vectorised;

/// The token of the instructions that every CPU of the target has.
#[inline(always)]
pub(crate) fn baseline() -> impl fearless_simd::Simd {
    cfg_select! {
        target_arch = "x86_64" => Level::baseline().as_sse2().expect("x86-64 includes SSE2"),
        target_arch = "aarch64" => Level::baseline().as_neon().expect("AArch64 includes NEON"),
        _ => fearless_simd::Fallback::new(),
    }
}

/// Keeps the baseline's code and stack frame off the path of the wider sets.
#[inline(never)]
pub(crate) fn out_of_line<R>(body: impl FnOnce() -> R) -> R {
    body()
}
