//! The transformer's operations on a GPU. They only queue work, on one stream.

mod attention;
mod buffers;
mod check;
mod loss;
mod memory;
mod mlp;
mod muon;
mod profile;
mod queue;
mod rowwise;
mod scatter;
mod tables;
mod update;

use std::borrow::Cow;

use sgtula_core::StepKey;
use sgtula_gpt::ops::*;
use sgtula_gpt::{Error as Failure, Parameter};

pub use attention::AttentionPath;
pub use buffers::{Activations, ModelWeights, Precision, Tokens};
pub use profile::Spent;

use crate::abi::training::BlendAndNormalise;
use crate::driver::Uploads;
use crate::{Buffer, Cuda, Error, Stream};
use buffers::{Scratch, read};
use queue::{Grid, Queue};
use rowwise::stream_grid;

type Done = Result<(), Failure>;

/// [`Ops`] on one GPU. Its scratch space grows during the first step, and not after.
#[derive(Debug)]
pub struct CudaOps {
    scratch: Scratch,
    sorted: scatter::Sorted,
    sorted_words: Scratch,
    uploads: Uploads,
    lists: update::Lists,
    skipped_by_muon: Buffer<u64>,
    fused: Option<attention::Fused>,
    fused_mlp: Option<mlp::FusedMlp>,
    // Last, because the others' work is on its stream.
    queue: Queue,
}

impl CudaOps {
    /// Loads cuBLAS and the transformer's kernels. Attention is plain until
    /// [`Self::prepare_attention`] finds better.
    pub fn new(cuda: &Cuda, precision: Precision) -> Result<Self, Error> {
        let queue = Queue::new(cuda, precision)?;
        Ok(Self {
            scratch: Scratch::default(),
            sorted: scatter::Sorted::default(),
            sorted_words: Scratch::default(),
            uploads: Uploads::new(cuda)?,
            lists: update::Lists::default(),
            skipped_by_muon: queue.stream.zeros(1)?,
            fused: None,
            fused_mlp: None,
            queue,
        })
    }

    /// Fails if cuBLAS cannot be loaded, without which [`Self::new`] will.
    pub fn check_libraries() -> Result<(), Error> {
        crate::libraries::cublas::Cublas::load()
    }

    /// The stream that every operation is queued on.
    pub fn stream(&self) -> &Stream {
        &self.queue.stream
    }
}

impl Ops for CudaOps {
    type Activations = Activations;
    type Floats = Buffer<f32>;
    type Weights = ModelWeights;
    type Tokens = Tokens;

    fn activations(&mut self, len: usize) -> Result<Activations, Failure> {
        Ok(Activations::zeros(self.stream(), self.queue.precision, len)?)
    }

    fn floats(&mut self, len: usize) -> Result<Buffer<f32>, Failure> {
        Ok(self.stream().zeros(len)?)
    }

    fn weights<E: From<Failure>>(
        &mut self,
        parameter: &Parameter,
        fill: impl FnOnce(&mut [f32]) -> Result<(), E>,
    ) -> Result<ModelWeights, E> {
        let mut values = vec![0.0; parameter.size()];
        fill(&mut values)?;
        let upload = || -> Result<_, Failure> {
            let (master, [rows, columns]) = (self.stream().upload(&values)?, parameter.sides());
            let copied = self.queue.precision.copies(parameter);
            let copy = copied.then(|| self.stream().zeros(values.len())).transpose()?;
            if let Some(copy) = &copy {
                self.queue.convert(Grid::new(rows, columns), master.as_slice(), copy.as_slice())?;
            }
            Ok(ModelWeights { master, copy })
        };
        Ok(upload()?)
    }

    fn tokens(&mut self, len: usize) -> Result<Tokens, Failure> {
        Ok(Tokens::zeros(self.stream(), len)?)
    }

    fn write_floats(&mut self, values: &[f32], buffer: &mut Buffer<f32>) -> Done {
        Ok(self.stream().write(buffer.slice(0..values.len())?, values)?)
    }

    fn write_tokens(&mut self, tokens: &[i32], buffer: &mut Tokens, start: usize) -> Done {
        let (place, values) = buffer.write(tokens, start)?;
        Ok(self.uploads.queue(&self.queue.stream, place, values)?)
    }

    fn read_floats(&mut self, buffer: &Buffer<f32>, len: usize) -> Result<Vec<f32>, Failure> {
        Ok(read(self.stream(), buffer.as_slice(), len)?)
    }

