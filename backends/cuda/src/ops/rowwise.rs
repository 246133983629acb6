//! Norms, blends, rotations and the products with a layer's matrices.

use sgtula_core::Accumulation;
use sgtula_gpt::ops::{Normed, Pass, Product, Sink, Term, Write};

use super::queue::{Grid, Queue};
use super::{Activations, CudaOps, ModelWeights};
use crate::Format::F32;
use crate::abi::training::*;
use crate::libraries::cublas::Matrix;
use crate::{Buffer, Error, Slice};

/// A sum over all rows is taken in two stages, the first over this many.
const SUM_PART: usize = 768;

/// One row of the residual stream for each position.
pub fn stream_grid(pass: Pass) -> Grid {
    Grid::new(pass.rows(), pass.shape.width)
}

pub fn positions(pass: Pass) -> Positions {
    Positions { start: pass.start as u32, length: pass.length as u32 }
}

fn accumulation(write: Write) -> Accumulation {
    match write {
        Write::Replace => Accumulation::OVERWRITE,
        Write::Add => Accumulation::OVERWRITE.continued(),
    }
}

/// The room that [`Queue::total`] needs.
pub fn total_room(len: usize) -> (crate::Format, usize) {
    (F32, len.div_ceil(SUM_PART))
}

impl Queue {
    pub fn factor(&self, weights: &ModelWeights, index: usize, sign: f32) -> Result<Factor, Error> {
        Ok(Factor { address: self.floats(weights.master.slice(index..index + 1)?, 1)?, sign })
    }

    /// Adds the sum of `values` to `target`'s first element.
    pub fn total(
        &self,
        values: Slice,
        room: Slice,
        target: (Slice, Accumulation),
    ) -> Result<(), Error> {
        self.add_up([room.len(), SUM_PART], values, (room, Accumulation::OVERWRITE))?;
        self.add_up([1, room.len()], room, target)
    }

    pub fn norm_job(
        &self,
        pass: Pass,
        input: &Activations,
        output: &Normed<CudaOps>,
    ) -> Result<Normalise, Error> {
        Ok(Normalise {
            input: self.rows(input, stream_grid(pass))?,
            output: self.rows(&output.values, stream_grid(pass))?,
            factors: self.floats(&output.factors, pass.rows())?,
        })
    }

    pub fn norm_backward_job(
        &self,
        pass: Pass,
        output: &Normed<CudaOps>,
        d_output: &Activations,
        (d_input, write): (&Activations, Write),
    ) -> Result<NormaliseBackward, Error> {
        let Normalise { input: d_input, output, factors } = self.norm_job(pass, d_input, output)?;
        let d_output = self.rows(d_output, stream_grid(pass))?;
        Ok(NormaliseBackward { output, factors, d_output, d_input, add: write == Write::Add })
    }

    /// A missing term is the output itself.
    pub fn blend_job(
        &self,
        pass: Pass,
        terms: [Option<&Term<CudaOps>>; 2],
        output: &Activations,
    ) -> Result<Blend, Error> {
        let output = self.rows(output, stream_grid(pass))?;
        let mut job =
            Blend { terms: [output; 2], factors: [Factor { address: 0, sign: 1.0 }; 2], output };
        for (place, term) in terms.into_iter().enumerate() {
            if let Some(&Term { weights, index, sign, values }) = term {
                job.terms[place] = self.rows(values, stream_grid(pass))?;
                job.factors[place] = self.factor(weights, index, sign)?;
            }
        }
        Ok(job)
    }

    /// Adds the sum of a term's products to its weight's gradient.
    fn total_for(
        &self,
        term: &Term<CudaOps>,
        [products, room]: [Slice; 2],
        sink: Sink<CudaOps>,
    ) -> Result<(), Error> {
        let how = Accumulation {
            gain: sink.accumulation.gain * f64::from(term.sign),
            ..sink.accumulation
        };
        self.total(products, room, (sink.buffer.slice(term.index..term.index + 1)?, how))
    }

    /// Each launch row is half of a head.
    fn rotation(
        &self,
        pass: Pass,
        heads: usize,
        angles: &Buffer<f32>,
        rows: &Normed<CudaOps>,
    ) -> Result<(Grid, Rotate), Error> {
        let (count, dim) = (pass.rows() * heads, pass.shape.head_dim());
        let job = Rotate {
            values: self.rows(&rows.values, Grid::new(count, dim))?,
            factors: self.floats(&rows.factors, count)?,
            angles: self.floats(angles, (pass.start + pass.length) * dim)?,
            heads: heads as u32,
            positions: positions(pass),
        };
        Ok((Grid::new(count, dim / 2), job))
    }

