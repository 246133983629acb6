//! The frame and the parts of a page. Parameters named `html` take markup; all others are escaped.

use std::borrow::Cow;

use plotters::style::{Color, RGBAColor};

const STYLE: &str = include_str!("style.css");

pub fn escape(text: &str) -> Cow<'_, str> {
    html_escape::encode_quoted_attribute(text)
}

pub fn document(title: &str, html: &str) -> String {
    let title = escape(title);
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n</head>\n\
         <body>\n<h1>{title}</h1>\n{html}</body>\n</html>\n"
    )
}

/// Empty if `html` is.
pub fn section(heading: &str, html: &str) -> String {
    if html.is_empty() {
        return String::new();
    }
    format!("<section>\n{}{html}</section>\n", element("h2", heading))
}

/// Good news if there are no `problems`, and otherwise a warning that lists them.
pub fn verdict(headline: &str, problems: &[String]) -> String {
    let class = if problems.is_empty() { "good" } else { "bad" };
    let items: String = problems.iter().map(|problem| element("li", problem)).collect();
    block(&format!("verdict {class}"), &format!("{}<ul>{items}</ul>", element("strong", headline)))
}

pub fn facts(facts: &[(String, String)]) -> String {
    let fact = |(name, value): &(String, String)| {
        block("fact", &(element("dt", name) + &element("dd", value)))
    };
    format!("<dl>\n{}</dl>\n", facts.iter().map(fact).collect::<String>())
}

/// The first row and the first column are headings.
pub fn table(rows: &[Vec<String>]) -> String {
    let Some((header, body)) = rows.split_first() else { return String::new() };
    let row = |cells: &[String], headings: usize| {
        let cell =
            |(at, text): (usize, &String)| element(if at < headings { "th" } else { "td" }, text);
        format!("<tr>{}</tr>\n", cells.iter().enumerate().map(cell).collect::<String>())
    };
    let header = row(header, header.len());
    let body: String = body.iter().map(|cells| row(cells, 1)).collect();
    block("table", &format!("<table><thead>{header}</thead><tbody>{body}</tbody></table>"))
}

pub fn legend<'a>(entries: impl IntoIterator<Item = (&'a str, RGBAColor)>) -> String {
    let entry = |(label, colour): (&str, RGBAColor)| {
        let ((red, green, blue), alpha) = (colour.rgb(), colour.alpha());
        let style = format!("background: rgb({red} {green} {blue} / {alpha})");
        format!("<span><i style=\"{style}\"></i>{}</span>\n", escape(label))
    };
    block("legend", &entries.into_iter().map(entry).collect::<String>())
}

pub fn figure(caption: &str, note: &str, html: &str) -> String {
    let (caption, note) = (escape(caption), element("small", note));
    format!("<figure>\n<figcaption>{caption} {note}</figcaption>\n{html}</figure>\n")
}

/// Empty if `text` is.
pub fn verbatim(text: &str) -> String {
    if text.is_empty() { String::new() } else { element("pre", text) }
}

/// A note for a figure, which is empty if all `values` are finite.
pub fn note_not_finite<'a>(values: impl IntoIterator<Item = &'a f64>, fate: &str) -> String {
    match values.into_iter().filter(|value| !value.is_finite()).count() {
        0 => String::new(),
        count => format!("{count} not finite, {fate}"),
    }
}

/// `class` is one of those in the style sheet. Empty if `html` is.
pub fn block(class: &str, html: &str) -> String {
    if html.is_empty() {
        return String::new();
    }
    format!("<div class=\"{}\">\n{html}</div>\n", escape(class))
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", escape(text))
}
