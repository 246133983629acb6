//! Judging items, and the score that their verdicts add up to.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use sgtula_gpt::{Model, Ops};
use sgtula_tokenizer::Tokenizer;

use crate::item::Kind;
use crate::prompt::prompts;
use crate::scorer::{Scorer, Window};
use crate::{Bundle, Error};

/// A model's result on a bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// The mean of the tasks' centred accuracies.
    pub core: f64,
    /// In the bundle's order.
    pub tasks: Vec<TaskScore>,
}

/// A model's result on one task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskScore {
    /// The task's name in the bundle.
    pub label: String,
    /// How many items were scored.
    pub items: usize,
    /// How many of them had a prompt longer than the model's context.
    pub cropped: usize,
    /// The fraction that the model got right.
    pub accuracy: f64,
    /// The accuracy on a scale where guessing gets 0 and a perfect model 1.
    pub centred: f64,
}

/// Scores `model` on at most `most_per_task` items of each task; 0 means all of them.
///
/// `progress` gets the task's label after each item. If it breaks, the result is
/// [`Error::Interrupted`].
pub fn evaluate<O: Ops>(
    ops: &mut O,
    model: &Model<O>,
    tokenizer: &Tokenizer,
    bundle: &Bundle,
    most_per_task: Option<usize>,
    mut progress: impl FnMut(&str) -> ControlFlow<()>,
) -> Result<Scores, Error> {
    let vocabulary = model.shape().vocabulary;
    if tokenizer.vocabulary() > vocabulary {
        return Err(Error::Vocabulary { tokenizer: tokenizer.vocabulary(), model: vocabulary });
    }
    let encode = |text: &str| {
        let mut tokens = vec![tokenizer.bos()];
        tokenizer.encode(text, &mut tokens)?;
        Ok(tokens)
    };
    let mut scorer = Scorer::new(ops, model)?;
    let mut tasks = Vec::new();
    for task in &bundle.tasks {
        let (entry, items) = (&task.entry, task.items(most_per_task));
        let (mut right, mut cropped) = (0, 0);
        for (index, item) in items.iter().enumerate() {
            let prompts = prompts(entry, items, index, encode)?;
            let options: Vec<_> = prompts.iter().map(|prompt| scorer.windows(prompt)).collect();
            let is_right = match entry.kind {
                Kind::LanguageModeling => predicts_every_token(ops, &mut scorer, &options[0])?,
                Kind::MultipleChoice | Kind::Schema => {
                    least_mean_loss(ops, &mut scorer, &options)? == item.gold
                }
            };
            right += usize::from(is_right);
            cropped += usize::from(prompts.iter().any(|prompt| scorer.crops(prompt)));
            if progress(&entry.label).is_break() {
                return Err(Error::Interrupted);
            }
        }
        let (label, items) = (entry.label.clone(), items.len());
        let accuracy = right as f64 / items as f64;
        let centred = (accuracy - task.baseline) / (1.0 - task.baseline);
        tasks.push(TaskScore { label, items, cropped, accuracy, centred });
    }
    let core = tasks.iter().map(|task| task.centred).sum::<f64>() / tasks.len() as f64;
    Ok(Scores { core, tasks })
}

/// With nothing to predict, the model earns nothing.
fn predicts_every_token<O: Ops>(
    ops: &mut O,
    scorer: &mut Scorer<O>,
    windows: &[Window],
) -> Result<bool, Error> {
    let predictions = scorer.predict(ops, windows)?;
    Ok(!predictions.is_empty() && predictions.iter().all(|each| each.is_likeliest))
}

/// The model's choice. The first option wins a tie.
fn least_mean_loss<O: Ops>(
    ops: &mut O,
    scorer: &mut Scorer<O>,
    options: &[Vec<Window>],
) -> Result<usize, Error> {
    let (mut chosen, mut least) = (0, f64::INFINITY);
    for (index, windows) in options.iter().enumerate() {
        // A repeat would reuse the cache, round differently, and might win what is a tie.
        if windows.is_empty() || options[..index].contains(windows) {
            continue;
        }
        let predictions = scorer.predict(ops, windows)?;
        let total: f64 = predictions.iter().map(|each| f64::from(each.loss)).sum();
        let mean = total / predictions.len() as f64;
        if mean < least {
            (chosen, least) = (index, mean);
        }
    }
    Ok(chosen)
}
