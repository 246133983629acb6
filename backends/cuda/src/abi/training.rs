//! The arguments of the transformer's kernels.
//!
//! Every kernel works on [`Rows`], and gives each row to a team of lanes in one warp. Buffers hold
//! activations, row after row, unless their type is given.

/// How many values a lane moves at once in a wide variant. It is 1 in a narrow one.
pub const WIDE: usize = 8;
/// Marks a [`Piece`] whose sum is only part of its token's.
pub const PARTIAL: u32 = 1 << 31;

/// The endings of a kernel's names: the activations' type, and then the width.
pub const VARIANTS: [[&str; 2]; 2] = [["f32_narrow", "f32_wide"], ["bf16_narrow", "bf16_wide"]];

/// How a launch is shared out.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Rows {
    pub count: u32,
    /// The values in each.
    pub len: u32,
    /// A team has 2 to this power of lanes, at most a warp.
    pub team_bits: u32,
}

/// A kernel's one argument.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Launch<J> {
    pub job: J,
    pub rows: Rows,
}

/// What a kernel needs besides its rows.
pub trait Job: Copy {
    /// The start of the kernel's names.
    const NAME: &str;
}

/// `sign` times a learned `f32`, or `sign` alone if the address is zero.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Factor {
    pub address: u64,
    pub sign: f32,
}

/// Where rows stand in their sequences: row `r` is at `start + r % length`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Positions {
    pub start: u32,
    pub length: u32,
}

/// Sigmoid gates that read the start of each row of a buffer.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Gates {
    /// `inputs` `f32`s for each gate.
    pub weights: u64,
    pub count: u32,
    pub inputs: u32,
    /// The values in a row of the buffer.
    pub width: u32,
}

/// Some rows that have one token, as a range of a sorted list.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Piece {
    pub first: u32,
    pub count: u32,
    /// The token, or with [`PARTIAL`] a row of the partial sums.
    pub target: u32,
}

