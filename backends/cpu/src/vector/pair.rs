//! Two vectors as one, for data that is naturally twice as wide.

use fearless_simd::Simd;
use sgtula_core::{Lanes, Real};

use super::Vector;
use super::forwarding::{forward_arithmetic, forward_operators};

#[derive(Clone, Copy)]
pub struct Pair<V>(pub V, pub V);

macro_rules! on_both {
    ($(fn $method:ident($($vector:ident),* $(; $scalar:ident)?);)*) => {$(
        #[inline(always)]
        fn $method(self $(, $vector: Self)* $(, $scalar: V::Scalar)?) -> Self {
            Self(self.0.$method($($vector.0),* $($scalar)?), self.1.$method($($vector.1),* $($scalar)?))
        }
    )*};
}

forward_operators!(Pair<V>, on_both);

impl<V: Lanes> Lanes for Pair<V> {
    type Scalar = V::Scalar;
    type Mask = [V::Mask; 2];

    forward_arithmetic!(on_both);

    #[inline(always)]
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
        Self(V::select(mask[0], yes.0, no.0), V::select(mask[1], yes.1, no.1))
    }

    #[inline(always)]
    fn may_skip_guards(mask: Self::Mask) -> bool {
        V::may_skip_guards(mask[0]) && V::may_skip_guards(mask[1])
    }

    #[inline(always)]
    fn is_at_most(self, limit: V::Scalar) -> Self::Mask {
        [self.0.is_at_most(limit), self.1.is_at_most(limit)]
    }
}

impl<S: Simd, V: Vector<S>> Vector<S> for Pair<V> {
    const LEN: usize = 2 * V::LEN;

    #[inline(always)]
    fn load<E: Real>(simd: S, values: &[E]) -> Self {
        let (first, second) = values.split_at(V::LEN.min(values.len()));
        Self(V::load(simd, first), V::load(simd, second))
    }

    #[inline(always)]
    fn store(self, values: &mut [V::Scalar]) {
        let (first, second) = values.split_at_mut(V::LEN.min(values.len()));
        self.0.store(first);
        self.1.store(second);
    }

    #[inline(always)]
    fn sum(self) -> V::Scalar {
        (self.0 + self.1).sum()
    }

    #[inline(always)]
    fn equals(self, other: Self) -> bool {
        self.0.equals(other.0) & self.1.equals(other.1)
    }

    #[inline(always)]
    fn count_false(mask: Self::Mask) -> usize {
        V::count_false(mask[0]) + V::count_false(mask[1])
    }
}
