//! One thread's loop: a core kernel over a share, tile by tile and vector by vector.

use std::mem::MaybeUninit;

use fearless_simd::Simd;
use sgtula_core::noise::CounterKey;
use sgtula_core::{Kernel, NormKernel, Real, Registers, SquaredNorm, StepKey};

use super::compute::Compute;
use super::normals::Normals;
use super::shares::Share;
use super::staging::{Stage, TILE_LEN, Tile};
use crate::prefetch::prefetch_after;
use crate::vector::{F64s, Pair, Vector, apply_unguarded, for_each_run, has_costly_guards};

#[inline(always)]
pub(super) fn update_share<S: Simd, T: Compute, const G: usize, const N: usize>(
    simd: S,
    kernel: &impl Kernel<T>,
    mut key: StepKey,
    mut share: Share<'_, '_, T, G, N>,
) -> usize {
    key.offset = key.offset.wrapping_add(share.start);
    // Both buffers are cleared only if needed: for a short vector that is much of the call.
    let (mut normals, mut noise) = (MaybeUninit::uninit(), None);
    if kernel.is_noisy() {
        noise = Some((CounterKey::new(key), normals.write(Normals::new())));
    }
    let mut rooms = MaybeUninit::uninit();
    let mut stage = Stage::new(&share, &mut rooms);
    let mut skipped = 0;
    while let Some(mut tensor) = share.next_tensor() {
        if const { G > 0 && N > 0 } && noise.is_none() && tensor.rounds_stochastically() {
            let (done, skipped_there) = T::update_packed(simd, kernel, key, &mut tensor);
            tensor.take_front(done);
            key.offset = key.offset.wrapping_add(done as u64);
            skipped += skipped_there;
        }
        if noise.is_none() && tensor.is_plain() {
            let whole = 0..tensor.len;
            skipped += update_long(simd, kernel, stage.widen(&mut tensor, whole), None);
        } else {
            for_each_run!(tensor.len, TILE_LEN, |span| {
                let mut normals = None;
                if let Some((counter_key, room)) = &mut noise {
                    let index = key.offset.wrapping_add(span().start as u64);
                    normals = Some(room.draw(simd, counter_key, index, span().len()));
                }
                let tile = stage.widen(&mut tensor, span());
                skipped += match span().len() {
                    TILE_LEN => update_long(simd, kernel, tile, normals),
                    _ => update_tile(simd, kernel, tile, normals),
                };
                stage.narrow(&mut tensor, span(), key);
            });
        }
        key.offset = key.offset.wrapping_add(tensor.len as u64);
    }
    skipped
}

/// [`update_tile`], as fast as a long tile allows.
#[inline(always)]
fn update_long<S: Simd, T: Compute, K: Kernel<T>>(
    simd: S,
    kernel: &K,
    mut tile: Tile<'_, T>,
    normals: Option<&[f32]>,
) -> usize {
    // The steps without state always have noise.
    if const { has_costly_guards::<S>() && K::STATES > 0 } && normals.is_none() {
        let done = update_unguarded(simd, kernel, tile.after(0));
        if done == tile.weights.len() {
            return 0;
        }
        return update_apart(simd, kernel, tile.after(done), None);
    }
    update_apart(simd, kernel, tile, normals)
}

/// Updates the coordinates before the first vector that needs a guard, and returns their number.
#[inline(never)]
fn update_unguarded<S: Simd, T: Compute>(
    simd: S,
    kernel: &impl Kernel<T>,
    tile: Tile<'_, T>,
) -> usize {
    simd.vectorize(
        #[inline(always)]
        move || {
            let kernel = *kernel;
            walk(
                simd,
                &kernel,
                tile,
                None,
                #[inline(always)]
                |at, _| apply_unguarded(&kernel, at),
            )
        },
    )
}

/// [`update_tile`] in a function of its own, where its constants get all the registers.
#[inline(never)]
fn update_apart<S: Simd, T: Compute>(
    simd: S,
    kernel: &impl Kernel<T>,
    tile: Tile<'_, T>,
    normals: Option<&[f32]>,
) -> usize {
    simd.vectorize(
        #[inline(always)]
        move || {
            let kernel = *kernel;
            match normals {
                Some(normals) => update_tile(simd, &kernel, tile, Some(normals)),
                None => update_tile(simd, &kernel, tile, None),
            }
        },
    )
}

