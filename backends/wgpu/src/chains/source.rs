//! Checks a target's WGSL, and joins it to ours.

use std::collections::{BTreeSet, HashSet};
use std::error::Error as _;

use sgtula_core::Scheme;
use sgtula_core::approach::{GROWTH, QUIET, SHRINKAGE, THERMAL_CHANGE};
use wgpu::naga::valid::{Capabilities, ValidationFlags, Validator};
use wgpu::naga::{self, Span};

use super::CHAINS_PER_GROUP;
use crate::{Error, Target, shaders};

/// On everything that we declare, so that a target may use any other name.
pub(super) const PREFIX: &str = "sgtula_";
/// The functions that a target gives us. All but the first are optional.
const HOOKS: [&str; 3] = ["subgradient", "identify", "shortcut"];

/// The whole shader. The target's text comes first, so that its lines keep their numbers.
pub(super) fn compose(
    device: &wgpu::Device,
    target: &Target,
    scheme: Scheme,
) -> Result<String, Error> {
    let Target { source, dimension, .. } = target;
    let mut theirs =
        format!("{source}\nconst DIMENSION = {dimension}u;\n{}", include_str!("prelude.wgsl"));
    // A target may use only what every device has.
    let module = checked(&theirs, source.len(), Capabilities::default())
        .map_err(|(span, message)| located(source, span, message))?;
    if !defines(&module, source, "subgradient")? {
        let message = "it must define `fn subgradient(x: Vector) -> Vector`".into();
        return Err(located(source, None, message));
    }
    for optional in &HOOKS[1..] {
        if !defines(&module, source, optional)? {
            theirs += &format!("fn {optional}(x: Vector) -> Vector {{ return x; }}\n");
        }
    }
    let ours = [
        &shaders::formulas(device, scheme),
        &format!("const CHAINS_PER_GROUP = {CHAINS_PER_GROUP}u;\n"),
        &format!("const GROWTH = {GROWTH}f;\nconst SHRINKAGE = {SHRINKAGE}f;\n"),
        &format!("const THERMAL_CHANGE = {THERMAL_CHANGE}f;\nconst QUIET = {QUIET}f;\n"),
        include_str!("state.wgsl"),
        include_str!("advance.wgsl"),
        include_str!("approach.wgsl"),
        include_str!("rewhiten.wgsl"),
        include_str!("pool.wgsl"),
    ];
    let ours = prefixed(&ours.concat());
    check_resources(&module, source)?;
    check_built_ins(&theirs, source, &ours)?;
    let whole = theirs + &ours;
    checked(&whole, source.len(), Capabilities::all())
        .map_err(|(span, message)| located(source, span, message))?;
    Ok(whole)
}

/// Refuses what only a pipeline's maker could supply.
fn check_resources(module: &naga::Module, source: &str) -> Result<(), Error> {
    let (globals, overrides) = (&module.global_variables, &module.overrides);
    let bound =
        globals.iter().filter(|(_, v)| v.binding.is_some() && v.name.as_deref() != Some("data"));
    let mut spans = bound
        .map(|(handle, _)| globals.get_span(handle))
        .chain(overrides.iter().map(|(handle, _)| overrides.get_span(handle)));
    let message = "a target may declare no binding or override; pass values in `data`";
    spans.next().map_or(Ok(()), |span| Err(located(source, Some(span), message.into())))
}

/// Refuses a declaration that would replace one of WGSL's built-ins in our text too. The compiler
/// finds it, as a clash with a constant of that name.
fn check_built_ins(theirs: &str, source: &str, ours: &str) -> Result<(), Error> {
    let code = ours.lines().filter_map(|line| line.split("//").next());
    let tokens = code.flat_map(|line| line.split_inclusive(is_break));
    let called: BTreeSet<_> = tokens.filter_map(|token| token.strip_suffix(['(', '<'])).collect();
    let clash =
        called.iter().filter(|name| !name.is_empty() && source.contains(**name)).find_map(|name| {
            let (span, message) = checked(
                &format!("{theirs}const {name} = 0;"),
                source.len(),
                Capabilities::default(),
            )
            .err()?;
            let is_built_in = message.contains("redefinition") && !HOOKS.contains(name);
            is_built_in.then_some((span?, name))
        });
    clash.map_or(Ok(()), |(span, name)| {
        Err(located(
            source,
            Some(span),
            format!("`{name}` is a built-in that the chains need: rename it"),
        ))
    })
}

fn is_break(letter: char) -> bool {
    !(letter.is_alphanumeric() || letter == '_')
}

fn checked(
    text: &str,
    their_len: usize,
    capabilities: Capabilities,
) -> Result<naga::Module, (Option<Span>, String)> {
    let module = naga::front::wgsl::parse_str(text).map_err(|error| {
        // A clash with the prelude is labelled there first.
        let mut spans = error.labels().map(|(span, _)| span);
        let is_theirs = |span: &Span| span.to_range().is_some_and(|range| range.start < their_len);
        (spans.find(is_theirs), error.message().to_owned())
    })?;
    let mut validator = Validator::new(ValidationFlags::all(), capabilities);
    validator.validate(&module).map_err(|error| {
        let causes = std::iter::successors(error.as_inner().source(), |&cause| cause.source());
        let message = causes.fold(error.to_string(), |so_far, cause| format!("{so_far}: {cause}"));
        // The spans go from the function down to the expression at fault.
        (error.spans().last().map(|&(span, _)| span), message)
    })?;
    Ok(module)
}

/// Whether it has this function, which must then map a `Vector` to one.
fn defines(module: &naga::Module, source: &str, name: &str) -> Result<bool, Error> {
    let named =
        module.functions.iter().find(|(_, function)| function.name.as_deref() == Some(name));
    let Some((handle, function)) = named else { return Ok(false) };
    let vector = module.types.iter().find(|(_, kind)| kind.name.as_deref() == Some("Vector"));
    let is_vector =
        |kind| vector.is_some_and(|(_, vector)| module.types[kind].inner == vector.inner);
    match (&function.arguments[..], &function.result) {
        ([x], Some(result)) if is_vector(x.ty) && is_vector(result.ty) => Ok(true),
        _ => {
            let message = format!("its signature must be `fn {name}(x: Vector) -> Vector`");
            Err(located(source, Some(module.functions.get_span(handle)), message))
        }
    }
}

/// A fault that shows only after the target's text, such as an open brace, is put at its end.
fn located(source: &str, span: Option<Span>, message: String) -> Error {
    let end = source.trim_end().len();
    let start = span.and_then(Span::to_range).map_or(end, |range| range.start.min(end)) as u32;
    let place = Span::new(start, start).location(source);
    Error::Shader { line: place.line_number, column: place.line_position, message }
}

/// Puts [`PREFIX`] before every use of a name that `text` declares at the start of a line.
fn prefixed(text: &str) -> String {
    let declared = |line: &'_ str| -> Option<String> {
        let rest = match line.split_once(' ')? {
            ("fn" | "const" | "alias" | "struct", rest) => rest,
            _ => line.split_once("var<")?.1.split_once("> ")?.1,
        };
        rest.split(is_break).next().map(String::from)
    };
    let names: HashSet<String> = text.lines().filter_map(declared).collect();
    let tokens = text.split_inclusive(is_break);
    tokens
        .flat_map(|token| match names.contains(token.trim_end_matches(is_break)) {
            true => [PREFIX, token],
            false => ["", token],
        })
        .collect()
}
