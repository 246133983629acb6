//! `sgtula eval`.

use std::io::Write;
use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;
use sgtula_data::{Corpus, Sources};
use sgtula_eval::{Bundle, Scores};
use sgtula_gpt::{Batch, Ops};
use sgtula_trainer::{Losses, Saved, Team, Trained, validate};

use super::device::{Machine, Placement, with_ops};
use super::directory::{CHECKPOINT, open_model};
use super::job::open_corpus;
use super::metrics::Figures;
use super::options::Options;
use super::plan::validation_tokens;
use super::print;
use super::progress::{Progress, log};
use crate::interrupt;
use crate::terminal::{Table, print_table, printable};

const MOST_TOKENS: u64 = 1 << 24;

#[derive(Args)]
pub struct Arguments {
    /// A run's directory, or a model's or checkpoint's file
    run: PathBuf,
    /// What to measure bits per byte on [default, without --core: what the run held out]
    data: Vec<PathBuf>,
    /// Take only the part of DATA that `sgtula train` would hold out
    #[arg(long, requires = "data")]
    held_out: bool,
    /// The field of JSON Lines, or the column of parquet, that has the text [default: text]
    #[arg(long, value_name = "NAME", requires = "data")]
    text_field: Option<String>,
    /// Of longer data, take a spread part with this many tokens [default: 2^24, or the run's]
    #[arg(long, value_name = "N")]
    validation_tokens: Option<NonZeroU64>,
    /// Tokens per pass. It changes the speed and the memory, not the result
    #[arg(long, value_name = "N")]
    batch_tokens: Option<NonZeroUsize>,
    /// Score CORE, from nanochat's evaluation bundle
    #[arg(long, value_name = "BUNDLE")]
    core: Option<PathBuf>,
    /// The most items of each CORE task [default: all]
    #[arg(long, value_name = "N", requires = "core")]
    core_items: Option<NonZeroUsize>,
    /// End the output with one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    placement: Placement,
}

#[derive(Serialize)]
struct Evaluation {
    #[serde(flatten)]
    figures: Option<Figures>,
    #[serde(flatten)]
    scores: Option<Scores>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut saved = open_model(&arguments.run)?;
    let bundle = arguments.core.as_deref().map(Bundle::open).transpose()?;
    let data = match (&arguments.data[..], &bundle) {
        ([], Some(_)) => None,
        ([], None) => Some(arguments.own_data(&saved)?),
        _ => Some((Corpus::open(&arguments.sources(), saved.tokenizer().clone())?, MOST_TOKENS)),
    };
    let (device, shape) = (Machine::default().choose(arguments.placement)?, saved.shape());
    let wanted = arguments.batch_tokens.map(|tokens| (tokens.get() / shape.context).max(1));
    let sequences =
        data.as_ref().map(|_| device.evaluation_sequences(shape, wanted)).transpose()?;
    let (ops, _) = device.open(sequences.map(|sequences| (shape, sequences)))?;
    let (figures, scores) = with_ops!(ops, |ops| {
        let ops = &mut { ops };
        let trained = saved.trained(ops)?;
        let measure = |(data, sequences)| arguments.measure(ops, &trained, data, sequences);
        let figures = data.zip(sequences).map(measure).transpose()?;
        (figures, bundle.map(|bundle| core(ops, &trained, &bundle, arguments.core_items)))
    });
    let evaluation = Evaluation { figures, scores: scores.transpose()?.flatten() };

    print(arguments.json, &evaluation, |out| {
        if let Some(Figures { val_bpb, val_loss, val_tokens, val_bytes, val_is_whole }) = figures {
            let part = if val_is_whole { "" } else { " (a part; see --validation-tokens)" };
            writeln!(out, "{val_bpb:.4} bits per byte, {val_loss:.4} nats per token")?;
            writeln!(out, "over {val_tokens} tokens of {val_bytes} bytes{part}")?;
        }
        evaluation.scores.iter().try_for_each(|scores| {
            print_table(out, &task_table(scores))?;
            writeln!(out, "\nCORE {:.4}", scores.core)
        })
    })
}

impl Arguments {
    fn sources(&self) -> Sources {
        let (data, text_field) = (self.data.clone(), self.text_field.clone());
        match self.held_out {
            true => Sources { training: data, text_field, ..Sources::default() },
            false => Sources { validation: data, text_field, ..Sources::default() },
        }
    }

    /// The run's corpus, and how much of it the run validated on.
    fn own_data(&self, saved: &Saved) -> Result<(Corpus, u64)> {
        let path = if self.run.is_dir() { self.run.join(CHECKPOINT) } else { self.run.clone() };
        let own = || {
            let checkpoint = Saved::open(&path)?;
            ensure!(checkpoint.shape() == saved.shape(), "{path:?} is of another model");
            let options: Options = checkpoint.notes()?;
            let corpus = open_corpus(&options, saved.tokenizer().clone())?;
            checkpoint.check_corpus(&corpus)?;
            Ok((corpus, validation_tokens(checkpoint.settings()?, &options)?))
        };
        own().context("name the data to evaluate on, since the run's own cannot be found")
    }

    fn measure<O: Ops>(
        &self,
        ops: &mut O,
        trained: &Trained<O>,
        (corpus, most): (Corpus, u64),
        sequences: usize,
    ) -> Result<Figures> {
        let (model, most) = (&trained.model, self.validation_tokens.map_or(most, u64::from));
        let batch_tokens = sequences * model.shape().context;
        let batch = (&mut Batch::new(ops, model, batch_tokens)?, batch_tokens);
        log(format_args!("data: {}", corpus.describe()));
        let progress = Progress::new(most, 0, "tokens at most");
        let watch = |losses: &Losses| {
            progress.show(losses.tokens, format!("{:.3} bits per byte", losses.bits_per_byte()));
            ControlFlow::Continue(())
        };
        Ok(validate((ops, &mut Team::alone()), model, batch, &corpus, most, watch)?
            .context("it was stopped")?
            .into())
    }
}

/// `None` after Ctrl-C.
pub fn core<O: Ops>(
    ops: &mut O,
    trained: &Trained<O>,
    bundle: &Bundle,
    most_per_task: Option<NonZeroUsize>,
) -> Result<Option<Scores>> {
    let most = most_per_task.map(usize::from);
    let progress = Progress::new(bundle.items(most) as u64, 0, "items");
    let watch = |task: &str| {
        progress.advance(printable(task));
        interrupt::flow()
    };
    match sgtula_eval::evaluate(ops, &trained.model, &trained.tokenizer, bundle, most, watch) {
        Err(sgtula_eval::Error::Interrupted) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

pub fn task_table(scores: &Scores) -> Table {
    let header = ["task", "items", "cropped", "accuracy", "centred"].map(String::from).into();
    let rows = scores.tasks.iter().map(|task| {
        let counts = [task.items, task.cropped].map(|count| count.to_string());
        let shares = [task.accuracy, task.centred].map(|share| format!("{share:.4}"));
        [task.label.clone()].into_iter().chain(counts).chain(shares).collect()
    });
    [header].into_iter().chain(rows).collect()
}
