// One workgroup adds up the partial sums, which follow the total.

alias Kernel = LangevinKernel;

@group(2) @binding(0) var<storage, read_write> sums: array<Quad>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    var part = CarefulSum();
    for (var index = 1u + thread; index < arrayLength(&sums); index += THREADS) {
        part = add_carefully(part, sums[index]);
    }
    let total = workgroup_sum(thread, part.sum);
    if thread == 0u {
        sums[0] = total;
    }
}