    fn read_weights<'a>(&mut self, weights: &'a ModelWeights) -> Result<Cow<'a, [f32]>, Failure> {
        Ok(self.stream().download(&weights.master)?.into())
    }

    fn copy(
        &mut self,
        len: usize,
        source: &Activations,
        target: &mut Activations,
        start: usize,
    ) -> Done {
        Ok(self.queue.copy(len, source.into(), (&*target).into(), start)?)
    }

    fn copy_floats(
        &mut self,
        len: usize,
        source: &Buffer<f32>,
        target: &mut Buffer<f32>,
        start: usize,
    ) -> Done {
        Ok(self.queue.copy(len, source.into(), target.as_slice(), start)?)
    }

    fn look_up(
        &mut self,
        pass: Pass,
        tokens: &Tokens,
        table: &ModelWeights,
        output: &mut Activations,
    ) -> Done {
        Ok(self.queue.look_up(pass, tokens, table, output)?)
    }

    fn look_up_backward(
        &mut self,
        pass: Pass,
        tokens: &Tokens,
        d_output: &Activations,
        table: Sink<Self>,
    ) -> Done {
        Ok(self.scatter((tokens, pass.rows()), (d_output.into(), pass.shape.width), table)?)
    }

    fn norm(&mut self, pass: Pass, input: &Activations, output: &mut Normed<Self>) -> Done {
        Ok(self.queue.launch(stream_grid(pass), self.queue.norm_job(pass, input, output)?)?)
    }

    fn norm_backward(
        &mut self,
        pass: Pass,
        output: &Normed<Self>,
        d_output: &Activations,
        d_input: &mut Activations,
        write: Write,
    ) -> Done {
        let job = self.queue.norm_backward_job(pass, output, d_output, (d_input, write))?;
        Ok(self.queue.launch(stream_grid(pass), job)?)
    }

    fn smear(&mut self, pass: Pass, smear: Smear<Self>, output: &mut Activations) -> Done {
        Ok(self.queue_smear(pass, smear, output)?)
    }

    fn smear_backward(
        &mut self,
        pass: Pass,
        smear: Smear<Self>,
        d_output: &Activations,
        d_embedded: &mut Activations,
        sinks: [Sink<Self>; 2],
    ) -> Done {
        Ok(self.queue_smear_backward(pass, smear, [d_output, d_embedded], sinks)?)
    }

    fn blend(
        &mut self,
        pass: Pass,
        first: Option<Term<Self>>,
        second: Term<Self>,
        output: &mut Activations,
    ) -> Done {
        let job = self.queue.blend_job(pass, [first.as_ref(), Some(&second)], output)?;
        Ok(self.queue.launch(stream_grid(pass), job)?)
    }

    fn add(&mut self, pass: Pass, source: &Activations, target: &mut Activations) -> Done {
        let mut job = self.queue.blend_job(pass, [None, None], target)?;
        job.terms[1] = self.queue.rows(source, stream_grid(pass))?;
        Ok(self.queue.launch(stream_grid(pass), job)?)
    }

    fn blend_and_norm(
        &mut self,
        pass: Pass,
        terms: [Term<Self>; 2],
        sum: &mut Activations,
        normed: &mut Normed<Self>,
    ) -> Done {
        let blend = self.queue.blend_job(pass, terms.each_ref().map(Some), sum)?;
        let job = BlendAndNormalise { blend, norm: self.queue.norm_job(pass, sum, normed)? };
        Ok(self.queue.launch(stream_grid(pass), job)?)
    }

    fn blend_and_norm_backward(
        &mut self,
        pass: Pass,
        forward: ([Term<Self>; 2], &Normed<Self>),
        [d_sum, d_normed]: [&mut Activations; 2],
        (d_second, write): (&mut Activations, Write),
        sinks: [Sink<Self>; 2],
    ) -> Done {
        Ok(self.queue_blend_and_norm_backward(
            pass,
            forward,
            [d_sum, d_normed],
            (d_second, write),
            sinks,
        )?)
    }

    fn term_backward(
        &mut self,
        pass: Pass,
        term: Term<Self>,
        d_output: &Activations,
        (d_values, write): (&mut Activations, Write),
        weights: Sink<Self>,
    ) -> Done {
        Ok(self.queue_term_backward(pass, term, d_output, (d_values, write), weights)?)
    }

    fn linear(
        &mut self,
        product: Product,
        input: &Activations,
        weights: &ModelWeights,
        (output, write): (&mut Activations, Write),
    ) -> Done {
        Ok(self.queue.linear(
            product,
            [input.into(), weights.factor()],
            ((&*output).into(), write),
        )?)
    }

    fn linear_backward(
        &mut self,
        product: Product,
        (input, weights): (&Activations, &ModelWeights),
        d_output: &Activations,
        (d_input, write): (&mut Activations, Write),
        sink: Sink<Self>,
    ) -> Done {
        self.queue.weight_gradient(product, [d_output.into(), input.into()], &sink)?;
        let factors = [d_output.into(), weights.factor()];
        Ok(self.queue.input_gradient(product, factors, ((&*d_input).into(), write))?)
    }

    fn add_gated_table(
        &mut self,
        pass: Pass,
        table: GatedTable<Self>,
        values: &mut Activations,
    ) -> Done {
        Ok(self.queue_gated_table(pass, table, values)?)
    }

    fn gated_table_backward(
        &mut self,
        pass: Pass,
        table: GatedTable<Self>,
        d_values: &mut Activations,
        d_input: &mut Activations,
        sinks: [Sink<Self>; 2],
    ) -> Done {
        Ok(self.queue_gated_table_backward(pass, table, [d_values, d_input], sinks)?)
    }

    fn rotate_and_norm(
        &mut self,
        pass: Pass,
        heads: usize,
        angles: &Buffer<f32>,
        rows: &mut Normed<Self>,
    ) -> Done {
        Ok(self.queue.rotate_and_norm(pass, heads, angles, rows)?)
    }

    fn rotate_and_norm_backward(
        &mut self,
        pass: Pass,
        heads: usize,
        angles: &Buffer<f32>,
        rows: &Normed<Self>,
        d_rows: &mut Activations,
    ) -> Done {
        Ok(self.queue.rotate_and_norm_backward(pass, heads, angles, rows, d_rows)?)
    }

    fn attend(&mut self, pass: Pass, input: Attention<Self>, output: &mut Attended<Self>) -> Done {
        Ok(self.queue_attention(pass, input, output)?)
    }

    fn attend_backward(
        &mut self,
        pass: Pass,
        input: Attention<Self>,
        output: &Attended<Self>,
        d_output: &Activations,
        d_inputs: &mut [Activations; 3],
    ) -> Done {
        Ok(self.queue_attention_backward(pass, input, (output, d_output), d_inputs)?)
    }

    fn expand(
        &mut self,
        product: Product,
        input: &Activations,
        weights: &ModelWeights,
        hidden: &mut Activations,
    ) -> Done {
        let slices = [input.into(), weights.factor(), (&*hidden).into()];
        Ok(mlp::expand((&self.queue, &mut self.scratch), self.fused_mlp.as_ref(), product, slices)?)
    }

    fn contract_backward(
        &mut self,
        product: Product,
        (hidden, weights): (&Activations, &ModelWeights),
        d_output: &Activations,
        d_raw: &mut Activations,
        sink: Sink<Self>,
    ) -> Done {
        self.queue.weight_gradient(product, [d_output.into(), hidden.into()], &sink)?;
        let slices = [d_output.into(), weights.factor(), hidden.into(), (&*d_raw).into()];
        let device = (&self.queue, &mut self.scratch);
        Ok(mlp::contract_backward(device, self.fused_mlp.as_ref(), product, slices)?)
    }

    fn loss(
        &mut self,
        pass: Pass,
        operands: (&Activations, &ModelWeights),
        targets: &Tokens,
        losses: &mut Buffer<f32>,
        gradients: Option<LossGradients<Self>>,
    ) -> Done {
        Ok(self.queue_loss(pass, operands, (targets, losses), gradients)?)
    }

    fn last_logits(
        &mut self,
        pass: Pass,
        rows: usize,
        operands: (&Activations, &ModelWeights),
        logits: &mut Buffer<f32>,
    ) -> Done {
        Ok(self.queue.last_logits(pass, rows, operands, logits)?)
    }

    fn update<'a>(
        &mut self,
        rule: &Rule,
        key: StepKey,
        group: impl Iterator<Item = Updated<'a, Self>>,
    ) -> Done {
        Ok(self.update_group(rule, key, &group.collect::<Vec<_>>())?)
    }

    fn take_skipped(&mut self) -> Result<u64, Failure> {
        Ok(self.take_all_skipped()?)
    }
}
