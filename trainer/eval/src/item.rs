//! A task's items, and the JSON Lines file that holds them.

use serde::Deserialize;
use sgtula_store::text::without_place;

use crate::Error;
use crate::files::Text;
use crate::python::is_space;

const MOST_ITEM_MIB: usize = 1;
const MOST_OPTIONS: usize = 256;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    MultipleChoice,
    Schema,
    LanguageModeling,
}

/// Each pairing of a context with an answer is an option. At most one of the lists has several.
#[derive(Debug)]
pub struct Item {
    pub contexts: Vec<String>,
    pub answers: Vec<String>,
    /// The right option.
    pub gold: usize,
}

#[derive(Deserialize)]
struct MultipleChoice {
    query: String,
    choices: Vec<String>,
    gold: usize,
}

#[derive(Deserialize)]
struct Schema {
    context_options: Vec<String>,
    continuation: String,
    gold: usize,
}

#[derive(Deserialize)]
struct LanguageModeling {
    context: String,
    continuation: String,
}

impl Item {
    /// Each option's context and answer.
    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        let contexts = self.contexts.iter();
        contexts.flat_map(|context| self.answers.iter().map(|answer| (&**context, &**answer)))
    }

    fn from_json(kind: Kind, line: &str) -> serde_json::Result<Self> {
        Ok(match kind {
            Kind::MultipleChoice => {
                let MultipleChoice { query, choices, gold } = serde_json::from_str(line)?;
                Self { contexts: vec![query], answers: choices, gold }
            }
            Kind::Schema => {
                let Schema { context_options, continuation, gold } = serde_json::from_str(line)?;
                Self { contexts: context_options, answers: vec![continuation], gold }
            }
            Kind::LanguageModeling => {
                let LanguageModeling { context, continuation } = serde_json::from_str(line)?;
                let context = context.trim_matches(is_space).into();
                Self { contexts: vec![context], answers: vec![continuation], gold: 0 }
            }
        })
    }

    fn parse(kind: Kind, line: &str) -> Result<Self, String> {
        let item = Self::from_json(kind, line)
            .map_err(|error| format!("{} at column {}", without_place(&error), error.column()))?;
        match (item.options().count(), item.gold) {
            (options, _) if options > MOST_OPTIONS => {
                Err(format!("{options} options are past the limit of {MOST_OPTIONS}"))
            }
            (options, gold) if gold >= options => {
                Err(format!("`gold` is {gold}, but counts from 0 among {options} options"))
            }
            _ => Ok(item),
        }
    }
}

pub fn parse_lines(kind: Kind, text: &Text) -> Result<Vec<Item>, Error> {
    let items = text.records(MOST_ITEM_MIB, |line| Item::parse(kind, line))?;
    if items.is_empty() { Err(text.error("it has no items")) } else { Ok(items) }
}
