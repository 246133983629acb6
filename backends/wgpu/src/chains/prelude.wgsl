alias Vector = array<f32, DIMENSION>;
@group(0) @binding(0) var<storage, read> data: array<f32>;
