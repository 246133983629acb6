//! Total-variation deblurring.

use anyhow::Result;
use sgtula_sampler::potentials::{Deblurring, GaussianBlur};
use sgtula_sampler::synthetic::BlurredImage;
use sgtula_sampler::{Keep, Settings, Start};

use super::positive;
use crate::sample::arguments::{Deblur, Run};
use crate::sample::view::View;
use crate::sample::{Outcome, Task};

pub fn run(arguments: &Deblur, run: &Run) -> Result<Outcome> {
    let blur = arguments.blur.unwrap_or(1.5);
    let noise = positive("--noise", arguments.noise.unwrap_or(0.05))?;
    let settings = Settings { keep: Keep::Summaries, ..Settings::default() };
    let (shape @ [height, width], observed, truth) =
        match arguments.data.read_real(run.file_threads())? {
            Some(table) => ([table.rows, table.columns], table.real, None),
            None => {
                let side: usize = arguments.size.into();
                // Before the image, which takes long to make at such sizes.
                run.check_memory(side * side, &settings)?;
                let image = BlurredImage::new(side, blur, noise, 1)?;
                ([side; 2], image.observed, Some(image.truth))
            }
        };
    let penalty = positive("--penalty", arguments.penalty.unwrap_or(0.5 / noise))?;
    let operator = GaussianBlur::new(shape, blur)?;
    let potential = Deblurring::new(operator, shape, &observed, noise, penalty, observed.clone())?;
    let start = Start { around: Some(observed.clone()), spread: 10.0 * noise };
    let task = Task {
        title: format!("Deblurring an image of {height} by {width} pixels"),
        settings: Settings { start, ..settings },
        view: View::Image { width, observed: &observed, truth: truth.as_deref() },
    };
    task.run(&potential, run)
}
