//! The operations around the token tables: lookup, the smear, and gated value tables.

use sgtula_gpt::ops::{self, GATE_INPUTS, GatedTable, Pass, SMEAR_INPUTS, Sink};

use super::queue::{Grid, Queue};
use super::rowwise::{positions, stream_grid, total_room};
use super::{Activations, CudaOps, ModelWeights, Tokens};
use crate::Format::F32;
use crate::abi::training::*;
use crate::{Error, Slice};

/// A gate's weights get their gradients as this many sums, at most, over parts of the rows.
const GATE_PARTS: usize = 1024;

/// Gates, with the new rows that they read.
#[derive(Clone, Copy)]
struct Gated<'a> {
    gates: Gates,
    input: Slice<'a>,
    rows: usize,
}

impl Gated<'_> {
    fn openings(&self) -> usize {
        self.rows * self.gates.count as usize
    }

    fn weights(&self) -> usize {
        (self.gates.count * self.gates.inputs) as usize
    }

    fn parts(&self) -> usize {
        self.rows.min(GATE_PARTS)
    }

    fn input_grid(&self) -> Grid {
        Grid::new(self.rows, self.gates.width as usize)
    }
}

impl Queue {
    /// The addresses of the pass's new tokens and of their table.
    fn table(
        &self,
        pass: Pass,
        tokens: &Tokens,
        table: &ModelWeights,
        width: usize,
    ) -> Result<[u64; 2], Error> {
        tokens.device.as_slice().check_device(self.stream.cuda())?;
        let len = table.master.as_slice().len();
        Ok([
            tokens.address(pass.start, pass.rows(), 0..(len / width) as i32)?,
            self.floats(&table.master, len)?,
        ])
    }

    pub fn look_up(
        &self,
        pass: Pass,
        tokens: &Tokens,
        table: &ModelWeights,
        output: &Activations,
    ) -> Result<(), Error> {
        let (grid, [tokens, table]) =
            (stream_grid(pass), self.table(pass, tokens, table, pass.shape.width)?);
        self.launch(grid, LookUp { tokens, table, output: self.rows(output, grid)? })
    }

    /// From `f32` to the activations' type.
    pub fn convert(&self, grid: Grid, source: Slice, target: Slice) -> Result<(), Error> {
        let (table, output) = (self.floats(source, grid.size())?, self.rows(target, grid)?);
        self.launch(grid, LookUp { tokens: 0, table, output })
    }

    fn gated<'a>(
        &self,
        pass: Pass,
        (weights, [count, inputs]): (&ModelWeights, [usize; 2]),
        input: Slice<'a>,
    ) -> Result<Gated<'a>, Error> {
        let gates = Gates {
            weights: self.floats(&weights.master, count * inputs)?,
            count: count as u32,
            inputs: inputs as u32,
            width: pass.shape.width as u32,
        };
        sgtula_core::Error::check_setting(
            gates.inputs <= gates.width,
            "width",
            "at least a gate's inputs",
        )?;
        Ok(Gated { gates, input, rows: pass.rows() })
    }

    /// Returns the address of the openings.
    fn open(&self, gated: Gated, room: Slice) -> Result<u64, Error> {
        let (input, openings) =
            (self.rows(gated.input, gated.input_grid())?, self.floats(room, gated.openings())?);
        let job = OpenGates { gates: gated.gates, input, openings };
        self.launch(Grid::new(gated.openings(), 0).narrow(), job).map(|()| openings)
    }

    /// Adds to `d_input` and to the sink.
    fn gates_backward(
        &self,
        gated: Gated,
        [d_logits, room]: [Slice; 2],
        d_input: &Activations,
        sink: Sink<CudaOps>,
    ) -> Result<(), Error> {
        let (gates, parts, weights) = (gated.gates, gated.parts(), gated.weights());
        let d_logits = self.floats(d_logits, gated.openings())?;
        let job = GateInputsBackward {
            gates,
            d_logits,
            d_input: self.rows(d_input, gated.input_grid())?,
        };
        self.launch(Grid::new(gated.rows, gates.inputs as usize).narrow(), job)?;
        let job = GateWeightsBackward {
            gates,
            d_logits,
            input: self.rows(gated.input, gated.input_grid())?,
            sums: self.floats(room, weights * parts)?,
            input_rows: gated.rows as u32,
        };
        self.launch(Grid::new(parts, weights).narrow(), job)?;
        self.add_up([weights, parts], room, (sink.buffer.as_slice(), sink.accumulation))
    }

    fn smear_gate<'a>(
        &self,
        pass: Pass,
        smear: &ops::Smear<'a, CudaOps>,
    ) -> Result<Gated<'a>, Error> {
        let width = pass.shape.width;
        let new_rows = Slice::from(smear.embedded).part(pass.start * width, pass.rows() * width)?;
        self.gated(pass, (smear.gate, [1, SMEAR_INPUTS]), new_rows)
    }

    /// Opens the gate too.
    fn smear_job(
        &self,
        pass: Pass,
        smear: &ops::Smear<CudaOps>,
        room: Slice,
        output: &Activations,
    ) -> Result<Smear, Error> {
        Ok(Smear {
            embedded: self
                .rows(smear.embedded, Grid::new(pass.start + pass.rows(), pass.shape.width))?,
            openings: self.open(self.smear_gate(pass, smear)?, room)?,
            strength: self.factor(smear.strength, 0, 1.0)?,
            output: self.rows(output, stream_grid(pass))?,
            positions: positions(pass),
        })
    }

    fn table_gates<'a>(
        &self,
        pass: Pass,
        table: &GatedTable<'a, CudaOps>,
    ) -> Result<Gated<'a>, Error> {
        self.gated(pass, (table.gate, [pass.shape.kv_heads, GATE_INPUTS]), table.input.into())
    }

    /// Opens the gates too.
    fn table_job(
        &self,
        pass: Pass,
        gated: &GatedTable<CudaOps>,
        room: Slice,
        values: &Activations,
    ) -> Result<(Grid, AddGatedTable), Error> {
        let heads = pass.shape.kv_heads;
        let grid = Grid::new(pass.rows() * heads, pass.shape.head_dim());
        let [tokens, table] = self.table(pass, gated.tokens, gated.table, pass.shape.kv_width())?;
        let openings = self.open(self.table_gates(pass, gated)?, room)?;
        let values = self.rows(values, grid)?;
        Ok((grid, AddGatedTable { tokens, table, openings, values, heads: heads as u32 }))
    }
}