    pub fn rotate_and_norm(
        &self,
        pass: Pass,
        heads: usize,
        angles: &Buffer<f32>,
        rows: &Normed<CudaOps>,
    ) -> Result<(), Error> {
        let (grid, job) = self.rotation(pass, heads, angles, rows)?;
        self.launch(grid, job)
    }

    pub fn rotate_and_norm_backward(
        &self,
        pass: Pass,
        heads: usize,
        angles: &Buffer<f32>,
        rows: &Normed<CudaOps>,
        d_rows: &Activations,
    ) -> Result<(), Error> {
        let (grid, forward) = self.rotation(pass, heads, angles, rows)?;
        let d_values = self.address(d_rows, self.format(), 2 * grid.size())?;
        self.launch(grid, RotateBackward { forward, d_values })
    }

    pub fn linear(
        &self,
        Product { rows, inputs, outputs }: Product,
        [input, weights]: [Slice; 2],
        (output, write): (Slice, Write),
    ) -> Result<(), Error> {
        self.multiply(
            (Matrix::new(output, rows, outputs), accumulation(write)),
            Matrix::new(input, rows, inputs),
            Matrix::new(weights, outputs, inputs).transposed(),
        )
    }

    pub fn input_gradient(
        &self,
        Product { rows, inputs, outputs }: Product,
        [d_output, weights]: [Slice; 2],
        (d_input, write): (Slice, Write),
    ) -> Result<(), Error> {
        self.multiply(
            (Matrix::new(d_input, rows, inputs), accumulation(write)),
            Matrix::new(d_output, rows, outputs),
            Matrix::new(weights, outputs, inputs),
        )
    }

    /// The sink's factors are the product's own, which is all that folded mode needs.
    pub fn weight_gradient(
        &self,
        Product { rows, inputs, outputs }: Product,
        [d_output, input]: [Slice; 2],
        sink: &Sink<CudaOps>,
    ) -> Result<(), Error> {
        self.multiply(
            (Matrix::new(&*sink.buffer, outputs, inputs), sink.accumulation),
            Matrix::new(d_output, rows, outputs).transposed(),
            Matrix::new(input, rows, inputs),
        )
    }
}

impl CudaOps {
    pub(super) fn queue_term_backward(
        &mut self,
        pass: Pass,
        term: Term<Self>,
        d_output: &Activations,
        (d_values, write): (&Activations, Write),
        sink: Sink<Self>,
    ) -> Result<(), Error> {
        let (queue, grid, rows) = (&self.queue, stream_grid(pass), pass.rows());
        let [products, room] = self.scratch.cut(&queue.stream, [(F32, rows), total_room(rows)])?;
        let job = TermBackward {
            values: queue.rows(term.values, grid)?,
            factor: queue.factor(term.weights, term.index, term.sign)?,
            d_output: queue.rows(d_output, grid)?,
            d_values: queue.rows(d_values, grid)?,
            products: queue.floats(products, rows)?,
            add: write == Write::Add,
        };
        queue.launch(grid, job)?;
        queue.total_for(&term, [products, room], sink)
    }

    pub(super) fn queue_blend_and_norm_backward(
        &mut self,
        pass: Pass,
        (terms, normed): ([Term<Self>; 2], &Normed<Self>),
        [d_sum, d_normed]: [&Activations; 2],
        (d_second, write): (&Activations, Write),
        [first_sink, second_sink]: [Sink<Self>; 2],
    ) -> Result<(), Error> {
        let (queue, grid, rows) = (&self.queue, stream_grid(pass), pass.rows());
        let [firsts, seconds, room] =
            self.scratch.cut(&queue.stream, [(F32, rows), (F32, rows), total_room(rows)])?;
        let job = BlendAndNormaliseBackward {
            blend: queue.blend_job(pass, terms.each_ref().map(Some), d_sum)?,
            norm: queue.norm_backward_job(pass, normed, d_normed, (d_sum, Write::Add))?,
            d_second: queue.rows(d_second, grid)?,
            add_to_second: write == Write::Add,
            products: [queue.floats(firsts, rows)?, queue.floats(seconds, rows)?],
        };
        queue.launch(grid, job)?;
        queue.total_for(&terms[0], [firsts, room], first_sink)?;
        queue.total_for(&terms[1], [seconds, room], second_sink)
    }
}
