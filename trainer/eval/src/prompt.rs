//! An item's prompts, and which of their tokens are scored.

use crate::Error;
use crate::item::{Item, Kind};
use crate::manifest::Entry;
use crate::python::{Random, is_space};

const FIRST_SHOT_SEED: u32 = 1234;

/// Tokens, of which those from `start` on are scored. `start` is never 0: nothing predicts BOS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<T> {
    pub tokens: T,
    pub start: usize,
}

/// A prompt for each option of `items[index]`. `encode` gives BOS and then a text's tokens.
pub fn prompts(
    entry: &Entry,
    items: &[Item],
    index: usize,
    encode: impl Fn(&str) -> Result<Vec<i32>, Error>,
) -> Result<Vec<Span<Vec<i32>>>, Error> {
    let (item, shots) = (&items[index], shots(entry, items, index));
    let text =
        |(context, answer): (&str, &str)| [&shots, context, &entry.delimiter, answer].concat();
    let options: Vec<_> =
        item.options().map(|option| encode(&text(option))).collect::<Result<_, _>>()?;

    // The bounds on the common parts leave each option at least one token to be judged by.
    let starts = match entry.kind {
        Kind::MultipleChoice => {
            let before_last = options.iter().map(|tokens| tokens[..tokens.len() - 1].iter());
            vec![common_length(before_last); options.len()]
        }
        Kind::Schema => {
            let suffix = common_length(options.iter().map(|tokens| tokens.iter().rev())).max(1);
            options.iter().map(|tokens| tokens.len() - suffix).collect()
        }
        Kind::LanguageModeling => {
            // Tokenizers join a space to the word after it, so the space is scored with that word.
            let question = encode(text((&item.contexts[0], "")).trim_end_matches(is_space))?;
            vec![common_length([question.iter(), options[0].iter()])]
        }
    };
    let spans = options.into_iter().zip(starts);
    Ok(spans.map(|(tokens, start)| Span { tokens, start: start.max(1) }).collect())
}

/// Other items with their right answers, each followed by a blank line.
fn shots(entry: &Entry, items: &[Item], index: usize) -> String {
    let others = items.len() - 1;
    let drawn = Random::new(FIRST_SHOT_SEED + index as u32).sample(others, entry.shots.min(others));
    (drawn.into_iter().map(|other| &items[other + usize::from(other >= index)]))
        .filter_map(|shot| shot.options().nth(shot.gold))
        .flat_map(|(context, answer)| [context, &entry.delimiter, answer, "\n\n"])
        .collect()
}

/// How many leading tokens all the sequences share.
pub fn common_length<'a>(
    sequences: impl IntoIterator<Item = impl Iterator<Item = &'a i32> + Clone>,
) -> usize {
    let mut sequences = sequences.into_iter();
    let Some(first) = sequences.next() else { return 0 };
    let shared =
        sequences.map(|other| first.clone().zip(other).take_while(|(a, b)| a == b).count());
    shared.min().unwrap_or_else(|| first.count())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(contexts: &[&str], answers: &[&str], gold: usize) -> Item {
        let owned = |texts: &[&str]| texts.iter().map(|&text| text.into()).collect();
        Item { contexts: owned(contexts), answers: owned(answers), gold }
    }

    /// Each prompt with `|` where scoring starts. BOS is `^`, and `ab` merges into the token `@`.
    fn marked(kind: Kind, delimiter: &str, shots: usize, items: &[Item], at: usize) -> Vec<String> {
        let (label, file, delimiter) = (String::new(), String::new(), delimiter.into());
        let encode = |text: &str| {
            Ok(format!("^{}", text.replace("ab", "@")).bytes().map(i32::from).collect())
        };
        let spans = prompts(&Entry { label, file, kind, shots, delimiter }, items, at, encode);
        let mark = |Span { mut tokens, start }: Span<Vec<i32>>| {
            tokens.insert(start, b'|'.into());
            tokens.iter().map(|&token| char::from(token as u8)).collect()
        };
        spans.unwrap().into_iter().map(mark).collect()
    }

    fn alone(kind: Kind, delimiter: &str, contexts: &[&str], answers: &[&str]) -> Vec<String> {
        marked(kind, delimiter, 10, &[item(contexts, answers, 0)], 0)
    }

    #[test]
    fn shots_are_the_ones_that_python_draws_from_the_other_items() {
        let items = ["A", "B", "C", "D", "E", "F"].map(|query| item(&[query], &["n", "y"], 1));
        let prompt = |at| marked(Kind::MultipleChoice, ": ", 2, &items, at);
        assert_eq!(prompt(0), ["^E: y\n\nB: y\n\nA: |n", "^E: y\n\nB: y\n\nA: |y"]);
        assert_eq!(prompt(2)[0], "^F: y\n\nE: y\n\nC: |n");
        assert_eq!(prompt(5)[0], "^A: y\n\nC: y\n\nF: |n");
    }

    #[test]
    fn a_short_task_gives_all_its_other_items_as_shots() {
        let items = [item(&["He", "She"], &["ran"], 0), item(&["I", "We"], &["sat"], 1)];
        let prompts = marked(Kind::Schema, " ", 10, &items, 0);
        assert_eq!(prompts, ["^We sat\n\nH|e ran", "^We sat\n\nSh|e ran"]);
    }

    #[test]
    fn choices_are_scored_after_their_common_prefix() {
        let choices = |answers| alone(Kind::MultipleChoice, " ", &["Q "], answers);
        assert_eq!(choices(&["the cat", "the cow"]), ["^Q  the c|at", "^Q  the c|ow"]);
        assert_eq!(choices(&["no", "not"]), ["^Q  n|o", "^Q  n|ot"]);
        assert_eq!(choices(&["no", "no"]), ["^Q  n|o", "^Q  n|o"]);
        assert_eq!(choices(&["", "x"]), ["^Q | ", "^Q | x"]);
        assert_eq!(alone(Kind::MultipleChoice, "", &[""], &["", "x"]), ["^|", "^|x"]);
    }

    #[test]
    fn schemas_always_score_a_token_and_never_bos() {
        assert_eq!(alone(Kind::Schema, "", &["xa", "xy"], &["b"]), ["^x|@", "^xy|b"]);
        assert_eq!(alone(Kind::Schema, " ", &["x", "x"], &["y"]), ["^|x y", "^|x y"]);
    }

    #[test]
    fn a_continuation_takes_the_space_or_the_merged_token_before_it() {
        let continued = |delimiter, context, answer| {
            alone(Kind::LanguageModeling, delimiter, &[context], &[answer])
        };
        assert_eq!(continued("\nA: ", "Q", "x"), ["^Q\nA:| x"]);
        assert_eq!(continued("\nA: ", "", "x"), ["^\nA:| x"]);
        assert_eq!(continued("", "xa", "by"), ["^x|@y"]);
        assert_eq!(continued("", "x", ""), ["^x|"]);
    }
}
