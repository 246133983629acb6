//! The transformer's operations on the CPU, in `f32`. The order of every sum depends on
//! sizes alone, so every result has the same bits for any thread count.

mod attention;
mod buffer;
mod loss;
mod matmul;
mod memory;
mod muon;
mod rooms;
mod rowwise;
mod shares;
mod slices;
mod sparse;
mod tables;
mod update;

use std::borrow::Cow;
use std::mem;

use sgtula_core::StepKey;
use sgtula_gpt::ops::{
    Attended, Attention, GatedTable, LossGradients, Normed, Pass, Product, Rule, Sink, Smear, Term,
    Updated, Write,
};
use sgtula_gpt::{Error, Ops, Parameter};

pub use buffer::Buffer;
pub use memory::TrainingLoad;

use crate::Cpu;
use matmul::{Multiplication, matrix};
use rooms::Rooms;
use rowwise::{JOB_LEN, accumulate};

type Done = Result<(), Error>;

/// The CPU as a backend for [`sgtula_gpt::Model`].
#[derive(Debug)]
pub struct CpuOps {
    cpu: Cpu,
    scratch: Buffer,
    rooms: Rooms,
    skipped: u64,
}

impl CpuOps {
    /// Runs the model on the threads of `cpu`.
    pub fn new(cpu: Cpu) -> Self {
        Self { cpu, scratch: Buffer::default(), rooms: Rooms::default(), skipped: 0 }
    }
}

fn factor_and_values<'a>(term: &Term<'a, CpuOps>) -> (f32, &'a [f32]) {
    (term.sign * term.weights[term.index], term.values)
}

fn linear_gradients<'a>(
    Product { rows, inputs, outputs }: Product,
    (input, weights): (&'a Buffer, &'a Buffer),
    d_output: &'a Buffer,
    (d_input, write): (&'a mut Buffer, Write),
    Sink { buffer, accumulation }: Sink<'a, CpuOps>,
) -> [Multiplication<'a>; 2] {
    let d_output = (matrix(d_output, rows, outputs), inputs);
    Multiplication::linear_backward(
        (input, weights),
        d_output,
        (d_input, write),
        (buffer, accumulation),
    )
}

impl Ops for CpuOps {
    type Activations = Buffer;
    type Floats = Buffer;
    type Weights = Buffer;
    type Tokens = Buffer<i32>;

    fn activations(&mut self, len: usize) -> Result<Buffer, Error> {
        Buffer::zeros(len)
    }

    fn floats(&mut self, len: usize) -> Result<Buffer, Error> {
        Buffer::zeros(len)
    }

    fn table_floats(&mut self, rows: usize, width: usize) -> Result<Buffer, Error> {
        Buffer::sparse(rows, width)
    }

    fn weights<E: From<Error>>(
        &mut self,
        parameter: &Parameter,
        fill: impl FnOnce(&mut [f32]) -> Result<(), E>,
    ) -> Result<Buffer, E> {
        let mut weights = Buffer::zeros(parameter.size())?;
        fill(&mut weights).map(|()| weights)
    }

    fn tokens(&mut self, len: usize) -> Result<Buffer<i32>, Error> {
        Buffer::zeros(len)
    }

    fn write_floats(&mut self, values: &[f32], buffer: &mut Buffer) -> Done {
        buffer.make_dense()?;
        buffer[..values.len()].copy_from_slice(values);
        Ok(())
    }

    fn write_tokens(&mut self, tokens: &[i32], buffer: &mut Buffer<i32>, start: usize) -> Done {
        buffer[start..][..tokens.len()].copy_from_slice(tokens);
        Ok(())
    }

    fn read_floats(&mut self, buffer: &Buffer, len: usize) -> Result<Vec<f32>, Error> {
        let mut values = vec![0.0; len];
        buffer.gather(0, &mut values);
        Ok(values)
    }

