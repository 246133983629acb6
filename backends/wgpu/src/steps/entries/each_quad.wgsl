@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if inside(id.x).x {
        update(id.x);
    }
}