#[inline(always)]
pub(super) fn update_tile<S: Simd, T: Compute>(
    simd: S,
    kernel: &impl Kernel<T>,
    tile: Tile<'_, T>,
    normals: Option<&[f32]>,
) -> usize {
    let mut skipped = 0;
    walk(
        simd,
        kernel,
        tile,
        normals,
        #[inline(always)]
        |at, draws| {
            skipped += T::Vector::<S>::count_false(kernel.apply(at, draws));
            true
        },
    );
    skipped
}

/// Loads each vector of the kernel's buffers, and stores what `update` makes of it, until that
/// returns false. Returns how many coordinates were stored.
#[inline(always)]
fn walk<S: Simd, T: Compute, K: Kernel<T>>(
    simd: S,
    _kernel: &K,
    tile: Tile<'_, T>,
    normals: Option<&[f32]>,
    mut update: impl FnMut(&mut Registers<T::Vector<S>>, Option<T::Vector<S>>) -> bool,
) -> usize {
    let len = tile.weights.len();
    // Lengths that the compiler can see, so that the loop has no bounds checks.
    let Tile { weights, gradients, momentum, variance } = tile;
    let gradients = &gradients[..len * K::GRADIENTS];
    let (momentum, variance) =
        (&mut momentum[..len * K::STATES.min(1)], &mut variance[..len * (K::STATES / 2)]);
    for_each_run!(len, T::Vector::<S>::LEN, |span| {
        let mut at = Registers::<T::Vector<S>>::new(load(simd, &weights[span()]));
        if K::GRADIENTS > 0 {
            at.gradients = load(simd, &gradients[span()]);
        }
        if K::STATES > 0 {
            at.momentum = load(simd, &momentum[span()]);
        }
        if K::STATES > 1 {
            at.variance = load(simd, &variance[span()]);
        }
        let (old_momentum, mut draws) = (at.momentum, None);
        if let Some(normals) = normals {
            draws = Some(Vector::load(simd, &normals[span()]));
        }
        if !update(&mut at, draws) {
            return span().start;
        }
        at.weights.store(&mut weights[span()]);
        // A folded momentum seldom changes, and a line that is only read is not written back.
        if K::STATES > 0 && (K::GRADIENTS > 0 || !at.momentum.equals(old_momentum)) {
            at.momentum.store(&mut momentum[span()]);
        }
        if K::STATES > 1 {
            at.variance.store(&mut variance[span()]);
        }
    });
    len
}

#[inline(always)]
fn load<S: Simd, V: Vector<S>>(simd: S, values: &[V::Scalar]) -> V {
    prefetch_after(values);
    V::load(simd, values)
}

#[inline(always)]
pub(super) fn sum_share<S: Simd, T: Compute>(
    simd: S,
    kernel: &NormKernel,
    mut share: Share<'_, '_, T, 1, 0>,
) -> SquaredNorm {
    let mut rooms = MaybeUninit::uninit();
    let mut stage = Stage::new(&share, &mut rooms);
    let mut total = SquaredNorm::default();
    while let Some(mut tensor) = share.next_tensor() {
        for_each_run!(tensor.len, TILE_LEN, |span| {
            let Tile { weights, gradients, .. } = stage.widen(&mut tensor, span());
            prefetch_after(weights);
            prefetch_after(gradients);
            total = total + sum_tile(simd, kernel, weights, gradients);
        });
    }
    total
}

#[inline(always)]
pub(super) fn sum_tile<S: Simd, T: Real>(
    simd: S,
    kernel: &NormKernel,
    position: &[T],
    subgradient: &[T],
) -> SquaredNorm {
    let mut sums = Pair::<F64s<S>>::load::<T>(simd, &[]);
    for_each_run!(position.len(), Pair::<F64s<S>>::LEN, |span| {
        let (x, h) = (Pair::load(simd, &position[span()]), Pair::load(simd, &subgradient[span()]));
        sums = kernel.add_square::<T, _>(x, h, sums);
    });
    match SquaredNorm::from_plain_sum(sums.sum()) {
        Some(sum) => sum,
        None => kernel.careful_sum(position, subgradient),
    }
}
