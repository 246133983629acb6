//! Running means and variances.

use crate::{Error, Real};

/// The mean and variance of each coordinate, by Welford's update. `B` is any buffer, such as a
/// borrowed slice or an array.
#[derive(Clone, Debug, PartialEq)]
pub struct Moments<B> {
    /// How many vectors have been added.
    pub count: u64,
    /// Their means.
    pub means: B,
    /// Their summed squared distances from the means.
    pub squares: B,
}

impl<B> Moments<B> {
    /// Empty moments in these buffers.
    pub fn new<T: Real>(mut means: B, mut squares: B) -> Result<Self, Error>
    where
        B: AsMut<[T]>,
    {
        Error::check_length("squares", means.as_mut().len(), squares.as_mut().len())?;
        let mut moments = Self { count: 0, means, squares };
        moments.clear();
        Ok(moments)
    }

    /// Forgets every vector.
    pub fn clear<T: Real>(&mut self)
    where
        B: AsMut<[T]>,
    {
        self.count = 0;
        self.means.as_mut().fill(T::ZERO);
        self.squares.as_mut().fill(T::ZERO);
    }

    /// Adds one vector.
    #[inline(always)]
    pub fn add<T: Real>(&mut self, values: &[T]) -> Result<(), Error>
    where
        B: AsMut<[T]>,
    {
        Error::check_length("values", self.means.as_mut().len(), values.len())?;
        self.count = self.count.saturating_add(1);
        let weight = T::ONE / T::from_count(self.count);
        let sums = self.means.as_mut().iter_mut().zip(self.squares.as_mut());
        for ((mean, square), &value) in sums.zip(values) {
            let distance = value - *mean;
            *mean = *mean + distance * weight;
            *square = *square + distance * (value - *mean);
        }
        Ok(())
    }

    /// Adds everything that `other` has seen.
    pub fn merge<T: Real>(&mut self, other: &Moments<impl AsRef<[T]>>) -> Result<(), Error>
    where
        B: AsMut<[T]>,
    {
        Error::check_length("other", self.means.as_mut().len(), other.means.as_ref().len())?;
        let before = T::from_count(self.count);
        self.count = self.count.saturating_add(other.count);
        let weight = T::from_count(other.count) / T::from_count(self.count.max(1));
        let sums = self.means.as_mut().iter_mut().zip(self.squares.as_mut());
        let others = other.means.as_ref().iter().zip(other.squares.as_ref());
        for ((mean, square), (&other_mean, &other_square)) in sums.zip(others) {
            let distance = other_mean - *mean;
            *mean = *mean + distance * weight;
            *square = *square + other_square + distance * weight * before * distance;
        }
        Ok(())
    }

    /// The unbiased variances, which are NaN before the second vector.
    pub fn variances<'a, T: Real>(&'a self) -> impl Iterator<Item = T> + 'a
    where
        B: AsRef<[T]>,
    {
        let freedom = T::from_count(self.count.saturating_sub(1));
        self.squares.as_ref().iter().map(move |&square| square / freedom)
    }
}
