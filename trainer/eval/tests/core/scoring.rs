//! Verdicts, caps, cropping and the final score.

use super::*;

fn accuracies(scores: &Scores) -> Vec<f64> {
    scores.tasks.iter().map(|task| task.accuracy).collect()
}

#[test]
fn core_is_the_mean_of_the_centred_accuracies() {
    let scores = echo_scores(&open(&sample()).unwrap());
    let expected =
        [("choices", 4, 0.75, 0.5), ("schemas", 2, 0.5, -0.25), ("endings", 4, 0.25, 0.25)];
    assert_eq!(scores.tasks.len(), expected.len());
    for (task, (label, items, accuracy, centred)) in scores.tasks.iter().zip(expected) {
        assert_eq!((&*task.label, task.items, task.accuracy), (label, items, accuracy));
        assert!((task.centred - centred).abs() < 1e-12 && task.cropped == 0, "{task:?}");
    }
    assert!((scores.core - 0.5 / 3.0).abs() < 1e-12);
}

#[test]
fn a_short_context_crops_and_slides_without_losing_a_token() {
    let bundle = open(&sample()).unwrap();
    for (context, cropped) in [(1, [4, 2, 4]), (4, [4, 1, 4]), (11, [4, 0, 4])] {
        // This model reads one byte back, so cropping cannot change its answers.
        let scores = score(echo(context, 256, 0.3), &bundle, None).unwrap();
        assert_eq!(accuracies(&scores), [0.75, 0.5, 0.25]);
        assert_eq!(scores.tasks.iter().map(|task| task.cropped).collect::<Vec<_>>(), cropped);
    }
}

#[test]
fn a_model_without_preferences_takes_the_first_option() {
    let scores = score(echo(128, 256, 0.0), &open(&sample()).unwrap(), None).unwrap();
    assert_eq!(accuracies(&scores), [0.25, 0.0, 0.0]);
}

#[test]
fn the_cap_keeps_the_first_items_of_pythons_shuffle() {
    // `Random(1337).shuffle` puts ten items in the order 0, 3, 7, 2, ...
    let line = |at| {
        let continuation = if [3, 7].contains(&at) { "a" } else { "b" };
        format!("{{\"context\": \"a\", \"continuation\": \"{continuation}\"}}\n")
    };
    let mut files = sample();
    files.insert(ENDINGS.into(), (0..10).map(line).collect::<String>().into());
    let bundle = open(&files).unwrap();
    for (most, items, accuracy) in
        [(1, 3, 0.0), (2, 6, 0.5), (3, 8, 2.0 / 3.0), (4, 10, 0.5), (11, 16, 0.2), (0, 16, 0.2)]
    {
        let scores = score(echo(128, 256, 0.3), &bundle, Some(most)).unwrap();
        assert_eq!((bundle.items(Some(most)), scores.tasks[2].accuracy), (items, accuracy));
    }
}

#[test]
fn progress_comes_once_per_item_and_can_interrupt() {
    let ((mut ops, model), mut seen) = (echo(128, 256, 0.3), Vec::new());
    let progress = |label: &str| {
        seen.push(label.to_owned());
        if label == "endings" { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let bundle = open(&sample()).unwrap();
    let result = evaluate(&mut ops, &model, &Tokenizer::bytes(), &bundle, Some(2), progress);
    assert!(matches!(result, Err(Error::Interrupted)));
    assert_eq!(seen, ["choices", "choices", "schemas", "schemas", "endings"]);
}

#[test]
fn a_diverged_or_mismatched_model_gets_no_score() {
    let bundle = open(&sample()).unwrap();
    assert!(matches!(score(echo(128, 256, f32::NAN), &bundle, None), Err(Error::NotFinite)));
    assert!(matches!(score(echo(128, 255, 0.3), &bundle, None), Err(Error::Vocabulary { .. })));
}