    fn view_floats<'a>(&mut self, buffer: &'a Buffer, len: usize) -> Result<Cow<'a, [f32]>, Error> {
        match buffer.row_slots {
            None => Ok(Cow::Borrowed(&buffer[..len])),
            Some(_) => self.read_floats(buffer, len).map(Cow::Owned),
        }
    }

    fn read_weights<'a>(&mut self, weights: &'a Buffer) -> Result<Cow<'a, [f32]>, Error> {
        Ok(Cow::Borrowed(weights))
    }

    fn copy(&mut self, len: usize, source: &Buffer, target: &mut Buffer, start: usize) -> Done {
        self.cpu.copy(&source[..len], &mut target[start..][..len]);
        Ok(())
    }

    fn copy_floats(
        &mut self,
        len: usize,
        source: &Buffer,
        target: &mut Buffer,
        start: usize,
    ) -> Done {
        self.copy(len, source, target, start)
    }

    fn look_up(
        &mut self,
        pass: Pass,
        tokens: &Buffer<i32>,
        table: &Buffer,
        output: &mut Buffer,
    ) -> Done {
        self.cpu.look_up(pass, tokens, table, output);
        Ok(())
    }

    fn look_up_backward(
        &mut self,
        pass: Pass,
        tokens: &Buffer<i32>,
        d_output: &Buffer,
        table: Sink<Self>,
    ) -> Done {
        self.cpu.scatter(&tokens[..pass.rows()], pass.shape.width, d_output, table);
        Ok(())
    }

    fn norm(&mut self, pass: Pass, input: &Buffer, output: &mut Normed<Self>) -> Done {
        self.cpu.norm(pass, input, &mut output.values, &mut output.factors);
        Ok(())
    }

    fn norm_backward(
        &mut self,
        pass: Pass,
        output: &Normed<Self>,
        d_output: &Buffer,
        d_input: &mut Buffer,
        write: Write,
    ) -> Done {
        self.cpu.norm_backward(pass, (&output.values, &output.factors), d_output, (d_input, write));
        Ok(())
    }

    fn smear(&mut self, pass: Pass, smear: Smear<Self>, output: &mut Buffer) -> Done {
        self.cpu.smear(pass, smear, output);
        Ok(())
    }

    fn smear_backward(
        &mut self,
        pass: Pass,
        smear: Smear<Self>,
        d_output: &Buffer,
        d_embedded: &mut Buffer,
        sinks: [Sink<Self>; 2],
    ) -> Done {
        let notes = self.scratch.scratch(2 * pass.rows())?;
        self.cpu.smear_backward(pass, smear, d_output, d_embedded, sinks, notes);
        Ok(())
    }

    fn blend(
        &mut self,
        pass: Pass,
        first: Option<Term<Self>>,
        second: Term<Self>,
        output: &mut Buffer,
    ) -> Done {
        let output = &mut output[..pass.rows() * pass.shape.width];
        self.cpu.blend(first.as_ref().map(factor_and_values), factor_and_values(&second), output);
        Ok(())
    }

    fn add(&mut self, pass: Pass, source: &Buffer, target: &mut Buffer) -> Done {
        self.cpu.blend(None, (1.0, source), &mut target[..pass.rows() * pass.shape.width]);
        Ok(())
    }

    fn term_backward(
        &mut self,
        pass: Pass,
        term: Term<Self>,
        d_output: &Buffer,
        (d_values, write): (&mut Buffer, Write),
        weights: Sink<Self>,
    ) -> Done {
        let len = pass.rows() * pass.shape.width;
        let (d_values, sums) = (&mut d_values[..len], self.scratch.scratch(len.div_ceil(JOB_LEN))?);
        let d_factor =
            self.cpu.term_backward(factor_and_values(&term), d_output, (d_values, write), sums);
        accumulate(
            &mut weights.buffer[term.index],
            f64::from(term.sign) * d_factor,
            weights.accumulation,
        );
        Ok(())
    }

    fn linear(
        &mut self,
        product: Product,
        input: &Buffer,
        weights: &Buffer,
        (output, write): (&mut Buffer, Write),
    ) -> Done {
        self.cpu.multiply([Multiplication::linear(product, (input, weights), (output, write))]);
        Ok(())
    }

    fn linear_backward(
        &mut self,
        product: Product,
        operands: (&Buffer, &Buffer),
        d_output: &Buffer,
        d_input: (&mut Buffer, Write),
        sink: Sink<Self>,
    ) -> Done {
        self.cpu.multiply_gradients(linear_gradients(product, operands, d_output, d_input, sink));
        Ok(())
    }

    fn add_gated_table(
        &mut self,
        pass: Pass,
        table: GatedTable<Self>,
        values: &mut Buffer,
    ) -> Done {
        self.cpu.add_gated_table(pass, table, values);
        Ok(())
    }

    fn gated_table_backward(
        &mut self,
        pass: Pass,
        table: GatedTable<Self>,
        d_values: &mut Buffer,
        d_input: &mut Buffer,
        sinks: [Sink<Self>; 2],
    ) -> Done {
        let d_logits = self.scratch.scratch(pass.rows() * pass.shape.kv_heads)?;
        self.cpu.gated_table_backward(pass, table, d_values, d_input, sinks, d_logits);
        Ok(())
    }

    fn rotate_and_norm(
        &mut self,
        pass: Pass,
        heads: usize,
        angles: &Buffer,
        rows: &mut Normed<Self>,
    ) -> Done {
        self.cpu.rotate_and_norm(pass, heads, angles, &mut rows.values, &mut rows.factors);
        Ok(())
    }

    fn rotate_and_norm_backward(
        &mut self,
        pass: Pass,
        heads: usize,
        angles: &Buffer,
        rows: &Normed<Self>,
        d_rows: &mut Buffer,
    ) -> Done {
        self.cpu.rotate_and_norm_backward(
            pass,
            heads,
            angles,
            (&rows.values, &rows.factors),
            d_rows,
        );
        Ok(())
    }

    fn attend(&mut self, pass: Pass, input: Attention<Self>, output: &mut Attended<Self>) -> Done {
        self.rooms.attend(&self.cpu, pass, input, output)
    }

    fn attend_backward(
        &mut self,
        pass: Pass,
        input: Attention<Self>,
        output: &Attended<Self>,
        d_output: &Buffer,
        d_inputs: &mut [Buffer; 3],
    ) -> Done {
        let sums = self.scratch.scratch(attention::backward_room(pass))?;
        self.rooms.attend_backward((&self.cpu, pass), (input, output), d_output, d_inputs, sums)
    }

    fn expand(
        &mut self,
        product: Product,
        input: &Buffer,
        weights: &Buffer,
        hidden: &mut Buffer,
    ) -> Done {
        let raw = Multiplication::linear(product, (input, weights), (hidden, Write::Replace));
        self.cpu.multiply([raw.finished_by(&|_, values| self.cpu.squared_relu(values))]);
        Ok(())
    }

    fn contract_backward(
        &mut self,
        product: Product,
        operands @ (hidden, _): (&Buffer, &Buffer),
        d_output: &Buffer,
        d_raw: &mut Buffer,
        sink: Sink<Self>,
    ) -> Done {
        let through_relu = |[row, column]: [usize; 2], values: &mut [f32]| {
            self.cpu.squared_relu_backward(&hidden[row * product.inputs + column..], values);
        };
        let [d_weights, d_hidden] =
            linear_gradients(product, operands, d_output, (d_raw, Write::Replace), sink);
        self.cpu.multiply_gradients([d_weights, d_hidden.finished_by(&through_relu)]);
        Ok(())
    }

    fn loss(
        &mut self,
        pass: Pass,
        (input, head): (&Buffer, &Buffer),
        targets: &Buffer<i32>,
        losses: &mut Buffer,
        gradients: Option<LossGradients<Self>>,
    ) -> Done {
        let logits = self.scratch.scratch(loss::room(pass.shape, pass.rows()))?;
        self.cpu.loss(pass, (input, head), targets, losses, gradients, logits);
        Ok(())
    }

    fn last_logits(
        &mut self,
        pass: Pass,
        rows: usize,
        (input, head): (&Buffer, &Buffer),
        logits: &mut Buffer,
    ) -> Done {
        self.cpu.last_logits(pass, rows, (input, head), logits);
        Ok(())
    }

    fn update<'a>(
        &mut self,
        rule: &Rule,
        key: StepKey,
        group: impl Iterator<Item = Updated<'a, Self>>,
    ) -> Done {
        self.skipped += self.update_group(rule, key, group)? as u64;
        Ok(())
    }

    fn take_skipped(&mut self) -> Result<u64, Error> {
        Ok(mem::take(&mut self.skipped))
    }
}
