// |x|⁴/4 − |x|²/2 + τ‖x‖₁. The data are τ.
fn subgradient(x: Vector) -> Vector {
    var h = x;
    var square = 0.0;
    for (var i = 0u; i < DIMENSION; i++) {
        square += h[i] * h[i];
    }
    for (var i = 0u; i < DIMENSION; i++) {
        h[i] = (square - 1.0) * h[i] + data[0] * sign(h[i]);
    }
    return h;
}