macro_rules! jobs {
    ($($(#[$about:meta])* $name:ident: $job:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* })*) => {
        $(
            $(#[$about])*
            #[derive(Clone, Copy, Debug)]
            #[repr(C)]
            pub struct $job {
                $($(#[$note])* pub $field: $type,)*
            }

            impl Job for $job {
                const NAME: &str = stringify!($name);
            }
        )*

        /// Every [`Job::NAME`].
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];
    };
}

jobs! {
    /// Copies rows of an `f32` table: those that `u32` tokens name, or with none the first ones.
    look_up: LookUp { tokens: u64, table: u64, output: u64, }
    /// Adds up the rows of `source` that each [`Piece`] lists. A launch's row is one strip of one
    /// piece, and the last strip may be short.
    scatter: Scatter {
        pieces: u64,
        /// `u32` rows of `source`, or none to take them as they come.
        order: u64,
        source: u64,
        /// `f32` rows, to which `gain` times a token's sum is added.
        table: u64,
        /// `f32` rows.
        partial_sums: u64,
        width: u32,
        gain: f32,
    }
    /// `target[row] ← keep · target[row] + gain · the row's sum`, in `f32`. The last row may be short.
    add_up: AddUp { values: u64, total_len: u64, target: u64, keep: f32, gain: f32, }

    /// `factors` has an `f32` for each row.
    normalise: Normalise { input: u64, output: u64, factors: u64, }
    normalise_backward: NormaliseBackward {
        output: u64,
        factors: u64,
        d_output: u64,
        d_input: u64,
        add: bool,
    }
    blend: Blend { terms: [u64; 2], factors: [Factor; 2], output: u64, }
    /// The norm's input is the blend's output.
    blend_and_normalise: BlendAndNormalise { blend: Blend, norm: Normalise, }
    /// The norm's `d_input` is only read. Its `d_output` is replaced by the first term's gradient.
    /// Each of `products` gets an `f32` for each row: a term's values times the sum's gradient.
    blend_and_normalise_backward: BlendAndNormaliseBackward {
        blend: Blend,
        norm: NormaliseBackward,
        d_second: u64,
        add_to_second: bool,
        products: [u64; 2],
    }
    /// `products` gets an `f32` for each row: `values · d_output`.
    term_backward: TermBackward {
        values: u64,
        factor: Factor,
        d_output: u64,
        d_values: u64,
        products: u64,
        add: bool,
    }
    /// `factors` has an `f32` for each row.
    scale_rows: ScaleRows { input: u64, factors: u64, output: u64, }
    squared_relu: SquaredRelu { values: u64, }
    squared_relu_backward: SquaredReluBackward { output: u64, d_values: u64, }

    /// A launch's row is the first half of a head. `angles` and `factors` are `f32`.
    rotate: Rotate { values: u64, factors: u64, angles: u64, heads: u32, positions: Positions, }
    rotate_backward: RotateBackward { forward: Rotate, d_values: u64, }

    /// Writes an `f32` for each row of `input` and each gate. That is a launch's row, of no values.
    open_gates: OpenGates { gates: Gates, input: u64, openings: u64, }
    /// A launch's row is the gates' inputs. `d_logits` is laid out like the openings.
    gate_inputs_backward: GateInputsBackward { gates: Gates, d_logits: u64, d_input: u64, }
    /// A launch's row is all of the gates' weights, for one part of the input's rows. Each weight
    /// gets a row of `f32` sums, with one for each part.
    gate_weights_backward: GateWeightsBackward {
        gates: Gates,
        d_logits: u64,
        input: u64,
        sums: u64,
        input_rows: u32,
    }
    /// `embedded` is a history, and the openings are those of the new rows.
    smear: Smear { embedded: u64, openings: u64, strength: Factor, output: u64, positions: Positions, }
    /// The forward job's output is the gradient to read. The last two get an `f32` for each row.
    smear_backward: SmearBackward { forward: Smear, d_embedded: u64, d_logits: u64, d_strengths: u64, }
    /// A launch's row is a head. The table is `f32`.
    add_gated_table: AddGatedTable { tokens: u64, table: u64, openings: u64, values: u64, heads: u32, }
    /// The forward job's values are their gradient, which becomes that of the table's rows.
    gated_table_backward: GatedTableBackward { forward: AddGatedTable, d_logits: u64, }

    /// From `f32` scores to probabilities. With `f32` `d_probabilities`, also the scores' gradient.
    softmax: Softmax {
        scores: u64,
        probabilities: u64,
        d_probabilities: u64,
        d_scores: u64,
        /// Each query's own place among the keys.
        positions: Positions,
        window: u32,
        scale: f32,
    }

    /// A launch's row is one of the `parts` of a row of raw logits, whose last may be short. Each
    /// logit becomes its exponential times the cap's slope, if there is to be a gradient.
    exponentiate: Exponentiate {
        logits: u64,
        /// `i32`s.
        targets: u64,
        /// The `f32` sum of each part's exponentials.
        sums: u64,
        /// Gets an `f32` for each row: the target's capped logit over the cap.
        losses: u64,
        parts: u32,
        vocabulary: u32,
        /// From one row of logits to the next.
        stride: u32,
        with_gradient: bool,
    }
    /// A launch's row is one row's sums. The gradient is the row of logits times its `f32` factor.
    finish_loss: FinishLoss { first: Exponentiate, factors: u64, scale: f32, }
    /// In place, on `f32` logits.
    cap: Cap { logits: u64, }

    /// Writes an `f64` for each row: the squared length of its part of Muon's direction.
    muon_squares: MuonSquares { gradient: u64, momentum: u64, squares: u64, keep: f32, gain: f32, }
    /// One row, of squares. `shrink` gets an `f32`, which is NaN if the step is to be skipped, and
    /// the `u64` at `skipped` then grows by `size`.
    muon_shrink: MuonShrink { squares: u64, shrink: u64, skipped: u64, size: u64, margin: f64, epsilon: f64, }
    muon_start: MuonStart { first: MuonSquares, shrink: u64, direction: u64, }
    /// `copy` is in the activations' type, or is none.
    muon_finish: MuonFinish { weights: u64, copy: u64, direction: u64, shrink: u64, rate: f32, decay: f32, }
}