impl CudaOps {
    pub(super) fn queue_smear(
        &mut self,
        pass: Pass,
        smear: ops::Smear<Self>,
        output: &Activations,
    ) -> Result<(), Error> {
        let [room] = self.scratch.cut(&self.queue.stream, [(F32, pass.rows())])?;
        self.queue.launch(stream_grid(pass), self.queue.smear_job(pass, &smear, room, output)?)
    }

    pub(super) fn queue_smear_backward(
        &mut self,
        pass: Pass,
        smear: ops::Smear<Self>,
        [d_output, d_embedded]: [&Activations; 2],
        [gate_sink, strength_sink]: [Sink<Self>; 2],
    ) -> Result<(), Error> {
        let (queue, grid, rows) = (&self.queue, stream_grid(pass), pass.rows());
        sgtula_core::Error::check_setting(pass.start == 0, "a backward pass's start", "zero")?;
        let gated = queue.smear_gate(pass, &smear)?;
        let sums = (F32, gated.weights() * gated.parts());
        let [openings, d_logits, d_strengths, sums, room] = self
            .scratch
            .cut(&queue.stream, [(F32, rows), (F32, rows), (F32, rows), sums, total_room(rows)])?;
        let job = SmearBackward {
            forward: queue.smear_job(pass, &smear, openings, d_output)?,
            d_embedded: queue.rows(d_embedded, grid)?,
            d_logits: queue.floats(d_logits, rows)?,
            d_strengths: queue.floats(d_strengths, rows)?,
        };
        queue.launch(grid, job)?;
        queue.gates_backward(gated, [d_logits, sums], d_embedded, gate_sink)?;
        queue.total(
            d_strengths,
            room,
            (strength_sink.buffer.as_slice(), strength_sink.accumulation),
        )
    }

    pub(super) fn queue_gated_table(
        &mut self,
        pass: Pass,
        table: GatedTable<Self>,
        values: &Activations,
    ) -> Result<(), Error> {
        let [room] =
            self.scratch.cut(&self.queue.stream, [(F32, pass.rows() * pass.shape.kv_heads)])?;
        let (grid, job) = self.queue.table_job(pass, &table, room, values)?;
        self.queue.launch(grid, job)
    }

    pub(super) fn queue_gated_table_backward(
        &mut self,
        pass: Pass,
        table: GatedTable<Self>,
        [d_values, d_input]: [&Activations; 2],
        [table_sink, gate_sink]: [Sink<Self>; 2],
    ) -> Result<(), Error> {
        let (queue, gated) = (&self.queue, self.queue.table_gates(pass, &table)?);
        let (per_gate, sums) = ((F32, gated.openings()), (F32, gated.weights() * gated.parts()));
        let [openings, d_logits, sums] =
            self.scratch.cut(&queue.stream, [per_gate, per_gate, sums])?;
        let (grid, forward) = queue.table_job(pass, &table, openings, d_values)?;
        queue.launch(
            grid,
            GatedTableBackward { forward, d_logits: queue.floats(d_logits, gated.openings())? },
        )?;
        queue.gates_backward(gated, [d_logits, sums], d_input, gate_sink)?;
        self.scatter(
            (table.tokens, pass.rows()),
            (d_values.into(), pass.shape.kv_width()),
            table_sink,
        )
    }
}
