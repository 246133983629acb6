//! Lanes that skip every guard, and note whether they were right to. A loop on them has no slow
//! path, which would take registers from the fast one even if it never ran.

use std::cell::Cell;

use sgtula_core::{Kernel, Lanes, Registers};

use super::forwarding::{forward_arithmetic, forward_operators};

/// [`Kernel::apply`] without noise. If it returns false a guard was needed, and the registers hold
/// nothing of use. Otherwise no coordinate was skipped.
#[inline(always)]
pub fn apply_unguarded<V: Lanes>(kernel: &impl Kernel<V::Scalar>, at: &mut Registers<V>) -> bool {
    let is_sound = &Cell::new(true);
    let mut wrapped = Registers {
        weights: Unguarded(at.weights, is_sound),
        gradients: Unguarded(at.gradients, is_sound),
        momentum: Unguarded(at.momentum, is_sound),
        variance: Unguarded(at.variance, is_sound),
    };
    let updated = kernel.apply(&mut wrapped, None);
    (at.weights, at.momentum, at.variance) =
        (wrapped.weights.0, wrapped.momentum.0, wrapped.variance.0);
    is_sound.get() && V::may_skip_guards(updated.0)
}

/// Values or a mask, and whether no guard has been needed so far.
#[derive(Clone, Copy)]
struct Unguarded<'a, V>(V, &'a Cell<bool>);

macro_rules! forward {
    ($(fn $method:ident($($vector:ident),* $(; $scalar:ident)?);)*) => {$(
        #[inline(always)]
        fn $method(self $(, $vector: Self)* $(, $scalar: V::Scalar)?) -> Self {
            Self(self.0.$method($($vector.0),* $($scalar)?), self.1)
        }
    )*};
}

forward_operators!(Unguarded<'_, V>, forward);

impl<'a, V: Lanes> Lanes for Unguarded<'a, V> {
    type Scalar = V::Scalar;
    type Mask = Unguarded<'a, V::Mask>;

    forward_arithmetic!(forward);

    #[inline(always)]
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
        Self(V::select(mask.0, yes.0, no.0), mask.1)
    }

    #[inline(always)]
    fn may_skip_guards(Unguarded(mask, is_sound): Self::Mask) -> bool {
        is_sound.set(is_sound.get() && V::may_skip_guards(mask));
        true
    }

    #[inline(always)]
    fn is_at_most(self, limit: V::Scalar) -> Self::Mask {
        Unguarded(self.0.is_at_most(limit), self.1)
    }
}
