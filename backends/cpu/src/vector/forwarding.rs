//! For lanes that wrap other lanes, `V`. `$each` is the wrapper's own macro, which turns
//! `fn method(vectors; scalar);` into a method that calls the wrapped one.

macro_rules! forward_operators {
    ($wrapper:ty, $each:ident) => {
        forward_operators!(
            $wrapper, $each:
            Add add(other), Sub sub(other), Mul mul(other), Div div(other), Neg neg()
        );
    };
    ($wrapper:ty, $each:ident: $($trait:ident $method:ident($($other:ident)?)),*) => {$(
        impl<V: sgtula_core::Lanes> std::ops::$trait for $wrapper {
            type Output = Self;
            $each!(fn $method($($other)?););
        }
    )*};
}
pub(super) use forward_operators;

/// The methods of `Lanes` that involve no mask.
macro_rules! forward_arithmetic {
    ($each:ident) => {
        $each! {
            fn splat(; value);
            fn at_most(; limit);
            fn at_least(; limit);
            fn abs();
            fn copysign(sign);
            fn sqrt();
            fn multiply_add(factor, addend);
            fn zero_subnormals();
        }
    };
}
pub(super) use forward_arithmetic;
