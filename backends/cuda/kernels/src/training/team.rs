//! The lanes that share a row, and how they move its values.

use core::array::from_fn;
use core::marker::PhantomData;

use sgtula_cuda::abi::training::{Factor, Positions, Rows};
use sgtula_cuda::abi::{WARP_LEN, WARPS};

use crate::intrinsics::{block, exchange, fma_f32, load, nearest_bf16_pair, read, store, thread};

/// Runs that a lane asks for before it uses the first. The paper's rows are one or two such batches.
const IN_FLIGHT: usize = 3;

/// A type in memory.
pub trait Stored: Copy {
    const BYTES: usize;
}

impl Stored for f32 {
    const BYTES: usize = 4;
}

#[derive(Clone, Copy)]
pub struct Bf16;

impl Stored for Bf16 {
    const BYTES: usize = 2;
}

/// Values in memory, moved `N` at a time.
#[derive(Clone, Copy)]
pub struct Row<S, const N: usize>(u64, PhantomData<S>);

impl<S: Stored, const N: usize> Row<S, N> {
    const ACCESS: usize = if N * S::BYTES < 16 { N * S::BYTES } else { 16 };

    /// From index `first` of a buffer on.
    #[inline(always)]
    pub fn at(buffer: u64, first: u64) -> Self {
        Self(buffer + first * S::BYTES as u64, PhantomData)
    }

    #[inline(always)]
    pub fn get(self, at: u32) -> [f32; N] {
        let address = Self::at(self.0, at.into()).0;
        let first = load(address, Self::ACCESS);
        let second = if N * S::BYTES > 16 { load(address + 16, 16) } else { first };
        from_fn(|value| {
            f32::from_bits(match (S::BYTES, value % 2) {
                (4, _) => [first, second][value / 4][value % 4],
                (_, 0) => first[value / 2] << 16,
                _ => first[value / 2] & 0xffff_0000,
            })
        })
    }

    #[inline(always)]
    pub fn set(self, at: u32, values: [f32; N]) {
        let address = Self::at(self.0, at.into()).0;
        let word = |word: usize| match S::BYTES {
            4 => values[word % N].to_bits(),
            _ => nearest_bf16_pair(values[2 * word % N], values[(2 * word + 1) % N]),
        };
        store(address, Self::ACCESS, from_fn(word));
        if N * S::BYTES > 16 {
            store(address + 16, 16, from_fn(|later| word(4 + later)));
        }
    }
}

/// Element `index` of a buffer.
#[inline(always)]
pub fn element<V: Copy>(buffer: u64, index: impl Into<u64>) -> V {
    read(buffer + index.into() * size_of::<V>() as u64)
}

#[inline(always)]
pub fn set_float(buffer: u64, index: impl Into<u64>, value: f32) {
    Row::<f32, 1>::at(buffer, index.into()).set(0, [value]);
}

#[inline(always)]
pub fn value_of(Factor { address, sign }: Factor) -> f32 {
    if address == 0 { sign } else { sign * read::<f32>(address) }
}

#[inline(always)]
pub fn position(Positions { start, length }: Positions, row: u32) -> u32 {
    start + row % length
}

/// `sum + left · right`.
#[inline(always)]
pub fn add_dot<const N: usize>(sum: f32, left: [f32; N], right: [f32; N]) -> f32 {
    (0..N).fold(sum, |sum, value| fma_f32(left[value], right[value], sum))
}

/// `factor · values + others`.
#[inline(always)]
pub fn add_scaled<const N: usize>(others: [f32; N], factor: f32, values: [f32; N]) -> [f32; N] {
    from_fn(|value| fma_f32(factor, values[value], others[value]))
}

#[inline(always)]
pub fn scaled<const N: usize>(factor: f32, values: [f32; N]) -> [f32; N] {
    from_fn(|value| factor * values[value])
}

