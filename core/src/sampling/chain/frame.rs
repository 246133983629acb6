//! The chain's own coordinates, which are unbounded, centred and scaled.

use crate::{Interval, Moments, Oracle, Point, Potential, Real, shaping};

/// A coordinate `y` stands for `centre + scale · y`, mapped into the potential's support.
#[derive(Clone, Debug)]
pub(super) struct Frame<B> {
    pub centres: B,
    pub scales: B,
    /// Room for a position in the potential's coordinates.
    pub placed: B,
    /// How many positions rounding has put on a bound.
    pub on_bounds: u64,
}

impl<B> Frame<B> {
    pub fn axes_mut<T: Real>(&mut self) -> impl Iterator<Item = (&mut T, &mut T)>
    where
        B: AsMut<[T]>,
    {
        self.centres.as_mut().iter_mut().zip(self.scales.as_mut())
    }

    /// The position in the potential's coordinates, unless rounding puts that on a bound.
    pub fn place<T: Real, P: Potential<T> + ?Sized>(
        &mut self,
        potential: &P,
        position: &[T],
    ) -> Option<&[T]>
    where
        B: AsRef<[T]> + AsMut<[T]>,
    {
        let axes = self.centres.as_ref().iter().zip(self.scales.as_ref());
        let coordinates = self.placed.as_mut().iter_mut().zip(position).zip(axes);
        for (index, ((x, &y), (&centre, &scale))) in coordinates.enumerate() {
            let support = potential.support(index);
            *x = support.constrain(centre + scale * y).value;
            if !support.contains(*x) {
                self.on_bounds = self.on_bounds.saturating_add(1);
                return None;
            }
        }
        Some(self.placed.as_ref())
    }

    /// Whether each coordinate's scale spans enough values of `T` for its moments to mean anything.
    pub fn is_resolved<T: Real, P: Potential<T> + ?Sized>(&self, potential: &P) -> bool
    where
        B: AsRef<[T]>,
    {
        let mut axes = self.centres.as_ref().iter().zip(self.scales.as_ref()).enumerate();
        axes.all(|(index, (&centre, &scale))| {
            let spans = |width: T, values, around: T| {
                width >= T::from_f32(values) * T::EPSILON * around.abs()
            };
            let support = potential.support(index);
            let point = support.constrain(centre);
            // The map into a bounded support rounds too, and far from its ends much more coarsely.
            spans(scale * point.slope.abs(), 2.0, point.value)
                && (support == Interval::UNBOUNDED
                    || spans(scale, 8.0, T::ONE.at_least(centre.abs())))
        })
    }

    /// Fits the frame to a window's moments, and rewrites `point` in it, which needs no evaluation.
    /// Returns the widest standard deviation in the new frame.
    pub fn refit<T: Real>(
        &mut self,
        [positions, gradients]: [&Moments<B>; 2],
        has_mixed: bool,
        point: &mut Point<T, B>,
    ) -> T
    where
        B: AsRef<[T]> + AsMut<[T]>,
    {
        let variances = positions.variances().zip(gradients.variances());
        let evidence = positions.means.as_ref().iter().zip(variances);
        let coordinates = point.position.as_mut().iter_mut().zip(point.subgradient.as_mut());
        let mut widest = T::ZERO;
        for (((centre, scale), (y, h)), (&mean, (variance, gradient_variance))) in
            self.axes_mut().zip(coordinates).zip(evidence)
        {
            let factor = shaping::scale(variance, gradient_variance, has_mixed, T::ONE);
            let (new_centre, new_scale) = (*centre + *scale * mean, *scale * factor);
            let new_y = (*centre + *scale * *y - new_centre) / new_scale;
            if new_y.is_finite() && new_scale.is_finite() {
                (*centre, *scale, *y, *h) = (new_centre, new_scale, new_y, *h * factor);
                widest = widest.at_least(variance / (factor * factor));
            }
        }
        widest.sqrt()
    }
}

/// A potential as the chain sees it, with the Jacobian of its support.
///
/// Where the potential fails, this is +∞. A step that was broken off instead would leave out the
/// rejection that keeps the chain exact, and the approach would try the same point for ever.
pub(super) struct Framed<'a, B, P: ?Sized, E> {
    pub frame: &'a mut Frame<B>,
    pub potential: &'a mut P,
    /// The potential's first error.
    pub failure: &'a mut Option<E>,
}

impl<T: Real, B: AsRef<[T]> + AsMut<[T]>, P: Potential<T> + ?Sized> Potential<T>
    for Framed<'_, B, P, P::Error>
{
    type Error = !;

    fn dimension(&self) -> usize {
        self.potential.dimension()
    }

    fn oracle(&self) -> Oracle {
        self.potential.oracle()
    }

    /// Never inlined, so that flash holds one copy of the potential.
    #[inline(never)]
    fn evaluate(&mut self, position: &[T], subgradient: &mut [T]) -> Result<T, !> {
        let Some(placed) = self.frame.place(self.potential, position) else {
            return Ok(T::INFINITY);
        };
        let mut value = match self.potential.evaluate(placed, subgradient) {
            Ok(value) => value,
            Err(error) => {
                self.failure.get_or_insert(error);
                return Ok(T::INFINITY);
            }
        };
        let coordinates = subgradient.iter_mut().zip(position).zip(self.frame.axes_mut());
        for (index, ((h, &y), (centre, scale))) in coordinates.enumerate() {
            let support = self.potential.support(index);
            if support != Interval::UNBOUNDED {
                let point = support.constrain(*centre + *scale * y);
                *h = *h * point.slope - point.log_jacobian_slope;
                value = value - point.log_jacobian;
            }
            *h = *h * *scale;
        }
        Ok(value)
    }
}