/// Gives `consume` what `fetch` gets at `first`, `first + stride` and so on, up to `end`.
///
/// The assembler moves no load above a store, so the loads of `BATCH` places are put first. A place
/// past the end repeats an earlier load, which costs less than a branch.
#[inline(always)]
pub fn in_batches<const BATCH: usize, F: Copy>(
    [mut first, end, stride]: [u32; 3],
    fetch: impl Fn(u32) -> F,
    mut consume: impl FnMut(u32, F),
) {
    while first < end {
        let places: [u32; BATCH] = from_fn(|number| first + number as u32 * stride);
        let mut fetched = [fetch(first); BATCH];
        for number in 1..BATCH {
            fetched[number] = fetch(if places[number] < end { places[number] } else { first });
        }
        for number in 0..BATCH {
            if places[number] < end {
                consume(places[number], fetched[number]);
            }
        }
        first += BATCH as u32 * stride;
    }
}

/// One lane's view of its team. A team beyond the last row has no values, but its lanes must still
/// take part in the warp's exchanges, so it is given the last row's number to read with.
#[derive(Clone, Copy)]
pub struct Team<const N: usize> {
    pub row: u32,
    pub rows: Rows,
    lane: u32,
    idle: bool,
    end: u32,
}

impl<const N: usize> Team<N> {
    #[inline(always)]
    pub fn of(rows: Rows) -> Self {
        let thread = thread();
        let row = block() * ((WARPS * WARP_LEN) >> rows.team_bits) + (thread >> rows.team_bits);
        let (lane, idle) = (thread & ((1 << rows.team_bits) - 1), row >= rows.count);
        Self {
            row: row.min(rows.count - 1),
            rows,
            lane,
            idle,
            end: if idle { 0 } else { rows.len },
        }
    }

    /// With no more than `len` values in its row.
    #[inline(always)]
    pub fn up_to(self, len: u32) -> Self {
        Self { end: self.end.min(len), ..self }
    }

    /// Whether this lane writes what the team has in common.
    #[inline(always)]
    pub fn leads(self) -> bool {
        self.lane == 0 && !self.idle
    }

    /// The team's row of a buffer.
    #[inline(always)]
    pub fn own<S: Stored>(self, buffer: u64) -> Row<S, N> {
        self.other(buffer, self.row)
    }

    #[inline(always)]
    pub fn other<S: Stored>(self, buffer: u64, row: u32) -> Row<S, N> {
        Row::at(buffer, u64::from(row) * u64::from(self.rows.len))
    }

    /// [`in_batches`] over this lane's runs of the row.
    #[inline(always)]
    pub fn stream<F: Copy>(self, fetch: impl Fn(u32) -> F, consume: impl FnMut(u32, F)) {
        in_batches::<IN_FLIGHT, F>(self.places(), fetch, consume);
    }

    /// For short rows, where a lane has about one run.
    #[inline(always)]
    pub fn each(self, mut visit: impl FnMut(u32)) {
        in_batches::<1, ()>(self.places(), |_| (), |at, ()| visit(at));
    }

    #[inline(always)]
    fn places(self) -> [u32; 3] {
        [self.lane * N as u32, self.end, (N as u32) << self.rows.team_bits]
    }

    /// Every lane of the warp must call it, and each gets its team's result.
    #[inline(always)]
    pub fn reduce<V>(self, mut value: V, combine: impl Fn(V, u32) -> V) -> V {
        for level in 0..WARP_LEN.ilog2() {
            if level < self.rows.team_bits {
                value = combine(value, 1 << level);
            }
        }
        value
    }

    #[inline(always)]
    pub fn sum(self, value: f32) -> f32 {
        self.reduce(value, |own, distance| own + f32::from_bits(exchange(own.to_bits(), distance)))
    }

    #[inline(always)]
    pub fn largest(self, value: f32) -> f32 {
        self.reduce(value, |own, distance| {
            own.max(f32::from_bits(exchange(own.to_bits(), distance)))
        })
    }

    /// Writes the team's element of an `f32` buffer.
    #[inline(always)]
    pub fn note(self, buffer: u64, value: f32) {
        if self.leads() {
            set_float(buffer, self.row, value);
        }
    }
}
